/* What every strategy knows of a search's candidates. */
#pragma once

#include "tuner/search/search.h"

#include <gsl/gsl_rng.h>

enum rk_candidate_state { RK_OPEN, RK_OUTSTANDING, RK_TOLD };

struct rk_candidates {
    size_t count, open;
    uint8_t *state;
    size_t *shuffled;
    float *prior;   /* The predicted speed, as a fraction of the best predicted; NULL if nothing is predicted. */
    size_t *ranked; /* By falling prior; without one, as they were given. */
    gsl_rng *random;
};

/* The caller's weights for one pick. */
struct rk_weights {
    rk_search_weight *weight;
    void *context;
};

/* 0 for a candidate that is not open. */
static inline double rk_candidate_weight(const struct rk_candidates *candidates, struct rk_weights weights,
                                         size_t index) {
    if (candidates->state[index] != RK_OPEN)
        return 0;
    return weights.weight ? weights.weight(weights.context, index) : 1;
}
