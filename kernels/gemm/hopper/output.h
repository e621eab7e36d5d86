/* Device code: from a warp's accumulators to C or to the workspace.
 *
 * A unit is 16 rows of P by 8 of Q. Lane l holds its rows l / 4 and l / 4 + 8, at columns 2 (l % 4) and the next. */
#ifndef RK_HOPPER_OUTPUT_H
#define RK_HOPPER_OUTPUT_H

#include "kernels/gemm/epilogue.h"
#include "kernels/gemm/hopper/staging.h"

/* The first row, within the tile, of one of this warp's strips. */
DEVICE int strip_row(const struct role *role, int strip) {
    return (role->warp / 4 * STRIPS + strip) * 64 + role->warp % 4 * 16;
}

DEVICE real4 unit_of(const float *strip, int unit) {
    const real4 sums = {{strip[4 * unit], strip[4 * unit + 1], strip[4 * unit + 2], strip[4 * unit + 3]}};
    return sums;
}

/* One step of a transposition: the lane whose `bit` is set trades its `low` for the other's `high`. */
DEVICE void trade(float *low, float *high, int lane, int bit) {
    const float received = __shfl_xor_sync(~0U, lane & bit ? *low : *high, bit);
    *low = lane & bit ? received : *low;
    *high = lane & bit ? *high : received;
}

/* Four neighbours in a row of C. */
struct run {
    real4 sums;
    int row, column; /* The row is past M if the run lies outside the tile. */
};

/* Lanes trade a unit's elements until each holds a run. The unit starts `p` and `q` rows into the tile. */
DEVICE struct run gather_run(const struct role *role, const struct tile *tile, real4 sums, int p, int q) {
    const int lane = role->lane;
    if (SWAP) {
        trade(&sums.at[0], &sums.at[1], lane, 4);
        trade(&sums.at[2], &sums.at[3], lane, 4);
    }
    trade(&sums.at[0], &sums.at[2], lane, SWAP ? 8 : 1);
    trade(&sums.at[1], &sums.at[3], lane, SWAP ? 8 : 1);
    p += SWAP ? (lane & 8) + lane / 16 * 4 : lane % 2 * 8 + lane / 4;
    q += SWAP ? lane % 4 * 2 + lane / 4 % 2 : (lane & 2) * 2;
    struct run run = {sums, SWAP ? tile->q + q : tile->p + p, SWAP ? tile->p + p : tile->q + q};
    if (TILE_P % 16 && p >= TILE_P)
        run.row = role->args->gemm.m;
    return run;
}

DEVICE void store_strip(const struct role *role, const struct tile *tile, const float *strip, int p) {
    UNROLL for (int unit = 0; unit < STRIP_UNITS; unit++) {
        const struct run run = gather_run(role, tile, unit_of(strip, unit), p, 8 * unit);
        store_outputs(&role->args->gemm, tile->work.batch, run.row, run.column, run.sums);
    }
}

DEVICE void store_partial_strip(const struct role *role, const struct tile *tile, const float *strip, int p) {
    const struct gemm_arguments *gemm = &role->args->gemm;
    UNROLL for (int unit = 0; unit < STRIP_UNITS; unit++) {
        const struct run run = gather_run(role, tile, unit_of(strip, unit), p, 8 * unit);
        if (run.row < gemm->m && run.column < gemm->n)
            *partial_sums(gemm, tile->work.batch, tile->work.slice, run.row, run.column) = run.sums;
    }
}

/* `turn` is the panel that this warp fills next. */
DEVICE void store_tile(const struct role *role, const struct tile *tile, float (*sums)[TILE_Q / 2], int *turn) {
    if (PANELS && role->args->output_offset == HOPPER_RING_OFFSET)
        partial_barrier(32 * CONSUMER_WARPS); /* The panels overlay the ring, which other warps may be reading. */
    UNROLL for (int strip = 0; strip < STRIPS; strip++) {
        const int p = strip_row(role, strip);
        if (p >= TILE_P)
            break;
        if (role->args->gemm.partials)
            store_partial_strip(role, tile, sums[strip], p);
        else if (!PANELS)
            store_strip(role, tile, sums[strip], p);
        else if (ALIGNED_C)
            stage_strip(role, tile, sums[strip], p, turn);
        else
            stage_ragged_strip(role, tile, sums[strip], p);
    }
}

#endif
