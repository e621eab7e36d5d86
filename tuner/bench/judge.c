/* Judges times. All arithmetic is on logarithms, so a difference stands for a ratio. Each round is one sample. */
#include "tuner/bench/compare.h"

#include "core/arch/catalog.h"

#include <gsl/gsl_cdf.h>
#include <gsl/gsl_sort.h>
#include <gsl/gsl_statistics_double.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

enum { LEAST_ROUNDS = 3, LEAST_CONTROLS = 4, LEAST_PEERS = 3, BORROWED_ROUNDS = 4 };

#define FALSE_ALARM_RATE 0.02 /* Of a whole comparison, however many rows it has. */
#define NOISY_SPREAD 0.02     /* Between the rounds of a typical row. */
#define GPU_DRIFT 0.10        /* The most that clocks explain: a card at its power limit drifts this far. */
#define CPU_DRIFT 0.35        /* The same for other workloads that share a CPU's cores or its memory. */
#define CPU_RUN_ERROR 0.02    /* CPU runs differ by more than their rounds do, even on a quiet machine. */

struct summary {
    double centre;
    double spread; /* Of one round. */
    int kept;      /* Rounds left after trimming. */
};

/* Yuen's trimmed mean and winsorised spread, so that spoilt rounds neither move nor blur a row. Only slow rounds are
 * trimmed: a disturbance never speeds one up, and a row that has two speeds then shows the faster in both runs. */
static struct summary summarise(const struct rk_bench_times *times) {
    int count = times->rounds, kept = count - count / 4;
    if (!count)
        return (struct summary){0};
    double logs[RK_BENCH_MAX_ROUNDS];
    for (int round = 0; round < count; round++)
        logs[round] = log(times->us[round]);
    gsl_sort(logs, 1, (size_t)count);
    for (int round = kept; round < count; round++)
        logs[round] = logs[kept - 1];
    double squares = gsl_stats_tss(logs, 1, (size_t)count);
    return (struct summary){gsl_stats_mean(logs, 1, (size_t)kept), kept > 1 ? sqrt(squares / (kept - 1)) : 0, kept};
}

struct pair {
    struct rk_compared_row *row;
    struct summary runs[2];
    double change;
    bool control; /* Both runs used the same code object and parameters. */
};

/* What the rows say together about the two runs. */
struct setting {
    struct pair *pairs;
    size_t count;
    double *scratch;
    double typical_spread[2];
    double scatter; /* The variance of a row between the runs, beyond what its rounds explain. */
    double drift;
    bool on_cpu, disturbed, same_versions, noisy;
    bool fell_behind; /* The rows together slowed down, and the vendor's library did not. */
};

static double median_of(double *values, size_t count) {
    return count ? gsl_stats_median(values, 1, count) : 0;
}

/* The variance of a row's change as its rounds give it, and the degrees of freedom of that estimate. */
static double variance_of(const struct setting *setting, const struct pair *pair, double *freedom) {
    double variance = 0, weights = 0;
    for (int run = 0; run < 2; run++) {
        /* A few rounds can agree by luck, so no row is taken to be steadier than the typical one. They can as well
         * scatter by luck, so the typical spread joins the row's own, with the weight of some rounds. */
        double typical = fmax(setting->typical_spread[run], 1e-4), own = fmax(pair->runs[run].spread, typical);
        double weight = pair->runs[run].kept - 1, borrowed = fmin(BORROWED_ROUNDS, (double)setting->count - 1);
        double square = (weight * own * own + borrowed * typical * typical) / (weight + borrowed);
        /* Noise from other workloads lasts longer than a run, and so does not average out over rounds. */
        double part = square / (setting->noisy ? 1 : pair->runs[run].kept);
        variance += part;
        weights += part * part / (weight + borrowed);
    }
    *freedom = variance * variance / weights;
    return variance;
}

static void measure_noise(struct setting *setting) {
    for (int run = 0; run < 2; run++) {
        for (size_t index = 0; index < setting->count; index++)
            setting->scratch[index] = setting->pairs[index].runs[run].spread;
        setting->typical_spread[run] = median_of(setting->scratch, setting->count);
        setting->noisy |= setting->typical_spread[run] > NOISY_SPREAD;
    }
}

/* The rows with unchanged code show the machine's drift (their common shift) and its scatter (their spread). */
static void measure_controls(struct setting *setting) {
    size_t count = 0;
    for (size_t index = 0; index < setting->count; index++)
        if (setting->pairs[index].control)
            setting->scratch[count++] = setting->pairs[index].change;
    if (count < LEAST_CONTROLS)
        return;
    double shift = median_of(setting->scratch, count), freedom;
    double limit = setting->disturbed ? INFINITY : log1p(setting->on_cpu ? CPU_DRIFT : GPU_DRIFT);
    if (!setting->fell_behind)
        setting->drift = fmax(-limit, fmin(shift, limit));
    for (size_t index = 0; index < count; index++)
        setting->scratch[index] = fabs(setting->scratch[index] - shift);
    double deviation = 1.4826 * median_of(setting->scratch, count);
    for (size_t index = 0; index < setting->count; index++)
        setting->scratch[index] = variance_of(setting, &setting->pairs[index], &freedom);
    setting->scatter = fmax(0, deviation * deviation - median_of(setting->scratch, setting->count));
}

/* The vendor's library was timed in the same rounds, so it shows the drift even if every row's code changed. And if
 * the rows slow down against it, the machine is not the cause, even if their code is unchanged. */
