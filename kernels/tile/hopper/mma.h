/* Device code for Hopper: the consumer warps' product of the tiles in a pipeline, by wgmma.
 *
 * A strip is the 16 rows of P that one warp gets from one instruction, as fragments of 16 x 8. Of a fragment, lane l
 * holds rows l / 4 and l / 4 + 8, at columns 2 (l % 4) and the next.
 *
 * Compile-time inputs: none. */
#pragma once

#include "kernels/arch/nvidia_wgmma.h"
#include "kernels/tile/hopper/pipeline.h"

/* A lane's sums of one strip. */
template <class Product, class Sum = typename Product::sum> using strip_sums = Sum[Product::tile_q / 2];

/* The first row, within the tile, of one of a warp's strips. */
template <class Product> DEVICE int strip_row(int warp, int strip) {
    return (warp / 4 * Product::strips + strip) * 64 + warp % 4 * 16;
}

/* In a descriptor's 16-byte steps: to the next instruction's K. */
DEVICE int k_step(bool k_major) {
    return k_major ? 2 : 128;
}

template <class Product> DEVICE u64 p_descriptor(int warp, u32 block, int strip) {
    return matrix_descriptor(block + warp / 4 * Product::strips * Product::strip_rows * HOPPER_ROW_BYTES) +
           strip * Product::strip_rows * HOPPER_ROW_BYTES / 16;
}

template <class Product> DEVICE u64 q_descriptor(u32 block) {
    return matrix_descriptor(block + Product::p_rows * HOPPER_ROW_BYTES);
}

template <class Sum, int Count> DEVICE void finish_products(Sum (*sums)[Count], int strips) {
    wait_for_products();
    UNROLL for (int i = 0; i < strips * Count; i++) pin(&sums[i / Count][i % Count]);
}

/* One block is four instructions deep. */
template <class Product> DEVICE void multiply_block(int warp, u32 block, strip_sums<Product> *sums, int accumulate) {
    const u64 q = q_descriptor<Product>(block);
    begin_products();
    UNROLL for (int k = 0; k < 4; k++) {
        UNROLL for (int strip = 0; strip < Product::strips; strip++) {
            Product::wgmma(sums[strip], p_descriptor<Product>(warp, block, strip) + k * k_step(Product::p_k_major),
                           q + k * k_step(Product::q_k_major), k ? 1 : accumulate);
        }
    }
    commit_products();
}

/* Starts on a stage, and releases the one before it. */
template <class Product>
DEVICE void multiply_stage(pipeline<Product> *stages, int warp, struct release release, int step,
                           strip_sums<Product> *sums) {
    const u32 stage = stage_address(stages);
    wait_for_stage(stages);
    int block = 0;
    NO_UNROLL do {
        multiply_block<Product>(warp, stage + block * Product::block_bytes, sums, step | block);
        if (step && !block)
            release_stage(release, stages->previous);
    }
    while (++block < stage_blocks(stages))
        ;
    advance(stages);
}

/* Sets the sums to the product over `steps` stages. */
template <class Product>
DEVICE void multiply_tile(pipeline<Product> *stages, struct warp_coordinates warp, int steps,
                          strip_sums<Product> *sums) {
    const struct release release = find_release(stages, warp);
    NO_UNROLL for (int step = 0; step < steps; step++) multiply_stage(stages, warp.index, release, step, sums);
    finish_products(sums, Product::strips);
    release_stage(release, stages->previous);
}
