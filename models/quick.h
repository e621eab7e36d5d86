/* An approximation of the cost formula: each tiling is reduced to a few numbers, from which vector instructions predict
 * its time for any problem in a fraction of what the formula takes. Dispatch uses it only to draw up a shortlist.
 * It sees one launch, and one M for the whole batch. */
#pragma once

#include "core/schedule.h"
#include "models/constants.h"

enum { RK_QUICK_LANES = 4 };
typedef float rk_floats __attribute__((vector_size(RK_QUICK_LANES * sizeof(float))));
typedef int32_t rk_masks __attribute__((vector_size(sizeof(rk_floats))));

/* A lane for each tiling. */
struct rk_quick_models {
    rk_floats per_m, per_n, per_k; /* Reciprocals of a cluster's tile; a cluster is one workgroup without multicast. */
    rk_floats clusters, per_cluster; /* How many run at once at one workgroup a unit, and the reciprocal. */
    rk_floats least_split, most_split;
    rk_floats launch_us, tile_us;
    rk_floats lone_step_us, shared_step_us; /* For a workgroup alone on its unit, and for each of several. */
    rk_floats split_us, slice_us;           /* Of splitting at all, and of each cluster's partial sums. */
    rk_floats stream_steps;                 /* What stream-K costs, in steps; infinite without it. */
    rk_floats element_us;                   /* Of reading an operand's element from memory. */
};

struct rk_quick_times {
    rk_floats time_us;
    rk_masks splits; /* Not 0 if that time is with more slices than the least. */
};

/* The tiling's sizes do not matter. One that is all zero gives a lane whose every time is 1. */
void rk_quick_derive(struct rk_quick_models *models, int lane, const struct rk_constants *constants,
                     struct rk_tiling tiling, const struct rk_target *target);

/* Predicts for `count` sets of lanes. Only the problem's sizes are read from `sizes`. */
void rk_quick_predict(const struct rk_quick_models *models, size_t count, const struct rk_tiling *sizes,
                      struct rk_quick_times *times);
