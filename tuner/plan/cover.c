/* Makes up probes, which are shapes like the table's, and predicts each code object's time on each. It then takes
 * runners-up greedily, by the time that they would save over all probes. Other candidates are not considered, since the
 * model overrates some tiles that never do well when measured. */
#include "tuner/plan/cover.h"

#include "core/base/array.h"
#include "core/base/hash.h"
#include "core/base/map.h"
#include "core/base/numbers.h"
#include "library/tables/folder.h"
#include "models/cost.h"

#include <math.h>
#include <stdlib.h>

enum { PROBES = 512, MOST_OFFERS = 1024 };

/* Of the mean time over all probes. */
static const double least_saving = 0.0001;

/* A code object that could be shipped. Costs are logarithms of times. */
struct offer {
    uint64_t build;
    float cost[PROBES];
};

struct covering {
    const struct rk_table *table;
    const struct rk_model *model;
    uint64_t class;
    RK_ARRAY(struct rk_tiling) shapes;                /* The rows'. */
    struct rk_tiling probes[PROBES];                  /* Only their sizes count. */
    float least_cost[PROBES];                         /* Of what is shipped or chosen. */
    struct rk_map builds;                             /* Those that are priced. */
    RK_ARRAY(const struct rk_runner_up *) runners_up; /* The class's, the closest first. */
    RK_ARRAY(struct offer) offers;
};

static bool find_tiling(const struct covering *covering, const struct rk_problem *problem,
                        const struct rk_config *config, struct rk_tiling *tiling) {
    struct rk_schedule schedule;
    if (!config->kernel || rk_problem_class(problem) != covering->class ||
        !rk_describe(problem, config, &covering->table->target, NULL, &schedule, NULL))
        return false;
    *tiling = schedule.tiling;
    return tiling->tile_k;
}

/* Half, the same or double, as another degree of tensor parallelism gives. */
static int64_t rescale(int64_t size, uint64_t draw) {
    return rk_max((size << draw % 3) / 2, 1);
}

/* Anything from half to double. Above 16 it is a multiple of 8, as batches of tokens usually are. */
static int64_t vary(int64_t size, uint64_t draw) {
    const int steps = 64;
    int64_t varied = rk_max(llround((double)size * exp2((double)(draw % (2 * steps + 1)) / steps - 1)), 1);
    return varied > 16 ? rk_round_up(varied, 8) : varied;
}

/* A probe has about the M of one row, and about the N and K of another. */
static bool make_probes(struct covering *covering) {
    const rk_rows *rows = &covering->table->rows;
    for (const struct rk_row *row = rows->items; row < rows->items + rows->count; row++) {
        struct rk_tiling tiling;
        if (find_tiling(covering, &row->problem, &row->config, &tiling) &&
            !rk_array_append(&covering->shapes, NULL, tiling))
            return false;
    }
    for (int index = 0; covering->shapes.count && index < PROBES; index++) {
        uint64_t draws[5];
        for (int at = 0; at < RK_COUNT(draws); at++)
            draws[at] = rk_hash(&index, sizeof index, (uint64_t)at);
        struct rk_tiling *probe = &covering->probes[index];
        *probe = covering->shapes.items[draws[0] % covering->shapes.count];
        probe->m = vary(covering->shapes.items[draws[1] % covering->shapes.count].m, draws[2]);
        probe->m_spread = covering->shapes.items[draws[1] % covering->shapes.count].m_spread;
        probe->n = rescale(probe->n, draws[3]);
        probe->k = rescale(probe->k, draws[4]);
        covering->least_cost[index] = INFINITY;
    }
    return true;
}

/* As dispatch would run it: with the model's split factor, if that can change without compiling. */
static void price(const struct covering *covering, const struct rk_kernel *kernel, const struct rk_tiling *own,
                  float cost[PROBES]) {
    const struct rk_target *target = &covering->table->target;
    int split = rk_split_parameter(kernel);
    for (int index = 0; index < PROBES; index++) {
        struct rk_tiling tiling = *own;
        rk_tiling_resize(&tiling, &covering->probes[index]);
        tiling.reduces_in_workspace = !rk_reduces_in_cluster(own);
        if (split >= 0 && !(kernel->parameters[split].flags & RK_COMPILED))
            tiling.split_k =
                rk_choose_split(covering->model, kernel, &tiling, target, (int)kernel->parameters[split].maximum);
        cost[index] = logf((float)rk_predict(covering->model, kernel, &tiling, target));
    }
}

/* Passes over a code object that is priced already. */
static bool add_offer(struct covering *covering, const struct rk_problem *problem, const struct rk_config *config) {
    struct rk_tiling tiling;
    if (!config->kernel || rk_map_get(&covering->builds, rk_build_hash(problem, config)) >= 0 ||
        !find_tiling(covering, problem, config, &tiling))
        return true;
    struct offer *offer = rk_array_add(&covering->offers);
    if (!offer)
        return false;
    offer->build = rk_build_hash(problem, config);
    price(covering, config->kernel, &tiling, offer->cost);
    return rk_map_set(&covering->builds, offer->build, 0);
}

