/* Device code: finishes and stores a run, which is four neighbours in a row of C from a column that is a multiple of 4.
 * Nothing outside C is touched.
 *
 * Compile-time inputs: OUT_DTYPE, BETA, BIAS, ACTIVATION, ALIGNED_C. */
#pragma once

#include "kernels/epilogue/finish.h"
#include "kernels/tile/scheduler.h"

DEVICE struct epilogue compiled_epilogue(void) {
    const struct epilogue epilogue = {OUT_DTYPE, BETA, BIAS, ACTIVATION};
    return epilogue;
}

/* An aligned row of fp64 may end after two. */
DEVICE int is_whole_run(const struct output *out, int column) {
    return ALIGNED_C && (OUT_DTYPE != TYPE_FP64 || column + 4 <= out->n);
}

/* For a run that lies inside C, whole and aligned, at `index`. */
DEVICE real4 finish_whole_run(const struct output *out, i64 index, int column, real4 sums) {
    const real4 zeros = {{0, 0, 0, 0}};
    const real4 old = reads_c(out, BETA) ? load_four(OUT_DTYPE, out->c, index) : zeros;
    const real4 bias = BIAS ? load_four(OUT_DTYPE, out->bias, column) : zeros;
    finish_values(out, compiled_epilogue(), 4, sums.at, old.at, bias.at);
    return sums;
}

/* For any run. Past C's edges it reads the edge in place of branching, so that the loads of several runs overlap. */
DEVICE real4 finish_run(const struct output *out, int batch, int row, int column, real4 sums) {
    const int whole = is_whole_run(out, column), first = smaller(column, out->n - (whole ? 4 : 1));
    const i64 index = output_index(out, batch, smaller(row, out->m - 1), first);
    if (whole)
        return finish_whole_run(out, index, first, sums);
    UNROLL for (int i = 0; i < 4; i++) {
        const int offset = smaller(i, out->n - 1 - first);
        sums.at[i] = finish_element(out, compiled_epilogue(), index + offset, first + offset, sums.at[i]);
    }
    return sums;
}

/* The first of the four lies inside C, at `index`. */
DEVICE void store_run(const struct output *out, i64 index, int column, real4 values) {
    if (is_whole_run(out, column)) {
        store_four(OUT_DTYPE, out->c, index, values);
        return;
    }
    UNROLL for (int i = 0; i < 4; i++) {
        if (column + i < out->n)
            store_element(OUT_DTYPE, out->c, index + i, values.at[i]);
    }
}

DEVICE void finish_and_store_run(const struct output *out, int batch, int row, int column, real4 sums) {
    if (row < out->m && column < out->n)
        store_run(out, output_index(out, batch, row, column), column, finish_run(out, batch, row, column, sums));
}

/* Where a slice's run lies among the partial sums. */
DEVICE real4 *partial_sums(const struct output *out, const struct tile_grid *grid, int batch, int slice, int row,
                           int column) {
    const i64 rows_before = ((i64)batch * grid->slices.value + slice) * out->m + row;
    return (real4 *)((real *)out->partials + rows_before * out->partial_pitch + column);
}

/* To the workspace if a split-K reduction follows, and otherwise to C. */
DEVICE void store_sums(const struct output *out, const struct tile_grid *grid, struct work work, int row, int column,
                       real4 sums) {
    if (!out->partials)
        finish_and_store_run(out, work.batch, row, column, sums);
    else if (row < out->m && column < out->n)
        *partial_sums(out, grid, work.batch, work.slice, row, column) = sums;
}
