/* Device code for GPUs: stores rows of sums from LDS, in C or among the partial sums.
 *
 * A `Slab` has at most `rows` rows, of `row_runs` runs, which slab_run and slab_sum read. A thread's share is the
 * `run`th run of every `sweep`th row from `first_row` up to `end_row`.
 *
 * Compile-time inputs: OUT_DTYPE. */
#pragma once

#include "kernels/epilogue/store.h"

enum { MOST_ROWS_AT_ONCE = 4 };

/* Where a slab goes. */
struct slab_target {
    const struct output *out;
    const struct tile_grid *grid;
    struct work work;
    int row, column;
    u32 least_column; /* Those before it are left out. */
};

/* Rows of C that are not aligned go an element at a time. A thread's four then lie apart, so that stores coalesce. Past
 * C's edge it reads the edge, for values that are never stored. */
template <class Slab> DEVICE void store_unaligned_slab(Slab slab, struct slab_target to) {
    const struct output *out = to.out;
    const struct epilogue epilogue = epilogue_of(out);
    const auto column = [&](int i) INLINED { return to.column + slab.run + i * Slab::row_runs; };
    const auto load = [&](const void *from, i64 start, real *values) INLINED {
        with_output_type(out, [&](int dtype) INLINED {
            UNROLL for (int i = 0; i < 4; i++) values[i] =
                load_element(dtype, from, start + smaller(column(i), out->n - 1));
        });
    };
    real bias[4] = {};
    if (epilogue.bias)
        load(out->bias, 0, bias);
    i64 start = output_index(out, to.work.batch, to.row + slab.first_row, 0);
    NO_UNROLL for (int row = slab.first_row; row < slab.end_row; row += Slab::sweep, start += Slab::sweep * out->ldc) {
        real sums[4], old[4] = {};
        UNROLL for (int i = 0; i < 4; i++) sums[i] = slab_sum(slab, row, slab.run + i * Slab::row_runs);
        if (reads_c(out, epilogue.beta))
            load(out->c, start, old);
        finish_values(out, epilogue, 4, sums, old, bias);
        with_output_type(out, [&](int dtype) INLINED {
            UNROLL for (int i = 0; i < 4; i++) {
                if (column(i) < out->n && (u32)column(i) >= to.least_column)
                    store_element(dtype, out->c, start + column(i), sums[i]);
            }
        });
    }
}

/* Finishes and stores `Count` whole runs of one column, which lie `step` elements apart from `index`. */
template <int Count>
DEVICE void store_runs(const struct output *out, i64 index, i64 step, const real4 *runs, real4 bias) {
    real sums[4 * Count], old[4 * Count] = {}, biases[4 * Count];
    UNROLL for (int i = 0; i < 4 * Count; i++) {
        sums[i] = runs[i / 4].at[i % 4];
        biases[i] = bias.at[i % 4];
    }
    if (reads_c(out, epilogue_of(out).beta))
        with_output_type(out, [&](int dtype) INLINED {
            UNROLL for (int run = 0; run < Count; run++) {
                const real4 held = load_four(dtype, out->c, index + run * step);
                UNROLL for (int i = 0; i < 4; i++) old[4 * run + i] = held.at[i];
            }
        });
    finish_values(out, epilogue_of(out), 4 * Count, sums, old, biases);
    with_output_type(out, [&](int dtype) INLINED {
        UNROLL for (int run = 0; run < Count; run++) {
            const real *four = sums + 4 * run;
            store_four(dtype, out->c, index + run * step, {{four[0], four[1], four[2], four[3]}});
        }
    });
}

/* Stores `Count` rows at a time for as long as so many are left, and returns the first row that remains. With no branch
 * between them their latencies overlap, which matters since there are few waves to hide them. */
template <int Count, class Slab>
DEVICE int store_aligned_rows(Slab slab, struct slab_target to, bool is_partial, real4 bias) {
    const int column = to.column + slab.run * 4;
    const i64 step = Slab::sweep * to.out->ldc;
    int row = slab.first_row;
    real4 *partial = is_partial ? partial_sums(to.out, to.grid, to.work.batch, to.work.slice, to.row + row, column) : 0;
    i64 index = output_index(to.out, to.work.batch, to.row + row, column);
    NO_UNROLL for (; row + (Count - 1) * Slab::sweep < slab.end_row;
                   row += Count * Slab::sweep, index += Count * step) {
        real4 sums[Count];
        UNROLL for (int i = 0; i < Count; i++) sums[i] = slab_run(slab, row + i * Slab::sweep, slab.run * 4);
        if (!is_partial)
            store_runs<Count>(to.out, index, step, sums, bias);
        UNROLL for (int i = 0; is_partial && i < Count; i++) {
            *partial = sums[i];
            partial += (i64)Slab::sweep * (to.out->partial_pitch / 4);
        }
    }
    return row;
}

template <class Slab> DEVICE void store_aligned_slab(Slab slab, struct slab_target to, bool is_partial) {
    const int column = to.column + slab.run * 4;
    if (column >= to.out->n || (u32)column < to.least_column)
        return;
    const struct epilogue epilogue = epilogue_of(to.out);
    const real4 bias = epilogue.bias && !is_partial ? load_four(epilogue.dtype, to.out->bias, column) : real4{};
    if constexpr (Slab::rows >= MOST_ROWS_AT_ONCE * Slab::sweep)
        slab.first_row = store_aligned_rows<MOST_ROWS_AT_ONCE>(slab, to, is_partial, bias);
    store_aligned_rows<1>(slab, to, is_partial, bias);
}

template <class Slab> DEVICE void store_slab(Slab slab, struct slab_target to) {
    if (IS_GENERIC) /* Or the addresses for all its paths would be held from one slab to the next. */
        slab.run = opaque_int(slab.run);
    if (to.out->partials)
        store_aligned_slab(slab, to, true);
    else if (has_aligned_rows(to.out) && OUT_DTYPE != TYPE_FP64) /* An aligned row of fp64 may end after two. */
        store_aligned_slab(slab, to, false);
    else
        store_unaligned_slab(slab, to);
}
