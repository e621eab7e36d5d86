/* Device code for GPUs: the main loop for few rows of A, which is bound by reading B.
 *
 * One wave alone uses each element of B, so B goes straight to that wave's registers, by non-temporal loads. A
 * product's `register_stages` tiles are in flight at once. A waits in registers for as long, since AMD's loads arrive
 * in order: a wait for a later one would drain B's. It then passes through two stages of LDS. NVIDIA's loads cannot be
 * counted, so there a wave waits for all of them once in a round of stages, and relies on the other waves.
 *
 * Compile-time inputs: PLAIN_ATOM. */
#pragma once

#include "kernels/tile/pipeline.h"
#include "kernels/tile/promote.h"

/* What a lane has of one tile in flight. */
template <class Product> struct register_stage {
    held_chunk a[Product::a::passes], b[Product::b::passes];
    block_factors<Product> factors;
};

template <class Tile> DEVICE void hold_pieces(held_chunk *pieces, const row_loader<Tile> *loader) {
    UNROLL for (int pass = 0; pass < Tile::passes; pass++) pieces[pass] = hold_chunk(loader->held[pass]);
}

template <class Tile> DEVICE void fetch_pieces(held_chunk *pieces, row_loader<Tile> *loader, u32 thread, bool exists) {
    UNROLL for (int pass = 0; pass < Tile::passes; pass++) fetch_next(loader, thread, pass, exists, nullptr);
    hold_pieces(pieces, loader);
    scheduling_barrier();
}

template <class Tile> DEVICE void deposit_pieces(const held_chunk *pieces, u32 thread, u8 *stage) {
    chunk taken[Tile::passes];
    UNROLL for (int pass = 0; pass < Tile::passes; pass++) taken[pass] = take_chunk(pieces[pass]);
    UNROLL for (int pass = 0; pass < Tile::passes; pass++) store_piece<Tile>(taken, thread, pass, stage);
}

/* Adds the product of A's tile in `stage` and B's in `own`. Waves that share K each have one run of it. */
template <class Product>
DEVICE void multiply_register_stage(accumulators<Product> *sums, struct wave_coordinates wave,
                                    const register_stage<Product> *own, const u8 *stage) {
#if !PLAIN_ATOM
    constexpr bool promotes = block_factors<Product>::promotes;
    constexpr int groups = Product::slices / LOADED_SLICES;
    UNROLL for (int turn = 0; turn < groups * Product::blocks_m; turn++) {
        const int group = turn / Product::blocks_m, row = turn % Product::blocks_m;
        chunk a[LOADED_CHUNKS], b[LOADED_CHUNKS];
        UNROLL for (int i = 0; i < LOADED_CHUNKS; i++) {
            const struct operand_spot spot = loaded_spot(wave.lane, i);
            const struct shared_place place =
                place_in<typename Product::a>(stage, {spot.outer, wave.k * Product::slices * SLICE_K + spot.k},
                                              {(u32)row * BLOCK, (u32)group * LOADED_SLICES * SLICE_K});
            a[i] = load_shared(place.address + place.displacement);
        }
        UNROLL for (int column = 0; column < Product::blocks_n; column++) {
            struct block_sums *block = &sums->block[row * Product::blocks_n + column], part = {};
            UNROLL for (int i = 0; i < LOADED_CHUNKS; i++) b[i] =
                take_chunk(own->b[(column * groups + group) * LOADED_CHUNKS + i]);
            UNROLL for (int slice = 0; slice < LOADED_SLICES; slice++) {
                const struct fragment left = loaded_fragment(SIDE_A, a, slice),
                                      right = loaded_fragment(SIDE_B, b, slice);
                multiply_block(promotes ? &part : block, &left, &right);
            }
            if (promotes)
                promote(block, part, own->factors.a[row], own->factors.b[column]);
        }
    }
#endif
}

/* Multiplies the tile in `own`. `refill_a` runs as soon as its part of A is on the way to LDS. */
template <class Product, class Refill>
DEVICE void take_turn(accumulators<Product> *sums, struct wave_coordinates wave, const register_stage<Product> *own,
                      pipeline<Product> *stages, Refill refill_a) {
    deposit_pieces<typename Product::a>(own->a, wave.thread, stages->base + stages->offset);
    refill_a();
    shared_barrier();
    multiply_register_stage(sums, wave, own, stages->base + stages->offset);
    /* Or LLVM may put the last product after the refill, which then needs other registers, and a wait to move back. */
    chunk last;
    UNROLL for (int i = 0; i < 4; i++) last.word[i] =
        float_bits(sums->block[Product::blocks_m * Product::blocks_n - 1].at[i]);
    wait_for_load(last);
    scheduling_barrier();
    stages->offset = offset_ahead(stages, 1);
}

/* See multiply_tiles. The last tile goes first, so turn t takes tile t - 1. Registers can only be named by constants,
 * so the loop's body has a turn for each stage. It has one exit: with more, LLVM waits for all loads at its top. */
template <class Product, class Loaders>
DEVICE void run_register_loop(accumulators<Product> *sums, struct wave_coordinates wave, Loaders *loaders, int steps,
                              u32 last_k, u8 *shared, const struct product_scales *scales) {
    constexpr int ahead = Product::register_stages;
    register_stage<Product> in_flight[ahead];
    const auto fetch_a = [&](register_stage<Product> *own, int turn)
                             INLINED { fetch_pieces(own->a, &loaders->first, wave.thread, turn < steps); };
    const auto fetch_b = [&](register_stage<Product> *own, int turn) INLINED {
        fetch_pieces(own->b, &loaders->second, wave.thread, turn < steps);
        load_block_factors(&own->factors, scales, wave, smaller(turn, steps) - 1);
        scheduling_barrier();
    };
    fetch_last(loaders, wave.thread, steps, last_k, nullptr);
    hold_pieces(in_flight[0].a, &loaders->first);
    hold_pieces(in_flight[0].b, &loaders->second);
    load_block_factors(&in_flight[0].factors, scales, wave, steps - 1);
    scheduling_barrier();
    UNROLL for (int i = 1; i < ahead; i++) {
        fetch_a(&in_flight[i], i);
        fetch_b(&in_flight[i], i);
    }
    pipeline<Product> stages = {shared, 0};
    int turn = 0;
    NO_UNROLL for (; turn + ahead < steps; turn += ahead) {
        UNROLL for (int i = 0; i < ahead; i++) {
            take_turn(sums, wave, &in_flight[i], &stages, [&]() INLINED { fetch_a(&in_flight[i], turn + ahead + i); });
            fetch_b(&in_flight[i], turn + ahead + i);
        }
    }
    let_next_kernel_start();
    UNROLL for (int i = 0; i < ahead; i++) {
        if (turn + i < steps)
            take_turn(sums, wave, &in_flight[i], &stages, []() INLINED {});
    }
}
