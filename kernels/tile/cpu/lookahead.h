/* Device code: prefetches rows of bf16 that stream from memory a strip at a time. A strip is read in one or more
 * passes, and a pass in turns, each of which takes a cache line of every row.
 *
 * Compile-time inputs: none. */
#pragma once

#include "kernels/tile/cpu/block.h"

enum { CACHE_LINE = 64, NEAR_BYTES = 6 * CACHE_LINE };

/* A turn fetches `lines`, and moves `at` on. Once that has gone a pass's `length`, `start` moves. All count bytes. */
struct lookahead {
    const u8 *start;
    i64 at, length, line_step, turn_step, pass_step;
    int lines, is_near;
};

/* For the strip of `rows` that starts at `first_row`. Past the block's last strip comes the first of the `next` block,
 * if that is not NULL. Passes of few rows share a strip evenly, so that memory is busy all the time. */
DEVICE struct lookahead plan_lookahead(int how, const struct block *block, const struct block *next, int first_row,
                                       int rows, int passes) {
    const i64 stride = block->stride * (i64)sizeof(u16), length = block->elements * (i64)sizeof(u16);
    const int is_last = first_row + rows >= block->rows, lines = (rows + passes - 1) / passes;
    const i64 pass_step = lines * stride;
    if (!block->k_major || how == PREFETCH_NONE || (how == PREFETCH_NEXT && is_last && !next))
        return (struct lookahead){.start = block->data};
    if (how == PREFETCH_NEAR)
        return (struct lookahead){
            block_address(block, first_row, 0), NEAR_BYTES, length, stride, CACHE_LINE, pass_step, lines, 1};
    const u8 *start = is_last ? block_address(next, 0, 0) : block_address(block, first_row + rows, 0);
    /* Rows without gaps are fetched in the order of memory. */
    if (length == stride)
        return (struct lookahead){start, 0, pass_step, CACHE_LINE, (i64)lines * CACHE_LINE, pass_step, lines};
    return (struct lookahead){start, 0, length, stride, CACHE_LINE, pass_step, lines};
}

/* One turn. A whole strip is too large for the first-level cache. */
DEVICE void look_ahead(struct lookahead *ahead) {
    const u8 *line = ahead->start + ahead->at;
    if (ahead->is_near) {
        NO_UNROLL for (int left = ahead->lines; left > 0; left--, line += ahead->line_step)
            __builtin_prefetch(line, 0, 3);
    } else {
        NO_UNROLL for (int left = ahead->lines; left > 0; left--, line += ahead->line_step)
            __builtin_prefetch(line, 0, 2);
    }
    ahead->at += ahead->turn_step;
    if (ahead->at >= ahead->length) {
        ahead->at = 0;
        ahead->start += ahead->pass_step;
    }
}
