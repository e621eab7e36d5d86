/* Tilings' costs reduced to a few numbers each, from which their times for any problem can be guessed, several at once,
 * in a fraction of what the formula takes. Dispatch uses that only to choose which tilings to price. */
#ifndef RK_SKETCH_H
#define RK_SKETCH_H

#include "core/schedule.h"
#include "models/constants.h"

enum { RK_SKETCH_LANES = 4 };
typedef float rk_floats __attribute__((vector_size(RK_SKETCH_LANES * sizeof(float))));
typedef int32_t rk_masks __attribute__((vector_size(sizeof(rk_floats))));

/* A lane for each tiling. */
struct rk_sketches {
    rk_floats per_m, per_n, per_k; /* 1 over what a group of workgroups that share loads covers, and over one step. */
    rk_floats groups, per_group;   /* Of those that the device holds at one workgroup a unit, and 1 over it. */
    rk_floats least_split, most_split;
    rk_floats launch_us, tile_us;
    rk_floats lone_step_us, crowded_step_us; /* For a workgroup alone on its unit, and for each of several. */
    rk_floats split_us, slice_us;            /* Of splitting at all, and of each group's partial sums. */
    rk_floats element_us;                    /* Of reading an operand's element from memory. */
};

struct rk_guesses {
    rk_floats time_us;
    rk_masks splits; /* Not 0 if that time is with more slices than the least. */
};

/* The tiling's sizes do not matter. One that is all zero gives a lane whose every guess is 1. */
void rk_sketch(struct rk_sketches *sketches, int lane, const struct rk_constants *constants, struct rk_tiling tiling,
               const struct rk_target *target);

/* Fills `count` guesses. Of `sizes`, only the problem's matter. */
void rk_sketches_guess(const struct rk_sketches *sketches, size_t count, const struct rk_tiling *sizes,
                       struct rk_guesses *guesses);

#endif
