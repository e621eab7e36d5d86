/* Device code: which tile, and which slice of K, a work item stands for.
 *
 * Compile-time inputs: none. */
#pragma once

#include "kernels/device.h"
#include "kernels/tile/arguments.h"

struct work {
    int tile_m, tile_n, batch, slice;
    int first_step, steps; /* In K tiles. */
};

DEVICE int divide(int number, struct divider divider) {
    return (int)(((u32)((u64)(u32)number * divider.multiplier >> 32) + (u32)number) >> divider.shift);
}

/* Neighbouring items are tiles of one slice, so that those in flight together read the same rows. */
DEVICE struct work find_work(const struct tile_grid *grid, int index) {
    struct work work;
    const int layer = divide(index, grid->tiles), tile = index - layer * (int)grid->tiles.value;
    work.batch = divide(layer, grid->slices);
    work.slice = layer - work.batch * (int)grid->slices.value;
    work.first_step = work.slice * grid->steps + smaller(work.slice, grid->longer);
    work.steps = grid->steps + (work.slice < grid->longer);

    const int group = divide(tile, grid->group_tiles), within = tile - group * (int)grid->group_tiles.value;
    const int first = group * (int)grid->group_height.value;
    const struct divider height =
        first + (int)grid->group_height.value < grid->tiles_m ? grid->group_height : grid->last_group_height;
    work.tile_n = divide(within, height);
    work.tile_m = first + within - work.tile_n * (int)height.value;
    return work;
}

/* Workgroups are dealt to the dies in turn. A die gets neighbouring items, since they meet only in its own L2. */
DEVICE int item_on_die(const struct die_order *order, int workgroup) {
    if (ARCH_DIES == 1)
        return workgroup;
    const int turn = divide(workgroup, order->dies), die = workgroup - turn * (int)order->dies.value;
    return die * order->works + smaller(die, order->fuller) + turn;
}

/* Stream-K. Workers are dealt the whole tiles in turn, and then one more each: this gives the item of the `index`th of
 * all those. Helpers come first, so that a workgroup only ever waits for one that started before it. */
DEVICE int stream_item(const struct stream_k *stream, int index) {
    return index < stream->whole + stream->helpers ? index : index - stream->helpers + stream->tails;
}

/* What follows `item` for one of so many workers; `end` or more if nothing does. */
DEVICE int next_stream_item(const struct stream_k *stream, int item, int workers) {
    if (item < stream->whole)
        return stream_item(stream, item + workers);
    return item + stream->helpers < stream->whole + stream->tails ? item + stream->helpers : stream->end;
}

DEVICE struct work find_stream_work(const struct tile_grid *grid, const struct stream_k *stream, int item) {
    const int cut = divide(larger(item - stream->whole, 0), stream->tiles);
    struct work work = find_work(grid, item - cut * (int)stream->tiles.value);
    if (item < stream->whole)
        return work;
    work.first_step = cut < stream->cuts ? work.steps - (cut + 1) * stream->tail_steps : 0;
    work.steps = cut < stream->cuts ? stream->tail_steps : work.steps - cut * stream->tail_steps;
    return work;
}
