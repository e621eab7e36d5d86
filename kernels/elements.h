/* Device code that reads and writes elements of any type. With a constant `dtype` the choice compiles away.
 *
 * Compile-time inputs: DTYPE, if there is one. */
#pragma once

#include "core/shared/formats.h"
#include "kernels/device.h"

/* What sums are kept in. A kernel that takes its types at run time has no DTYPE. */
#if !defined(DTYPE) || DTYPE == TYPE_FP64
typedef double real;
#else
typedef float real;
#endif

/* Four neighbours in a row. */
typedef struct __attribute__((aligned(16))) {
    real at[4];
} real4;

DEVICE void add_four(real4 *sum, real4 term) {
    UNROLL for (int i = 0; i < 4; i++) sum->at[i] += term.at[i];
}

/* Of the types that load_element and store_element take; the narrow ones have core/shared/formats.h. */
#define TYPE_BYTES(dtype) ((dtype) == TYPE_FP64 ? 8 : (dtype) == TYPE_BF16 || (dtype) == TYPE_FP16 ? 2 : 4)

/* Of any type, rounded up. */
#define STORED_BYTES(dtype) (IS_NARROW(dtype) ? 1 : TYPE_BYTES(dtype))

DEVICE float half_to_float(int dtype, u16 bits) {
    return dtype == TYPE_BF16 ? float_from_bits((u32)bits << 16) : fp16_to_float(bits);
}

DEVICE u32 pack_halves(int dtype, float low, float high) {
    return dtype == TYPE_BF16 ? pack_bf16(low, high) : pack_fp16(low, high);
}

/* What a value is once it has been stored as bf16, fp16 or fp32. */
DEVICE float round_to(int dtype, float value) {
    return TYPE_BYTES(dtype) == 2 ? half_to_float(dtype, (u16)pack_halves(dtype, value, 0)) : value;
}

DEVICE real load_element(int dtype, const void *base, i64 index) {
    if (TYPE_BYTES(dtype) == 2)
        return half_to_float(dtype, ((const u16 *)base)[index]);
    return dtype == TYPE_FP64 ? (real)((const double *)base)[index] : ((const float *)base)[index];
}

/* An element of any type, without its scale. */
DEVICE real load_operand(int dtype, const void *base, i64 index) {
    return IS_NARROW(dtype) ? decode_narrow(dtype, load_code(dtype, base, index)) : load_element(dtype, base, index);
}

DEVICE void store_element(int dtype, void *base, i64 index, real value) {
    if (TYPE_BYTES(dtype) == 2)
        ((u16 *)base)[index] = (u16)pack_halves(dtype, (float)value, 0);
    else if (dtype == TYPE_FP64)
        ((double *)base)[index] = value;
    else
        ((float *)base)[index] = (float)value;
}

/* For these two, `index` is a multiple of 4, and `base` is aligned to 16 bytes. */
DEVICE real4 load_four(int dtype, const void *base, i64 index) {
    real4 value;
    if (TYPE_BYTES(dtype) == 2) {
        const u64 halves = *(const u64 *)((const u16 *)base + index);
        UNROLL for (int i = 0; i < 4; i++) value.at[i] = half_to_float(dtype, (u16)(halves >> 16 * i));
    } else if (TYPE_BYTES(dtype) == sizeof(real)) {
        value = *(const real4 *)((const real *)base + index);
    } else {
        UNROLL for (int i = 0; i < 4; i++) value.at[i] = load_element(dtype, base, index + i);
    }
    return value;
}

/* It also quantises, to FP8. */
DEVICE void store_four(int dtype, void *base, i64 index, real4 value) {
#ifdef NATIVE_FP8
    if (dtype == NATIVE_FP8) {
        ((u32 *)base)[index / 4] = pack_native_fp8(value.at);
        return;
    }
#endif
    if (IS_NARROW(dtype)) {
        u32 codes = 0;
        UNROLL for (int i = 0; i < 4; i++) codes |= encode_minifloat(dtype, (float)value.at[i]) << 8 * i;
        ((u32 *)base)[index / 4] = codes;
    } else if (TYPE_BYTES(dtype) == 2) {
        const u64 low = pack_halves(dtype, (float)value.at[0], (float)value.at[1]);
        const u64 high = pack_halves(dtype, (float)value.at[2], (float)value.at[3]);
        *(u64 *)((u16 *)base + index) = low | high << 32;
    } else if (TYPE_BYTES(dtype) == sizeof(real)) {
        *(real4 *)((real *)base + index) = value;
    } else {
        UNROLL for (int i = 0; i < 4; i++) store_element(dtype, base, index + i, value.at[i]);
    }
}
