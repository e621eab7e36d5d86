/* Device code for GPUs: when the products, barriers and loads of rolling_loop.h come. A step takes one tile, in a turn
 * for each of a wave's blocks.
 *
 * Compile-time inputs: none. */
#pragma once

#include "kernels/tile/mma.h"

/* The turns before which barriers stand. */
template <class Product> struct rolling_schedule {
    static constexpr int group_rows = Product::group_rows, group_turns = group_rows * Product::blocks_n;
    static constexpr int turns = Product::blocks_m * Product::blocks_n;

    /* The last group reads from the next tile, so a barrier before it publishes that tile. It also frees the stage. */
    static constexpr int publish = turns - group_turns;

    /* With the fewest stages, earlier barriers free B's part, and for tiles that wait in registers also A's. */
    static constexpr bool is_tight = Product::stages == 1 + Product::direct;
    static constexpr int free_b = publish < group_turns ? publish : group_turns;
    static constexpr bool frees_b = is_tight && (free_b < publish || !Product::direct);
    static constexpr int free_a =
        !Product::direct && free_b < publish ? publish - Product::blocks_n / 2 * group_rows : publish;
    static constexpr bool frees_a = is_tight && !Product::direct && free_a > free_b;
};

/* The wave's block that a turn multiplies. */
template <class Product, int Turn> struct turn_block {
    static constexpr int rows = Product::group_rows, group = Turn / rolling_schedule<Product>::group_turns;
    static constexpr int row = group * rows + Turn % rows, column = Turn / rows % Product::blocks_n;
    static constexpr int index = row * Product::blocks_n + column;
};

/* The turn that starts a pass of the loaders. From `turns` on, that lies in the following step. */
template <class Product, class Loaders> DEVICE constexpr int turn_of_pass(int pass) {
    typedef rolling_schedule<Product> schedule;
    constexpr int turns = schedule::turns, publish = schedule::publish;
    constexpr int free_a = schedule::free_a, free_b = schedule::free_b;
    if (!schedule::frees_b && !Product::direct)
        return pass * publish / Loaders::passes;
    if (!schedule::frees_b) /* With only two stages, a copy needs half the step to arrive. */
        return publish + pass * (schedule::is_tight ? turns / 2 : turns) / Loaders::passes;
    constexpr int passes_a = decltype(Loaders::first)::passes, end_a = Product::direct ? turns + free_b : publish;
    if (pass < passes_a)
        return free_a + pass * (end_a - free_a) / passes_a;
    return free_b + (pass - passes_a) * (free_a - free_b) / (Loaders::passes - passes_a);
}

/* The direct copies that may still be under way when a tile is published, if the newest tile has been started up to
 * `turn`. */
template <class Product, class Loaders> DEVICE constexpr int copies_ahead(int turn) {
    int count = (Product::stages - 2) * Loaders::passes;
    for (int pass = 0; pass < Loaders::passes; pass++)
        count += turn_of_pass<Product, Loaders>(pass) < turn;
    return count;
}
