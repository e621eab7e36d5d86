/* Remembers measurements by problem. To advise, it fits an additive model to the errors of the nearest problems'
 * priors: one effect for each parameter's value, and one for a configuration as a whole. */
#include "tuner/search/experience.h"

#include "core/base/array.h"
#include "core/base/hash.h"
#include "core/base/map.h"

#include <math.h>
#include <stdlib.h>

enum { MAX_TRIALS = 192, NEAREST = 12, PASSES = 6, MAX_EFFECTS = RK_MAX_PARAMETERS + 2 };

#define REACH 4.0         /* The distance at which a problem counts 1/e as much as an identical one. */
#define LARGEST_ERROR 0.7 /* As a logarithm. A failure counts as this. */
#define SHRINKAGE 1.0     /* The ridge penalty: as if this many more trials had shown no effect. */

struct trial {
    struct rk_config config;
    float prior_us, time_us;
};

struct record {
    struct rk_problem problem;
    struct trial winner;
    RK_ARRAY(struct trial) trials;
};

struct rk_experience {
    RK_ARRAY(struct record) records;
    struct rk_map by_problem;
};

struct rk_experience *rk_experience_create(void) {
    return calloc(1, sizeof(struct rk_experience));
}

void rk_experience_free(struct rk_experience *experience) {
    if (!experience)
        return;
    for (size_t index = 0; index < experience->records.count; index++)
        free(experience->records.items[index].trials.items);
    free(experience->records.items);
    rk_map_free(&experience->by_problem);
    free(experience);
}

/* Experience is only advice, so what does not fit in memory is dropped. */
void rk_experience_add(struct rk_experience *experience, const struct rk_problem *problem,
                       const struct rk_config *config, double prior_us, double time_us) {
    uint64_t key = rk_hash(problem, sizeof *problem, 0);
    int64_t index = rk_map_get(&experience->by_problem, key);
    struct record *record = index < 0 ? rk_array_add(&experience->records) : &experience->records.items[index];
    if (!record || !rk_map_set(&experience->by_problem, key, record - experience->records.items))
        return;
    struct trial trial = {*config, (float)prior_us, time_us > 0 ? (float)time_us : INFINITY};
    record->problem = *problem;
    if (time_us > 0 && (!record->winner.config.kernel || trial.time_us < record->winner.time_us))
        record->winner = trial;
    if (record->trials.count < MAX_TRIALS)
        (void)rk_array_append(&record->trials, NULL, trial);
}

struct neighbour {
    const struct record *record;
    double distance;
};

static int find_nearest(const struct rk_search_setup *setup, struct neighbour nearest[NEAREST + 1]) {
    int count = 0;
    for (size_t index = 0; index < setup->experience->records.count; index++) {
        const struct record *record = &setup->experience->records.items[index];
        if (!record->winner.config.kernel || record->problem.family != setup->problem->family)
            continue;
        double distance = rk_problem_distance(&record->problem, setup->problem);
        int rank = count;
        for (; rank > 0 && nearest[rank - 1].distance > distance; rank--)
            nearest[rank] = nearest[rank - 1];
        nearest[rank] = (struct neighbour){record, distance};
        count += count < NEAREST;
    }
    return count;
}

/* The keys of a configuration's effects. */
static int list_keys(const struct rk_config *config, uint64_t keys[MAX_EFFECTS]) {
    const uint64_t odd = UINT64_C(0x9e3779b97f4a7c15), kernel = (uintptr_t)config->kernel * odd;
    int count = 0;
    keys[count++] = kernel;
    for (int index = 0; index < config->kernel->parameter_count; index++)
        keys[count++] = (kernel + ((uint64_t)(index + 1) << 32 | (uint32_t)config->value[index])) * odd;
    keys[count++] = rk_config_curve(config);
    return count;
}

struct effect {
    double value, sum, weight;
};

/* One trial: its error is to be the sum of its effects. */
struct equation {
    double error, weight;
    int count, effects[MAX_EFFECTS];
};

struct effects {
    struct rk_map by_key;
    RK_ARRAY(struct effect) list;
    RK_ARRAY(struct equation) equations;
};

static bool add_equation(struct effects *effects, const struct rk_config *config, double error, double weight) {
    struct equation *equation = rk_array_add(&effects->equations);
    if (!equation)
        return false;
    uint64_t keys[MAX_EFFECTS];
    *equation = (struct equation){.error = error, .weight = weight, .count = list_keys(config, keys)};
    for (int at = 0; at < equation->count; at++) {
        int64_t index = rk_map_get(&effects->by_key, keys[at]);
        if (index < 0) {
            index = (int64_t)effects->list.count;
            if (!rk_array_add(&effects->list) || !rk_map_set(&effects->by_key, keys[at], index))
                return false;
        }
        equation->effects[at] = (int)index;
        effects->list.items[index].weight += weight;
    }
    return true;
}

