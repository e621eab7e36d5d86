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
    WRITE_RUN = SUM_RUN < 4 ? SUM_RUN : 4
};

typedef struct __attribute__((aligned(WRITE_RUN * sizeof(real)))) {
    real at[WRITE_RUN];
} sum_run;

/* Puts a band in LDS, as WAVES_K layers of BAND_ROWS rows, for all threads to read. */
DEVICE void stage_band(const struct main_loop *loop, int band, real *staged) {
    const struct seat seat = loop->seat;
    const struct sum_spot first = sum_spot(seat.lane, 0);
    real *own = staged + (seat.k * BAND_ROWS + seat.m * BLOCK + first.row) * BAND_PITCH + seat.n * BLOCK + first.column;
    shared_barrier();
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
    shared_barrier();
}

/* Four finished sums of the staged band. */
DEVICE real4 staged_sums(const real *staged, u32 row, u32 column) {
    real4 sums = *(const real4 *)(staged + row * BAND_PITCH + column);
    UNROLL for (int layer = 1; layer < WAVES_K; layer++) {
        add_four(&sums, *(const real4 *)(staged + (layer * BAND_ROWS + row) * BAND_PITCH + column));
    }
    return sums;
}

#endif
