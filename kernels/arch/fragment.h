/* Device code: the types that all implementations of matrix.h share. kernels/arch/atom.h supplies the macros.
 *
 * Compile-time inputs: ATOM_DTYPE, BLOCK. */
#pragma once

#include "kernels/arch/VENDOR_memory.h"
#include "kernels/elements.h"

enum { SIDE_A, SIDE_B };
enum {
    OPERAND_BYTES = STORED_BYTES(ATOM_DTYPE),
    PER_CHUNK = 16 / OPERAND_BYTES,
    LANE_SUMS = BLOCK * BLOCK / ARCH_WAVE
};

/* An element of an operand: `outer` runs along M for A, and along N for B. */
struct operand_spot {
    u32 outer, k;
};

struct sum_spot {
    u32 row, column;
};

/* The chunks that a side does not use cost nothing. */
struct fragment {
    chunk part[4];
};

/* One of the fragment's elements, where those are fp32 or fp64. */
DEVICE real fragment_element(const struct fragment *fragment, int element) {
    const u32 *word = &fragment->part[element / PER_CHUNK].word[element % PER_CHUNK * OPERAND_BYTES / 4];
    if (sizeof(real) == 4)
        return float_from_bits(word[0]);
    union {
        u64 bits;
        double value;
    } wide = {word[0] | (u64)word[1] << 32};
    return (real)wide.value;
}
