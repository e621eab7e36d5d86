/* Device code: bf16 on processors with dot-product instructions. These take two neighbours along K in each 32-bit lane,
 * so such a pair stands wherever the CPU's loop has one fp32 element.
 *
 * Compile-time inputs: VECTORS, DTYPE, DTYPE_B. */
#pragma once

#include "kernels/elements.h"

/* The elements of a vector, of a panel's line and of a cache line. */
enum { LANES = ARCH_VECTOR_BYTES / sizeof(real), WIDTH = VECTORS * LANES, LINE = 64 / sizeof(real) };

typedef real vector __attribute__((ext_vector_type(LANES)));

#if defined(ARCH_BF16_DOT) && DTYPE == TYPE_BF16 && DTYPE_B == TYPE_BF16
enum { STEP_ELEMENTS = 2 };

DEVICE vector multiply_add(vector sums, real element, vector line) {
    const vector copies = element;
    __asm__("vdpbf16ps %2, %1, %0" : "+v"(sums) : "v"(line), "v"(copies));
    return sums;
}
#else
enum { STEP_ELEMENTS = 1 };

DEVICE vector multiply_add(vector sums, real element, vector line) {
    return sums + element * line;
}
#endif

/* The element at `first` and, if there is one, its neighbour `stride` further on. */
DEVICE real load_pair(const u16 *first, i64 stride, int has_second) {
    return float_from_bits(first[0] | (has_second ? (u32)first[stride] << 16 : 0));
}
