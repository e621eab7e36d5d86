/* Device code for AMD GPUs: stores sums straight from the registers that hold them, with no barrier and no LDS.
 *
 * In a row of blocks, all of a lane's sums lie in one row of the output, as runs of four neighbours. Each wave's blocks
 * of columns must be adjacent.
 *
 * Compile-time inputs: BLOCK. */
#pragma once

#include "kernels/tile/mma.h"

template <class Product> struct lane_row {
    /* Otherwise a tile goes through slab.h. */
    static constexpr bool is_possible = Product::b::adjacent && Product::waves_k == 1 && SUM_RUN % 4 == 0;
    static constexpr int runs = Product::blocks_n * LANE_SUMS / 4;
    real at[4 * runs];
};

/* Calls `store(own, down)` for each of the lane's rows, which lies `down` rows below its first. */
template <class Product, class Store> DEVICE void for_each_lane_row(const accumulators<Product> *sums, Store store) {
    UNROLL for (int row = 0; row < Product::blocks_m; row++) {
        lane_row<Product> own;
        UNROLL for (int column = 0; column < Product::blocks_n; column++) {
            const struct block_sums block = pinned<Product>(sums->block[row * Product::blocks_n + column]);
            UNROLL for (int i = 0; i < LANE_SUMS; i++) own.at[column * LANE_SUMS + i] = block.at[i];
        }
        store(own, (int)block_start<Product>(SIDE_A, {}, row));
    }
}

/* Within its tile. */
template <class Product> DEVICE int first_lane_row(struct wave_coordinates wave) {
    return (int)(block_start<Product>(SIDE_A, wave, 0) + sum_spot(wave.lane, 0).row);
}

DEVICE real4 run_at(const real *values, int run) {
    return {{values[4 * run], values[4 * run + 1], values[4 * run + 2], values[4 * run + 3]}};
}

/* Counted from the wave's first column. */
DEVICE int run_column(u32 lane, int run) {
    return run * 4 / LANE_SUMS * BLOCK + (int)sum_spot(lane, run * 4 % LANE_SUMS).column;
}

/* On CDNA, lanes that are BLOCK apart hold neighbouring runs. For a type of 16 bits they trade, so that each stores 16
 * bytes: the lower takes both lanes' `run`, and the upper their next. */
DEVICE void store_two_runs(int dtype, u16 *to, int columns, u32 lane, const real *values, int run) {
#if ARCH_WAVE == 64
    chunk packed;
    UNROLL for (int i = 0; i < 4; i++) packed.word[i] =
        pack_halves(dtype, (float)values[4 * run + 2 * i], (float)values[4 * run + 2 * i + 1]);
    UNROLL for (int i = 0; i < 2; i++) trade_words<BLOCK>(&packed.word[i], &packed.word[2 + i], lane);
    const u32 lower = lane & ~BLOCK;
    const int column = lane == lower ? run_column(lower, run) : run_column(lower, run + 1);
    if (column < columns)
        *(chunk *)(to + column) = packed;
#endif
}

/* Stores a lane's first `Runs` runs in a row of whole, aligned chunks. The wave's first column is element `start` of
 * `base`, and `columns` exist from there: none, for a row past the edge. A whole wave calls it. */
template <int Runs>
DEVICE void store_lane_row(int dtype, void *base, i64 start, int columns, u32 lane, const real *values) {
    const int traded = ARCH_WAVE == 64 && STORED_BYTES(dtype) == 2 ? Runs / 2 * 2 : 0;
    UNROLL for (int run = 0; run < Runs; run++) {
        if (run < traded && run % 2 == 0)
            store_two_runs(dtype, (u16 *)base + start, columns, lane, values, run);
        else if (run >= traded && run_column(lane, run) < columns)
            store_four(dtype, base, start + run_column(lane, run), run_at(values, run));
    }
}
