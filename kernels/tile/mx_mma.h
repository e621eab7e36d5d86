/* Device code for gfx950 and gfx1250: the product of two MX tiles that mx_copy.h has loaded, on scaled matrix
 * instructions. Unlike in mma.h a wave's blocks are neighbours, since one word of scales serves two of them.
 *
 * Compile-time inputs: BLOCK, ATOM_K, ATOM_DTYPE_B, ATOM_DTYPE. */
#pragma once

#include "kernels/tile/mma.h"
#include "kernels/tile/scales.h"

struct mx_fragment {
    atom_operand elements;
    u32 scale;
};

/* The first row, within its tile, of the wave's `index`th block along M or N. */
template <class Product> DEVICE u32 mx_block_start(int side, struct wave_coordinates wave, int index) {
    return ((side == SIDE_A ? wave.m * Product::blocks_m : wave.n * Product::blocks_n) + index) * BLOCK;
}

/* The lanes that share a row take runs of it in turn. A run is 16 elements of 8 bits, or 32 of fewer. */
template <class Tile> DEVICE atom_operand read_mx_elements(const u8 *stage, u32 row, int slice, u32 group) {
    constexpr int run_words = Tile::bits == 6 ? 6 : 4, slice_bytes = ATOM_K / 8 * Tile::bits;
    const u8 *first = stage + Tile::start + row * Tile::pitch + slice * slice_bytes + group * run_words * 4;
    atom_operand elements = 0;
    UNROLL for (int word = 0; word < slice_bytes / LANE_GROUPS / 4; word += Tile::piece_bytes / 4) {
        const chunk piece =
            load_shared<Tile::piece_bytes>(first + (word / run_words * LANE_GROUPS * run_words + word % run_words) * 4);
        UNROLL for (int i = 0; i < Tile::piece_bytes / 4; i++) elements[word + i] = (int)piece.word[i];
    }
    return elements;
}

/* Past K the elements are zero, but a layout's padding might be the NaN scale, so only `columns` of a row's count. */
template <class Tile>
DEVICE u32 read_mx_scale(const u8 *stage, u32 lane, u32 first_row, int block, int slice, int columns) {
    const u8 *scales = stage + Tile::scales_start;
    const u32 row = first_row + block * BLOCK + lane % BLOCK;
    const int column = 4 * slice + (ARCH_WAVE == 64 ? lane / BLOCK : 0);
    const u8 *own = scales + scale_offset(Tile::scale_layout, Tile::rows, Tile::depth / MX_BLOCK, row, column);
    if (ARCH_WAVE == 32)
        return *(const u32 *)own & (u32)((1ULL << 8 * smaller(larger(columns - column, 0), 4)) - 1);
    if (Tile::scale_layout == NO_SWIZZLE)
        return *own;
    const u32 four = ((const u32 *)scales)[(first_row / 32 + block / 2) * ARCH_WAVE + lane];
    return (column < columns ? four : 0) >> 8 * (2 * slice + block % 2);
}

template <class Product, class Tile>
DEVICE struct mx_fragment read_mx_fragment(const u8 *stage, struct wave_coordinates wave, int block, int slice,
                                           int columns) {
    const u32 first_row = mx_block_start<Product>(Tile::side, wave, 0);
    return {read_mx_elements<Tile>(stage, first_row + block * BLOCK + wave.lane % BLOCK, slice, wave.lane / BLOCK),
            read_mx_scale<Tile>(stage, wave.lane, first_row, block, slice, columns)};
}

/* Adds the product of the two tiles in a stage, which have `k` elements along K. */
template <class Product>
DEVICE void multiply_mx_stage(accumulators<Product> *sums, struct wave_coordinates wave, const u8 *stage, int k) {
    UNROLL for (int slice = 0; slice < Product::slices; slice++) {
        struct mx_fragment b[Product::blocks_n];
        UNROLL for (int j = 0; j < Product::blocks_n; j++) {
            b[j] = read_mx_fragment<Product, typename Product::b>(stage, wave, j, slice, k / MX_BLOCK);
        }
        UNROLL for (int i = 0; i < Product::blocks_m; i++) {
            const struct mx_fragment a =
                read_mx_fragment<Product, typename Product::a>(stage, wave, i, slice, k / MX_BLOCK);
            UNROLL for (int j = 0; j < Product::blocks_n; j++) {
                atom_sums *sum = &sums->block[i * Product::blocks_n + j].at;
                *sum = MULTIPLY_SCALED(*sum, b[j].elements, ATOM_DTYPE_B, b[j].scale, a.elements, ATOM_DTYPE, a.scale);
            }
        }
    }
}
