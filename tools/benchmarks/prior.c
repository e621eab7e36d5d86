/* Judges each arch's prior by another library's published winners, on the weight shapes that no fit sees. It needs no
 * GPU. docs/cost-model.md explains the columns.
 *
 *     prior-benchmark WINNERS.csv                  judges the priors that this build ships
 *     prior-benchmark WINNERS.csv FOLDER SOURCE    fits new ones, credits them to SOURCE, writes them and judges those
 */
#include "tools/benchmarks/benchmark.h"
#include "tuner/prior/study.h"
#include "tuner/refit.h"
#include "tuner/search/search.h"

#include <gsl/gsl_statistics_double.h>
#include <math.h>
#include <stdlib.h>

enum { SIZES_OF_M = 6 };
enum { CATALOG, PRIOR, MODELS };

struct row {
    const struct rk_winner *winner;
    struct rk_verdict by[MODELS];
};

struct rows {
    struct row *items;
    size_t count;
};

static void print_percent(double part, double whole) {
    if (whole > 0)
        printf(" %4.0f", 100 * part / whole);
    else
        printf("    -");
}

static void print_errors(struct rows rows, bool of_best) {
    double *errors = calloc(rows.count + 1, sizeof *errors);
    require(errors);
    for (int model = 0; model < MODELS; model++) {
        size_t known = 0;
        for (const struct row *row = rows.items; row < rows.items + rows.count; row++) {
            double ratio = (of_best ? row->by[model].best_us : row->by[model].own_us) / row->winner->time_us;
            if (ratio > 0)
                errors[known++] = fmax(ratio, 1 / ratio) - 1;
        }
        print_percent(gsl_stats_median(errors, 1, known), known > 0);
    }
    printf(" |");
    free(errors);
}

static void print_hits(struct rows rows, int picks, int offered) {
    for (int model = 0; model < MODELS; model++) {
        int hits = 0;
        for (const struct row *row = rows.items; row < rows.items + rows.count; row++)
            hits += row->by[model].pick > 0 && row->by[model].pick <= picks;
        print_percent(hits, offered);
    }
    printf(" |");
}

static void print_line(struct rows rows, const char *type, const char *class) {
    int offered = 0, defaults = 0;
    double chance = 0;
    for (const struct row *row = rows.items; row < rows.items + rows.count; row++)
        if (row->by[PRIOR].own_us > 0) {
            offered++;
            defaults += row->by[PRIOR].is_default;
            chance += fmin((double)RK_OPENING_PICKS / row->by[PRIOR].tiles, 1);
        }
    printf("%-47s%-8s%6zu %7d |", type, class, rows.count, offered);
    print_errors(rows, false);
    print_errors(rows, true);
    print_hits(rows, 1, offered);
    print_hits(rows, RK_OPENING_PICKS, offered);
    print_percent(chance, offered);
    printf("  ");
    print_percent(defaults, offered);
    putchar('\n');
}

static void print_table(struct rows rows, const struct rk_arch *arch) {
    static const char *const classes[RK_M_CLASS_COUNT] = {"1-16", "17-1023", "1024-"};
    printf("%-69s |  error %%  |  error %%  | in first  | in first  |\n"
           "%-47s%-8s%6s %7s | own tile  | best tile |  pick %%   |  eight %%  | chance default\n",
           "Each pair: by the catalog's estimates, and by the prior", arch->name, "M", "shapes", "offered");
    for (size_t first = 0, end = 0; first < rows.count; first = end) {
        const struct rk_winner *winner = rows.items[first].winner;
        while (end < rows.count && rk_winners_share_menu(winner, rows.items[end].winner) &&
               rk_winner_class(winner) == rk_winner_class(rows.items[end].winner))
            end++;
        char type[2 * RK_WINNER_TYPE];
        snprintf(type, sizeof type, "%3d CUs, %s", winner->target.units, winner->type);
        print_line((struct rows){rows.items + first, end - first}, type, classes[rk_winner_class(winner)]);
    }
    print_line(rows, "all", "all");
    putchar('\n');
}

static void judge(const struct rk_space *space, const rk_winners *winners, const struct rk_arch *arch,
                  const struct rk_model models[MODELS]) {
    struct rows rows = {calloc(winners->count, sizeof *rows.items), 0};
    require(rows.items);
    for (const struct rk_winner *winner = winners->items; winner < winners->items + winners->count; winner++)
        if (winner->target.arch == arch && rk_winner_is_held_out(winner)) {
            struct row *row = &rows.items[rows.count++];
            row->winner = winner;
            for (int model = 0; model < MODELS; model++)
                require(rk_prior_judge(space, &models[model], winner, &row->by[model], &error));
        }
    print_table(rows, arch);
    free(rows.items);
}

static void fit(const struct rk_space *space, const rk_winners *winners, const struct rk_arch *arch, const char *folder,
                const char *source, struct rk_model *model) {
    struct rk_constants constants;
    size_t used;
    require(rk_prior_fit(space, winners, arch, &constants, &used, &error) &&
            rk_model_set_prior(model, source, &constants, &error) &&
            rk_prior_store(folder, &rk_gemm, arch, model, used, &error));
}

int main(int count, char **arguments) {
    if (count != 2 && count != 4)
        errx(ROCKE_BAD_INPUT, "usage: prior-benchmark WINNERS.csv [FOLDER SOURCE]");
    rk_winners winners = {0};
    struct rk_space *space = rk_space_open(&rk_gemm, &error);
    require(space && rk_winners_read(arguments[1], &winners, &error));
    rk_winners_thin(&winners, SIZES_OF_M);
    for (size_t index = 0; index < winners.count; index++) {
        const struct rk_target *target = &winners.items[index].target;
        if (index > 0 && target->arch == winners.items[index - 1].target.arch)
            continue;
        struct rk_model models[MODELS];
        rk_model_none(target, &models[CATALOG]);
        require(rk_model_open(NULL, &rk_gemm, target, &models[PRIOR], &error));
        if (count == 4)
            fit(space, &winners, target->arch, arguments[2], arguments[3], &models[PRIOR]);
        judge(space, &winners, target->arch, models);
    }
    free(winners.items);
    rk_space_close(space);
    return 0;
}
