/* Device code for GPUs: the main loop that takes each tile one slice of K at a time.
 *
 * A wave reads the next slice's fragments while it multiplies the present ones. It thus has all of a tile in registers
 * one slice before it is done with it; that is where the workgroup meets, and the stage is refilled during the last
 * slice's products.
 *
 * Compile-time inputs: none. */
#pragma once

#include "kernels/tile/pipeline.h"
#include "kernels/tile/promote.h"

/* One slice of a wave's operands. */
template <class Product> struct operand_slice {
    struct fragment a[Product::blocks_m], b[Product::blocks_n];
};

template <class Product, class Loader> struct slice_loop {
    static constexpr int blocks = Product::blocks_m * Product::blocks_n,
                         fragments = Product::blocks_m + Product::blocks_n;
    accumulators<Product> *sums;
    Loader *loader;
    struct wave_coordinates wave;
    operand_slice<Product> present, next;
    block_factors<Product> factors, next_factors;
};

/* Multiplies the `share`th of `shares` parts of the `count` blocks from `first`. A caller puts one memory access before
 * each part, which spreads them evenly. */
template <class Product, class Loader>
DEVICE void multiply_share(slice_loop<Product, Loader> *loop, int first, int count, int share, int shares) {
    constexpr bool promotes = block_factors<Product>::promotes;
    /* Fragments are then put together from 16-bit reads, and the compiler must be free to wait for those later. */
    constexpr bool packs_halves =
        OPERAND_BYTES == 2 && !(Product::a::k_major && Product::b::k_major) && !LOADS_MATRICES(false);
    UNROLL for (int i = 0; i < (count + shares - 1) / shares; i++) {
        const int block = first + share * count / shares + i;
        const int down = block / Product::blocks_n, across = block % Product::blocks_n;
        if (block >= first + (share + 1) * count / shares)
            continue;
        const struct fragment *a = &loop->present.a[down], *b = &loop->present.b[across];
        struct block_sums part = {};
        multiply_block(promotes ? &part : &loop->sums->block[block], a, b);
        if (promotes)
            promote(&loop->sums->block[block], part, loop->factors.a[down], loop->factors.b[across]);
    }
    if (!packs_halves && !promotes && !Product::b::decodes)
        scheduling_barrier();
}

/* Reads one fragment of the next slice. They come in the order of their first use. */
template <class Product, class Loader>
DEVICE void read_next(slice_loop<Product, Loader> *loop, int index, int slice, const u8 *stage) {
    const int row = index == 0 ? 0 : index - Product::blocks_n;
    if (index == 0 || index > Product::blocks_n)
        read_fragment<Product, typename Product::a>(&loop->next.a[row], loop->wave, row, slice, stage);
    else
        read_fragment<Product, typename Product::b>(&loop->next.b[index - 1], loop->wave, index - 1, slice, stage);
}

/* Fills all stages, or the first and the registers, and reads the first slice. */
template <class Product, class Loader>
DEVICE void fill_pipeline(slice_loop<Product, Loader> *loop, int steps, u32 last_k, u8 *shared) {
    const u32 thread = loop->wave.thread;
    fetch_last(loop->loader, thread, steps, last_k, shared);
    commit_stage<Product>();
    if constexpr (Product::direct) {
        NO_UNROLL for (int step = 1; step < Product::stages; step++)
            fetch_tile<Product>(loop->loader, thread, step < steps, shared + step * Product::stage_bytes);
    } else {
        UNROLL for (int pass = 0; pass < Loader::passes; pass++) {
            deposit(loop->loader, thread, pass, shared);
            fetch_next(loop->loader, thread, pass, steps > 1, shared);
        }
    }
    wait_for_stage<Product, Loader, Product::stages - 1>();
    UNROLL for (int i = 0; i < loop->fragments; i++) read_next(loop, i, 0, shared);
    loop->present = loop->next;
}

/* Multiplies the `count` blocks from `first` while it reads a slice, which then becomes the present one. The reads end
 * early, so that they have arrived when they are needed. */
template <class Loop> DEVICE void multiply_and_read(Loop *loop, int first, int count, int slice, const u8 *stage) {
    constexpr int shares = Loop::fragments + (Loop::fragments + 3) / 4;
    UNROLL for (int i = 0; i < shares; i++) {
        if (i < Loop::fragments)
            read_next(loop, i, slice, stage);
        multiply_share(loop, first, count, i, shares);
    }
    loop->present = loop->next;
}

/* Multiplies a tile's last slice, refills its stage and moves on to `following`. `more` says if a tile is left to
 * fetch. */
template <class Product, class Loader>
DEVICE void change_stage(slice_loop<Product, Loader> *loop, bool more, u8 *spent, u8 *following) {
    typedef slice_loop<Product, Loader> Loop;
    constexpr int passes = Loader::passes, half = Loop::blocks / 2;
    if constexpr (Product::direct) {
        constexpr int delay = COPIES_MIX_WITH_READS ? 0 : Loop::fragments;
        constexpr int shares = Loop::fragments > delay + passes ? Loop::fragments : delay + passes;
        wait_for_stage<Product, Loader, Product::stages - 2>();
        UNROLL for (int i = 0; i < shares; i++) {
            if (i < Loop::fragments)
                read_next(loop, i, 0, following);
            if (i >= delay && i < delay + passes)
                fetch_next(loop->loader, loop->wave.thread, i - delay, more, spent);
            if (i == delay + passes - 1)
                commit_stage<Product>();
            multiply_share(loop, 0, Loop::blocks, i, shares);
        }
        loop->present = loop->next;
    } else {
        if (Product::stages == 1)
            shared_barrier(); /* The one stage may still be being read. */
        UNROLL for (int i = 0; i < passes; i++) {
            deposit(loop->loader, loop->wave.thread, i, following);
            fetch_next(loop->loader, loop->wave.thread, i, more, spent);
            multiply_share(loop, 0, half, i, passes);
        }
        shared_barrier();
        multiply_and_read(loop, half, Loop::blocks - half, 0, following);
    }
}

/* See multiply_tiles. */
template <class Product, class Loader>
DEVICE void run_slice_loop(accumulators<Product> *sums, struct wave_coordinates wave, Loader *loader, int steps,
                           u32 last_k, u8 *shared, const struct product_scales *scales) {
    constexpr int ahead = Product::direct ? Product::stages : 2;
    slice_loop<Product, Loader> loop;
    loop.sums = sums;
    loop.loader = loader;
    loop.wave = wave;
    load_block_factors(&loop.next_factors, scales, wave, steps - 1);
    fill_pipeline(&loop, steps, last_k, shared);
    pipeline<Product> stages = {shared, 0};
    int left = steps;
    pin_sums(sums);
    NO_UNROLL do {
        const u32 following = offset_ahead(&stages, 1);
        loop.factors = loop.next_factors;
        load_block_factors(&loop.next_factors, scales, wave, steps - left);
        UNROLL for (int slice = 1; slice < Product::slices; slice++) {
            wait_for_load(
                (Product::blocks_m > 1 ? loop.present.a[Product::blocks_m - 1] : loop.present.b[Product::blocks_n - 1])
                    .part[0]);
            scheduling_barrier();
            multiply_and_read(&loop, 0, loop.blocks, slice, shared + stages.offset);
        }
        change_stage(&loop, left > ahead, shared + stages.offset, shared + following);
        stages.offset = following;
        /* Last in the loop, since the compiler moves no instruction across it. */
        if (left <= ahead)
            let_next_kernel_start();
    }
    while (--left)
        ;
    pin_sums(sums);
    wait_for_copies<Product, Loader, 0>();
}
