/* GEMM on the CPU. A task computes one tile over one slice of K. */
#include "kernels/gemm/cpu/loop.h"
#include "kernels/gemm/fold.h"

DEVICE void store_tile(const struct cpu_arguments *args, const struct work *work, const real *sums, int pitch) {
    const struct gemm_arguments gemm = args->gemm; /* A copy, which stores to C cannot alias. */
    const int first_row = work->tile_m * args->tile_m, first_column = work->tile_n * args->tile_n;
    const int rows = smaller(args->tile_m, gemm.m - first_row), columns = smaller(args->tile_n, gemm.n - first_column);
    for (int row = 0; row < rows; row++)
        for (int column = 0; column < columns; column += 4) {
            real4 four;
            UNROLL for (int i = 0; i < 4; i++) four.at[i] =
                SWAP ? sums[smaller(column + i, columns - 1) * pitch + row] : sums[row * pitch + column + i];
            store_sums(&gemm, work->batch, work->slice, first_row + row, first_column + column, four);
        }
}

KERNEL(gemm_cpu, struct cpu_arguments, 1) {
    const struct work work = locate(&args->gemm, (int)place.group);
    real *sums = (real *)((u8 *)place.scratch + args->sums_offset);
    multiply_work(args, work, (u8 *)place.scratch, sums);
    store_tile(args, &work, sums, sums_pitch(args));
}
