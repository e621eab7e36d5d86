/* Device code: walking a buffer by segments, and its elements as numbers or bits, whatever their type.
 *
 * Compile-time inputs: none. */
#pragma once

#include "kernels/check/arguments.h"
#include "kernels/elements.h"

DEVICE int is_integer(int dtype) {
    return dtype == TYPE_INT8 || dtype == TYPE_INT32;
}

DEVICE double load_number(int dtype, const void *base, i64 index) {
    if (is_integer(dtype))
        return dtype == TYPE_INT8 ? ((const signed char *)base)[index] : ((const int *)base)[index];
    return load_element(dtype, base, index);
}

/* A tf32 number has no bits that its multiplier would drop, since devices differ in how they drop them. */
DEVICE void store_number(int dtype, void *base, i64 index, double value) {
    if (dtype == TYPE_INT8)
        ((signed char *)base)[index] = (signed char)value;
    else if (dtype == TYPE_INT32)
        ((int *)base)[index] = (int)value;
    else if (dtype == TYPE_TF32)
        ((u32 *)base)[index] = float_bits((float)value) & 0xffffe000U;
    else
        store_element(dtype, base, index, value);
}

DEVICE int element_bytes(int dtype) {
    return dtype == TYPE_INT8 ? 1 : TYPE_BYTES(dtype);
}

DEVICE u64 load_bits(int dtype, const void *base, i64 index) {
    if (element_bytes(dtype) < 4)
        return element_bytes(dtype) == 1 ? ((const u8 *)base)[index] : ((const u16 *)base)[index];
    return element_bytes(dtype) == 4 ? ((const u32 *)base)[index] : ((const u64 *)base)[index];
}

DEVICE void store_bits(int dtype, void *base, i64 index, u64 bits) {
    if (element_bytes(dtype) == 1)
        ((u8 *)base)[index] = (u8)bits;
    else if (element_bytes(dtype) == 2)
        ((u16 *)base)[index] = (u16)bits;
    else if (element_bytes(dtype) == 4)
        ((u32 *)base)[index] = (u32)bits;
    else
        ((u64 *)base)[index] = bits;
}

struct segment {
    i64 offset, packed; /* Of its first element, in the buffer and among the expected values. */
    int length;
};

DEVICE struct segment segment_from(const struct check_matrix *matrix, i64 row, i64 column) {
    const i64 batch = row / matrix->rows, left = matrix->columns - column;
    const struct segment segment = {batch * matrix->batch_stride + (row - batch * matrix->rows) * matrix->row_stride +
                                        column,
                                    row * matrix->columns + column, left < CHECK_SEGMENT ? (int)left : CHECK_SEGMENT};
    return segment;
}

DEVICE struct segment segment_at(const struct check_matrix *matrix, i64 index) {
    const i64 row = index / matrix->row_segments;
    return segment_from(matrix, row, (index - row * matrix->row_segments) * CHECK_SEGMENT);
}
