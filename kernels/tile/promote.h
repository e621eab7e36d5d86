/* Device code for GPUs: how narrow operands' scales meet the sums of mma.h. For other types all of it compiles away.
 *
 * To promote is to sum one slice afresh and then add it in fp32. Block scales need that, and so does NVIDIA's FP8,
 * whose sums are short of fp32.
 *
 * Compile-time inputs: ATOM_DTYPE. */
#pragma once

#include "kernels/tile/copy.h"
#include "kernels/tile/mma.h"
#include "kernels/tile/scales.h"

enum { LANE_ROWS = RK_ON_NVIDIA ? 2 : 1 }; /* Of a block's sums. */

/* Leave it empty for operands without scales. */
struct product_scales {
    const struct scales *of[2];
    struct tile_origin origin[2];
};

/* The block scales of a lane's rows and of its blocks of columns, in one tile. */
template <class Product> struct block_factors {
    static constexpr bool promotes = MAY_BE_BLOCK(Product::a::scale) || MAY_BE_BLOCK(Product::b::scale) ||
                                     (RK_ON_NVIDIA && IS_MINIFLOAT(ATOM_DTYPE));
    float a[Product::blocks_m][LANE_ROWS], b[Product::blocks_n];
};

/* Of a row within the tile; past the operand's edge, that of its last row. */
template <class Tile> DEVICE float scale_of_row(const struct product_scales *scales, u32 row, int k) {
    const struct tile_origin *origin = &scales->origin[Tile::side];
    const int within = Tile::scale == BY_TENSOR ? 0 : smaller((int)row, origin->rows - 1);
    return load_scale(Tile::dtype, scales->of[Tile::side], origin->batch, origin->first_row + within, k);
}

template <class Product>
DEVICE void load_block_factors(block_factors<Product> *factors, const struct product_scales *scales,
                               struct wave_coordinates wave, int step) {
    typedef typename Product::a a;
    typedef typename Product::b b;
    const int k = scales->origin[SIDE_A].first_k + step * a::depth;
    UNROLL for (int i = 0; i < Product::blocks_m * LANE_ROWS; i++) {
        const u32 row = block_start<Product>(SIDE_A, wave, i / LANE_ROWS) + sum_spot(wave.lane, i % LANE_ROWS * 2).row;
        factors->a[i / LANE_ROWS][i % LANE_ROWS] =
            scales_blocks(a::scale, scales->of[SIDE_A]) ? scale_of_row<a>(scales, row, k) : 1;
    }
    UNROLL for (int i = 0; i < Product::blocks_n; i++) {
        factors->b[i] = scales_blocks(b::scale, scales->of[SIDE_B])
                            ? scale_of_row<b>(scales, block_start<Product>(SIDE_B, wave, i), k)
                            : 1;
    }
}

/* An int8 atom leaves integers' bits in the sums. */
DEVICE real atom_sum(real sum) {
    return ATOM_DTYPE == TYPE_INT8 ? (int)float_bits((float)sum) : sum;
}

DEVICE void promote(struct block_sums *sums, struct block_sums part, const float *row_factors, float column_factor) {
    UNROLL for (int i = 0; i < LANE_SUMS; i++) {
        const real sum = sums->at[i] + atom_sum(part.at[i]) * (row_factors[i / 2 % LANE_ROWS] * column_factor);
        /* CDNA's compilers would pack these in pairs, and a packed instruction waits until the matrix pipe is idle. */
        sums->at[i] = ARCH_WAVE == 64 ? as_rounded(sum) : sum;
    }
}

/* Multiplies the sums by the scales of one operand's tensor or rows, if it has those. */
template <class Product, class Tile>
DEVICE void scale_sums_by(accumulators<Product> *sums, const struct product_scales *scales,
                          struct wave_coordinates wave) {
    if (!scales_sums(Tile::scale, scales->of[Tile::side]))
        return;
    UNROLL for (int block = 0; block < Product::blocks_m * Product::blocks_n; block++) {
        const u32 start = block_start<Product>(
            Tile::side, wave, Tile::side == SIDE_A ? block / Product::blocks_n : block % Product::blocks_n);
        UNROLL for (int i = 0; i < LANE_SUMS; i++) {
            const struct sum_spot spot = sum_spot(wave.lane, i);
            sums->block[block].at[i] *=
                scale_of_row<Tile>(scales, start + (Tile::side == SIDE_A ? spot.row : spot.column), 0);
        }
    }
}

/* After the last tile: makes the sums numbers, and applies the scales of tensors and rows. */
template <class Product>
DEVICE void scale_sums(accumulators<Product> *sums, const struct product_scales *scales, struct wave_coordinates wave) {
    if constexpr (IS_NARROW(Product::a::dtype)) {
        UNROLL for (int i = 0;
                    !block_factors<Product>::promotes && i < Product::blocks_m * Product::blocks_n * LANE_SUMS; i++)
            sums->block[i / LANE_SUMS]
                .at[i % LANE_SUMS] = atom_sum(sums->block[i / LANE_SUMS].at[i % LANE_SUMS]);
        scale_sums_by<Product, typename Product::a>(sums, scales, wave);
        scale_sums_by<Product, typename Product::b>(sums, scales, wave);
    }
}
