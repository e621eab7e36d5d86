/* Device code: finds and loads the scales of low-precision operands. A main loop applies them all, so a split-K
 * reduction sees none.
 *
 * Compile-time inputs: none. */
#pragma once

#include "core/shared/any.h"
#include "core/shared/scale_layout.h"
#include "kernels/elements.h"
#include "kernels/tile/arguments.h"

/* The choices of scale_a and scale_b. The first two are the same all along K, so they wait for the finished sums. */
#define BY_TENSOR 1
#define BY_ROW 2
#define BY_BLOCK 3

/* A generic kernel's kind is negative: see core/shared/any.h. */
#define MAY_BE_BLOCK(kind) ((kind) == BY_BLOCK || (kind) == RK_ANY)
#define MAY_BE_ROW(kind) ((kind) == BY_ROW || (kind) < 0)

DEVICE int scales_blocks(int kind, const struct scales *scales) {
    return kind == RK_ANY ? scales->data && scales->k_shift < 31 : kind == BY_BLOCK;
}

DEVICE int scales_sums(int kind, const struct scales *scales) {
    return kind < 0 ? scales->data && !scales_blocks(kind, scales) : kind == BY_TENSOR || kind == BY_ROW;
}

/* `row` runs along M for A, and along N for B. */
DEVICE i64 scale_index(const struct scales *scales, int batch, int row, int k) {
    return batch * scales->batch_stride +
           scale_offset(scales->layout, scales->rows, scales->columns, row >> scales->row_shift, k >> scales->k_shift);
}

/* The factor of one element of an operand that has scales. */
DEVICE float load_scale(int dtype, const struct scales *scales, int batch, int row, int k) {
    if (IS_MX(dtype))
        return decode_e8m0(((const u8 *)scales->data)[scale_index(scales, batch, row, k)]);
    const i64 within = (i64)(row >> scales->row_shift) * scales->columns + (k >> scales->k_shift);
    return ((const float *)scales->data)[batch * scales->batch_stride + within];
}
