/* Device code: from a finished sum to an element of C, or to a partial sum in the workspace. */
#ifndef RK_GEMM_EPILOGUE_H
#define RK_GEMM_EPILOGUE_H

#include "kernels/activation.h"
#include "kernels/gemm/scales.h"

/* Constants in a tuned kernel, and arguments of the general one. */
struct epilogue {
    int out_dtype, beta, bias, activation;
};

DEVICE i64 output_index(const struct gemm_arguments *gemm, int batch, int row, int column) {
    return batch * gemm->stride_c + row * gemm->ldc + column;
}

/* As in BLAS, C is not read when beta is 0. */
DEVICE int reads_c(const struct gemm_arguments *gemm, int has_beta) {
    return has_beta && gemm->beta != 0;
}

/* From alpha A B + beta C to the value of an element in a column of C. */
DEVICE real bias_and_activate(const struct gemm_arguments *gemm, struct epilogue epilogue, int column, real value) {
    if (epilogue.bias)
        value += load_element(epilogue.out_dtype, gemm->bias, column);
    return activate(epilogue.activation, value);
}

/* The value of an element that lies inside C. */
DEVICE real finish_with(const struct gemm_arguments *gemm, struct epilogue epilogue, i64 index, int column, real sum) {
    real value = (real)gemm->alpha * sum;
    if (reads_c(gemm, epilogue.beta))
        value += (real)gemm->beta * load_element(epilogue.out_dtype, gemm->c, index);
    return bias_and_activate(gemm, epilogue, column, value);
}

#ifdef DTYPE
DEVICE real finish(const struct gemm_arguments *gemm, i64 index, int column, real sum) {
    const struct epilogue epilogue = {OUT_DTYPE, BETA, BIAS, ACTIVATION};
    return finish_with(gemm, epilogue, index, column, sum);
}

/* These take four neighbours in a row, from a column that is a multiple of 4, and touch only what lies inside C. */
DEVICE int is_whole_run(const struct gemm_arguments *gemm, int column) {
    return ALIGNED_C && (OUT_DTYPE != TYPE_FP64 || column + 4 <= gemm->n);
}

/* It has no branch, so that the loads of several runs overlap. */
DEVICE real4 finish_four(const struct gemm_arguments *gemm, int batch, int row, int column, real4 sums) {
    const int whole = is_whole_run(gemm, column), first = smaller(column, gemm->n - (whole ? 4 : 1));
    const i64 index = output_index(gemm, batch, smaller(row, gemm->m - 1), first);
    UNROLL for (int i = 0; i < 4; i++) {
        const int offset = whole ? i : smaller(i, gemm->n - 1 - first);
        sums.at[i] = finish(gemm, index + offset, first + offset, sums.at[i]);
    }
    return sums;
}

/* The first of the four lies inside C, at `index`. */
DEVICE void store_finished(const struct gemm_arguments *gemm, i64 index, int column, real4 values) {
    if (is_whole_run(gemm, column)) {
        store_four(OUT_DTYPE, gemm->c, index, values);
        return;
    }
    UNROLL for (int i = 0; i < 4; i++) {
        if (column + i < gemm->n)
            store_element(OUT_DTYPE, gemm->c, index + i, values.at[i]);
    }
}

DEVICE void store_outputs(const struct gemm_arguments *gemm, int batch, int row, int column, real4 sums) {
    if (row < gemm->m && column < gemm->n)
        store_finished(gemm, output_index(gemm, batch, row, column), column,
                       finish_four(gemm, batch, row, column, sums));
}

DEVICE real4 *partial_sums(const struct gemm_arguments *gemm, int batch, int slice, int row, int column) {
    const i64 rows_before = ((i64)batch * gemm->slices.value + slice) * gemm->m + row;
    return (real4 *)((real *)gemm->partials + rows_before * gemm->partial_pitch + column);
}

/* The same four get the scales of tensors and rows, and go to the workspace if a fold follows, and otherwise to C. */
DEVICE void store_sums(const struct gemm_arguments *gemm, int batch, int slice, int row, int column, real4 sums) {
    sums = scale_sums(gemm, batch, row, column, sums);
    if (!gemm->partials)
        store_outputs(gemm, batch, row, column, sums);
    else if (row < gemm->m && column < gemm->n)
        *partial_sums(gemm, batch, slice, row, column) = sums;
}
#endif

#endif
