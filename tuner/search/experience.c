/* Remembers measurements by problem. To advise, it fits an additive model to the errors of the nearest problems'
 * priors: one effect for each parameter's value, and one for a configuration as a whole. */
#include "tuner/search/experience.h"

#include "core/base/array.h"
#include "core/base/hash.h"
#include "core/base/map.h"

#include <math.h>
#include <stdlib.h>

enum { MAX_TRIALS = 192, NEAREST = 12, PASSES = 6, MAX_TRAITS = RK_MAX_PARAMETERS + 2 };

#define REACH 4.0         /* The distance at which a problem counts 1/e as much as an identical one. */
#define LARGEST_ERROR 0.7 /* As a logarithm. A failure counts as this. */
#define SHRINKAGE 1.0     /* An effect is as if this many more trials had shown none. */

struct trial {
    struct rk_config config;
    float prior_us, time_us;
};

struct lesson {
    struct rk_problem problem;
    struct trial winner;
    RK_ARRAY(struct trial) trials;
};

struct rk_experience {
    RK_ARRAY(struct lesson) lessons;
    struct rk_map by_problem;
};

struct rk_experience *rk_experience_create(void) {
    return calloc(1, sizeof(struct rk_experience));
}

void rk_experience_free(struct rk_experience *experience) {
    if (!experience)
        return;
    for (size_t index = 0; index < experience->lessons.count; index++)
        free(experience->lessons.items[index].trials.items);
    free(experience->lessons.items);
    rk_map_free(&experience->by_problem);
    free(experience);
}

/* Experience is only advice, so what does not fit in memory is dropped. */
void rk_experience_add(struct rk_experience *experience, const struct rk_problem *problem,
                       const struct rk_config *config, double prior_us, double time_us) {
    uint64_t key = rk_hash(problem, sizeof *problem, 0);
    int64_t index = rk_map_get(&experience->by_problem, key);
    struct lesson *lesson = index < 0 ? rk_array_add(&experience->lessons) : &experience->lessons.items[index];
    if (!lesson || !rk_map_set(&experience->by_problem, key, lesson - experience->lessons.items))
        return;
    struct trial trial = {*config, (float)prior_us, time_us > 0 ? (float)time_us : INFINITY};
    lesson->problem = *problem;
    if (time_us > 0 && (!lesson->winner.config.kernel || trial.time_us < lesson->winner.time_us))
        lesson->winner = trial;
    struct trial *kept = lesson->trials.count < MAX_TRIALS ? rk_array_add(&lesson->trials) : NULL;
    if (kept)
        *kept = trial;
}

struct neighbour {
    const struct lesson *lesson;
    double distance;
};

static int find_nearest(const struct rk_search_setup *setup, struct neighbour nearest[NEAREST + 1]) {
    int count = 0;
    for (size_t index = 0; index < setup->experience->lessons.count; index++) {
        const struct lesson *lesson = &setup->experience->lessons.items[index];
        if (!lesson->winner.config.kernel || lesson->problem.family != setup->problem->family)
            continue;
        double distance = rk_problem_distance(&lesson->problem, setup->problem);
        int rank = count;
        for (; rank > 0 && nearest[rank - 1].distance > distance; rank--)
            nearest[rank] = nearest[rank - 1];
        nearest[rank] = (struct neighbour){lesson, distance};
        count += count < NEAREST;
    }
    return count;
}

/* The keys of a configuration's effects. */
static int list_traits(const struct rk_config *config, uint64_t traits[MAX_TRAITS]) {
    const uint64_t odd = UINT64_C(0x9e3779b97f4a7c15), kernel = (uintptr_t)config->kernel * odd;
    int count = 0;
    traits[count++] = kernel;
    for (int index = 0; index < config->kernel->parameter_count; index++)
        traits[count++] = (kernel + ((uint64_t)(index + 1) << 32 | (uint32_t)config->value[index])) * odd;
    traits[count++] = rk_config_curve(config);
    return count;
}

struct effect {
    double value, sum, weight;
};

/* One trial: its error is to be the sum of its effects. */
struct equation {
    double error, weight;
    int count, effects[MAX_TRAITS];
};

struct effects {
    struct rk_map by_trait;
    RK_ARRAY(struct effect) list;
    RK_ARRAY(struct equation) equations;
};

