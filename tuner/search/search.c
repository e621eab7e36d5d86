/* Ask and tell: the state of each candidate, the unguided strategies, and when to stop. */
#include "tuner/search/search.h"

#include "core/base/array.h"
#include "tuner/search/experience.h"
#include "tuner/search/guide.h"
#include "tuner/search/opening.h"

#include <gsl/gsl_errno.h>
#include <gsl/gsl_sort.h>
#include <math.h>
#include <stdlib.h>

enum {
    RANDOM_STARTS = 10,  /* Without a prior. */
    LEAST_TRIALS = 12,   /* Expected gains mean nothing before this many times. */
    SHORT_PATIENCE = 24, /* A search stops after this many trials without progress if it expects no gain, */
    LONG_PATIENCE = 96   /* and after this many in any case. */
};

#define PROGRESS 0.005     /* A smaller gain may be noise. */
#define NO_GAIN 0.0004     /* An expected gain from one more trial that counts as none. */
#define UNKNOWN_PRIOR 0.7  /* For a candidate without a prior among others with one. */
#define LEAST_PRIOR 0.02   /* No candidate is ruled out for its prior. */
#define PLAUSIBLE_HINT 0.7 /* A winner of another problem is tried first only if its prior here is as high. */

struct rk_search {
    struct rk_search_setup setup;
    struct rk_problem problem;
    double *prior_us; /* Never NULL. */
    struct rk_candidates candidates;
    struct rk_advice advice;
    size_t opening[RK_OPENING_PICKS];
    int opening_count;
    struct rk_guide *guide; /* NULL for an unguided strategy. */
    size_t first_open;      /* In the order of the unguided picks. */
    size_t told, timed, progressed_at;
    double best_us; /* The best time, as of the last progress. */
};

bool rk_strategy_parse(const char *name, enum rk_strategy *strategy, rocke_error *error) {
    static const char *const names[] = {"guided", "exhaustive", "random", NULL};
    static const struct rk_field field = {.name = "strategy", .kind = RK_CHOICE, .choices = names};
    int64_t value;
    if (!rk_field_parse(&field, name, &value, error))
        return false;
    *strategy = (enum rk_strategy)value;
    return true;
}

/* Turns costs, of which 0 is unknown, into the candidates' priors and their order. */
static bool rank(struct rk_candidates *candidates, double *cost) {
    double least = INFINITY;
    for (size_t index = 0; index < candidates->count; index++)
        least = cost[index] > 0 && cost[index] < least ? cost[index] : least;
    if (!(candidates->prior = calloc(candidates->count, sizeof *candidates->prior)))
        return false;
    for (size_t index = 0; index < candidates->count; index++) {
        cost[index] = cost[index] > 0 ? cost[index] : least / UNKNOWN_PRIOR;
        candidates->prior[index] = (float)fmax(least / cost[index], LEAST_PRIOR);
    }
    gsl_sort_index(candidates->ranked, cost, 1, candidates->count);
    return true;
}

static bool set_priors(struct rk_search *search) {
    const struct rk_search_setup *setup = &search->setup;
    double *cost = calloc(setup->count + 1, sizeof *cost);
    if (!cost)
        return false;
    bool predicted = false;
    for (size_t index = 0; setup->prior_us && index < setup->count; index++) {
        search->prior_us[index] = isfinite(setup->prior_us[index]) ? fmax(setup->prior_us[index], 0) : 0;
        predicted |= search->prior_us[index] > 0;
    }
    for (size_t index = 0; index < setup->count; index++)
        cost[index] = predicted ? search->prior_us[index] : 1;
    bool advised = setup->experience && setup->strategy == RK_GUIDED && setup->count > 0;
    bool ok = (!advised || rk_experience_advise(setup, predicted, cost, &search->advice)) &&
              (!(predicted || search->advice.given) || rank(&search->candidates, cost));
    if (ok && predicted && setup->tiles && setup->strategy == RK_GUIDED)
        search->opening_count = rk_opening_choose(&search->candidates, setup->tiles, search->opening);
    free(cost);
    return ok;
}

static bool start_candidates(struct rk_candidates *candidates, size_t count, uint64_t seed) {
    candidates->count = candidates->open = count;
    candidates->state = calloc(count + 1, sizeof *candidates->state);
    candidates->shuffled = calloc(count + 1, sizeof *candidates->shuffled);
    candidates->ranked = calloc(count + 1, sizeof *candidates->ranked);
    candidates->random = gsl_rng_alloc(gsl_rng_mt19937);
    if (!candidates->state || !candidates->shuffled || !candidates->ranked || !candidates->random)
        return false;
    gsl_rng_set(candidates->random, (seed ^ seed >> 32) + 1); /* GSL takes 32 bits, and 0 for another seed. */
    for (size_t index = 0; index < count; index++) {
        size_t other = gsl_rng_uniform_int(candidates->random, index + 1);
        candidates->shuffled[index] = candidates->shuffled[other];
        candidates->shuffled[other] = candidates->ranked[index] = index;
    }
    return true;
}

