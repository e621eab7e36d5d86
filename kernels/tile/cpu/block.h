/* Device code: the parts of A and B that one of the CPU's tasks works on.
 *
 * Compile-time inputs: B_IS_K_MAJOR and A_IS_K_MAJOR, or the LAYOUT that they follow from; DTYPE_B, DTYPE, SCALE_B,
 * SCALE_A. */
#pragma once

#include "kernels/tile/cpu/arguments.h"
#include "kernels/tile/scales.h"
#include "kernels/tile/scheduler.h"

/* The elements along K that one step of a main loop takes: a pair, if there are dot products of them. */
#if defined(ARCH_BF16_DOT) && DTYPE == TYPE_BF16 && DTYPE_B == TYPE_BF16
enum { STEP_ELEMENTS = 2 };
#else
enum { STEP_ELEMENTS = 1 };
#endif

/* A block of A or B: `rows` along M or N, by `depth` steps along K, which hold `elements`. */
struct block {
    const void *data;
    i64 first, stride;
    int k_major, rows, depth, elements;
    int dtype;
    const struct scales *scales;
    int scaled; /* Its scales vary along K, so they are applied as it is packed. */
    int batch, first_row, first_k;
};

DEVICE i64 block_index(const struct block *block, int row, int k) {
    return block->first + (block->k_major ? row * block->stride + k : k * block->stride + row);
}

/* Where an element lies, unless its type is a narrow one. */
DEVICE const void *block_address(const struct block *block, int row, int k) {
    return (const u8 *)block->data + block_index(block, row, k) * TYPE_BYTES(block->dtype);
}

/* The block of A or B that a work item starts from, `k` elements into K. */
DEVICE struct block block_of(const struct cpu_arguments *args, const struct work *work, int is_b, int k) {
    const struct strided_matrix *operand = is_b ? &args->product.b : &args->product.a;
    const int tile = is_b ? args->tile_n : args->tile_m, first_row = (is_b ? work->tile_n : work->tile_m) * tile;
    const int elements = smaller(args->tile_k, args->product.out.k - k);
    struct block block = {operand->data,
                          work->batch * operand->batch_stride,
                          operand->row_stride,
                          is_b ? B_IS_K_MAJOR : A_IS_K_MAJOR,
                          smaller(tile, (is_b ? args->product.out.n : args->product.out.m) - first_row),
                          (elements + STEP_ELEMENTS - 1) / STEP_ELEMENTS,
                          elements,
                          is_b ? DTYPE_B : DTYPE,
                          is_b ? &args->product.scale_b : &args->product.scale_a,
                          is_b ? IS_MX(DTYPE_B) || scales_blocks(SCALE_B, &args->product.scale_b)
                               : IS_MX(DTYPE) || scales_blocks(SCALE_A, &args->product.scale_a),
                          work->batch,
                          first_row,
                          k};
    block.first = block_index(&block, first_row, k);
    return block;
}
