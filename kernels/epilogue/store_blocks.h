/* Device code for AMD GPUs: stores a tile straight from the registers that hold its sums, with no barrier and no LDS.
 *
 * A lane's sums are runs of four in one row of C, and each wave's blocks of columns must be adjacent. Where outputs
 * have 16 bits, two lanes trade runs, so that each stores 16 bytes at once.
 *
 * Compile-time inputs: OUT_DTYPE, ALIGNED_C, BLOCK. */
#pragma once

#include "kernels/epilogue/store.h"
#include "kernels/tile/mma.h"

/* A lane's runs in one row of blocks, from left to right. */
template <class Product> struct lane_row {
    static constexpr int block_runs = LANE_SUMS / 4, runs = Product::blocks_n * block_runs;
    const struct block_sums *blocks;
    int row, first_column; /* In C; the column is that of the wave's first block. */
    u32 lane;
};

template <class Product> DEVICE real4 run_in(lane_row<Product> own, int run) {
    const auto &at = own.blocks[run / own.block_runs].at;
    const int first = run % own.block_runs * 4;
    return {{at[first], at[first + 1], at[first + 2], at[first + 3]}};
}

template <class Product> DEVICE int column_of(lane_row<Product> own, u32 lane, int run) {
    return own.first_column + run / own.block_runs * BLOCK + (int)sum_spot(lane, run % own.block_runs * 4).column;
}

/* Lanes that are BLOCK apart hold neighbouring runs. The lower takes both halves of `run`, and the upper those of the
 * next. All lanes must call it. */
template <class Product>
DEVICE void store_two_runs(const struct output *out, int batch, lane_row<Product> own, int run) {
    chunk packed;
    UNROLL for (int i = 0; i < 2; i++) {
        const real4 values = finish_run(out, batch, own.row, column_of(own, own.lane, run + i), run_in(own, run + i));
        packed.word[2 * i] = pack_halves(OUT_DTYPE, values.at[0], values.at[1]);
        packed.word[2 * i + 1] = pack_halves(OUT_DTYPE, values.at[2], values.at[3]);
    }
    UNROLL for (int i = 0; i < 2; i++) trade_words<BLOCK>(&packed.word[i], &packed.word[2 + i], own.lane);
    const u32 lower = own.lane & ~BLOCK;
    const int column = own.lane == lower ? column_of(own, lower, run) : column_of(own, lower, run + 1);
    if (own.row < out->m && column < out->n)
        *(chunk *)((u16 *)out->c + output_index(out, batch, own.row, column)) = packed;
}

template <class Product>
DEVICE void store_blocks(const accumulators<Product> *sums, struct wave_coordinates wave, const struct output *out,
                         const struct tile_grid *grid, struct work work) {
    constexpr int runs = lane_row<Product>::runs;
    constexpr int traded = ARCH_WAVE == 64 && !IS_GENERIC && ALIGNED_C && TYPE_BYTES(OUT_DTYPE) == 2 ? runs / 2 * 2 : 0;
    const int top = work.tile_m * Product::a::rows + (int)sum_spot(wave.lane, 0).row;
    const int left = work.tile_n * Product::b::rows + (int)block_start<Product>(SIDE_B, wave, 0);
    const auto for_each_row = [&](auto store) INLINED {
        UNROLL for (int row = 0; row < Product::blocks_m; row++)
            store(lane_row<Product>{&sums->block[row * Product::blocks_n],
                                    top + (int)block_start<Product>(SIDE_A, wave, row), left, wave.lane});
    };
    if (out->partials) {
        for_each_row([&](lane_row<Product> own) INLINED {
            UNROLL for (int run = 0; run < runs; run++)
                store_sums(out, grid, work, own.row, column_of(own, own.lane, run), run_in(own, run));
        });
        return;
    }
    for_each_row([&](lane_row<Product> own) INLINED {
        UNROLL for (int run = 0; run < traded; run += 2) store_two_runs(out, work.batch, own, run);
        UNROLL for (int run = traded; run < runs; run++)
            finish_and_store_run(out, work.batch, own.row, column_of(own, own.lane, run), run_in(own, run));
    });
}
