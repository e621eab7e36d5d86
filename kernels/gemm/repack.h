/* Device code for GPUs: the kernel that copies operands into rows of whole, aligned chunks. */
#ifndef RK_GEMM_REPACK_H
#define RK_GEMM_REPACK_H

#include "kernels/elements.h"
#include "kernels/gemm/arguments.h"

enum { ELEMENT_BYTES = TYPE_BYTES(DTYPE), CHUNK_ELEMENTS = 16 / ELEMENT_BYTES };

/* Up to a chunk of elements that lie `stride` apart, then zeros. */
DEVICE chunk gather_chunk(const u8 *first, i64 stride, int count) {
    enum { PIECE = ELEMENT_BYTES < 4 ? ELEMENT_BYTES : 4 };
    chunk result = {{0, 0, 0, 0}};
    UNROLL for (int byte = 0; byte < 16; byte += PIECE) {
        const u8 *piece = first + byte / ELEMENT_BYTES * stride * ELEMENT_BYTES + byte % ELEMENT_BYTES;
        if (byte / ELEMENT_BYTES < count)
            result.word[byte / 4] |= (PIECE == 2 ? *(const u16 *)piece : *(const u32 *)piece) << byte % 4 * 8;
    }
    return result;
}

/* Sixteen bytes from any address, cut out of the two aligned chunks that hold them. */
DEVICE chunk load_unaligned(const u8 *first) {
    const u32 offset = (u32)((u64)first % 16);
    const chunk low = *(const chunk *)(first - offset), high = *(const chunk *)(first - offset + 16);
    u32 word[8];
    UNROLL for (int i = 0; i < 8; i++) word[i] = i < 4 ? low.word[i] : high.word[i - 4];
    UNROLL for (int i = 0; i < 6; i++) word[i] = offset & 8 ? word[i + 2] : word[i];
    UNROLL for (int i = 0; i < 5; i++) word[i] = offset & 4 ? word[i + 1] : word[i];
    chunk result;
    UNROLL for (int i = 0; i < 4; i++) result.word[i] = (u32)(((u64)word[i + 1] << 32 | word[i]) >> offset % 4 * 8);
    return result;
}

/* Reads the chunk that `item` stands for, and says where it goes. Neighbouring items read neighbouring addresses. */
DEVICE chunk read_item(const struct gemm_repack *copy, u32 item, u32 *destination) {
    const u32 rows = (u32)copy->rows, row_chunks = (u32)copy->row_chunks;
    const u32 inner = copy->transposes ? rows : row_chunks, outer = copy->transposes ? row_chunks : rows;
    const u32 line = item / inner, batch = line / outer, fast = item - line * inner, slow = line - batch * outer;
    const u32 row = copy->transposes ? fast : slow, index = copy->transposes ? slow : fast;
    const int column = (int)index * CHUNK_ELEMENTS, left = copy->columns - column;
    const i64 stride = copy->from.row_stride;
    const i64 offset =
        batch * copy->from.batch_stride + (copy->transposes ? column * stride + row : row * stride + column);
    const u8 *first = (const u8 *)copy->from.data + offset * ELEMENT_BYTES;
    *destination = (batch * rows + row) * row_chunks + index;
    if (!copy->transposes && index > 0 && left >= 2 * CHUNK_ELEMENTS)
        return load_unaligned(first);
    return gather_chunk(first, copy->transposes ? stride : 1, left);
}

KERNEL(gemm_repack, struct gemm_repack_arguments, GEMM_REPACK_THREADS) {
    const int is_b = place.group >= args->groups_a;
    const struct gemm_repack copy = is_b ? args->operand[1] : args->operand[0];
    const u32 group = place.group - (is_b ? args->groups_a : 0);
    const u32 first = group * GEMM_REPACK_THREADS * GEMM_REPACK_CHUNKS + place.thread;
    let_next_kernel_start();
    wait_for_previous_kernel();
    chunk chunks[GEMM_REPACK_CHUNKS];
    u32 destinations[GEMM_REPACK_CHUNKS];
    UNROLL for (int i = 0; i < GEMM_REPACK_CHUNKS; i++) {
        if (first + i * GEMM_REPACK_THREADS < copy.chunks)
            chunks[i] = read_item(&copy, first + i * GEMM_REPACK_THREADS, &destinations[i]);
    }
    UNROLL for (int i = 0; i < GEMM_REPACK_CHUNKS; i++) {
        if (first + i * GEMM_REPACK_THREADS < copy.chunks)
            ((chunk *)copy.to)[destinations[i]] = chunks[i];
    }
}

#endif
