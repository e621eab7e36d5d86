/* Device code: the kernel that adds up each token's weighted rows, in the order of its choices.
 *
 * Compile-time inputs: none. */
#pragma once

#include "kernels/chunks.h"
#include "kernels/moe/arguments.h"
#include "kernels/moe/down_slices.h"

enum { SLICE_CHUNKS = TYPE_BYTES(DOWN_DTYPE) / TYPE_BYTES(WIDE_DTYPE) };

/* What the down projection has left of one slot, for one chunk of `out`. */
struct term {
    chunk parts[DOWN_SLICES][SLICE_CHUNKS];
};

DEVICE struct term load_term(const struct moe_combine_arguments *args, int row, u32 column) {
    struct term term;
    UNROLL for (int slice = 0; slice < DOWN_SLICES; slice++) {
        const i64 index = (i64)(slice * args->slots + row) * args->row_chunks + column;
        UNROLL for (int i = 0; i < SLICE_CHUNKS; i++) term.parts[slice][i] =
            ((const chunk *)args->rows)[index * SLICE_CHUNKS + i];
    }
    return term;
}

/* Slices are added in their order, and then rounded as the projection would have done without a split. */
DEVICE chunk add_slices(const struct term *term) {
    if (DOWN_SLICES == 1)
        return term->parts[0][0];
    struct floats sum;
    UNROLL for (int i = 0; i < CHUNK_FLOATS; i++) {
        sum.at[i] = 0;
        UNROLL for (int slice = 0; slice < DOWN_SLICES; slice++) {
            sum.at[i] += float_from_bits(term->parts[slice][i / 4 % SLICE_CHUNKS].word[i % 4]);
        }
    }
    return pack_chunk(sum);
}

/* Loads go out in batches, so that their latencies overlap. A slot without a row adds nothing, whatever its weight. */
DEVICE void combine_chunk(const struct moe_combine_arguments *args, u32 index) {
    enum { BATCH = RK_ON_CPU ? 1 : (8 + DOWN_SLICES - 1) / DOWN_SLICES };
    const u32 token = index / args->row_chunks, column = index - token * args->row_chunks;
    const chunk zeros = {{0, 0, 0, 0}};
    const struct term no_term = {{{zeros}}};
    struct floats sum = unpack_chunk(zeros);
    NO_UNROLL for (int first = 0; first < args->top_k; first += BATCH) {
        int rows[BATCH];
        float weights[BATCH];
        struct term terms[BATCH];
        UNROLL for (int i = 0; i < BATCH; i++) {
            const u32 slot = token * args->top_k + smaller(first + i, args->top_k - 1);
            rows[i] = first + i < args->top_k ? args->row_of_slot[slot] : -1;
            weights[i] = args->weights[slot];
        }
        UNROLL for (int i = 0; i < BATCH; i++) {
            terms[i] = no_term;
            if (rows[i] >= 0)
                terms[i] = load_term(args, rows[i], column);
        }
        UNROLL for (int i = 0; i < BATCH; i++) {
            const struct floats term = unpack_chunk(add_slices(&terms[i]));
            UNROLL for (int j = 0; j < CHUNK_FLOATS; j++) sum.at[j] += (rows[i] < 0 ? 0 : weights[i]) * term.at[j];
        }
    }
    ((chunk *)args->out)[index] = pack_chunk(sum);
}

KERNEL(moe_combine, struct moe_combine_arguments, MOE_COMBINE_THREADS) {
    const u32 first = place.group * MOE_COMBINE_THREADS;
    let_next_kernel_start();
    if (first + place.thread < args->chunks)
        prefetch_to_l2(args->weights + (first + place.thread) / args->row_chunks * args->top_k);
    wait_for_previous_kernel();
    for (u32 own = place.thread; own < MOE_COMBINE_THREADS && first + own < args->chunks; own += place.threads)
        combine_chunk(args, first + own);
}