static void take(struct covering *covering, const struct offer *offer) {
    for (int index = 0; index < PROBES; index++)
        covering->least_cost[index] = fminf(covering->least_cost[index], offer->cost[index]);
}

static bool take_table(struct covering *covering) {
    for (size_t index = 0; index < rk_table_size(covering->table); index++) {
        const struct rk_row *row = rk_table_at(covering->table, index);
        if (!add_offer(covering, &row->problem, &row->config))
            return false;
        if (covering->offers.count)
            take(covering, covering->offers.items);
        covering->offers.count = 0;
    }
    return true;
}

static int by_lag(const void *left, const void *right) {
    const struct rk_runner_up *a = *(const struct rk_runner_up *const *)left,
                              *b = *(const struct rk_runner_up *const *)right;
    return a->lag != b->lag ? (a->lag > b->lag ? 1 : -1) : (a > b) - (a < b);
}

static bool list_offers(struct covering *covering, const rk_runners_up *runners_up) {
    for (size_t index = 0; index < runners_up->count; index++) {
        if (rk_problem_class(runners_up->items[index].problem) == covering->class &&
            !rk_array_append(&covering->runners_up, NULL, &runners_up->items[index]))
            return false;
    }
    if (covering->runners_up.count)
        qsort((void *)covering->runners_up.items, covering->runners_up.count, sizeof(const struct rk_runner_up *),
              by_lag);
    for (size_t index = 0; index < covering->runners_up.count && covering->offers.count < MOST_OFFERS; index++)
        if (!add_offer(covering, covering->runners_up.items[index]->problem,
                       &covering->runners_up.items[index]->config))
            return false;
    return true;
}

/* NULL if none saves enough. */
static struct offer *best_offer(const struct covering *covering) {
    struct offer *best = NULL;
    double most = least_saving * PROBES;
    for (size_t at = 0; at < covering->offers.count; at++) {
        float saving = 0;
        for (int index = 0; index < PROBES; index++) {
            float gain = covering->least_cost[index] - covering->offers.items[at].cost[index];
            saving += gain > 0 ? gain : 0;
        }
        if (saving > most) {
            best = &covering->offers.items[at];
            most = saving;
        }
    }
    return best;
}

static bool has_extra(const struct covering *covering, const rk_extras *extras, const struct rk_problem *problem) {
    bool found = false;
    for (size_t index = 0; index < covering->table->extras.count; index++)
        found |= rk_problem_compare(&covering->table->extras.items[index].problem, problem) == 0;
    for (size_t index = 0; index < extras->count; index++)
        found |= rk_problem_compare(&extras->items[index].problem, problem) == 0;
    return found;
}

/* A table holds one extra kernel for a problem. Of the problems that have none, this finds the one where the offer came
 * closest to winning; NULL if there is none. */
static const struct rk_runner_up *find_free_problem(const struct covering *covering, const struct offer *offer,
                                                    const rk_extras *extras) {
    for (size_t index = 0; index < covering->runners_up.count; index++) {
        const struct rk_runner_up *runner_up = covering->runners_up.items[index];
        if (rk_build_hash(runner_up->problem, &runner_up->config) == offer->build &&
            !has_extra(covering, extras, runner_up->problem))
            return runner_up;
    }
    return NULL;
}

static bool choose(struct covering *covering, int most, rk_extras *extras) {
    for (struct offer *offer; most > 0 && (offer = best_offer(covering));) {
        const struct rk_runner_up *runner_up = find_free_problem(covering, offer, extras);
        if (runner_up) {
            if (!rk_array_append(extras, NULL,
                                 (struct rk_extra){*runner_up->problem, runner_up->config, *runner_up->problem}))
                return false;
            take(covering, offer);
            most--;
        }
        *offer = covering->offers.items[--covering->offers.count];
    }
    return true;
}

bool rk_cover_plan(const struct rk_table *table, const struct rk_model *model, uint64_t class,
                   const rk_runners_up *runners_up, int most, rk_extras *extras, rocke_error *error) {
    struct covering *covering = rk_allocate(sizeof *covering, error);
    if (!covering)
        return false;
    covering->table = table;
    covering->model = model;
    covering->class = class;
    bool fine = make_probes(covering) &&
                (!covering->shapes.count ||
                 (take_table(covering) && list_offers(covering, runners_up) && choose(covering, most, extras)));
    free(covering->shapes.items);
    rk_map_free(&covering->builds);
    free((void *)covering->runners_up.items);
    free(covering->offers.items);
    free(covering);
    return fine || rk_out_of_memory(error);
}
