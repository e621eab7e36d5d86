/* Fits a prior: constants from another library's winners, for an arch on which we have timed nothing. */
#pragma once

#include "core/base/array.h"
#include "models/cost.h"

enum { RK_MAX_CONTEST_TILES = 64 };

/* One of our tilings, standing in for the other library's kernels that have its tile. */
struct rk_stand_in {
    int tile; /* 0 for the winner's. The tiles that it beat have higher numbers, below RK_MAX_CONTEST_TILES. */
    struct rk_counts counts;
};

/* One problem that the other library tuned. */
struct rk_contest {
    double time_us;                         /* The winner's. */
    RK_ARRAY(struct rk_stand_in) stand_ins; /* At least one has the winner's tile. */
};

/* Moves `constants`, which start as the catalog's estimates. It fails only when memory runs out. */
bool rk_solve_prior(const struct rk_contest *contests, size_t count, struct rk_constants *constants,
                    rocke_error *error);
