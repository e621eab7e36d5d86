/* Device code: the parts of A, B and the sums that one of the CPU's tasks works on. */
#ifndef RK_GEMM_CPU_TILE_H
#define RK_GEMM_CPU_TILE_H

#include "kernels/gemm/cpu/arguments.h"
#include "kernels/gemm/cpu/pack.h"
#include "kernels/gemm/work.h"

/* The block of A or B that a work item starts from, `k` elements into K. */
DEVICE struct block block_of(const struct cpu_arguments *args, const struct work *work, int is_b, int k) {
    const struct gemm_operand *operand = is_b ? &args->gemm.b : &args->gemm.a;
    const int tile = is_b ? args->tile_n : args->tile_m, first_row = (is_b ? work->tile_n : work->tile_m) * tile;
    const int elements = smaller(args->tile_k, args->gemm.k - k);
    struct block block = {operand->data,
                          work->batch * operand->batch_stride,
                          operand->row_stride,
                          is_b ? B_IS_K_MAJOR : A_IS_K_MAJOR,
                          smaller(tile, (is_b ? args->gemm.n : args->gemm.m) - first_row),
                          (elements + STEP_ELEMENTS - 1) / STEP_ELEMENTS,
                          elements,
                          is_b ? DTYPE_B : DTYPE,
                          is_b ? &args->gemm.scale_b : &args->gemm.scale_a,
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

#endif
