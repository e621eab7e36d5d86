/* Device code for Hopper: the product of FP8 or int8 tiles, promoted to fp32.
 *
 * wgmma keeps only 14 bits of an FP8 sum, so each block of 128 is summed afresh and then added in fp32, which is also
 * where block scales come in. While one warpgroup adds, another has the tensor cores.
 *
 * Compile-time inputs: none. */
#pragma once

#include "kernels/tile/hopper/mma.h"

/* The scales of operands that have none. scales.h has the same functions for those that do. */
struct no_scales {
    METHOD no_scales load(int) const {
        return {};
    }
    METHOD no_scales combine() const {
        return {};
    }
    METHOD float column(int) const {
        return 1;
    }
    METHOD float row(int, int) const {
        return 1;
    }
};

/* Where the sum of a lane's `column`th column, in the upper or the lower half of a strip, lies. */
DEVICE int sum_index(int column, int half) {
    return column / 2 * 4 + half * 2 + column % 2;
}

template <class Product> DEVICE void multiply_strip(int warp, u32 block, int strip, strip_sums<Product> *part) {
    const u64 p = p_descriptor<Product>(warp, block, strip), q = q_descriptor<Product>(block);
    begin_products();
    UNROLL for (int k = 0; k < 4; k++) Product::wgmma(*part, p + k * k_step(true), q + k * k_step(true), k);
    close_products();
    finish_products(part, 1);
}

/* Sets the sums to the product over `steps` stages, which start `first_step` stages into K. */
template <class Product, class Scales>
DEVICE void multiply_and_promote(pipeline<Product> *stages, struct warp_coordinates warp, int first_step, int steps,
                                 const Scales *scales, strip_sums<Product, float> *sums) {
    constexpr int count = Product::tile_q / 2;
    const struct release release = find_release(stages, warp);
    const int first = first_step * stage_blocks(stages), end = first + steps * stage_blocks(stages);
    strip_sums<Product> part[1];
    UNROLL for (int i = 0; i < Product::strips * count; i++) sums[i / count][i % count] = 0;
    int within = 0;
    auto next = scales->load(first);
    NO_UNROLL for (int block = first; block < end; block++) {
        const auto factors = next.combine();
        next = scales->load(block + 1);

        const u32 address = stage_address(stages) + within * Product::block_bytes;
        if (within == 0)
            wait_for_stage(stages);
        within = within + 1 < stage_blocks(stages) && Product::max_k_blocks > 1 ? within + 1 : 0;
        UNROLL for (int strip = 0; strip < Product::strips; strip++) {
            multiply_strip<Product>(warp.index, address, strip, part);
            if (strip == Product::strips - 1 && within == 0) {
                release_stage(release, stages->stage);
                advance(stages);
            }
            UNROLL for (int column = 0; column < count / 2; column++) {
                const float factor = factors.column(column);
                UNROLL for (int half = 0; half < 2; half++) {
                    const int i = sum_index(column, half);
                    sums[strip][i] += (float)part[0][i] * (factors.row(strip, half) * factor);
                }
            }
        }
    }
}
