/* Device code: from a warp's accumulators to C or to the workspace.
 *
 * A unit is 16 rows of P by 8 of Q. Lane l holds its rows l / 4 and l / 4 + 8, at columns 2 (l % 4) and the next. */
#ifndef RK_HOPPER_OUTPUT_H
#define RK_HOPPER_OUTPUT_H

#include "kernels/gemm/epilogue.h"
#include "kernels/gemm/hopper/staging.h"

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
    int row, column, is_in_tile;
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
    const struct run run = {sums, SWAP ? tile->q + q : tile->p + p, SWAP ? tile->p + p : tile->q + q,
                            TILE_P % 16 == 0 || p < TILE_P};
    return run;
}

/* The same for a unit of a strip. Without SWAP, two units trade with each other, which makes rows twice as long. */
DEVICE struct run gather_strip_run(const struct role *role, const struct tile *tile, const float *strip, int p,
                                   int unit) {
    const int left = unit / 2 * 2, half = unit % 2, lane = role->lane;
    if (SWAP || left + 1 == STRIP_UNITS)
        return gather_run(role, tile, unit_of(strip, unit), p, 8 * unit);
    const float *first = strip + 4 * left + 2 * half;
    struct run run = {{{first[0], first[1], first[4], first[5]}},
                      tile->p + p + 8 * half + lane / 4,
                      tile->q + 8 * left + lane % 2 * 8 + (lane & 2) * 2,
                      TILE_P % 16 == 0 || p + 8 * half < TILE_P};
    trade(&run.sums.at[0], &run.sums.at[2], lane, 1);
    trade(&run.sums.at[1], &run.sums.at[3], lane, 1);
    return run;
}

/* A lone warp is slower to compute each run's address than its unit is to store it, so they are taken from the first.
 */
DEVICE i64 distance(struct run first, struct run run, i64 pitch) {
    return (run.row - first.row) * pitch + (run.column - first.column);
}

DEVICE int is_stored(const struct gemm_arguments *gemm, struct run run) {
    return run.is_in_tile && run.row < gemm->m && run.column < gemm->n;
}

/* No load can pass a store to C, so a few runs are finished before any is stored. */
DEVICE void store_strip(const struct role *role, const struct tile *tile, const float *strip, int p) {
    enum { TOGETHER = 4 };
    const struct gemm_arguments *gemm = &role->args->gemm;
    const struct run first = gather_strip_run(role, tile, strip, p, 0);
    const i64 origin = output_index(gemm, tile->work.batch, first.row, first.column);
    UNROLL for (int unit = 0; unit < STRIP_UNITS; unit += TOGETHER) {
        struct run runs[TOGETHER];
        UNROLL for (int i = 0; i < TOGETHER && unit + i < STRIP_UNITS; i++) {
            runs[i] = unit + i ? gather_strip_run(role, tile, strip, p, unit + i) : first;
            runs[i].sums = finish_four(gemm, tile->work.batch, runs[i].row, runs[i].column, runs[i].sums);
        }
        UNROLL for (int i = 0; i < TOGETHER && unit + i < STRIP_UNITS; i++) {
            if (is_stored(gemm, runs[i]))
                store_finished(gemm, origin + distance(first, runs[i], gemm->ldc), runs[i].column, runs[i].sums);
        }
    }
}

DEVICE void store_partial_strip(const struct role *role, const struct tile *tile, const float *strip, int p) {
    const struct gemm_arguments *gemm = &role->args->gemm;
    const struct run first = gather_strip_run(role, tile, strip, p, 0);
    real *origin = partial_sums(gemm, tile->work.batch, tile->work.slice, first.row, first.column)->at;
    UNROLL for (int unit = 0; unit < STRIP_UNITS; unit++) {
        const struct run run = unit ? gather_strip_run(role, tile, strip, p, unit) : first;
        store_four_if(is_stored(gemm, run), origin + distance(first, run, gemm->partial_pitch), run.sums.at);
    }
}

/* Call wait_for_ring_readers first. */
DEVICE void store_tile(const struct role *role, const struct tile *tile, float (*sums)[TILE_Q / 2], int *turn) {
    const int folds = !REDUCES && role->args->gemm.partials;
    if (PANELS && !folds) {
        stage_tile(role, tile, sums, turn);
        return;
    }
    UNROLL for (int strip = 0; strip < STRIPS; strip++) {
        const int p = strip_row(role, strip);
        if (p >= TILE_P)
            break;
        const struct role own = role_in_place(role);
        if (folds)
            store_partial_strip(&own, tile, sums[strip], p);
        else
            store_strip(&own, tile, sums[strip], p);
    }
}

/* What the epilogue reads would come from memory, with nothing left to hide the wait. A large part of C would not stay
 * in the cache, and asking for it holds up the first stages. */
DEVICE void prefetch_epilogue(const struct role *role, const struct tile *tile) {
    enum { ROWS = SWAP ? TILE_Q : TILE_P, COLUMNS = SWAP ? TILE_P : TILE_Q, BYTES = TYPE_BYTES(OUT_DTYPE) };
    enum { SECTOR = 32 / BYTES, SECTORS = COLUMNS / SECTOR + 2, IS_SMALL = ROWS * COLUMNS * BYTES <= 16384 };
    const struct gemm_arguments *gemm = &role->args->gemm;
    const int first_row = SWAP ? tile->q : tile->p, first_column = SWAP ? tile->p : tile->q;
    const int rows = IS_SMALL && reads_c(gemm, BETA) ? smaller(ROWS, gemm->m - first_row) : 0;
    if (gemm->partials)
        return;
    NO_UNROLL for (int i = 32 * role->warp + role->lane; i < larger(rows, BIAS) * SECTORS; i += 32 * CONSUMER_WARPS) {
        const int column = smaller(first_column + smaller(i % SECTORS * SECTOR, COLUMNS - 1), gemm->n - 1);
        const i64 index = output_index(gemm, tile->work.batch, first_row + i / SECTORS, column);
        if (BIAS && i < SECTORS)
            prefetch_to_l1((const u8 *)gemm->bias + (i64)column * BYTES);
        if (i < rows * SECTORS)
            prefetch_to_l1((const u8 *)gemm->c + index * BYTES);
    }
}

#endif
