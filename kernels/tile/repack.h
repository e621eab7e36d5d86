/* Device code for GPUs: copies operands into rows of whole, aligned chunks, in a launch of its own.
 *
 * Compile-time inputs: DTYPE. */
#pragma once

#include "kernels/elements.h"
#include "kernels/tile/scheduler.h"

enum { ELEMENT_BYTES = STORED_BYTES(DTYPE), CHUNK_ELEMENTS = 16 / ELEMENT_BYTES };

/* Up to a chunk of elements that lie `stride` apart, then zeros. */
DEVICE chunk collect_chunk(const u8 *first, i64 stride, int count) {
    enum { PIECE = ELEMENT_BYTES < 4 ? ELEMENT_BYTES : 4 };
    chunk result = {{0, 0, 0, 0}};
    UNROLL for (int byte = 0; byte < 16; byte += PIECE) {
        const u8 *piece = first + byte / ELEMENT_BYTES * stride * ELEMENT_BYTES + byte % ELEMENT_BYTES;
        if (byte / ELEMENT_BYTES < count)
            result.word[byte / 4] |= (PIECE == 1   ? *piece
                                      : PIECE == 2 ? *(const u16 *)piece
                                                   : *(const u32 *)piece)
                                     << byte % 4 * 8;
    }
    return result;
}

/* Takes values: a choice between two elements of an array becomes a run-time index, and LLVM then keeps the array in
 * LDS. */
DEVICE u32 select_word(u32 condition, u32 if_set, u32 if_clear) {
    return condition ? if_set : if_clear;
}

/* The sixteen bytes that start `offset` bytes into two chunks, with zeros after the first `bytes`. */
DEVICE chunk cut_chunk(const chunk *pair, u32 offset, int bytes) {
    u32 word[8];
    UNROLL for (int i = 0; i < 8; i++) word[i] = pair[i / 4].word[i % 4];
    UNROLL for (int i = 0; i < 6; i++) word[i] = select_word(offset & 8, word[i + 2], word[i]);
    UNROLL for (int i = 0; i < 5; i++) word[i] = select_word(offset & 4, word[i + 1], word[i]);
    chunk result;
    UNROLL for (int i = 0; i < 4; i++) {
        const u32 mask = (u32)((1ULL << 8 * smaller(larger(bytes - 4 * i, 0), 4)) - 1);
        result.word[i] = (u32)(((u64)word[i + 1] << 32 | word[i]) >> offset % 4 * 8) & mask;
    }
    return result;
}

/* One chunk of the copy. */
struct copied_chunk {
    const u8 *first;
    int elements; /* Elements that come from the source; none past the row's end. */
    int is_cut;   /* It is cut from the two aligned chunks that hold it, since those lie inside the source. */
    u32 destination;
};

/* Neighbouring items read neighbouring addresses. */
DEVICE struct copied_chunk find_chunk(const struct repack *copy, int item) {
    const int line = divide(item, copy->inner), batch = divide(line, copy->outer);
    const int fast = item - line * (int)copy->inner.value, slow = line - batch * (int)copy->outer.value;
    const int row = copy->transposes ? fast : slow, index = copy->transposes ? slow : fast;
    const int column = index * CHUNK_ELEMENTS;
    const i64 within = slow * copy->from.row_stride * (copy->transposes ? CHUNK_ELEMENTS : 1);
    const i64 offset = (batch * copy->from.batch_stride + within + (copy->transposes ? row : column)) * ELEMENT_BYTES;
    struct copied_chunk piece;
    piece.first = (const u8 *)copy->from.data + offset;
    piece.elements = item < copy->chunks ? smaller(copy->columns - column, CHUNK_ELEMENTS) : 0;
    piece.is_cut = !copy->transposes && piece.elements > 0 && offset >= 16 && offset + 32 <= copy->from_bytes;
    piece.destination = ((u32)batch * copy->rows + row) * copy->row_chunks + index;
    return piece;
}

/* All loads go out before the first is used. */
DEVICE void copy_chunks(const struct repack *copy, int first_item) {
    struct copied_chunk pieces[REPACK_CHUNKS];
    chunk pairs[REPACK_CHUNKS][2] = {};
    UNROLL for (int i = 0; i < REPACK_CHUNKS; i++) pieces[i] = find_chunk(copy, first_item + i * REPACK_THREADS);
    UNROLL for (int i = 0; i < REPACK_CHUNKS; i++) if (pieces[i].elements > 0) prefetch_to_l2(pieces[i].first);
    wait_for_previous_kernel();
    UNROLL for (int i = 0; i < 2 * REPACK_CHUNKS; i++) {
        const u8 *first = pieces[i / 2].first;
        if (pieces[i / 2].is_cut)
            pairs[i / 2][i % 2] = ((const chunk *)(first - (u64)first % 16))[i % 2];
    }
    UNROLL for (int i = 0; i < REPACK_CHUNKS; i++) {
        const struct copied_chunk piece = pieces[i];
        chunk result = cut_chunk(pairs[i], (u32)((u64)piece.first % 16), piece.elements * ELEMENT_BYTES);
        if (!piece.is_cut && piece.elements > 0)
            result = collect_chunk(piece.first, copy->transposes ? copy->from.row_stride : 1, piece.elements);
        if (first_item + i * REPACK_THREADS < copy->chunks)
            ((chunk *)copy->to)[piece.destination] = result;
    }
}

/* The body of a kernel of REPACK_THREADS threads. */
DEVICE void repack_operands(const struct repack_arguments *args, struct place place) {
    const int is_b = place.group >= args->groups_a;
    const struct repack copy = is_b ? args->operand[1] : args->operand[0];
    const u32 group = place.group - (is_b ? args->groups_a : 0);
    let_next_kernel_start();
    copy_chunks(&copy, (int)(group * REPACK_THREADS * REPACK_CHUNKS + place.thread));
}
