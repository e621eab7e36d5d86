/* Device code for GPUs: the main loop, which adds up the products of the tiles that loaders bring. A product's
 * constants `rolling` and `register_stages` choose among three ways to do that.
 *
 * Compile-time inputs: none. */
#pragma once

#include "kernels/tile/operands.h"
#include "kernels/tile/register_loop.h"
#include "kernels/tile/rolling_loop.h"
#include "kernels/tile/slice_loop.h"

/* Keeps the code after the rolling loop from taking registers inside it, where there are none to spare. LLVM would work
 * out the addresses of the rows' scales before the loop, and give each promoted sum a pair of registers, ready for an
 * epilogue's packed instructions. */
template <class Product> DEVICE void hide_epilogue(accumulators<Product> *sums, struct wave_coordinates *wave) {
    wave->lane = (u32)opaque_int((int)wave->lane) % ARCH_WAVE;
    if constexpr (ARCH_WAVE == 64 && block_factors<Product>::promotes) {
        UNROLL for (auto &block : sums->block) block.at = as_rounded(block.at);
    }
}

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
        hide_epilogue(sums, &wave);
    } else if constexpr (Product::register_stages > 0) {
        run_register_loop(sums, wave, loaders, steps, last_k, shared, &scales);
    } else {
        run_slice_loop(sums, wave, loaders, steps, last_k, shared, &scales);
    }
    scale_sums(sums, &scales, wave);
}
