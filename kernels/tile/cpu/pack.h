/* Device code: converts blocks of an operand, into the order in which the CPU's inner loop reads them.
 *
 * Compile-time inputs: none. */
#pragma once

#include "kernels/tile/cpu/decode.h"
#include "kernels/tile/cpu/dot.h"

DEVICE float block_scale(const struct block *block, int row, int k) {
    return block->scaled
               ? load_scale(block->dtype, block->scales, block->batch, block->first_row + row, block->first_k + k)
               : 1;
}

DEVICE real block_element(const struct block *block, int row, int k) {
    if (STEP_ELEMENTS == 2)
        return load_pair((const u16 *)block->data + block_index(block, row, 2 * k), block->k_major ? 1 : block->stride,
                         2 * k + 1 < block->elements);
    return load_operand(block->dtype, block->data, block_index(block, row, k)) * block_scale(block, row, k);
}

DEVICE quad quad_of_pairs(const struct block *block, int row, int k) {
    quad pairs;
    if (block->k_major && 2 * (k + 4) <= block->elements) {
        __builtin_memcpy(&pairs, (const u16 *)block->data + block_index(block, row, 2 * k), sizeof pairs);
        return pairs;
    }
    UNROLL for (int i = 0; i < 4; i++) {
        pairs[i] = block->k_major ? block_element(block, row, k + i) : block_element(block, row + i, k);
    }
    return pairs;
}

/* Four neighbours in memory. */
DEVICE quad block_quad(const struct block *block, int row, int k) {
    if (STEP_ELEMENTS == 2)
        return quad_of_pairs(block, row, k);
    const i64 index = block_index(block, row, k);
    quad values;
    UNROLL for (int i = 0; i < 4; i++) {
        values[i] =
            load_operand(block->dtype, block->data, index + i) * block_scale(block, block->k_major ? row : row + i, k);
    }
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
    UNROLL for (int i = 0; i < 4; i++) {
        lines[i] = block->k_major ? block_quad(block, row + i, k) : block_quad(block, row, k + i);
    }
    if (block->k_major)
        transpose(lines);
    UNROLL for (int i = 0; i < 4; i++) * (quad *)(to + i * width) = lines[i];
}

/* Four rows and MX_BLOCK steps of K, of a narrow type that is K-major. */
DEVICE void pack_runs(const struct block *block, int row, int k, real *to, int width) {
    real runs[4][MX_BLOCK];
    for (int i = 0; i < 4; i++)
        decode_run(block->dtype, block->data, block_index(block, row + i, k), block_scale(block, row + i, k), runs[i]);
    for (int step = 0; step < MX_BLOCK; step += 4) {
        quad lines[4];
        UNROLL for (int i = 0; i < 4; i++) lines[i] = *(const quad *)&runs[i][step];
        transpose(lines);
        UNROLL for (int i = 0; i < 4; i++) * (quad *)(to + (step + i) * width) = lines[i];
    }
}

/* A panel is `width` rows, stored a step of K at a time. Rows past the block's last are zero. */
DEVICE void pack_panels(const struct block *block, int width, real *panels) {
    const int run = IS_NARROW(block->dtype) && block->k_major ? MX_BLOCK : 4;
    const int whole_rows = block->rows / 4 * 4, whole_depth = block->depth / run * run;
    const int padded_rows = (block->rows + width - 1) / width * width;
    /* The inner loop follows memory. */
    for (int outer = 0; outer < (block->k_major ? whole_rows : whole_depth); outer += 4)
        for (int inner = 0; inner < (block->k_major ? whole_depth : whole_rows); inner += run) {
            const int row = block->k_major ? outer : inner, k = block->k_major ? inner : outer;
            real *to = panels + ((i64)(row / width) * block->depth + k) * width + row % width;
            if (run == MX_BLOCK)
                pack_runs(block, row, k, to, width);
            else
                pack_square(block, row, k, to, width);
        }
    for (int row = 0; row < padded_rows; row++)
        for (int k = row < whole_rows ? whole_depth : 0; k < block->depth; k++)
            panels[((i64)(row / width) * block->depth + k) * width + row % width] =
                row < block->rows ? block_element(block, row, k) : 0;
}

DEVICE void pack_row(const struct block *block, int row, real *restrict to) {
    int k = 0;
    if (STEP_ELEMENTS == 2 && block->k_major) {
        k = block->elements / 2;
        __builtin_memcpy(to, (const u16 *)block->data + block_index(block, row, 0), k * sizeof *to);
    }
    for (; IS_NARROW(block->dtype) && block->k_major && k + MX_BLOCK <= block->depth; k += MX_BLOCK)
        decode_run(block->dtype, block->data, block_index(block, row, k), block_scale(block, row, k), to + k);
    for (; k < block->depth; k++)
        to[k] = block_element(block, row, k);
}
