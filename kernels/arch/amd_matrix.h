/* kernels/arch/matrix.h on AMD's MFMA and WMMA instructions. B takes the place of the instruction's first operand, so
 * that a lane's sums are neighbours in a row of C and not in a column.
 *
 * Compile-time inputs: ATOM_IS_SCALED, PLAIN_ATOM, ATOM_K, ATOM_LANE_ELEMENTS, SLICE_K, ATOM_DTYPE, ATOM_OPERAND_COUNT,
 * ATOM_OPERAND_TYPE, BLOCK, ATOM_BUILTIN, ATOM_DTYPE_B. */
#pragma once

#include "kernels/arch/fragment.h"

#if ATOM_IS_SCALED
#include "kernels/arch/amd_scaled.h"
#endif

#if !PLAIN_ATOM
enum {
    LANE_GROUPS = ATOM_K / ATOM_LANE_ELEMENTS, /* Groups of lanes with different parts of K; gfx11 has one. */
    BLOCK_INSTRUCTIONS = SLICE_K / ATOM_K,
    SUM_RUN = ATOM_DTYPE == TYPE_FP64 || LANE_GROUPS == 1 ? 1
              : ARCH_WAVE == 64                           ? 4
                                                          : 8
};

#define FRAGMENT_CHUNKS(side) (SLICE_K / LANE_GROUPS / PER_CHUNK)

#if ATOM_OPERAND_COUNT == 1
typedef ATOM_OPERAND_TYPE atom_operand;
#else
typedef ATOM_OPERAND_TYPE atom_operand __attribute__((ext_vector_type(ATOM_OPERAND_COUNT)));
#endif

typedef real atom_sums __attribute__((ext_vector_type(LANE_SUMS)));

struct block_sums {
    atom_sums at;
};

DEVICE struct operand_spot fragment_spot(int side, u32 lane, u32 element) {
    (void)side;
    const u32 chunk_index = element / PER_CHUNK * LANE_GROUPS + lane / BLOCK % LANE_GROUPS;
    return {lane % BLOCK, chunk_index * PER_CHUNK + element % PER_CHUNK};
}

enum { LOADED_SLICES = 1, LOADED_CHUNKS = FRAGMENT_CHUNKS(SIDE_B) };

DEVICE struct operand_spot loaded_spot(u32 lane, u32 index) {
    return fragment_spot(SIDE_B, lane, index * PER_CHUNK);
}

DEVICE struct fragment loaded_fragment(int, const chunk *chunks, int) {
    struct fragment fragment;
    UNROLL for (int i = 0; i < LOADED_CHUNKS; i++) fragment.part[i] = chunks[i];
    return fragment;
}

DEVICE struct sum_spot sum_spot(u32 lane, u32 element) {
    const u32 run = element / SUM_RUN * (ARCH_WAVE / BLOCK) + lane / BLOCK;
    return {lane % BLOCK, run * SUM_RUN + element % SUM_RUN};
}

DEVICE atom_operand operand_of(const struct fragment *fragment, int instruction) {
    /* Word by word: after a memcpy of half a chunk, LLVM reads that half from LDS a second time. */
    enum { WORDS = sizeof(atom_operand) / 4 };
    typedef u32 operand_words __attribute__((ext_vector_type(WORDS)));
    operand_words operand;
    UNROLL for (int i = 0; i < WORDS; i++) {
        const int word = instruction * WORDS + i;
        operand[i] = fragment->part[word / 4].word[word % 4];
    }
    return __builtin_bit_cast(atom_operand, operand);
}

#if ATOM_DTYPE == TYPE_INT8
DEVICE atom_sums multiply_atom(atom_operand first, atom_operand second, atom_sums sums) {
    typedef int integers __attribute__((ext_vector_type(LANE_SUMS)));
#if ARCH_WAVE == 64
    return (atom_sums)ATOM_BUILTIN(first, second, (integers)sums, 0, 0, 0);
#elif defined(__gfx1250__)
    return (atom_sums)ATOM_BUILTIN(true, first, true, second, (integers)sums, false, false);
#else
    return (atom_sums)ATOM_BUILTIN(true, first, true, second, (integers)sums, false);
#endif
}
#else
DEVICE atom_sums multiply_atom(atom_operand first, atom_operand second, atom_sums sums) {
#if ATOM_IS_SCALED
    return MULTIPLY_SCALED(sums, first, ATOM_DTYPE_B, 0, NO_SCALE, second, ATOM_DTYPE, 0, NO_SCALE);
#elif ARCH_WAVE == 64
    return ATOM_BUILTIN(first, second, sums, 0, 0, 0);
#elif defined(__gfx1250__) && IS_NARROW(ATOM_DTYPE)
    return ATOM_BUILTIN(first, second, 0, sums, false, false);
#elif defined(__gfx1250__)
    return ATOM_BUILTIN(false, first, false, second, 0, sums, false, false);
#else
    return ATOM_BUILTIN(first, second, sums);
#endif
}
#endif

DEVICE void multiply_block(struct block_sums *sums, const struct fragment *a, const struct fragment *b) {
    UNROLL for (int i = 0; i < BLOCK_INSTRUCTIONS; i++) {
        sums->at = multiply_atom(operand_of(b, i), operand_of(a, i), sums->at);
    }
}

#ifdef __gfx950__
#define LOADS_MATRICES(k_major) (!(k_major) && OPERAND_BYTES == 2)
#else
#define LOADS_MATRICES(k_major) 0
#endif
enum { MATRIX_LOADS = 2 };

/* Sixteen lanes each address a quarter of a row of a 4 x 16 matrix, and each receives a column. */
DEVICE struct operand_spot matrix_spot(int side, bool k_major, u32 lane, u32 index) {
    (void)k_major;
    struct operand_spot spot = fragment_spot(side, lane & ~15U, index * 4);
    spot.outer += lane % 4 * 4;
    spot.k += lane / 4 % 4;
    return spot;
}

DEVICE void load_matrices(bool k_major, struct fragment *fragment, int index, const u8 *address, u32 displacement) {
    (void)k_major, (void)fragment, (void)index, (void)address, (void)displacement;
#ifdef __gfx950__
    typedef short column __attribute__((ext_vector_type(4)));
    const column loaded = __builtin_amdgcn_ds_read_tr16_b64_v4i16((IN_LDS column *)(address + displacement));
    __builtin_memcpy(&fragment->part[0].word[2 * index], &loaded, sizeof loaded);
#endif
}

/* The rows that are read together differ in k / PER_CHUNK, and for a matrix in k % 4 as well. */
DEVICE u32 transposed_swizzle(u32 k, u32 lines) {
    const u32 turn = LOADS_MATRICES(false) ? (k % 4 + k / 8 * 4) / lines : k / PER_CHUNK;
    return turn * (BLOCK / PER_CHUNK);
}
#endif
