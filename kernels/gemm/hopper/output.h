/* Device code: from a warp's accumulators to C or to the workspace.
 *
 * A unit is 16 rows of P by 8 of Q. Lane l holds its rows l / 4 and l / 4 + 8, at columns 2 (l % 4) and the next. */
#ifndef RK_HOPPER_OUTPUT_H
#define RK_HOPPER_OUTPUT_H

#include "kernels/gemm/epilogue.h"
#include "kernels/gemm/hopper/roles.h"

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

/* Wide 16-bit tiles go out in panels of 16 x 64, through the warp's own shared memory, swizzled like the operands. */
#if PANELS
/* Two finished neighbours. Past C's edge they are those of the edge, which are never stored. */
DEVICE u32 finish_pair(const struct gemm_arguments *gemm, struct corner at, const float *sums) {
    float values[2];
    UNROLL for (int i = 0; i < 2; i++) {
        const int row = smaller(at.row, gemm->m - 1), column = smaller(at.column + i, gemm->n - 1);
        values[i] = finish(gemm, output_index(gemm, at.batch, row, column), column, sums[i]);
    }
    return pack_halves(OUT_DTYPE, values[0], values[1]);
}

DEVICE void fill_panel(const struct role *role, struct corner at, const float *sums, int units, u32 panel) {
    const int lane = role->lane;
    UNROLL for (int unit = 0; unit < units; unit += 2) {
        u32 pairs[4] = {0, 0, 0, 0};
        UNROLL for (int i = 0; i < 4 && unit + i / 2 < units; i++) {
            const struct corner pair = {at.column + 8 * (unit + i / 2) + lane % 4 * 2, at.row + i % 2 * 8 + lane / 4,
                                        at.batch};
            pairs[i] = finish_pair(&role->args->gemm, pair, sums + 4 * unit + 2 * i);
        }
        store_matrices(panel + lane % 16 * 128 + ((unit + lane / 16) ^ lane % 8) * 16, pairs);
    }
}

/* For the panels that the copy engine cannot take: part of one, or any at all where C is not aligned. */
DEVICE void copy_panel(const struct role *role, struct corner at, const u8 *panel, int rows, int columns) {
    const struct gemm_arguments *gemm = &role->args->gemm;
    const int lane = role->lane;
    u16 *out = (u16 *)gemm->c + output_index(gemm, at.batch, at.row, at.column);
    rows = smaller(rows, gemm->m - at.row);
    columns = smaller(columns, gemm->n - at.column);
    if (ALIGNED_C) {
        UNROLL for (int first = 0; first < 16; first += 4) {
            const int row = first + lane / 8, index = lane % 8;
            const chunk eight = *(const chunk *)(panel + row * 128 + (index ^ row % 8) * 16);
            if (row < rows && 8 * index < columns)
                *(chunk *)(out + row * gemm->ldc + 8 * index) = eight;
        }
        return;
    }
    _Pragma("unroll 8") for (int row = 0; row < 16; row++, out += gemm->ldc) {
        const int offset = row * 128 + (2 * lane ^ row % 8 * 16);
        const u16 left = *(const u16 *)(panel + offset), right = *(const u16 *)(panel + (offset ^ 64));
        if (row < rows && lane < columns)
            out[lane] = left;
        if (row < rows && lane + 32 < columns)
            out[lane + 32] = right;
    }
}

DEVICE void stage_strip(const struct role *role, const struct tile *tile, const float *strip, int p, int *turn) {
    enum { COPY_ENGINE = ALIGNED_C && TILE_P % 16 == 0 };
    UNROLL for (int first = 0; first < STRIP_UNITS; first += 8) {
        const int units = smaller(8, STRIP_UNITS - first);
        const int panel = role->args->output_offset + (role->warp * PANELS + *turn) * HOPPER_PANEL_BYTES;
        const struct corner at = {tile->q + 8 * first, tile->p + p, tile->work.batch};
        *turn = (*turn + 1) % PANELS;
        if (COPY_ENGINE)
            wait_for_stores(PANELS > 1);
        __syncwarp();
        fill_panel(role, at, strip + 4 * first, units, role->base + panel);
        if (COPY_ENGINE && units == 8) {
            publish_to_copy_engine();
            __syncwarp();
            if (role->lane == 0)
                store_box(&role->args->c, at, role->base + panel);
        } else {
            __syncwarp();
            copy_panel(role, at, role->shared + panel, TILE_P - p, 8 * units);
        }
        if (COPY_ENGINE)
            commit_stores();
    }
}
#endif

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
        else
#if PANELS
            stage_strip(role, tile, sums[strip], p, turn);
#else
            store_strip(role, tile, sums[strip], p);
#endif
    }
}

#endif
