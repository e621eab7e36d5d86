/* Device code: copies blocks of an operand into the order in which the CPU's inner loop reads them. */
#ifndef RK_GEMM_CPU_PACK_H
#define RK_GEMM_CPU_PACK_H

#include "kernels/elements.h"

typedef real quad __attribute__((ext_vector_type(4), aligned(sizeof(real))));

/* A block of A or B: `rows` along M or N, by `depth` along K. */
struct block {
    const void *data;
    i64 first, stride;
    int k_major, rows, depth;
};

DEVICE i64 block_index(const struct block *block, int row, int k) {
    return block->first + (block->k_major ? row * block->stride + k : k * block->stride + row);
}

DEVICE real block_element(const struct block *block, int row, int k) {
    return load_element(DTYPE, block->data, block_index(block, row, k));
}

/* Four neighbours in memory. */
DEVICE quad block_quad(const struct block *block, int row, int k) {
    const i64 index = block_index(block, row, k);
    if (TYPE_BYTES(DTYPE) == sizeof(real))
        return *(const quad *)((const real *)block->data + index);
    quad values;
    UNROLL for (int i = 0; i < 4; i++) values[i] = load_element(DTYPE, block->data, index + i);
    return values;
}

DEVICE void transpose(quad *rows) {
    UNROLL for (int round = 0; round < 2; round++) {
        const quad a = rows[0], b = rows[1], c = rows[2], d = rows[3];
        rows[0] = __builtin_shufflevector(a, c, 0, 4, 1, 5);
        rows[1] = __builtin_shufflevector(a, c, 2, 6, 3, 7);
        rows[2] = __builtin_shufflevector(b, d, 0, 4, 1, 5);
        rows[3] = __builtin_shufflevector(b, d, 2, 6, 3, 7);
    }
}

/* Four rows and four steps of K, into four lines of a panel. */
DEVICE void pack_square(const struct block *block, int row, int k, real *to, int width) {
    quad lines[4];
    UNROLL for (int i = 0; i < 4; i++) lines[i] =
        block->k_major ? block_quad(block, row + i, k) : block_quad(block, row, k + i);
    if (block->k_major)
        transpose(lines);
    UNROLL for (int i = 0; i < 4; i++) * (quad *)(to + i * width) = lines[i];
}

/* A panel is `width` rows, stored a step of K at a time. Rows past the block's last are zero. */
DEVICE void pack_panels(const struct block *block, int width, real *panels) {
    const int whole_rows = block->rows / 4 * 4, whole_depth = block->depth / 4 * 4;
    const int padded_rows = (block->rows + width - 1) / width * width;
    /* The inner loop follows memory. */
    for (int outer = 0; outer < (block->k_major ? whole_rows : whole_depth); outer += 4)
        for (int inner = 0; inner < (block->k_major ? whole_depth : whole_rows); inner += 4) {
            const int row = block->k_major ? outer : inner, k = block->k_major ? inner : outer;
            pack_square(block, row, k, panels + ((i64)(row / width) * block->depth + k) * width + row % width, width);
        }
    for (int row = 0; row < padded_rows; row++)
        for (int k = row < whole_rows ? whole_depth : 0; k < block->depth; k++)
            panels[((i64)(row / width) * block->depth + k) * width + row % width] =
                row < block->rows ? block_element(block, row, k) : 0;
}

DEVICE void pack_row(const struct block *block, int row, real *restrict to) {
    for (int k = 0; k < block->depth; k++)
        to[k] = block_element(block, row, k);
}

#endif
