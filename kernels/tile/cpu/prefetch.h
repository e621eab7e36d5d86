/* Device code: brings a block of fp32 or fp64 into the cache a few lines at a time. A burst of
 * prefetches would stall the core as the loads themselves do; an even trickle hides behind the arithmetic.
 *
 * Compile-time inputs: none. */
#pragma once

#include "kernels/tile/cpu/copy.h"

/* A walk in two nested loops. Distances count elements. */
struct prefetch {
    const real *start;
    i64 outer_step, inner_step, at, end;
    int lines_left, lines_a_turn;
};

/* Memory serves a few rows side by side faster than one after another, unless they fall in the same cache sets. */
enum { MOST_SIDE_BY_SIDE = 16, CACHE_WAY = 4096 / sizeof(real) };

/* Shares `rows` of a block among that many calls of prefetch_some. */
DEVICE struct prefetch plan_prefetch(const struct block *block, int first_row, int rows, int turns) {
    const real *first = block_address(block, first_row, 0);
    const i64 stride = block->stride;
    int runs = block->k_major ? rows : block->depth, length = block->k_major ? block->depth : rows;
    if (length == stride) {
        length *= runs;
        runs = 1;
    }
    const int straddles = ((u64)first | stride * sizeof(real)) % (LINE * sizeof(real)) != 0;
    const int run_lines = (length + LINE - 1) / LINE + straddles, lines = runs * run_lines;
    const int lines_a_turn = (lines + turns - 1) / turns;
    if (block->k_major && runs <= MOST_SIDE_BY_SIDE && stride % CACHE_WAY)
        return (struct prefetch){first, LINE, stride, 0, runs * stride, lines, lines_a_turn};
    return (struct prefetch){first, stride, LINE, 0, (i64)run_lines * LINE, lines, lines_a_turn};
}

DEVICE void prefetch_some(struct prefetch *prefetch) {
    const int lines = smaller(prefetch->lines_a_turn, prefetch->lines_left);
    prefetch->lines_left -= lines;
    NO_UNROLL for (int line = 0; line < lines; line++) {
        __builtin_prefetch(prefetch->start + prefetch->at, 0, 2);
        prefetch->at += prefetch->inner_step;
        if (prefetch->at == prefetch->end) {
            prefetch->at = 0;
            prefetch->start += prefetch->outer_step;
        }
    }
}