static void measure_peer(struct setting *setting, double threshold) {
    double *changes = setting->scratch, *losses = setting->scratch + setting->count;
    size_t count = 0;
    for (size_t index = 0; index < setting->count; index++) {
        const struct rk_compared_row *row = setting->pairs[index].row;
        if (row->base->peer_times.rounds < LEAST_ROUNDS || row->latest->peer_times.rounds < LEAST_ROUNDS)
            continue;
        changes[count] = summarise(&row->latest->peer_times).centre - summarise(&row->base->peer_times).centre;
        losses[count] = setting->pairs[index].change - changes[count];
        count++;
    }
    setting->drift = median_of(changes, count);
    if (count < LEAST_PEERS || (setting->on_cpu && setting->disturbed))
        return;
    /* If the vendor's library got faster, that part does not count as our loss. */
    double loss = gsl_stats_mean(losses, 1, count) + fmin(setting->drift, 0);
    double margin = gsl_cdf_tdist_Qinv(FALSE_ALARM_RATE / 4, (double)count - 1) * gsl_stats_sd(losses, 1, count) /
                    sqrt((double)count);
    setting->fell_behind = loss > log1p(threshold) && loss - margin > (setting->on_cpu ? 2 * CPU_RUN_ERROR : 0);
}

static void judge_pair(const struct setting *setting, const struct pair *pair, double threshold) {
    double freedom, variance = variance_of(setting, pair, &freedom) + setting->scatter;
    double error = sqrt(variance + (setting->on_cpu ? CPU_RUN_ERROR * CPU_RUN_ERROR : 0));
    double margin = gsl_cdf_tdist_Qinv(0.05, freedom) * sqrt(variance);
    struct rk_compared_row *row = pair->row;
    row->change = expm1(pair->change);
    row->low = expm1(pair->change - margin);
    row->high = expm1(fmin(pair->change + margin, 100));

    double least = log1p(threshold), own = pair->change - setting->drift;
    /* On a CPU, a change that other workloads could explain is excused if the code is the same or the run was noisy. */
    double excused = setting->on_cpu && (pair->control || setting->noisy) ? log1p(CPU_DRIFT) : 0;
    bool certain =
        gsl_cdf_tdist_Q((fabs(own) - excused) / error, freedom) < FALSE_ALARM_RATE / (double)setting->count &&
        !(setting->on_cpu && pair->control && setting->disturbed);
    /* A row that merely failed to follow the drift has not changed. */
    bool moved = own * pair->change > 0 && fabs(pair->change) > least / 2;
    if ((certain || (setting->fell_behind && own > 0)) && moved && fabs(own) > least)
        row->judgement = own > 0 ? RK_ROW_SLOWER : RK_ROW_FASTER;
    else if (fabs(pair->change) + margin < least)
        row->judgement = RK_ROW_SAME;
}

static void collect_pairs(struct rk_comparison *comparison, struct setting *setting) {
    for (size_t index = 0; index < comparison->rows.count; index++) {
        struct rk_compared_row *row = &comparison->rows.items[index];
        struct pair pair = {.row = row};
        if (row->base && (pair.runs[0] = summarise(&row->base->times)).kept)
            row->base_us = exp(pair.runs[0].centre);
        if (row->latest && (pair.runs[1] = summarise(&row->latest->times)).kept)
            row->latest_us = exp(pair.runs[1].centre);
        row->timed = row->judgement == RK_ROW_INCONCLUSIVE && pair.runs[0].kept >= LEAST_ROUNDS &&
                     pair.runs[1].kept >= LEAST_ROUNDS;
        if (!row->timed || !row->base || !row->latest)
            continue;
        pair.change = pair.runs[1].centre - pair.runs[0].centre;
        pair.control = setting->same_versions && !*row->changes && row->base->object_hash && row->latest->object_hash;
        setting->pairs[setting->count++] = pair;
    }
}

/* Rows with too few rounds to be judged count too. */
static double mean_change(const struct rk_comparison *comparison) {
    double sum = 0, count = 0;
    for (size_t index = 0; index < comparison->rows.count; index++) {
        const struct rk_compared_row *row = &comparison->rows.items[index];
        if (row->base_us > 0 && row->latest_us > 0) {
            sum += log(row->latest_us / row->base_us);
            count++;
        }
    }
    return count > 0 ? expm1(sum / count) : 0;
}

bool rk_judge_times(struct rk_comparison *comparison) {
    const struct rk_bench *base = comparison->base, *latest = comparison->latest;
    const struct rk_arch *arch = rk_arch_find(base->arch);
    bool same_runtime = strcmp(base->runtime, latest->runtime) == 0 && strcmp(base->target_id, latest->target_id) == 0;
    struct setting setting = {
        .pairs = calloc(comparison->rows.count + 1, sizeof *setting.pairs),
        .scratch = calloc(2 * comparison->rows.count + 1, sizeof *setting.scratch),
        .on_cpu = arch && arch->vendor == RK_CPU,
        .disturbed = *base->disturbed || *latest->disturbed,
        .same_versions = same_runtime && strcmp(base->version, latest->version) == 0,
    };
    bool ready = setting.pairs && setting.scratch;
    if (ready) {
        collect_pairs(comparison, &setting);
        measure_noise(&setting);
        if (same_runtime && strcmp(base->peer, latest->peer) == 0)
            measure_peer(&setting, comparison->threshold);
        measure_controls(&setting);
        for (size_t index = 0; index < setting.count; index++)
            judge_pair(&setting, &setting.pairs[index], comparison->threshold);
        comparison->change = mean_change(comparison);
        comparison->drift = expm1(setting.drift);
        comparison->noisy = setting.noisy;
    }
    free(setting.pairs);
    free(setting.scratch);
    return ready;
}
