/* Device code for GPUs: a workgroup's product of two tiles in LDS, on the arch's matrix instructions.
 *
 * A `Product` is a struct of constants that rk_product_define writes, with the Tiles `a` and `b`. A kernel may have
 * several, of any shapes. Each wave holds blocks_m x blocks_n blocks of sums, and takes K in slices; along M, N and K
 * the waves take turns, unless a tile says that each wave's blocks are `adjacent`.
 *
 * Compile-time inputs: BLOCK, SLICE_K, PLAIN_ATOM. */
#pragma once

#include "kernels/tile/layout.h"

template <class Product> DEVICE struct wave_coordinates find_wave(u32 thread) {
    const u32 wave = wave_index(thread);
    return {thread,
            thread % ARCH_WAVE,
            wave,
            wave % Product::waves_m,
            wave / Product::waves_m % Product::waves_n,
            wave / (Product::waves_m * Product::waves_n) % Product::waves_k};
}

/* Row by row. */
template <class Product> struct accumulators {
    struct block_sums block[Product::blocks_m * Product::blocks_n];
};

/* Where the sums would fill most of CDNA's ordinary registers, this holds them in the accumulation registers. An
 * epilogue reads each block through it, or LLVM would copy them all out at once, and spill. */
template <class Product> DEVICE struct block_sums pinned(struct block_sums block) {
#if ARCH_WAVE == 64
    if constexpr (Product::pins_sums)
        asm volatile("" : "+a"(block.at));
#endif
    return block;
}

/* Call it before and after a main loop. LLVM would otherwise move some of the sums to and fro in every step. */
template <class Product> DEVICE void pin_sums(accumulators<Product> *sums) {
    UNROLL for (int i = 0; Product::pins_sums && i < Product::blocks_m * Product::blocks_n; i++) sums->block[i] =
        pinned<Product>(sums->block[i]);
}

/* In blocks of a tile: from one wave's first to the next wave's, and from one of a wave's own to its next. */
template <class Product> struct block_pitch {
    static constexpr int wave_m = Product::a::adjacent ? Product::blocks_m : 1,
                         m = Product::a::adjacent ? 1 : Product::waves_m;
    static constexpr int wave_n = Product::b::adjacent ? Product::blocks_n : 1,
                         n = Product::b::adjacent ? 1 : Product::waves_n;
};

/* The first row, within its tile, of the wave's `index`th block along M or N. */
template <class Product> DEVICE u32 block_start(int side, struct wave_coordinates wave, int index) {
    typedef block_pitch<Product> pitch;
    return (side == SIDE_A ? index * pitch::m + wave.m * pitch::wave_m : index * pitch::n + wave.n * pitch::wave_n) *
           BLOCK;
}

/* Collects a fragment one element at a time. */
template <class Tile>
DEVICE void gather_fragment(struct fragment *fragment, u32 lane, struct operand_spot wave, struct operand_spot block,
                            const u8 *stage) {
    UNROLL for (int element = 0; element < FRAGMENT_CHUNKS(Tile::side) * PER_CHUNK; element++) {
        const struct operand_spot spot = fragment_spot(Tile::side, lane, element);
        const struct operand_spot own = {wave.outer + spot.outer, wave.k + spot.k};
        const struct shared_place place = place_in<Tile>(stage, own, block);
        const u8 *address = place.address + place.displacement;
        u32 *word = &fragment->part[element / PER_CHUNK].word[element % PER_CHUNK * OPERAND_BYTES / 4];
        if (OPERAND_BYTES == 2) {
            *word = element % 2 ? *word | (u32) * (const u16 *)address << 16 : *(const u16 *)address;
        } else if (OPERAND_BYTES == 4) {
            *word = *(const u32 *)address;
        } else {
            const u64 both = *(const u64 *)address;
            word[0] = (u32)both;
            word[1] = (u32)(both >> 32);
        }
    }
}

/* Reads the wave's `index`th block of its `slice`th slice of one of the product's tiles. */
template <class Product, class Tile>
DEVICE void read_fragment(struct fragment *fragment, struct wave_coordinates wave, int index, int slice,
                          const u8 *stage) {
    constexpr int side = Tile::side;
    const struct operand_spot first = {block_start<Product>(side, wave, 0), wave.k * SLICE_K};
    const struct operand_spot block = {block_start<Product>(side, {}, index), (u32)slice * Product::waves_k * SLICE_K};
#if !PLAIN_ATOM
    if (LOADS_MATRICES(Tile::k_major)) {
        UNROLL for (int load = 0; load < MATRIX_LOADS; load++) {
            const struct operand_spot spot = matrix_spot(side, Tile::k_major, wave.lane, load);
            const struct shared_place place =
                place_in<Tile>(stage, {first.outer + spot.outer, first.k + spot.k}, block);
            load_matrices(Tile::k_major, fragment, load, place.address, place.displacement);
        }
        return;
    }
#endif
    if (!Tile::k_major || GATHERS_ALWAYS) {
        gather_fragment<Tile>(fragment, wave.lane, first, block, stage);
        return;
    }
    UNROLL for (int part = 0; part < FRAGMENT_CHUNKS(side); part++) {
        const struct operand_spot spot = fragment_spot(side, wave.lane, part * PER_CHUNK);
        const struct shared_place place = place_in<Tile>(stage, {first.outer + spot.outer, first.k + spot.k}, block);
        fragment->part[part] = load_shared(place.address + place.displacement);
    }
}

/* Adds the product of the two tiles in a stage. */
template <class Product>
DEVICE void multiply_stage(accumulators<Product> *sums, struct wave_coordinates wave, const u8 *stage) {
    UNROLL for (int slice = 0; slice < Product::slices; slice++) {
        struct fragment a, b[Product::blocks_n];
        UNROLL for (int j = 0; j < Product::blocks_n; j++)
            read_fragment<Product, typename Product::b>(&b[j], wave, j, slice, stage);
        UNROLL for (int i = 0; i < Product::blocks_m; i++) {
            read_fragment<Product, typename Product::a>(&a, wave, i, slice, stage);
            UNROLL for (int j = 0; j < Product::blocks_n; j++)
                multiply_block(&sums->block[i * Product::blocks_n + j], &a, &b[j]);
        }
    }
}

/* Rounds the sums of a product whose waves do not share K, and makes them the K-major `Tile` of the next product. */
template <class Tile, class Product>
DEVICE void store_as_operand(const accumulators<Product> *sums, struct wave_coordinates wave, u8 *stage) {
    static_assert(Tile::k_major && Product::waves_k == 1 && Tile::bits >= 16, "the sums must be whole, and stay wide");
    UNROLL for (int block = 0; block < Product::blocks_m * Product::blocks_n; block++) {
        UNROLL for (int i = 0; i < LANE_SUMS; i++) {
            const struct sum_spot spot = sum_spot(wave.lane, i);
            const struct operand_spot own = {block_start<Product>(SIDE_A, wave, block / Product::blocks_n) + spot.row,
                                             block_start<Product>(SIDE_B, wave, block % Product::blocks_n) +
                                                 spot.column};
            const struct shared_place place = place_in<Tile>(stage, own, {});
            store_element(Tile::dtype, (u8 *)place.address + place.displacement, 0, sums->block[block].at[i]);
        }
    }
}
