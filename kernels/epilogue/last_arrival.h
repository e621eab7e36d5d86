/* Device code for GPUs: the split-K reduction within the main launch. Each workgroup stores its partial sums and counts
 * itself; the last to arrive at a tile adds them, in the slices' order. None waits for another.
 *
 * The workspace need not be cleared: a tile's counter only counts while its upper bits are a mark, which the first to
 * arrive writes and the last wipes out.
 *
 * Compile-time inputs: none. */
#pragma once

#include "kernels/epilogue/split_k.h"

/* With any count, it is a signalling NaN as an fp64, and in its low half as an fp32, which no sum can be. */
#define COUNTER_MARK 0x7ff3c1a67fa9e000ULL
enum { COUNT_BITS = 12 };

/* One swap, unless something else has used the workspace since the last launch. */
DEVICE void mark_counter(u64 *counter) {
    for (u64 expected = 0;;) {
        const u64 found = swap_in_memory(counter, expected, COUNTER_MARK);
        if (found == expected || found >> COUNT_BITS == COUNTER_MARK >> COUNT_BITS)
            return;
        expected = found;
    }
}

/* The whole workgroup calls it, after its stores. If it is true, the other slices' stores can be read. The
 * memory models ask for fences in the thread that counts. All threads fence too, since on AMD a wave waits only for its
 * own stores and invalidations. */
DEVICE bool arrives_last(u64 *counter, u32 slices, u32 thread, u8 *shared) {
    int *is_last = (int *)shared;
    if (thread == 0)
        mark_counter(counter);
    release_to_device();
    barrier();
    if (thread == 0) {
        release_to_device();
        *is_last = add_in_memory(counter, 1) == COUNTER_MARK + slices - 1;
        if (*is_last) {
            acquire_from_device(counter);
            *(volatile u64 *)counter = 0;
        }
    }
    barrier();
    if (!*is_last)
        return false;
    acquire_from_device(counter);
    return true;
}

/* Follows store_tile, where that stored partial sums. There is a counter for each tile of each batch. */
template <class Product>
DEVICE void reduce_if_last(const struct output *out, const struct tile_grid *grid, u64 *counters, struct work work,
                           u32 thread, u8 *shared) {
    constexpr int row_runs = Product::b::rows / 4;
    const int tile = work.batch * (int)grid->tiles.value + work.tile_n * grid->tiles_m + work.tile_m;
    if (!arrives_last(counters + tile, grid->slices.value, thread, shared))
        return;
    const int top = work.tile_m * Product::a::rows, runs = smaller(out->m - top, Product::a::rows) * row_runs;
    NO_UNROLL for (int run = (int)thread; run < runs; run += Product::threads) {
        const struct position at = {work.batch, top + run / row_runs,
                                    work.tile_n * Product::b::rows + run % row_runs * 4};
        if (at.column < out->n)
            finish_and_store_run(out, at.batch, at.row, at.column, sum_slices(out, grid, at, 0, 1));
    }
}
