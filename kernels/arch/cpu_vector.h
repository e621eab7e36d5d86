/* Device code: the CPU's vectors, and its instructions for pairs of bf16. A pair is two neighbours along K in one
 * 32-bit lane. Where the processor lacks an instruction, plain C stands in for it.
 *
 * Compile-time inputs: VECTOR_BYTES, if a kernel's vectors are not the processor's own. */
#pragma once

#include "kernels/elements.h"

#ifndef VECTOR_BYTES
#define VECTOR_BYTES ARCH_VECTOR_BYTES
#endif

/* The elements of a vector and of a cache line. */
enum { LANES = VECTOR_BYTES / sizeof(real), LINE = 64 / sizeof(real) };

typedef real vector __attribute__((ext_vector_type(LANES)));
typedef vector unaligned_vector __attribute__((aligned(2)));
typedef real quad __attribute__((ext_vector_type(4), aligned(sizeof(real))));
typedef u32 vector_words __attribute__((ext_vector_type(VECTOR_BYTES / 4)));

/* Hides where a vector came from. The compiler would otherwise merge a chain of cheap shuffles into many more. */
DEVICE vector opaque(vector value) {
#ifdef __aarch64__
#define VECTOR_REGISTER "+w"
#else
#define VECTOR_REGISTER "+v"
#endif
#if VECTOR_BYTES <= ARCH_VECTOR_BYTES
    __asm__("" : VECTOR_REGISTER(value));
#endif
    return value;
}

/* No later load is moved before this. With most registers taken by sums, an early one would be spilt. */
DEVICE void keep_loads_in_order(void) {
    __asm__ volatile("" : : : "memory");
}

/* Shuffles are cheapest within 16 bytes. */
enum { SIDE = 16 / sizeof(real) };

/* Alternates the elements of the lower halves of each group of `width` lanes, or of the upper ones. */
DEVICE vector interleave(vector even, vector odd, int width, int upper) {
    vector mixed;
    UNROLL for (int lane = 0; lane < LANES; lane++) {
        mixed[lane] = (lane % 2 ? odd : even)[lane / width * width + upper * width / 2 + lane % width / 2];
    }
    return mixed;
}

/* Transposes the squares that lie side by side in `width` vectors. */
DEVICE void transpose_vectors(vector *lines, int width) {
    vector before[LANES];
    UNROLL for (int round = 1; round < width; round *= 2) {
        UNROLL for (int i = 0; i < width; i++) before[i] = opaque(lines[i]);
        UNROLL for (int i = 0; i < width; i++) {
            lines[i] = interleave(before[i / 2], before[i / 2 + width / 2], width, i % 2);
        }
    }
}

/* dot_pairs adds both products of each lane's pairs to its sum. load_halves reads the first `count` 16-bit elements of
 * a vector, and makes the rest zero. store_vector writes a vector's values as `dtype`. */
#ifdef ARCH_BF16_DOT
DEVICE vector dot_pairs(vector sums, vector a, vector b) {
    __asm__("vdpbf16ps %2, %1, %0" : "+v"(sums) : "v"(a), "v"(b));
    return sums;
}

DEVICE vector load_halves(const u16 *from, int count) {
    typedef short halves __attribute__((vector_size(64)));
    return (vector)__builtin_ia32_loaddquhi512_mask((const void *)from, (halves){0}, (u32)((1ULL << count) - 1));
}
#else
DEVICE vector dot_pairs(vector sums, vector a, vector b) {
    sums += (vector)((vector_words)a << 16) * (vector)((vector_words)b << 16);
    return sums + (vector)((vector_words)a & 0xffff0000U) * (vector)((vector_words)b & 0xffff0000U);
}

DEVICE vector load_halves(const u16 *from, int count) {
    vector halves = 0;
    __builtin_memcpy(&halves, from, count * sizeof *from);
    return halves;
}
#endif

DEVICE void store_vector(int dtype, void *base, i64 index, vector values) {
#ifdef ARCH_BF16_DOT
    if (dtype == TYPE_BF16) {
        u16 __attribute__((vector_size(32))) rounded;
        __asm__("vcvtneps2bf16 %1, %0" : "=v"(rounded) : "v"(values));
        __builtin_memcpy((u16 *)base + index, &rounded, sizeof rounded);
        return;
    }
#endif
    UNROLL for (int lane = 0; lane < LANES; lane++) store_element(dtype, base, index + lane, values[lane]);
}
