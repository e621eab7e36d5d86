/* Device code: which tile and which slice of K a work item stands for. */
#ifndef RK_GEMM_WORK_H
#define RK_GEMM_WORK_H

#include "kernels/device.h"
#include "kernels/gemm/arguments.h"

#define A_IS_K_MAJOR (!(LAYOUT & 2))
#define B_IS_K_MAJOR (!(LAYOUT & 1))

struct work {
    int tile_m, tile_n, batch, slice;
    int first_step, steps; /* In K tiles. */
};

DEVICE int divide(int number, struct divider divider) {
    return (int)(((u32)((u64)(u32)number * divider.multiplier >> 32) + (u32)number) >> divider.shift);
}

DEVICE void set_slice(const struct gemm_arguments *gemm, struct work *work, int slice) {
    work->slice = slice;
    work->first_step = slice * gemm->steps + smaller(slice, gemm->longer);
    work->steps = gemm->steps + (slice < gemm->longer);
}

/* Neighbouring items are tiles of one slice, so that those in flight together read the same rows. */
DEVICE struct work locate(const struct gemm_arguments *gemm, int index) {
    struct work work;
    const int layer = divide(index, gemm->tiles), tile = index - layer * (int)gemm->tiles.value;
    work.batch = divide(layer, gemm->slices);
    set_slice(gemm, &work, layer - work.batch * (int)gemm->slices.value);

    const int band = divide(tile, gemm->band_tiles), within = tile - band * (int)gemm->band_tiles.value;
    const int first = band * (int)gemm->band.value;
    const struct divider height = first + (int)gemm->band.value < gemm->tiles_m ? gemm->band : gemm->last_band;
    work.tile_n = divide(within, height);
    work.tile_m = first + within - work.tile_n * (int)height.value;
    return work;
}

#endif
