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
    static constexpr bool promotes =
        Product::a::scale == BY_BLOCK || Product::b::scale == BY_BLOCK || (RK_ON_NVIDIA && IS_MINIFLOAT(ATOM_DTYPE));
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
        factors->a[i / LANE_ROWS][i % LANE_ROWS] = a::scale == BY_BLOCK ? scale_of_row<a>(scales, row, k) : 1;
    }
    UNROLL for (int i = 0; i < Product::blocks_n; i++) {
        factors->b[i] = b::scale == BY_BLOCK ? scale_of_row<b>(scales, block_start<Product>(SIDE_B, wave, i), k) : 1;
    }
}

/* An int8 atom leaves integers' bits in the sums. */
DEVICE real atom_sum(real sum) {
    return ATOM_DTYPE == TYPE_INT8 ? (int)float_bits((float)sum) : sum;
}

DEVICE void multiply_and_promote(struct block_sums *sums, const struct fragment *a, const struct fragment *b,
                                 const float *row_factors, float column_factor) {
    struct block_sums part = {};
    multiply_block(&part, a, b);
    UNROLL for (int i = 0; i < LANE_SUMS; i++) {
        sums->at[i] += atom_sum(part.at[i]) * (row_factors[i / 2 % LANE_ROWS] * column_factor);
    }
}

/* After the last tile: makes the sums numbers, and applies the scales of tensors and rows. */
template <class Product>
DEVICE void scale_sums(accumulators<Product> *sums, const struct product_scales *scales, struct wave_coordinates wave) {
    typedef typename Product::a a;
    typedef typename Product::b b;
    UNROLL for (int block = 0; IS_NARROW(a::dtype) && block < Product::blocks_m * Product::blocks_n; block++) {
        UNROLL for (int i = 0; i < LANE_SUMS; i++) {
            const struct sum_spot spot = sum_spot(wave.lane, i);
            real sum = block_factors<Product>::promotes ? sums->block[block].at[i] : atom_sum(sums->block[block].at[i]);
            if (SCALES_SUMS(a::scale))
                sum *= scale_of_row<a>(scales, block_start<Product>(SIDE_A, wave, block / Product::blocks_n) + spot.row,
                                       0);
            if (SCALES_SUMS(b::scale))
                sum *= scale_of_row<b>(scales,
                                       block_start<Product>(SIDE_B, wave, block % Product::blocks_n) + spot.column, 0);
            sums->block[block].at[i] = sum;
        }
    }
}
