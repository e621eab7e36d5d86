/* Device code for GPUs: a wave's operands in rolling_loop.h, and the loader that brings their block scales into the
 * stage.
 *
 * Scales travel with their tile, since a wait for a load of their own would also wait for the copies that follow it.
 *
 * Compile-time inputs: BLOCK. */
#pragma once

#include "kernels/tile/promote.h"
#include "kernels/tile/rolling_schedule.h"

/* A has a scale for each row, and B one for each block of columns. An operand without any gets zeros. */
template <class Tile>
DEVICE void aim_loader(scaled_rows_loader<Tile> *loader, struct wave_coordinates wave, struct strided_matrix matrix,
                       const struct scales *scales, struct tile_origin origin) {
    aim_loader(&loader->first, wave, matrix, scales, origin);
    constexpr u32 rows_a_word = Tile::side == SIDE_A ? 1 : BLOCK;
    const int first = origin.first_row >> scales->row_shift;
    const float *base = (const float *)scales->data + origin.batch * scales->batch_stride +
                        (i64)first * scales->columns + origin.first_k / Tile::depth;
    aim_at_rows(&loader->second, wave, (const u8 *)base, [&](u32 word) INLINED {
        if (!scales_blocks(Tile::scale, scales) || word * rows_a_word >= (u32)origin.rows)
            return OUTSIDE;
        return (((origin.first_row + word * rows_a_word) >> scales->row_shift) - first) * scales->columns * 4;
    });
}

/* A fragment that is carried from one step to the next. */
struct held_fragment {
    held_chunk part[4];
};

template <int Side> DEVICE struct held_fragment hold_fragment(const struct fragment *fragment) {
    struct held_fragment held;
    UNROLL for (int i = 0; i < FRAGMENT_CHUNKS(Side); i++) held.part[i] = hold_chunk(fragment->part[i]);
    return held;
}

template <int Side> DEVICE struct fragment take_fragment(const struct held_fragment *held) {
    struct fragment fragment;
    UNROLL for (int i = 0; i < FRAGMENT_CHUNKS(Side); i++) fragment.part[i] = take_chunk(held->part[i]);
    return fragment;
}

/* A block's product that has yet to be added to the sums. */
struct promotion {
    struct block_sums part;
    float row_factors[LANE_ROWS], column_factor;
};

template <class Product> struct block_operands {
    /* A product is promoted this many turns later, when the matrix pipe has finished it. */
    static constexpr int lag = LANE_SUMS > 4 ? 1 : 2;
    /* A wave's columns then lie within one block of B's scales, whose factor is read with the last of them. */
    static constexpr bool shares_column_factor = Product::b::adjacent && SCALE_BLOCK % (Product::blocks_n * BLOCK) == 0;
    struct held_fragment a[Product::blocks_m][Product::slices], b[Product::blocks_n][Product::slices];
    block_factors<Product> factors;
    struct promotion waiting[rolling_schedule<Product>::turns];
    float missing[2]; /* Added to the factors of A and B: 1 where a generic kernel is given none. */
};

template <class Product>
DEVICE void start_operands(block_operands<Product> *operands, const struct product_scales *scales) {
    operands->missing[SIDE_A] = scales_blocks(Product::a::scale, scales->of[SIDE_A]) ? 0 : 1;
    operands->missing[SIDE_B] = scales_blocks(Product::b::scale, scales->of[SIDE_B]) ? 0 : 1;
}

template <class Tile, class Product>
DEVICE float read_factor(const block_operands<Product> *operands, u32 word, const u8 *stage) {
    if (!MAY_BE_BLOCK(Tile::scale))
        return 1;
    const float factor = ((const float *)(stage + Tile::scales_start))[word];
    return Tile::scale == RK_ANY ? factor + operands->missing[Tile::side] : factor;
}

template <class Tile, class Product>
DEVICE void read_operand(block_operands<Product> *operands, struct wave_coordinates wave, int index, const u8 *stage) {
    UNROLL for (int slice = 0; slice < Product::slices; slice++) {
        struct fragment fragment;
        read_fragment<Product, Tile>(&fragment, wave, index, slice, stage);
        (Tile::side == SIDE_A ? operands->a[index] : operands->b[index])[slice] = hold_fragment<Tile::side>(&fragment);
    }
    if (Tile::side == SIDE_A) {
        UNROLL for (int i = 0; i < LANE_ROWS; i++) {
            const u32 row = block_start<Product>(SIDE_A, wave, index) + sum_spot(wave.lane, 2 * i).row;
            operands->factors.a[index][i] = read_factor<Tile>(operands, row, stage);
        }
    } else if (!operands->shares_column_factor || index == Product::blocks_n - 1) {
        const int own = operands->shares_column_factor ? 0 : index;
        operands->factors.b[own] = read_factor<Tile>(operands, block_start<Product>(SIDE_B, wave, own) / BLOCK, stage);
    }
}

/* Promotes the products of the turns from `First` up to `End`. */
template <int First, int End, class Product>
DEVICE void promote_turns(const block_operands<Product> *operands, accumulators<Product> *sums) {
    if constexpr (First >= 0) {
        const struct promotion *waiting = &operands->waiting[First];
        promote(&sums->block[turn_block<Product, First>::index], waiting->part, waiting->row_factors,
                waiting->column_factor);
    }
    if constexpr (First + 1 < End)
        promote_turns<First + 1, End>(operands, sums);
}

template <int Turn, class Product>
DEVICE void multiply_operands(block_operands<Product> *operands, accumulators<Product> *sums) {
    typedef turn_block<Product, Turn> block;
    constexpr bool promotes = block_factors<Product>::promotes;
    struct promotion *own = &operands->waiting[Turn];
    own->part = {};
    UNROLL for (int slice = 0; slice < Product::slices; slice++) {
        const struct fragment a = take_fragment<SIDE_A>(&operands->a[block::row][slice]);
        const struct fragment b = take_fragment<SIDE_B>(&operands->b[block::column][slice]);
        multiply_block(promotes ? &own->part : &sums->block[block::index], &a, &b);
    }
    if constexpr (promotes) {
        constexpr int ready = Turn - block_operands<Product>::lag;
        UNROLL for (int i = 0; i < LANE_ROWS; i++) own->row_factors[i] = operands->factors.a[block::row][i];
        own->column_factor = operands->factors.b[operands->shares_column_factor ? 0 : block::column];
        scheduling_barrier();
        promote_turns<ready, ready + 1>(operands, sums);
    }
}

template <class Product> DEVICE void finish_tile(block_operands<Product> *operands, accumulators<Product> *sums) {
    constexpr int turns = rolling_schedule<Product>::turns;
    if constexpr (block_factors<Product>::promotes)
        promote_turns<turns - block_operands<Product>::lag, turns>(operands, sums);
}
