/* Device code: copies bf16 into squares of 16 rows by 16 pairs along K, with zeros past a block's edges.
 *
 * Compile-time inputs: none. */
#pragma once

#include "kernels/arch/cpu_vector.h"
#include "kernels/tile/cpu/lookahead.h"

/* The squares that one row of a block lies in. */
DEVICE int squares_along_k(const struct block *block) {
    return (block->elements + SQUARE_K - 1) / SQUARE_K;
}

/* The first halves of two vectors of bf16, as pairs. */
DEVICE vector pair_up(vector first, vector second) {
    typedef u16 halves __attribute__((ext_vector_type(2 * LANES)));
    halves pairs;
    UNROLL for (int i = 0; i < 2 * LANES; i++) pairs[i] = ((halves)(i % 2 ? second : first))[i / 2];
    return (vector)pairs;
}

/* `count` runs of `length` elements, as they lie in memory. */
DEVICE void load_runs(const u16 *from, i64 stride, int k_major, int count, int length, vector *lines) {
    UNROLL for (int i = 0; i < SQUARE_ROWS; i++) {
        const int run = k_major ? i : 2 * i;
        lines[i] = load_halves(from + run * stride, run < count ? length : 0);
        if (!k_major)
            lines[i] = pair_up(lines[i], load_halves(from + (run + 1) * stride, run + 1 < count ? length : 0));
    }
}

/* Each vector of the copy is one row's pairs if `by_rows`, and otherwise one pair of each row. */
DEVICE void copy_square(const struct block *block, int row, int k, int by_rows, vector *to) {
    const u16 *from = block_address(block, row, k);
    const int k_major = block->k_major;
    const int rows = larger(smaller(block->rows - row, SQUARE_ROWS), 0), depth = smaller(block->elements - k, SQUARE_K);
    vector lines[SQUARE_ROWS];
    if (rows == SQUARE_ROWS && depth == SQUARE_K)
        load_runs(from, block->stride, k_major, SQUARE_K, k_major ? SQUARE_K : SQUARE_ROWS, lines);
    else
        load_runs(from, block->stride, k_major, k_major ? rows : depth, k_major ? depth : rows, lines);
    if (by_rows != k_major)
        transpose_vectors(lines, SQUARE_ROWS);
    UNROLL for (int i = 0; i < SQUARE_ROWS; i++) to[i] = lines[i];
}

/* Copies `groups` of 16 rows. The squares of a group are neighbours, in the order of K. The inner loop follows memory.
 * A strip, which is copied `by_rows`, has been prefetched already. */
DEVICE void copy_squares(const struct block *block, int first_row, int groups, int by_rows, vector *to) {
    const int squares = squares_along_k(block);
    struct lookahead ahead = plan_lookahead(PREFETCH_NEAR, block, 0, first_row, SQUARE_ROWS, 1);
    NO_UNROLL for (int outer = 0; outer < (block->k_major ? groups : squares); outer++) {
        NO_UNROLL for (int inner = 0; inner < (block->k_major ? squares : groups); inner++) {
            const int group = block->k_major ? outer : inner, square = block->k_major ? inner : outer;
            if (!by_rows && block->k_major)
                look_ahead(&ahead);
            copy_square(block, first_row + group * SQUARE_ROWS, square * SQUARE_K, by_rows,
                        to + (group * squares + square) * SQUARE_ROWS);
        }
    }
}
