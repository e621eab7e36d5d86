/* The part of kernels/device.h that AMD and the CPU share, since one compiler serves both. Launches never overlap.
 *
 * Compile-time inputs: none. */
#pragma once

#include "kernels/arch/types.h"

DEVICE void wait_for_previous_kernel(void) {
}

DEVICE void let_next_kernel_start(void) {
}

DEVICE void prefetch_to_l2(const void *address) {
    (void)address;
}

DEVICE float reciprocal_root(float x) {
    return 1 / __builtin_sqrtf(x);
}

DEVICE float float_from_bits(u32 bits) {
    return __builtin_bit_cast(float, bits);
}

DEVICE u32 float_bits(float value) {
    return __builtin_bit_cast(u32, value);
}

DEVICE float fp16_to_float(u16 bits) {
    return (float)__builtin_bit_cast(_Float16, bits);
}

DEVICE u32 pack_fp16(float low, float high) {
    return __builtin_bit_cast(u16, (_Float16)low) | (u32) __builtin_bit_cast(u16, (_Float16)high) << 16;
}

#ifdef __gfx950__
DEVICE u32 pack_bf16(float low, float high) {
    typedef float floats __attribute__((ext_vector_type(2)));
    typedef __bf16 halves __attribute__((ext_vector_type(2)));
    return __builtin_bit_cast(u32, __builtin_convertvector((floats{low, high}), halves));
}
#else
/* To nearest, ties to even; a NaN stays one. */
DEVICE u32 round_to_bf16(float value) {
    const u32 bits = float_bits(value);
    return value != value ? 0x7fffU : (bits + 0x7fffU + (bits >> 16 & 1)) >> 16;
}

DEVICE u32 pack_bf16(float low, float high) {
    return round_to_bf16(low) | round_to_bf16(high) << 16;
}
#endif
