/* Finds one kernel's constants. */
#pragma once

#include "core/base/error.h"
#include "models/cost.h"

struct rk_observation {
    struct rk_counts counts[2]; /* Of each launch; zero for one that it lacks. */
    double log_time;
    bool starts_shape; /* A shape's observations are adjacent, the fastest first. */
    bool on_curve;
};

/* Starts from `constants`, and stays near them in whatever the observations leave open. A zero stays zero.
 * With `trusted`, it stays nearer: a few shapes should not undo a fit to many. */
bool rk_solve(const struct rk_observation *observations, size_t count, bool trusted, struct rk_constants *constants,
              rocke_error *error);
