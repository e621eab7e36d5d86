/* A tiling's cost reduced to a few numbers, from which its time for any problem can be guessed in a tenth of what the
 * formula takes. Dispatch uses that only to choose which tilings to price. */
#ifndef RK_SKETCH_H
#define RK_SKETCH_H

#include "kernels/schedule.h"
#include "models/constants.h"

struct rk_sketch {
    float per_m, per_n, per_k; /* 1 over what a group of workgroups that share loads covers, and one step. */
    float groups, per_group;   /* Of those that the device holds at one workgroup a unit, and 1 over it. */
    float least_split, most_split;
    float launch_us, tile_us;
    float step_us[2];         /* For a workgroup alone on its unit, and for each of several. */
    float split_us, slice_us; /* Of splitting at all, and of each group's partial sums. */
    float byte_us;
};

/* The tiling's sizes do not matter. */
struct rk_sketch rk_sketch_make(const struct rk_constants *constants, struct rk_tiling tiling,
                                const struct rk_target *target);

/* Of `sizes`, only the problem's matter. `splits` says if the time is with more slices than the least. */
float rk_sketch_time(const struct rk_sketch *sketch, const struct rk_tiling *sizes, bool *splits);

#endif
