/* Device code for GPUs: the main loop, which adds up the products of the tiles that loaders bring. A product's constant
 * `rolling` chooses between two orders of that work.
 *
 * Compile-time inputs: none. */
#pragma once

#include "kernels/tile/operands.h"
#include "kernels/tile/rolling_loop.h"
#include "kernels/tile/slice_loop.h"

/* Sets the sums to the product over `steps` tiles, of which the last has `last_k` elements along K. `Loaders` is a
 * pair, for A and B. Other waves may still be reading `shared` afterwards. */
template <class Product, class Loaders>
DEVICE void multiply_tiles(accumulators<Product> *sums, struct wave_coordinates wave, Loaders *loaders, int steps,
                           u32 last_k, u8 *shared, struct product_scales scales = {}) {
    *sums = {};
    if constexpr (Product::rolling) {
        block_operands<Product> operands;
        start_operands(&operands, &scales);
        run_rolling_loop(sums, wave, loaders, &operands, steps, last_k, shared);
        /* Or the addresses of the rows' scales would be worked out before the loop, which has no registers to spare. */
        wave.lane = (u32)opaque_int((int)wave.lane) % ARCH_WAVE;
    } else {
        run_slice_loop(sums, wave, loaders, steps, last_k, shared, &scales);
    }
    scale_sums(sums, &scales, wave);
}
