/* Device code: finishes and stores a run, which is four neighbours in a row of C from a column that is a multiple of 4.
 * Nothing outside C is touched.
 *
 * Compile-time inputs: OUT_DTYPE, BETA, BIAS, ACTIVATION, ALIGNED_C. */
#pragma once

#include "core/shared/any.h"
#include "kernels/epilogue/finish.h"
#include "kernels/tile/scheduler.h"

#define IS_GENERIC (BETA == RK_ANY)

/* In a generic kernel `out` must lie in a product_arguments, behind A and B, and so cannot be a copy on its own. */
DEVICE struct output_form form_of(const struct output *out) {
    const u8 *product = (const u8 *)out - 2 * sizeof(struct strided_matrix);
    return ((const struct product_arguments *)product)->form;
}

DEVICE struct epilogue epilogue_of(const struct output *out) {
    struct epilogue epilogue = {OUT_DTYPE, BETA, BIAS, ACTIVATION};
    if (IS_GENERIC) {
        epilogue.beta = out->beta != 0;
        epilogue.bias = out->bias != 0;
        epilogue.activation = form_of(out).activation;
    }
    if (OUT_DTYPE == RK_ANY) { /* Spelt out, so that the compiler drops the code for other types. */
        const int dtype = form_of(out).dtype;
        epilogue.dtype = dtype == TYPE_BF16 ? TYPE_BF16 : dtype == TYPE_FP16 ? TYPE_FP16 : TYPE_FP32;
    }
    return epilogue;
}

#if !RK_ON_CPU /* Its device code is C. */
/* Calls `body` with C's type as a constant, so that its loads or stores have no branches between them. */
template <class Body> DEVICE void with_output_type(const struct output *out, Body body) {
    if constexpr (OUT_DTYPE != RK_ANY)
        body(OUT_DTYPE);
    else if (form_of(out).dtype == TYPE_BF16)
        body(TYPE_BF16);
    else if (form_of(out).dtype == TYPE_FP16)
        body(TYPE_FP16);
    else
        body(TYPE_FP32);
}
#endif

DEVICE int has_aligned_rows(const struct output *out) {
    return IS_GENERIC ? form_of(out).is_aligned : ALIGNED_C;
}

/* An aligned row of fp64 may end after two. */
DEVICE int is_whole_run(const struct output *out, int column) {
    return has_aligned_rows(out) && (OUT_DTYPE != TYPE_FP64 || column + 4 <= out->n);
}

/* The four elements from `column` of the row of C's type that starts at `start`. Past C's edge it reads the edge in
 * place of branching, so that the loads of several runs overlap. */
DEVICE real4 load_run(const struct output *out, const void *from, i64 start, int column) {
    const int dtype = epilogue_of(out).dtype;
    if (is_whole_run(out, column))
        return load_four(dtype, from, start + smaller(column, out->n - 4));
    real4 values;
    UNROLL for (int i = 0; i < 4; i++) values.at[i] =
        load_element(dtype, from, start + smaller(column + i, out->n - 1));
    return values;
}

/* For any run, even one outside C. */
DEVICE real4 finish_run(const struct output *out, int batch, int row, int column, real4 sums) {
    const struct epilogue epilogue = epilogue_of(out);
    const real4 zeros = {{0, 0, 0, 0}};
    const i64 start = output_index(out, batch, smaller(row, out->m - 1), 0);
    const real4 old = reads_c(out, epilogue.beta) ? load_run(out, out->c, start, column) : zeros;
    const real4 bias = epilogue.bias ? load_run(out, out->bias, 0, column) : zeros;
    finish_values(out, epilogue, 4, sums.at, old.at, bias.at);
    return sums;
}

/* The first of the four lies inside C, at `index`. */
DEVICE void store_run(const struct output *out, i64 index, int column, real4 values) {
    if (is_whole_run(out, column)) {
        store_four(epilogue_of(out).dtype, out->c, index, values);
        return;
    }
    UNROLL for (int i = 0; i < 4; i++) {
        if (column + i < out->n)
            store_element(epilogue_of(out).dtype, out->c, index + i, values.at[i]);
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
