/* kernels/arch/matrix.h on NVIDIA's mma.sync. A block is two 16x8 atoms side by side, or four of 8x8.
 *
 * Compile-time inputs: PLAIN_ATOM, BLOCK, ATOM_M, SLICE_K, ATOM_K, ATOM_DTYPE, ATOM_TEXT. */
#pragma once

#include "kernels/arch/fragment.h"

#if !PLAIN_ATOM
enum { BLOCK_INSTRUCTIONS = BLOCK / ATOM_M * 2 * SLICE_K / ATOM_K, SUM_RUN = 2, MATRIX_LOADS = 1 };

#define FRAGMENT_CHUNKS(side) (ATOM_DTYPE == TYPE_FP64 ? 2 : 1)
/* Neighbouring registers of fp64 hold different rows, and whole chunks would have to be moved apart. */
#define GATHERS_ALWAYS (ATOM_DTYPE == TYPE_FP64)
#define LOADS_MATRICES(k_major) (OPERAND_BYTES == 2 || ((k_major) && OPERAND_BYTES <= 4))

struct block_sums {
    real at[LANE_SUMS];
};

/* A fragment's four words come from four matrices of 8 rows by one chunk; this is where one of those begins. */
DEVICE struct operand_spot matrix_corner(int side, u32 matrix) {
    const u32 down = side == SIDE_A ? matrix % 2 : matrix / 2, along = side == SIDE_A ? matrix / 2 : matrix % 2;
    return {down * 8, along * PER_CHUNK};
}

DEVICE struct operand_spot fragment_spot(int side, u32 lane, u32 element) {
#if ATOM_DTYPE == TYPE_FP64
    (void)side;
    const struct operand_spot spot = {element / 2 * 8 + lane / 4, element % 2 * 4 + lane % 4};
#else
    enum { PER_WORD = PER_CHUNK / 4 };
    const struct operand_spot corner = matrix_corner(side, element / PER_WORD);
    const struct operand_spot spot = {corner.outer + lane / 4, corner.k + lane % 4 * PER_WORD + element % PER_WORD};
#endif
    return spot;
}

/* Four lanes load 64 bytes of a row. A chunk's words then serve two slices, and the two halves of each. */
enum { LOADED_SLICES = 2, LOADED_CHUNKS = 2 };

DEVICE struct operand_spot loaded_spot(u32 lane, u32 index) {
    return {index * 8 + lane / 4, lane % 4 * PER_CHUNK};
}

DEVICE struct fragment loaded_fragment(int side, const chunk *chunks, int slice) {
    struct fragment fragment;
    UNROLL for (int matrix = 0; matrix < 4; matrix++) {
        const struct operand_spot corner = matrix_corner(side, matrix);
        fragment.part[0].word[matrix] = chunks[corner.outer / 8].word[2 * slice + corner.k / PER_CHUNK];
    }
    return fragment;
}

DEVICE struct sum_spot sum_spot(u32 lane, u32 element) {
    return {element / 2 % 2 * 8 + lane / 4, element / 4 * 8 + lane % 4 * 2 + element % 2};
}

/* The instruction drops a tf32 operand's low bits, which would make every product too small. */
DEVICE u32 rounded(u32 word) {
    if (ATOM_DTYPE == TYPE_TF32)
        asm("cvt.rna.tf32.f32 %0, %1;" : "=r"(word) : "f"(float_from_bits(word)));
    return word;
}

DEVICE void multiply_block(struct block_sums *sums, const struct fragment *a, const struct fragment *b) {
    UNROLL for (int i = 0; i < BLOCK_INSTRUCTIONS; i++) {
#if ATOM_DTYPE == TYPE_FP64 && ATOM_M == 16
        real *sum = &sums->at[4 * i];
        asm(ATOM_TEXT " {%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};"
            : "+d"(sum[0]), "+d"(sum[1]), "+d"(sum[2]), "+d"(sum[3])
            : "d"(fragment_element(a, 0)), "d"(fragment_element(a, 2)), "d"(fragment_element(a, 1)),
              "d"(fragment_element(a, 3)), "d"(fragment_element(b, 2 * i)), "d"(fragment_element(b, 2 * i + 1)));
#elif ATOM_DTYPE == TYPE_FP64
        const int down = i % 2, across = i / 2 % 2, k = i / 4;
        real *sum = &sums->at[across * 4 + down * 2];
        asm(ATOM_TEXT " {%0, %1}, {%2}, {%3}, {%0, %1};"
            : "+d"(sum[0]), "+d"(sum[1])
            : "d"(fragment_element(a, down * 2 + k)), "d"(fragment_element(b, across * 2 + k)));
#elif ATOM_DTYPE == TYPE_INT8
        const u32 *left = a->part[0].word, *right = &b->part[0].word[2 * i];
        u32 sum[4];
        UNROLL for (int j = 0; j < 4; j++) sum[j] = float_bits(sums->at[4 * i + j]);
        asm(ATOM_TEXT " {%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};"
            : "+r"(sum[0]), "+r"(sum[1]), "+r"(sum[2]), "+r"(sum[3])
            : "r"(left[0]), "r"(left[1]), "r"(left[2]), "r"(left[3]), "r"(right[0]), "r"(right[1]));
        UNROLL for (int j = 0; j < 4; j++) sums->at[4 * i + j] = float_from_bits(sum[j]);
#else
        const u32 *left = a->part[0].word, *right = &b->part[0].word[2 * i];
        real *sum = &sums->at[4 * i];
        asm(ATOM_TEXT " {%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};"
            : "+f"(sum[0]), "+f"(sum[1]), "+f"(sum[2]), "+f"(sum[3])
            : "r"(rounded(left[0])), "r"(rounded(left[1])), "r"(rounded(left[2])), "r"(rounded(left[3])),
              "r"(rounded(right[0])), "r"(rounded(right[1])));
#endif
    }
}

/* Eight lanes give the addresses of each matrix's rows, as it lies in memory. */
DEVICE struct operand_spot matrix_spot(int side, bool k_major, u32 lane, u32 index) {
    (void)index;
    struct operand_spot spot = matrix_corner(side, lane / 8);
    spot.outer += k_major ? lane % 8 : 0;
    spot.k += k_major ? 0 : lane % 8;
    return spot;
}

/* The addition is hidden from the optimiser, as in copy_window. */
DEVICE void load_matrices(bool k_major, struct fragment *fragment, int index, const u8 *address, u32 displacement) {
    u32 *word = fragment->part[index].word;
    if (k_major)
        asm volatile("{ .reg .u32 from; add.u32 from, %4, %5;"
                     " ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%0, %1, %2, %3}, [from]; }"
                     : "=r"(word[0]), "=r"(word[1]), "=r"(word[2]), "=r"(word[3])
                     : "r"(shared_address(address)), "r"(displacement)
                     : "memory");
    else
        asm volatile("{ .reg .u32 from; add.u32 from, %4, %5;"
                     " ldmatrix.sync.aligned.m8n8.x4.trans.shared.b16 {%0, %1, %2, %3}, [from]; }"
                     : "=r"(word[0]), "=r"(word[1]), "=r"(word[2]), "=r"(word[3])
                     : "r"(shared_address(address)), "r"(displacement)
                     : "memory");
}

/* Read together are a chunk of eight rows (16 bits), or two chunks of four rows. */
DEVICE u32 transposed_swizzle(u32 k, u32 lines) {
    return OPERAND_BYTES == 2 ? k / lines : k / lines * 2;
}
#endif
