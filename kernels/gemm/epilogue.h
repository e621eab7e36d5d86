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

/* The value of an element that lies inside C. As in BLAS, C is not read when beta is 0. */
DEVICE real finish_with(const struct gemm_arguments *gemm, struct epilogue epilogue, i64 index, int column, real sum) {
    real value = (real)gemm->alpha * sum;
    if (epilogue.beta && gemm->beta != 0)
        value += (real)gemm->beta * load_element(epilogue.out_dtype, gemm->c, index);
    if (epilogue.bias)
        value += load_element(epilogue.out_dtype, gemm->bias, column);
    return activate(epilogue.activation, value);
}

#ifdef DTYPE
DEVICE real finish(const struct gemm_arguments *gemm, i64 index, int column, real sum) {
    const struct epilogue epilogue = {OUT_DTYPE, BETA, BIAS, ACTIVATION};
    return finish_with(gemm, epilogue, index, column, sum);
}

/* Finishes and stores four neighbours in a row, from a column that is a multiple of 4, where they lie inside C. */
DEVICE void store_outputs(const struct gemm_arguments *gemm, int batch, int row, int column, real4 sums) {
    if (row >= gemm->m || column >= gemm->n)
        return;
    const i64 index = output_index(gemm, batch, row, column);
    if (ALIGNED_C && (OUT_DTYPE != TYPE_FP64 || column + 4 <= gemm->n)) {
        UNROLL for (int i = 0; i < 4; i++) sums.at[i] = finish(gemm, index + i, column + i, sums.at[i]);
        store_four(OUT_DTYPE, gemm->c, index, sums);
        return;
    }
    UNROLL for (int i = 0; i < 4; i++) {
        if (column + i < gemm->n)
            store_element(OUT_DTYPE, gemm->c, index + i, finish(gemm, index + i, column + i, sums.at[i]));
    }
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
