/* Device code for GPUs: stores a tile's sums, straight from the registers or slab by slab.
 *
 * Compile-time inputs: none. */
#pragma once

#include "kernels/epilogue/slab.h"
#include "kernels/epilogue/store_blocks.h"
#include "kernels/epilogue/store_slab.h"

template <class Product>
DEVICE void store_tile(const accumulators<Product> *sums, struct wave_coordinates wave, const struct output *out,
                       const struct tile_grid *grid, struct work work, u8 *shared) {
    if constexpr (lane_row<Product>::is_possible) {
        if (store_aligned_blocks(sums, wave, out, grid, work))
            return;
    }
    const int first_row = work.tile_m * Product::a::rows;
    for_each_slab(sums, wave, out->m - first_row, shared, [&](slab<Product> slab) INLINED {
        store_slab(slab, {out, grid, work, first_row + slab.top, work.tile_n * Product::b::rows, 0});
    });
}
