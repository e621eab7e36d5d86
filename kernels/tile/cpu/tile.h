/* Device code: the sums of one of the CPU's tasks.
 *
 * Compile-time inputs: SWAP. */
#pragma once

#include "kernels/tile/cpu/dot.h"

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
