/* Device code for GPUs: the rolling main loop, for large tiles.
 *
 * A wave takes its blocks of sums in groups of one or two rows, column by column, and each over the tile's whole depth.
 * It reads a group's fragments of A while it multiplies the group before. It keeps B's for the whole tile, and reads
 * each anew straight after its last use. That needs half the registers of slice_loop.h, and it frees B's part of a
 * stage well before A's, so that loads can be spread over the whole step.
 *
 * `Operands` holds the fragments; operands.h and mx_mma.h each have one kind. It comes with these functions:
 *   read_operand<Tile>(operands, wave, index, stage)   reads the `index`th row or column of blocks;
 *   multiply_operands<Turn>(operands, sums)            multiplies the block of that turn;
 *   finish_tile(operands, sums)                        follows a tile's last turn.
 *
 * Compile-time inputs: none. */
#pragma once

#include "kernels/tile/copy.h"
#include "kernels/tile/pipeline.h"
#include "kernels/tile/rolling_schedule.h"

template <class Product, class Loaders, class Operands> struct rolling_loop {
    accumulators<Product> *sums;
    Loaders *loaders;
    Operands *operands;
    struct wave_coordinates wave;
    u8 *before, *stage, *following;
    int left; /* Tiles, with the one in `stage`. */
};

/* Starts the passes of one turn. A direct copy refills the stage of the step in which its tile's first pass started. */
template <int Turn, class Product, class Loaders, class Operands>
DEVICE void start_passes(rolling_loop<Product, Loaders, Operands> *loop) {
    typedef rolling_schedule<Product> schedule;
    constexpr bool is_late = Turn >= schedule::turns;
    constexpr int ahead = Product::direct ? Product::stages - is_late : 2;
    UNROLL for (int pass = 0; pass < Loaders::passes; pass++) {
        if (turn_of_pass<Product, Loaders>(pass) != Turn)
            continue;
        deposit(loop->loaders, loop->wave.thread, pass, loop->following);
        fetch_next(loop->loaders, loop->wave.thread, pass, loop->left > ahead, is_late ? loop->before : loop->stage);
        commit_stage<Product>();
    }
}

/* Waits until only this lane's newest `Pending` copies are still under way, and then for the other waves. */
template <class Product, int Pending> DEVICE void publish_copies() {
    if constexpr (Product::direct)
        WAIT_FOR_COPIES(Pending, 1);
    shared_barrier();
}

/* The barriers before a turn, and between them the tiles that go from registers to LDS. */
template <int Turn, class Product, class Loaders, class Operands>
DEVICE void meet_other_waves(rolling_loop<Product, Loaders, Operands> *loop) {
    typedef rolling_schedule<Product> schedule;
    if constexpr ((schedule::frees_b && Turn == schedule::free_b) || (schedule::frees_a && Turn == schedule::free_a))
        shared_barrier();
    if constexpr (!Product::direct)
        start_passes<Turn>(loop);
    if constexpr (Turn == schedule::publish)
        publish_copies<Product, copies_ahead<Product, Loaders>(Turn)>();
}

/* The turns of a step from `Turn` on. They are not a loop, since compilers refuse to unroll one so large. */
template <int Turn, class Product, class Loaders, class Operands>
DEVICE void take_turns(rolling_loop<Product, Loaders, Operands> *loop) {
    typedef rolling_schedule<Product> schedule;
    constexpr int row = turn_block<Product, Turn>::row, column = turn_block<Product, Turn>::column;
    constexpr bool is_last_group = Turn >= schedule::publish, is_only_group = schedule::publish == 0;
    meet_other_waves<Turn>(loop);
    scheduling_barrier();
    multiply_operands<Turn>(loop->operands, loop->sums);
    scheduling_barrier();
    if constexpr (column == (is_only_group ? Product::blocks_n - 1 : 0))
        read_operand<typename Product::a>(loop->operands, loop->wave, (row + Product::group_rows) % Product::blocks_m,
                                          is_last_group ? loop->following : loop->stage);
    if constexpr (row == Product::blocks_m - 1)
        read_operand<typename Product::b>(loop->operands, loop->wave, column, loop->following);
    if constexpr (Product::direct) {
        start_passes<Turn + schedule::turns>(loop);
        start_passes<Turn>(loop);
    }
    if constexpr (Turn + 1 < schedule::turns)
        take_turns<Turn + 1>(loop);
}

/* LLVM would otherwise move the reads that end a step to the start of the next, where they are needed at once. */
DEVICE void keep_reads_before(void) {
    asm volatile("" ::: "memory");
}

/* Starts all loads that come before the first step, and waits for its tile. */
template <class Product, class Loaders>
DEVICE void fill_rolling_pipeline(Loaders *loaders, u32 thread, int steps, u32 last_k, u8 *shared) {
    typedef rolling_schedule<Product> schedule;
    fetch_last(loaders, thread, steps, last_k, shared);
    commit_stage<Product>();
    NO_UNROLL for (int step = 1; step < (Product::direct ? Product::stages : 2); step++) {
        UNROLL for (int pass = 0; pass < Loaders::passes; pass++) {
            if (turn_of_pass<Product, Loaders>(pass) >= schedule::turns && step == Product::stages - 1)
                continue;
            deposit(loaders, thread, pass, shared);
            fetch_next(loaders, thread, pass, step < steps, shared + step * Product::stage_bytes);
            commit_stage<Product>();
        }
    }
    publish_copies<Product, copies_ahead<Product, Loaders>(schedule::turns)>();
}

/* Adds the product of `steps` tiles to the sums. The last tile, which has `last_k` elements along K, comes first. Other
 * waves may still be reading `shared` afterwards. */
template <class Product, class Loaders, class Operands>
DEVICE void run_rolling_loop(accumulators<Product> *sums, struct wave_coordinates wave, Loaders *loaders,
                             Operands *operands, int steps, u32 last_k, u8 *shared) {
    fill_rolling_pipeline<Product>(loaders, wave.thread, steps, last_k, shared);
    UNROLL for (int row = 0; row < Product::group_rows; row++)
        read_operand<typename Product::a>(operands, wave, row, shared);
    UNROLL for (int column = 0; column < Product::blocks_n; column++)
        read_operand<typename Product::b>(operands, wave, column, shared);
    keep_reads_before();

    pipeline<Product> stages = {shared, 0};
    u32 before = offset_ahead(&stages, Product::stages - 1);
    int left = steps;
    pin_sums(sums);
    NO_UNROLL do {
        const u32 following = offset_ahead(&stages, 1);
        rolling_loop<Product, Loaders, Operands> loop = {
            sums, loaders, operands, wave, shared + before, shared + stages.offset, shared + following, left};
        take_turns<0>(&loop);
        finish_tile(operands, sums);
        keep_reads_before();
        before = stages.offset;
        stages.offset = following;
    }
    while (--left)
        ;
    pin_sums(sums);
    let_next_kernel_start();
    wait_for_copies<Product, Loaders, 0>();
}
