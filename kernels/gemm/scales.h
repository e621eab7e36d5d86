/* Device code: the scales of low-precision operands. A main loop applies them all, so a fold sees none. */
#ifndef RK_GEMM_SCALES_H
#define RK_GEMM_SCALES_H

#include "kernels/elements.h"
#include "kernels/gemm/arguments.h"
#include "kernels/scale_layout.h"

/* Another family that borrows a main loop has one type and no scales. */
#if defined(DTYPE) && !defined(DTYPE_B)
#define DTYPE_B DTYPE
#define SCALE_A 0
#define SCALE_B 0
#endif

/* The choices of scale_a and scale_b. The first two are the same all along K, so they wait for the finished sums. */
#define BY_TENSOR 1
#define BY_ROW 2
#define BY_BLOCK 3
#define SCALES_SUMS(kind) ((kind) == BY_TENSOR || (kind) == BY_ROW)

/* `row` runs along M for A, and along N for B. */
DEVICE i64 scale_index(const struct gemm_scales *scales, int batch, int row, int k) {
    return batch * scales->batch_stride +
           scale_offset(scales->layout, scales->rows, scales->columns, row >> scales->row_shift, k >> scales->k_shift);
}

/* The factor of one element of an operand that has scales. */
DEVICE float load_scale(int dtype, const struct gemm_scales *scales, int batch, int row, int k) {
    if (IS_MX(dtype))
        return decode_e8m0(((const u8 *)scales->data)[scale_index(scales, batch, row, k)]);
    const i64 within = (i64)(row >> scales->row_shift) * scales->columns + (k >> scales->k_shift);
    return ((const float *)scales->data)[batch * scales->batch_stride + within];
}

#ifdef DTYPE
/* Applies the scales of tensors and rows to four neighbours in a row of C. */
DEVICE real4 scale_sums(const struct gemm_arguments *gemm, int batch, int row, int column, real4 sums) {
    UNROLL for (int i = 0; i < 4; i++) {
        if (SCALES_SUMS(SCALE_A))
            sums.at[i] *= load_scale(DTYPE, &gemm->scale_a, batch, smaller(row, gemm->m - 1), 0);
        if (SCALES_SUMS(SCALE_B))
            sums.at[i] *= load_scale(DTYPE_B, &gemm->scale_b, batch, smaller(column + i, gemm->n - 1), 0);
    }
    return sums;
}
#endif

#endif
