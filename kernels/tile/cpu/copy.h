/* Device code: packs fp32 and fp64, which need no conversion, in whole vectors.
 *
 * Compile-time inputs: VECTORS, ROWS. */
#pragma once

#include "kernels/tile/cpu/pack.h"

typedef real side __attribute__((ext_vector_type(SIDE), aligned(sizeof(real))));

/* SIDE steps of K of LANES rows, into as many lines of a panel. */
DEVICE void transpose_squares(const real *const *rows, i64 k, vector *to) {
    vector lines[SIDE];
    UNROLL for (int row = 0; row < LANES; row++) {
        const side run = *(const side *)(rows[row] + k);
        UNROLL for (int i = 0; i < SIDE; i++) lines[row % SIDE][row / SIDE * SIDE + i] = run[i];
    }
    transpose_vectors(lines, SIDE);
    UNROLL for (int i = 0; i < SIDE; i++) to[i * VECTORS] = lines[i];
}

/* One panel of a K-major operand. Rows past the last repeat it. */
DEVICE void transpose_panel(const real *from, i64 stride, int rows, int depth, vector *panel) {
    NO_UNROLL for (int column = 0; column < VECTORS; column++) {
        const real *row[LANES];
        UNROLL for (int lane = 0; lane < LANES; lane++) {
            row[lane] = from + smaller(column * LANES + lane, rows - 1) * stride;
        }
        i64 k = 0;
        for (; k + SIDE <= depth; k += SIDE)
            transpose_squares(row, k, panel + k * VECTORS + column);
        NO_UNROLL for (; k < depth; k++) {
            UNROLL for (int lane = 0; lane < LANES; lane++) panel[k * VECTORS + column][lane] = row[lane][k];
        }
    }
}

/* `depth` lines of a panel, of an operand whose rows are neighbours. Rows past the last hold what follows it in memory,
 * but nothing is read beyond the last row of the block's `steps_left`. */
DEVICE void copy_panel(const real *from, i64 stride, int rows, int depth, int steps_left, vector *panel) {
    const i64 span = (steps_left - 1) * stride + rows;
    i64 k = 0;
    for (; k < depth && k * stride + WIDTH <= span; k++) {
        UNROLL for (int column = 0; column < VECTORS; column++) {
            panel[k * VECTORS + column] = ((const unaligned_vector *)(from + k * stride))[column];
        }
    }
    NO_UNROLL for (; k < depth; k++) {
        NO_UNROLL for (int row = 0; row < WIDTH; row++) {
            ((real *)panel)[k * WIDTH + row] = from[k * stride + smaller(row, rows - 1)];
        }
    }
}

/* The order is that of pack_panels, but rows past the last are not zero: their sums are never stored. Rows that are
 * neighbours are copied a few steps of K at a time, across all panels, to follow memory. */
DEVICE void copy_panels(struct block block, real *panels) {
    const int run = block.k_major ? block.depth : LINE;
    for (int k = 0; k < block.depth; k += run)
        for (int row = 0; row < block.rows; row += WIDTH) {
            const real *from = block_address(&block, row, k);
            vector *to = (vector *)(panels + row * block.depth + k * WIDTH);
            if (block.k_major)
                transpose_panel(from, block.stride, block.rows - row, run, to);
            else
                copy_panel(from, block.stride, block.rows - row, smaller(run, block.depth - k), block.depth - k, to);
        }
}

/* A strip whose rows are neighbours, without the gaps between its steps. */
DEVICE void copy_strip(int rows, const real *from, i64 stride, int depth, real *to) {
    _Pragma("unroll 4") for (i64 k = 0; k < depth; k++)
        __builtin_memcpy(to + k * ROWS, from + k * stride, rows * sizeof *to);
}
