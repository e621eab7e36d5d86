/* Device code for Hopper: the tiles of a persistent cluster. `product` is the one whose sums are stored. With SWAP its
 * P is B, so that a small M wastes nothing.
 *
 * Compile-time inputs: product, REDUCE, SWAP. */
#pragma once

#include "kernels/tile/hopper/mma.h"
#include "kernels/tile/scheduler.h"

enum {
    REDUCES = REDUCE != BY_LATER_LAUNCH, /* The cluster adds up the slices of K. */
    STRIPS = product::strips,
    STRIP_FRAGMENTS = product::tile_q / 8
};

typedef strip_sums<product, float> float_strip;

struct tile {
    struct work work;
    int index_p, index_q; /* Of the cluster's tile. */
    int p, q;             /* This workgroup's first row of each operand. */
};

struct scheduler {
    const struct tile_grid *grid; /* Its tiles are those of a whole cluster. */
    const struct output *out;
    int clusters;
    bool may_overlap; /* Whether two tiles may store the same values in one place. */
    int item;
};

/* TMA fills a row with zeros more slowly than it loads one, so a tile that would pass the edge is moved back to overlap
 * its neighbour. */
DEVICE int keep_inside(const struct scheduler *scheduler, int first, int tile, int extent) {
    return scheduler->may_overlap ? smaller(first, (larger(extent - tile, 0) + 7) / 8 * 8) : first;
}

DEVICE struct tile find_tile(const struct scheduler *scheduler, struct warp_coordinates warp) {
    const struct tile_grid *grid = scheduler->grid;
    const struct output *out = scheduler->out;
    int item = scheduler->item;
    if (REDUCES)
        item += (divide(item, grid->tiles) * ((int)grid->slices.value - 1) + warp.slice) * (int)grid->tiles.value;
    struct tile tile;
    tile.work = find_work(grid, item);
    tile.index_p = SWAP ? tile.work.tile_n : tile.work.tile_m;
    tile.index_q = SWAP ? tile.work.tile_m : tile.work.tile_n;
    tile.p = keep_inside(scheduler, (tile.index_p * product::cluster_p + warp.rank_p) * product::tile_p,
                         product::tile_p, SWAP ? out->n : out->m);
    tile.q = keep_inside(scheduler, (tile.index_q * product::cluster_q + warp.rank_q) * product::tile_q,
                         product::tile_q, SWAP ? out->m : out->n);
    return tile;
}

/* A cluster that adds up slices takes one tile; any other takes every `clusters`th work item. */
DEVICE bool next_tile(struct scheduler *scheduler, struct warp_coordinates warp, struct tile *tile) {
    scheduler->item += scheduler->clusters;
    if (REDUCES || scheduler->item >= scheduler->grid->works)
        return false;
    *tile = find_tile(scheduler, warp);
    return true;
}
