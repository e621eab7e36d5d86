/* Device code: the parts of A, B and the sums that one of the CPU's tasks works on.
 *
 * Compile-time inputs: B_IS_K_MAJOR, A_IS_K_MAJOR, DTYPE_B, DTYPE, SCALE_B, SCALE_A, SWAP. */
#pragma once

#include "kernels/tile/cpu/arguments.h"
#include "kernels/tile/cpu/pack.h"
#include "kernels/tile/scheduler.h"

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
                          is_b ? IS_MX(DTYPE_B) || SCALE_B == BY_BLOCK : IS_MX(DTYPE) || SCALE_A == BY_BLOCK,
                          work->batch,
                          first_row,
                          k};
    block.first = block_index(&block, first_row, k);
    return block;
}

/* From one row of P's sums to the next. */
DEVICE int sums_pitch(const struct cpu_arguments *args) {
    return ((SWAP ? args->tile_m : args->tile_n) + WIDTH - 1) / WIDTH * WIDTH;
}

/* Four neighbours in a row of a tile that has `columns` of them. */
DEVICE real4 run_of_sums(const real *sums, int pitch, int row, int column, int columns) {
    real4 run;
    UNROLL for (int i = 0; i < 4; i++) {
        run.at[i] = SWAP ? sums[smaller(column + i, columns - 1) * pitch + row] : sums[row * pitch + column + i];
    }
    return run;
}
