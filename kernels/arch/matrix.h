/* Device code: one wave's product of a BLOCK x SLICE_K part of A and of B, on any GPU's matrix instructions.
 * kernels/arch/atom.h supplies the macros.
 *
 * A lane holds a `struct fragment` of each operand and a `struct block_sums`. A and B may be in any order along K as
 * long as it is the same order, so a fragment is made of whole chunks wherever the hardware allows.
 *
 * Each implementation defines:
 *   FRAGMENT_CHUNKS(side), fragment_spot(side, lane, element)   what a fragment holds;
 *   struct block_sums, SUM_RUN, sum_spot(lane, element)         what the sums hold: runs of neighbours in a row of C;
 *   multiply_block(sums, a, b)                                  the product; of int8, as integers' bits;
 *   transposed_swizzle(k, lines)   the chunks by which to shift row k of a tile that is not K-major, so that reading a
 *                                  fragment is free of bank conflicts; `lines` such rows span the banks once;
 *   GATHERS_ALWAYS                 optional: a K-major tile too is read an element at a time, and swizzled as above;
 *   LOADS_MATRICES(k_major)        unless PLAIN_ATOM: whether the lanes fetch their fragments together, with
 *                                  load_matrices(k_major, fragment, index, address, displacement), MATRIX_LOADS
 *                                  times, at the address of matrix_spot(side, k_major, lane, index). */
#ifndef RK_KERNELS_MATRIX_H
#define RK_KERNELS_MATRIX_H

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

#include "kernels/arch/VENDOR_matrix.h"
#include "kernels/arch/plain_matrix.h"

#ifndef GATHERS_ALWAYS
#define GATHERS_ALWAYS 0
#endif

#endif
