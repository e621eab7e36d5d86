/* Device code: takes a tile's sums through LDS. That adds up the waves that shared K, and gives neighbouring threads
 * neighbouring outputs whatever the atom's layout. A tile goes in bands, each as large as the ring has room for. */
#ifndef RK_GEMM_TILED_OUTPUT_H
#define RK_GEMM_TILED_OUTPUT_H

#include "kernels/gemm/fold.h"
#include "kernels/gemm/tiled_loop.h"

enum {
    BANDS = BLOCKS_M / BAND_BLOCKS,
    BAND_ROWS = BAND_BLOCKS * WAVES_M * BLOCK,
    ROW_FOURS = TILE_N / 4,
    SWEEP_ROWS = THREADS / ROW_FOURS, /* The rows that the workgroup stores at once. */
    WRITE_RUN = SUM_RUN < 4 ? SUM_RUN : 4
};

typedef struct __attribute__((aligned(WRITE_RUN * sizeof(real)))) {
    real at[WRITE_RUN];
} sum_run;

DEVICE void write_band(const struct main_loop *loop, int band, real *staged) {
    const struct seat seat = loop->seat;
    const struct sum_spot first = sum_spot(seat.lane, 0);
    real *own = staged + (seat.k * BAND_ROWS + seat.m * BLOCK + first.row) * BAND_PITCH + seat.n * BLOCK + first.column;
    UNROLL for (int block = 0; block < BAND_BLOCKS * BLOCKS_N; block++) {
        real *corner = own + (block / BLOCKS_N * WAVES_M * BAND_PITCH + block % BLOCKS_N * WAVES_N) * BLOCK;
        UNROLL for (int element = 0; element < LANE_SUMS; element += WRITE_RUN) {
            const struct sum_spot spot = sum_spot(0, element);
            sum_run run;
            UNROLL for (int i = 0; i < WRITE_RUN; i++) {
                run.at[i] = loop->sums[band * BAND_BLOCKS * BLOCKS_N + block].at[element + i];
            }
            *(sum_run *)(corner + spot.row * BAND_PITCH + spot.column) = run;
        }
    }
}

/* Puts a band in LDS, as WAVES_K layers of BAND_ROWS rows, for all threads to read. Registers can only be named by
 * constants, but `band` need not be one, so that the caller's code is not repeated. */
DEVICE void stage_band(const struct main_loop *loop, int band, real *staged) {
    shared_barrier();
    UNROLL for (int constant = 0; constant < BANDS; constant++) {
        if (constant == band)
            write_band(loop, constant, staged);
    }
    shared_barrier();
}

/* A thread stores the same four columns of every SWEEP_ROWSth row, from `first_row` up to `rows`. */
struct band_share {
    int four, first_row, rows;
};

DEVICE struct band_share share_band(u32 thread, int rows_left) {
    const bool is_spare = thread >= SWEEP_ROWS * ROW_FOURS;
    const struct band_share share = {(int)(thread % ROW_FOURS), (int)(thread / ROW_FOURS),
                                     is_spare ? 0 : smaller(rows_left, BAND_ROWS)};
    return share;
}

DEVICE real staged_sum(const real *staged, u32 row, u32 column) {
    real sum = staged[row * BAND_PITCH + column];
    UNROLL for (int layer = 1; layer < WAVES_K; layer++) sum += staged[(layer * BAND_ROWS + row) * BAND_PITCH + column];
    return sum;
}

DEVICE real4 staged_four(const real *staged, u32 row, u32 column) {
    real4 sums = *(const real4 *)(staged + row * BAND_PITCH + column);
    UNROLL for (int layer = 1; layer < WAVES_K; layer++) {
        add_four(&sums, *(const real4 *)(staged + (layer * BAND_ROWS + row) * BAND_PITCH + column));
    }
    return sums;
}

#endif