static bool add_equation(struct effects *effects, const struct rk_config *config, double error, double weight) {
    struct equation *equation = rk_array_add(&effects->equations);
    if (!equation)
        return false;
    uint64_t traits[MAX_TRAITS];
    *equation = (struct equation){.error = error, .weight = weight, .count = list_traits(config, traits)};
    for (int at = 0; at < equation->count; at++) {
        int64_t index = rk_map_get(&effects->by_trait, traits[at]);
        if (index < 0) {
            index = (int64_t)effects->list.count;
            if (!rk_array_add(&effects->list) || !rk_map_set(&effects->by_trait, traits[at], index))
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

/* Fast trials count most. Errors are taken from their mean, since what all of a problem's trials share ranks nothing.
 */
static bool add_lesson(struct effects *effects, const struct neighbour *neighbour, bool with_prior) {
    const struct lesson *lesson = neighbour->lesson;
    double weights[MAX_TRIALS], sum = 0, total = 0;
    for (size_t index = 0; index < lesson->trials.count; index++) {
        const struct trial *trial = &lesson->trials.items[index];
        weights[index] = (trial->prior_us > 0) == with_prior ? fmax(lesson->winner.time_us / trial->time_us, 0.3) : 0;
        if (isfinite(trial->time_us)) {
            sum += weights[index] * log_error(trial);
            total += weights[index];
        }
    }
    for (size_t index = 0; index < lesson->trials.count && total > 0; index++) {
        const struct trial *trial = &lesson->trials.items[index];
        double error = fmax(fmin(log_error(trial) - sum / total, LARGEST_ERROR), -LARGEST_ERROR);
        if (!add_equation(effects, &trial->config, error, weights[index] * exp(-neighbour->distance / REACH)))
            return false;
    }
    return true;
}

/* Ridge regression by backfitting: each position in turn takes up what the others leave unexplained. */
static void solve(struct effects *effects) {
    struct equation *first = effects->equations.items;
    struct effect *list = effects->list.items;
    for (int turn = 0; turn < PASSES * MAX_TRAITS; turn++) {
        int at = turn % MAX_TRAITS;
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

/* Corrects the costs, and finds for each of the nearest winners the cheapest candidate that is like it. */
static void apply(const struct effects *effects, const struct rk_search_setup *setup, const struct neighbour *nearest,
                  double *cost, struct rk_advice *advice) {
    uint64_t winners[RK_MAX_HINTS], traits[MAX_TRAITS];
    for (int hint = 0; hint < advice->hint_count; hint++) {
        winners[hint] = rk_config_curve(&nearest[hint].lesson->winner.config);
        advice->hints[hint] = SIZE_MAX;
    }
    for (size_t index = 0; index < setup->count; index++) {
        int count = list_traits(&setup->configs[index], traits);
        double error = 0;
        for (int at = 0; at < count; at++) {
            int64_t effect = rk_map_get(&effects->by_trait, traits[at]);
            error += effect < 0 ? 0 : effects->list.items[effect].value;
        }
        cost[index] *= exp(error);
        for (int hint = 0; hint < advice->hint_count; hint++)
            if (winners[hint] == traits[count - 1] &&
                (advice->hints[hint] == SIZE_MAX || cost[index] < cost[advice->hints[hint]]))
                advice->hints[hint] = index;
    }
    int found = 0;
    for (int hint = 0; hint < advice->hint_count; hint++)
        if (advice->hints[hint] != SIZE_MAX)
            advice->hints[found++] = advice->hints[hint];
    advice->hint_count = found;
}

bool rk_experience_advise(const struct rk_search_setup *setup, double *cost, struct rk_advice *advice) {
    struct neighbour nearest[NEAREST + 1];
    struct effects effects = {0};
    int count = find_nearest(setup, nearest);
    *advice = (struct rk_advice){.given = count > 0, .hint_count = count < RK_MAX_HINTS ? count : RK_MAX_HINTS};
    bool with_prior = false, ok = true;
    for (size_t index = 0; setup->prior_us && index < setup->count && !with_prior; index++)
        with_prior = setup->prior_us[index] > 0;
    for (int rank = 0; ok && rank < count; rank++)
        ok = add_lesson(&effects, &nearest[rank], with_prior);
    if (ok && count > 0) {
        solve(&effects);
        apply(&effects, setup, nearest, cost, advice);
    }
    rk_map_free(&effects.by_trait);
    free(effects.list.items);
    free(effects.equations.items);
    return ok;
}
