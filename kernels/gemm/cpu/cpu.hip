/* GEMM on the CPU. A task computes one tile over one slice of K. */
#define A_IS_K_MAJOR (!(LAYOUT & 2))
#define B_IS_K_MAJOR (!(LAYOUT & 1))

#include "kernels/gemm/split_k.h"
#include "kernels/tile/cpu/mainloop.h"

/* Applies the scales of tensors and rows to a run. */
DEVICE real4 scale_run(const struct product_arguments *gemm, int batch, int row, int column, real4 sums) {
    UNROLL for (int i = 0; i < 4; i++) {
        if (scales_sums(SCALE_A, &gemm->scale_a))
            sums.at[i] *= load_scale(DTYPE, &gemm->scale_a, batch, row, 0);
        if (scales_sums(SCALE_B, &gemm->scale_b))
            sums.at[i] *= load_scale(DTYPE_B, &gemm->scale_b, batch, smaller(column + i, gemm->out.n - 1), 0);
    }
    return sums;
}

DEVICE void store_tile(const struct cpu_arguments *args, struct work work, const real *sums, int pitch) {
    const struct product_arguments gemm = args->product; /* A copy, which stores to C cannot alias. */
    const int top = work.tile_m * args->tile_m, left = work.tile_n * args->tile_n;
    const int rows = smaller(args->tile_m, gemm.out.m - top), columns = smaller(args->tile_n, gemm.out.n - left);
    for (int row = 0; row < rows; row++)
        for (int column = 0; column < columns; column += 4) {
            const real4 run =
                scale_run(&gemm, work.batch, top + row, left + column, run_of_sums(sums, pitch, row, column, columns));
            store_sums(&gemm.out, &gemm.grid, work, top + row, left + column, run);
        }
}

KERNEL(gemm_cpu, struct cpu_arguments, 1) {
    const struct work work = find_work(&args->product.grid, (int)place.group);
    real *sums = (real *)((u8 *)place.scratch + args->sums_offset);
    multiply_work(args, work, (u8 *)place.scratch, sums);
    store_tile(args, work, sums, sums_pitch(args));
}
