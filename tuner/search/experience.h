/* The side of experience that a search sees: advice for a new problem, from the problems nearest to it. */
#ifndef RK_EXPERIENCE_H
#define RK_EXPERIENCE_H

#include "tuner/search/search.h"

enum { RK_MAX_HINTS = 3 };

struct rk_advice {
    bool given; /* False if there is no experience of the family. */
    size_t
        hints[RK_MAX_HINTS]; /* Candidates that won for the nearest problems, or differ from one only in its split. */
    int hint_count;
};

/* Multiplies each candidate's `cost`, which starts as its prior time or as 1, by how far off that has been for
 * candidates with the same parameter values. False when memory runs out. */
bool rk_experience_advise(const struct rk_search_setup *setup, double *cost, struct rk_advice *advice);

#endif
