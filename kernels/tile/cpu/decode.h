/* Device code: turns runs of narrow elements into floats, in loops that vectorise.
 *
 * Compile-time inputs: none. */
#pragma once

#include "kernels/elements.h"

/* MX_BLOCK elements, which share a scale, from a whole byte. */
DEVICE void decode_run(int dtype, const void *base, i64 index, float scale, real *restrict to) {
    const int bits = NARROW_BITS(dtype);
    const u8 *bytes = (const u8 *)base + (index * bits >> 3);
    u8 codes[MX_BLOCK];
    /* Eight elements at a time are spread from the low bits of a word to its bytes, by halving. */
    UNROLL for (int first = 0; first < MX_BLOCK; first += 8) {
        u64 word = 0;
        __builtin_memcpy(&word, bytes + first / 8 * bits, bits);
        UNROLL for (int count = 4; bits < 8 && count > 0; count /= 2) {
            const u64 starts = count == 4 ? 1 : count == 2 ? 0x100000001ULL : 0x1000100010001ULL;
            const u64 low = ((1ULL << count * bits) - 1) * starts;
            word = (word & low) | (word >> count * bits & low) << count * 8;
        }
        __builtin_memcpy(codes + first, &word, sizeof word);
    }
    _Pragma("clang loop vectorize(enable) unroll(disable)") for (int i = 0; i < MX_BLOCK; i++) to[i] =
        decode_narrow(dtype, codes[i]) * scale;
}
