/* Device code for AMD GPUs: finishes a tile's sums in the registers that hold them, and stores them in C or among the
 * partial sums.
 *
 * Compile-time inputs: OUT_DTYPE, ALIGNED_C. */
#pragma once

#include "kernels/epilogue/lane_row.h"
#include "kernels/epilogue/store.h"

/* The lane's runs of a row of C's type that starts at `start`. Past C's edge it reads the edge. */
template <class Product>
DEVICE lane_row<Product> load_lane_row(const struct output *out, const void *from, i64 start, int left, u32 lane) {
    lane_row<Product> own;
    UNROLL for (int run = 0; run < own.runs; run++) {
        const real4 four = load_run(out, from, start, left + run_column(lane, run));
        UNROLL for (int i = 0; i < 4; i++) own.at[4 * run + i] = four.at[i];
    }
    return own;
}

/* `top` is the lane's first row, and `left` the wave's first column. */
template <class Product>
DEVICE void finish_blocks(const accumulators<Product> *sums, const struct output *out, int batch, int top, int left,
                          u32 lane) {
    typedef lane_row<Product> Row;
    const struct epilogue epilogue = epilogue_of(out);
    const Row bias = epilogue.bias ? load_lane_row<Product>(out, out->bias, 0, left, lane) : Row{};
    const i64 first = output_index(out, batch, top, 0), last = output_index(out, batch, out->m - 1, 0);
    for_each_lane_row(sums, [&](Row own, int down) INLINED {
        const bool is_inside = top + down < out->m;
        const i64 start = first + down * out->ldc;
        const Row old = reads_c(out, epilogue.beta)
                            ? load_lane_row<Product>(out, out->c, is_inside ? start : last, left, lane)
                            : Row{};
        finish_values(out, epilogue, 4 * Row::runs, own.at, old.at, bias.at);
        if constexpr (!IS_GENERIC && ALIGNED_C) {
            store_lane_row<Row::runs>(OUT_DTYPE, out->c, start + left, is_inside ? out->n - left : 0, lane, own.at);
            return;
        }
        UNROLL for (int run = 0; run < Row::runs; run++) {
            const int column = left + run_column(lane, run);
            if (is_inside && column < out->n)
                store_run(out, start + column, column, run_at(own.at, run));
        }
    });
}

template <class Product>
DEVICE void store_blocks(const accumulators<Product> *sums, struct wave_coordinates wave, const struct output *out,
                         const struct tile_grid *grid, struct work work) {
    const int top = work.tile_m * Product::a::rows + first_lane_row<Product>(wave);
    const int left = work.tile_n * Product::b::rows + (int)block_start<Product>(SIDE_B, wave, 0);
    if (!out->partials) {
        finish_blocks(sums, out, work.batch, top, left, wave.lane);
        return;
    }
    real4 *first = partial_sums(out, grid, work.batch, work.slice, top, left);
    for_each_lane_row(sums, [&](lane_row<Product> own, int down) INLINED {
        store_lane_row<lane_row<Product>::runs>(TYPE_FP32, first, (i64)down * out->partial_pitch,
                                                top + down < out->m ? out->n - left : 0, wave.lane, own.at);
    });
}
