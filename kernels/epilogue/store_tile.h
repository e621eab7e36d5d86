/* Device code for GPUs: stores a tile's sums, slab by slab, in C or among the partial sums.
 *
 * Compile-time inputs: OUT_DTYPE, ALIGNED_C. */
#pragma once

#include "kernels/epilogue/slab.h"
#include "kernels/epilogue/store.h"

enum { MOST_ROWS_AT_ONCE = 4 };

/* Where a slab goes. */
struct slab_target {
    const struct output *out;
    const struct tile_grid *grid;
    struct work work;
    int row, column;
};

/* Rows of C that are not aligned go an element at a time. A thread's four then lie apart, so that stores coalesce. */
template <class Slab> DEVICE void store_unaligned_slab(Slab slab, struct slab_target to) {
    NO_UNROLL for (int row = slab.first_row; row < slab.end_row; row += Slab::sweep) {
        real sums[4];
        UNROLL for (int i = 0; i < 4; i++) sums[i] = slab_sum(slab, row, slab.run + i * Slab::row_runs);
        UNROLL for (int i = 0; i < 4; i++) {
            const int column = to.column + slab.run + i * Slab::row_runs;
            const i64 index = output_index(to.out, to.work.batch, to.row + row, column);
            if (column < to.out->n)
                store_element(OUT_DTYPE, to.out->c, index,
                              finish_element(to.out, compiled_epilogue(), index, column, sums[i]));
        }
    }
}

/* Stores `count` rows at a time for as long as so many are left, and returns the first row that remains. With no branch
 * between them their latencies overlap, which matters since there are few waves to hide them. */
template <class Slab> DEVICE int store_aligned_rows(Slab slab, struct slab_target to, bool is_partial, int count) {
    const int column = to.column + slab.run * 4;
    int row = slab.first_row;
    real4 *partial = is_partial ? partial_sums(to.out, to.grid, to.work.batch, to.work.slice, to.row + row, column) : 0;
    i64 index = output_index(to.out, to.work.batch, to.row + row, column);
    NO_UNROLL for (; row + (count - 1) * Slab::sweep < slab.end_row; row += count * Slab::sweep) {
        real4 sums[MOST_ROWS_AT_ONCE];
        UNROLL for (int i = 0; i < count; i++) sums[i] = slab_run(slab, row + i * Slab::sweep, slab.run * 4);
        UNROLL for (int i = 0; i < count; i++, index += Slab::sweep * to.out->ldc) {
            if (is_partial) {
                *partial = sums[i];
                partial += (i64)Slab::sweep * (to.out->partial_pitch / 4);
            } else {
                store_four(OUT_DTYPE, to.out->c, index, finish_whole_run(to.out, index, column, sums[i]));
            }
        }
    }
    return row;
}

template <class Slab> DEVICE void store_aligned_slab(Slab slab, struct slab_target to, bool is_partial) {
    if (to.column + slab.run * 4 >= to.out->n)
        return;
    if (Slab::rows >= MOST_ROWS_AT_ONCE * Slab::sweep)
        slab.first_row = store_aligned_rows(slab, to, is_partial, MOST_ROWS_AT_ONCE);
    store_aligned_rows(slab, to, is_partial, 1);
}

template <class Product>
DEVICE void store_tile(const accumulators<Product> *sums, struct wave_coordinates wave, const struct output *out,
                       const struct tile_grid *grid, struct work work, u8 *shared) {
    const int first_row = work.tile_m * Product::a::rows;
    for_each_slab(sums, wave, out->m - first_row, shared, [&](slab<Product> slab) INLINED {
        const struct slab_target to = {out, grid, work, first_row + slab.top, work.tile_n * Product::b::rows};
        if (out->partials)
            store_aligned_slab(slab, to, true);
        else if (ALIGNED_C && OUT_DTYPE != TYPE_FP64) /* An aligned row of fp64 may end after two. */
            store_aligned_slab(slab, to, false);
        else
            store_unaligned_slab(slab, to);
    });
}