struct rk_search *rk_search_create(const struct rk_search_setup *setup, rocke_error *error) {
    gsl_set_error_handler_off(); /* It would abort. */
    struct rk_search *search = rk_allocate(sizeof *search, error);
    if (!search)
        return NULL;
    *search = (struct rk_search){*setup, .prior_us = calloc(setup->count + 1, sizeof(double)), .best_us = INFINITY};
    search->problem = setup->problem ? *setup->problem : search->problem;
    bool ok =
        search->prior_us && start_candidates(&search->candidates, setup->count, setup->seed) && set_priors(search);
    if ((ok || rk_out_of_memory(error)) &&
        (setup->strategy != RK_GUIDED || (search->guide = rk_guide_create(setup->configs, &search->candidates, error))))
        return search;
    rk_search_free(search);
    return NULL;
}

void rk_search_free(struct rk_search *search) {
    if (!search)
        return;
    rk_guide_free(search->guide);
    gsl_rng_free(search->candidates.random);
    free(search->candidates.state);
    free(search->candidates.shuffled);
    free(search->candidates.ranked);
    free(search->candidates.prior);
    free(search->prior_us);
    free(search);
}

/* Takes the first candidate with the greatest weight. An exhaustive search goes by the prior, as it may be cut short.
 */
static bool pick_in_order(struct rk_search *search, struct rk_weights weights, size_t *index) {
    const struct rk_candidates *candidates = &search->candidates;
    const size_t *order = search->setup.strategy == RK_EXHAUSTIVE ? candidates->ranked : candidates->shuffled;
    while (candidates->state[order[search->first_open]] != RK_OPEN)
        search->first_open++;
    double heaviest = 0;
    for (size_t at = search->first_open; at < candidates->count && heaviest < 1; at++) {
        double weight = rk_candidate_weight(candidates, weights, order[at]);
        if (weight > heaviest) {
            heaviest = weight;
            *index = order[at];
        }
    }
    return heaviest > 0;
}

static bool pick(struct rk_search *search, struct rk_weights weights, size_t *index) {
    const struct rk_candidates *candidates = &search->candidates;
    for (int hint = 0; hint < search->advice.hint_count; hint++) {
        *index = search->advice.hints[hint];
        if (candidates->prior[*index] >= PLAUSIBLE_HINT && rk_candidate_weight(candidates, weights, *index) > 0)
            return true;
    }
    for (int at = 0; at < search->opening_count; at++) {
        *index = search->opening[at];
        if (rk_candidate_weight(candidates, weights, *index) > 0)
            return true;
    }
    bool is_random = !candidates->prior && (search->told < RANDOM_STARTS || search->timed == 0);
    return search->guide && !is_random ? rk_guide_pick(search->guide, weights, index)
                                       : pick_in_order(search, weights, index);
}

bool rk_search_ask(struct rk_search *search, rk_search_weight *weight, void *context, size_t *index) {
    if (search->candidates.open == 0 || !pick(search, (struct rk_weights){weight, context}, index))
        return false;
    search->candidates.state[*index] = RK_OUTSTANDING;
    search->candidates.open--;
    if (search->guide)
        rk_guide_note_pending(search->guide, *index);
    return true;
}

void rk_search_tell(struct rk_search *search, size_t index, double time_us) {
    struct rk_candidates *candidates = &search->candidates;
    if (candidates->state[index] == RK_TOLD)
        return;
    candidates->open -= candidates->state[index] == RK_OPEN;
    candidates->state[index] = RK_TOLD;
    bool timed = isnormal(time_us) && time_us > 0;
    search->told++;
    search->timed += timed;
    if (timed && time_us < search->best_us * (1 - PROGRESS)) {
        search->best_us = time_us;
        search->progressed_at = search->told;
    }
    if (search->guide)
        rk_guide_observe(search->guide, index, timed ? 1 / time_us : 0);
    if (search->setup.experience)
        rk_experience_add(search->setup.experience, &search->problem, &search->setup.configs[index],
                          search->prior_us[index], timed ? time_us : 0);
}

double rk_search_expected_gain(struct rk_search *search) {
    if (search->told == search->candidates.count)
        return 0;
    return search->guide && search->timed >= LEAST_TRIALS ? fmin(rk_guide_expected_gain(search->guide), 1) : 1;
}

bool rk_search_is_done(struct rk_search *search) {
    if (search->told == search->candidates.count)
        return true;
    size_t stalled = search->told - search->progressed_at;
    if (!search->guide || search->timed < LEAST_TRIALS || stalled < SHORT_PATIENCE)
        return false;
    return stalled >= LONG_PATIENCE || rk_search_expected_gain(search) < NO_GAIN;
}
