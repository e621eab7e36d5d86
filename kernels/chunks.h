/* Device code: a chunk of DTYPE as floats, and back. Results of narrow operands are bf16, so their chunks are too.
 *
 * Compile-time inputs: DTYPE. */
#pragma once

#include "kernels/elements.h"

enum { WIDE_DTYPE = IS_NARROW(DTYPE) ? TYPE_BF16 : DTYPE, CHUNK_FLOATS = 16 / TYPE_BYTES(WIDE_DTYPE) };

struct floats {
    float at[CHUNK_FLOATS];
};

DEVICE struct floats unpack_chunk(chunk packed) {
    struct floats values;
    UNROLL for (int i = 0; i < CHUNK_FLOATS; i++) {
        const u32 word = packed.word[i * 4 / CHUNK_FLOATS];
        values.at[i] = CHUNK_FLOATS == 4 ? float_from_bits(word) : half_to_float(WIDE_DTYPE, (u16)(word >> i % 2 * 16));
    }
    return values;
}

DEVICE chunk pack_chunk(struct floats values) {
    chunk packed;
    UNROLL for (int i = 0; i < 4; i++) {
        const float *first = &values.at[i * CHUNK_FLOATS / 4];
        packed.word[i] = CHUNK_FLOATS == 4 ? float_bits(*first) : pack_halves(WIDE_DTYPE, first[0], first[1]);
    }
    return packed;
}
