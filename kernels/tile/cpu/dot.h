/* Device code: bf16 on processors with dot-product instructions. These take two neighbours along K in each 32-bit lane,
 * so such a pair stands wherever the CPU's loop has one fp32 element.
 *
 * Compile-time inputs: VECTORS. */
#pragma once

#include "kernels/arch/cpu_vector.h"
#include "kernels/tile/cpu/block.h"

/* The elements of a panel's line. */
enum { WIDTH = VECTORS * LANES };

DEVICE vector multiply_add(vector sums, real element, vector line) {
    return STEP_ELEMENTS == 2 ? dot_pairs(sums, element, line) : sums + element * line;
}

/* The element at `first` and, if there is one, its neighbour `stride` further on. */
DEVICE real load_pair(const u16 *first, i64 stride, int has_second) {
    return float_from_bits(first[0] | (has_second ? (u32)first[stride] << 16 : 0));
}
