/* Warm starts: corrects a new problem's priors by what was measured on the problems nearest to it. */
#pragma once

#include "tuner/search/search.h"

enum { RK_MAX_HINTS = 3 };

struct rk_advice {
    bool given;                 /* False if there is no experience of the family. */
    size_t hints[RK_MAX_HINTS]; /* The winners of the nearest problems, split factors aside. */
    int hint_count;
};

/* Multiplies each candidate's `cost`, which starts as its prior time, or as 1 unless `with_prior`, by how far off that
 * has been for candidates with the same parameter values. False when memory runs out. */
bool rk_experience_advise(const struct rk_search_setup *setup, bool with_prior, double *cost, struct rk_advice *advice);
