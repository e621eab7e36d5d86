/* Device code for gfx950 and gfx1250: the product of two MX tiles that mx_copy.h has loaded, on scaled matrix
 * instructions. Each wave's blocks are adjacent, since one word of scales serves two of them.
 *
 * Compile-time inputs: BLOCK, ATOM_K, ATOM_DTYPE_B, ATOM_DTYPE. */
#pragma once

#include "kernels/tile/rolling_schedule.h"
#include "kernels/tile/scales.h"

struct mx_fragment {
    atom_operand elements;
    u32 scale;
};

/* The lanes that share a row take runs of it in turn. A run is 16 elements of 8 bits, or 32 of fewer. */
template <class Tile>
DEVICE atom_operand read_mx_elements(const u8 *stage, u32 lane, u32 first_row, int block, int slice) {
    constexpr int run_words = Tile::bits == 6 ? 6 : 4, slice_bytes = ATOM_K / 8 * Tile::bits;
    const struct operand_spot own = {first_row + lane % BLOCK, lane / BLOCK * run_words * 4};
    atom_operand elements = 0;
    UNROLL for (int word = 0; word < slice_bytes / LANE_GROUPS / 4; word += Tile::piece_bytes / 4) {
        const u32 byte = slice * slice_bytes + (word / run_words * LANE_GROUPS * run_words + word % run_words) * 4;
        const struct shared_place place = place_in<Tile>(stage, own, {(u32)block * BLOCK, byte});
        const chunk piece = load_shared<Tile::piece_bytes>(place.address + place.displacement);
        UNROLL for (int i = 0; i < Tile::piece_bytes / 4; i++) elements[word + i] = (int)piece.word[i];
    }
    return elements;
}

/* In HostPreSwizzle, a word has a lane's scales for two blocks in two slices. */
template <class Tile> DEVICE u32 read_mx_scale_word(const u8 *stage, u32 lane, u32 first_row, int block) {
    return ((const u32 *)(stage + Tile::scales_start))[(first_row / 32 + block / 2) * ARCH_WAVE + lane];
}

DEVICE constexpr int mx_scale_byte(int block, int slice) {
    return 2 * slice + block % 2;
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
    const u32 four = read_mx_scale_word<Tile>(stage, lane, first_row, block);
    return (column < columns ? four : 0) >> 8 * mx_scale_byte(block, slice);
}

template <class Product, class Tile>
DEVICE struct mx_fragment read_mx_fragment(const u8 *stage, struct wave_coordinates wave, int block, int slice,
                                           int columns) {
    const u32 first_row = block_start<Product>(Tile::side, wave, 0);
    return {read_mx_elements<Tile>(stage, wave.lane, first_row, block, slice),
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
                *sum = MULTIPLY_SCALED(*sum, b[j].elements, ATOM_DTYPE_B, 0, b[j].scale, a.elements, ATOM_DTYPE, 0,
                                       a.scale);
            }
        }
    }
}

/* A wave's operands in rolling_loop.h, on gfx950: a tile is two slices deep. */
template <class Product> struct mx_operands {
    struct block {
        atom_operand elements[2];
        u32 scales;
    } a[Product::blocks_m], b[Product::blocks_n];
    u32 mask; /* The bytes of scales that count in the present tile. */
};

/* For a tile with `k` elements along K. See read_mx_scale. */
DEVICE u32 mx_scale_mask(u32 lane, int k) {
    const int own = (int)(lane / BLOCK) * MX_BLOCK;
    return own + ATOM_K < k ? ~0U : own < k ? 0xffff : 0;
}

template <class Tile, class Product>
DEVICE void read_operand(mx_operands<Product> *operands, struct wave_coordinates wave, int index, const u8 *stage) {
    auto *block = Tile::side == SIDE_A ? &operands->a[index] : &operands->b[index];
    const u32 first_row = block_start<Product>(Tile::side, wave, 0);
    UNROLL for (int slice = 0; slice < 2; slice++) block->elements[slice] =
        read_mx_elements<Tile>(stage, wave.lane, first_row, index, slice);
    if (Tile::side == SIDE_A && Product::group_rows == 1)
        block->scales = read_mx_scale_word<Tile>(stage, wave.lane, first_row, index);
    else if (index % 2) /* Neither of the two is used before both are read. */
        block[-1].scales = block->scales = read_mx_scale_word<Tile>(stage, wave.lane, first_row, index);
}

template <int Row, int Column, int Slice, class Product>
DEVICE atom_sums multiply_mx_slice(const mx_operands<Product> *operands, atom_sums sums) {
    const auto *a = &operands->a[Row];
    const auto *b = &operands->b[Column];
    return MULTIPLY_SCALED(sums, b->elements[Slice], ATOM_DTYPE_B, mx_scale_byte(Column, Slice),
                           b->scales & operands->mask, a->elements[Slice], ATOM_DTYPE, mx_scale_byte(Row, Slice),
                           a->scales & operands->mask);
}

template <int Turn, class Product>
DEVICE void multiply_operands(mx_operands<Product> *operands, accumulators<Product> *sums) {
    typedef turn_block<Product, Turn> block;
    atom_sums *sum = &sums->block[block::index].at;
    *sum = multiply_mx_slice<block::row, block::column, 0>(operands, *sum);
    *sum = multiply_mx_slice<block::row, block::column, 1>(operands, *sum);
}

template <class Product> DEVICE void finish_tile(mx_operands<Product> *operands, accumulators<Product> *) {
    operands->mask = ~0U;
}
