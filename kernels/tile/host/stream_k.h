/* The host half of stream-K; tile/arguments.h describes it. */
#pragma once

#include "core/family.h"
#include "kernels/tile/arguments.h"

/* Whether the code object has stream-K, and whether a launch may use it. */
#define RK_CAN_STREAM_PARAMETER {"can_stream", RK_INTEGER, RK_COMPILED | RK_ADDED | RK_QUIET, 0, 1, NULL}
#define RK_STREAM_K_PARAMETER {"stream_k", RK_INTEGER, RK_ADDED | RK_QUIET | RK_TAKES_WORKSPACE, 0, 1, NULL}

/* How the last wave's tiles are cut. No cuts if that would not pay. */
struct rk_stream_cuts {
    int cuts, tail_steps, helpers;
    float share; /* The time of the last wave, over that of a whole tile. */
};

/* For a last wave of `tiles`, fewer than its `workers`, of `steps` K tiles each. The cost model asks too. */
struct rk_stream_cuts rk_stream_cut(const struct rk_tiling *tiling, int tiles, int workers, int steps);

/* Fills `stream` for the grid's work items and the schedule's tiling, and reserves its workspace. The device has room
 * for so many `workers`, in each of which `waves` hold `sum_bytes` of sums. Returns the workers of the last wave; 0 if
 * no tile is cut. */
int rk_stream_divide(struct stream_k *stream, const struct tile_grid *grid, int workers, int waves, int sum_bytes,
                     const struct rk_operands *operands, struct rk_schedule *schedule);