static double log_error(const struct trial *trial) {
    return logf(trial->time_us / (trial->prior_us > 0 ? trial->prior_us : 1));
}

/* Fast trials count most. The mean error is subtracted, since it does not change a problem's ranking. */
static bool add_record(struct effects *effects, const struct neighbour *neighbour, bool with_prior) {
    const struct record *record = neighbour->record;
    double weights[MAX_TRIALS], sum = 0, total = 0;
    for (size_t index = 0; index < record->trials.count; index++) {
        const struct trial *trial = &record->trials.items[index];
        weights[index] = (trial->prior_us > 0) == with_prior ? fmax(record->winner.time_us / trial->time_us, 0.3) : 0;
        if (isfinite(trial->time_us)) {
            sum += weights[index] * log_error(trial);
            total += weights[index];
        }
    }
    for (size_t index = 0; index < record->trials.count && total > 0; index++) {
        const struct trial *trial = &record->trials.items[index];
        double error = fmax(fmin(log_error(trial) - sum / total, LARGEST_ERROR), -LARGEST_ERROR);
        if (!add_equation(effects, &trial->config, error, weights[index] * exp(-neighbour->distance / REACH)))
            return false;
    }
    return true;
}

/* Ridge regression by backfitting: each parameter's effects in turn are fitted to the others' residuals. */
static void solve(struct effects *effects) {
    struct equation *first = effects->equations.items;
    struct effect *list = effects->list.items;
    for (int turn = 0; turn < PASSES * MAX_EFFECTS; turn++) {
        int at = turn % MAX_EFFECTS;
        for (size_t index = 0; index < effects->equations.count; index++)
            if (at < first[index].count) {
                struct effect *effect = &list[first[index].effects[at]];
                first[index].error += effect->value;
                effect->sum += first[index].weight * first[index].error;
            }
        for (size_t index = 0; index < effects->list.count; index++)
            if (list[index].sum != 0) {
                list[index].value = list[index].sum / (list[index].weight + SHRINKAGE);
                list[index].sum = 0;
            }
        for (size_t index = 0; index < effects->equations.count; index++)
            if (at < first[index].count)
                first[index].error -= list[first[index].effects[at]].value;
    }
}

/* Corrects the costs, and finds for each of the nearest winners the cheapest candidate with its configuration. */
static void apply(const struct effects *effects, const struct rk_search_setup *setup, const struct neighbour *nearest,
                  double *cost, struct rk_advice *advice) {
    uint64_t winners[RK_MAX_HINTS], keys[MAX_EFFECTS];
    for (int hint = 0; hint < advice->hint_count; hint++) {
        winners[hint] = rk_config_curve(&nearest[hint].record->winner.config);
        advice->hints[hint] = SIZE_MAX;
    }
    for (size_t index = 0; index < setup->count; index++) {
        int count = list_keys(&setup->configs[index], keys);
        double error = 0;
        for (int at = 0; at < count; at++) {
            int64_t effect = rk_map_get(&effects->by_key, keys[at]);
            error += effect < 0 ? 0 : effects->list.items[effect].value;
        }
        cost[index] *= exp(error);
        for (int hint = 0; hint < advice->hint_count; hint++)
            if (winners[hint] == keys[count - 1] &&
                (advice->hints[hint] == SIZE_MAX || cost[index] < cost[advice->hints[hint]]))
                advice->hints[hint] = index;
    }
    int found = 0;
    for (int hint = 0; hint < advice->hint_count; hint++)
        if (advice->hints[hint] != SIZE_MAX)
            advice->hints[found++] = advice->hints[hint];
    advice->hint_count = found;
}

bool rk_experience_advise(const struct rk_search_setup *setup, bool with_prior, double *cost,
                          struct rk_advice *advice) {
    struct neighbour nearest[NEAREST + 1];
    struct effects effects = {0};
    int count = find_nearest(setup, nearest);
    *advice = (struct rk_advice){.given = count > 0, .hint_count = count < RK_MAX_HINTS ? count : RK_MAX_HINTS};
    bool ok = true;
    for (int rank = 0; ok && rank < count; rank++)
        ok = add_record(&effects, &nearest[rank], with_prior);
    if (ok && count > 0) {
        solve(&effects);
        apply(&effects, setup, nearest, cost, advice);
    }
    rk_map_free(&effects.by_key);
    free(effects.list.items);
    free(effects.equations.items);
    return ok;
}
