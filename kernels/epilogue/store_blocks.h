/* Device code for AMD GPUs: finishes a tile's sums in the registers that hold them, and stores them in C or among the
 * partial sums.
 *
 * Compile-time inputs: none. */
#pragma once

#include "kernels/epilogue/lane_row.h"
#include "kernels/epilogue/store.h"

/* Where a lane's sums go: its first row, and its wave's first column. */
struct lane_target {
    const struct output *out;
    int batch, top, left;
    u32 lane;
};

template <class Product>
DEVICE struct lane_target find_lane_target(const struct output *out, struct work work, struct wave_coordinates wave) {
    return {out, work.batch, work.tile_m * Product::a::rows + first_lane_row<Product>(wave),
            work.tile_n * Product::b::rows + (int)block_start<Product>(SIDE_B, wave, 0), wave.lane};
}

/* With `IsAligned`, C is known to have aligned rows, and its type in `epilogue` is a constant. */
template <bool IsAligned, class Product>
DEVICE void finish_blocks(const accumulators<Product> *sums, struct lane_target to, struct epilogue epilogue) {
    typedef lane_row<Product> Row;
    const struct output *out = to.out;
    const auto load_row =
        [&](const void *from, i64 start)
            INLINED { /* Past C's edge it reads the edge. */
                      Row own;
                      UNROLL for (int run = 0; run < Row::runs; run++) {
                          const int column = to.left + run_column(to.lane, run);
                          const real4 four = IsAligned
                                                 ? load_four(epilogue.dtype, from, start + smaller(column, out->n - 4))
                                                 : load_run(out, from, start, column);
                          UNROLL for (int i = 0; i < 4; i++) own.at[4 * run + i] = four.at[i];
                      }
                      return own;
            };
    const Row bias = epilogue.bias ? load_row(out->bias, 0) : Row{};
    const i64 first = output_index(out, to.batch, to.top, 0), last = output_index(out, to.batch, out->m - 1, 0);
    for_each_lane_row(sums, [&](Row own, int down) INLINED {
        const bool is_inside = to.top + down < out->m;
        const i64 start = first + down * out->ldc;
        const Row old = reads_c(out, epilogue.beta) ? load_row(out->c, is_inside ? start : last) : Row{};
        finish_values(out, epilogue, 4 * Row::runs, own.at, old.at, bias.at);
        if (IsAligned)
            store_lane_row<Row::runs>(epilogue.dtype, out->c, start + to.left, is_inside ? out->n - to.left : 0,
                                      to.lane, own.at);
        UNROLL for (int run = 0; !IsAligned && run < Row::runs; run++) {
            const int column = to.left + run_column(to.lane, run);
            if (is_inside && column < out->n)
                store_run(out, start + column, column, run_at(own.at, run));
        }
    });
}

/* Stores partial sums, or a C with aligned rows, 16 bytes a lane. It returns false for other cases. */
template <class Product>
DEVICE bool store_aligned_blocks(const accumulators<Product> *sums, struct wave_coordinates wave,
                                 const struct output *out, const struct tile_grid *grid, struct work work) {
    const struct lane_target to = find_lane_target<Product>(out, work, wave);
    if (out->partials) {
        real4 *first = partial_sums(out, grid, work.batch, work.slice, to.top, to.left);
        for_each_lane_row(sums, [&](lane_row<Product> own, int down) INLINED {
            store_lane_row<lane_row<Product>::runs>(TYPE_FP32, first, (i64)down * out->partial_pitch,
                                                    to.top + down < out->m ? out->n - to.left : 0, to.lane, own.at);
        });
        return true;
    }
    struct epilogue epilogue = epilogue_of(out);
    if (!has_aligned_rows(out))
        return false;
    with_output_type(out, [&](int dtype) INLINED {
        epilogue.dtype = dtype;
        finish_blocks<true>(sums, to, epilogue);
    });
    return true;
}

/* For a kernel that has no slabs to fall back on. */
template <class Product>
DEVICE void store_blocks(const accumulators<Product> *sums, struct wave_coordinates wave, const struct output *out,
                         const struct tile_grid *grid, struct work work) {
    if (!store_aligned_blocks(sums, wave, out, grid, work))
        finish_blocks<false>(sums, find_lane_target<Product>(out, work, wave), epilogue_of(out));
}
