/* Device code for Hopper: the tiles of a persistent cluster. `product` is the one whose sums are stored. With SWAP its
 * P is B, so that a small M wastes nothing.
 *
 * Compile-time inputs: product, REDUCE, SWAP, CAN_STREAM. */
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
    int p, q;             /* This workgroup's first row of each operand... */
    int own_p, own_q;     /* ...and the first that it stores. */
    bool is_masked;       /* Those differ. */
};

struct scheduler {
    const struct tile_grid *grid; /* Its tiles are those of a whole cluster. */
    const struct output *out;
    const struct stream_k *stream;
    int clusters;
    bool may_move;    /* Whether a tile may start at any multiple of 8 rows. */
    bool may_overlap; /* Whether two tiles may store the same values in one place. */
    bool masks;       /* Whether the stores can leave out a tile's first rows and columns. */
    int item;
};

/* TMA fills a row with zeros more slowly than it loads one, so a tile that would pass the edge is moved back over its
 * neighbour. Either both get the same bits there, or it stores only its own. A tile that stream-K cuts does not get the
 * same bits as an earlier, whole one. */
DEVICE void keep_inside(const struct scheduler *scheduler, int start, int tile, int extent, int *first, int *own) {
    const bool follows_whole = CAN_STREAM && scheduler->stream->whole && scheduler->item >= scheduler->stream->whole;
    const bool overlaps = scheduler->may_overlap && !follows_whole;
    *first = scheduler->may_move && (overlaps || scheduler->masks)
                 ? smaller(start, (larger(extent - tile, 0) + 7) / 8 * 8)
                 : start;
    *own = overlaps ? *first : start;
}

DEVICE struct tile find_tile(const struct scheduler *scheduler, struct warp_coordinates warp) {
    const struct tile_grid *grid = scheduler->grid;
    const struct output *out = scheduler->out;
    int item = scheduler->item;
    if (REDUCES)
        item += (divide(item, grid->tiles) * ((int)grid->slices.value - 1) + warp.slice) * (int)grid->tiles.value;
    struct tile tile;
    tile.work = CAN_STREAM ? find_stream_work(grid, scheduler->stream, item) : find_work(grid, item);
    tile.index_p = SWAP ? tile.work.tile_n : tile.work.tile_m;
    tile.index_q = SWAP ? tile.work.tile_m : tile.work.tile_n;
    keep_inside(scheduler, (tile.index_p * product::cluster_p + warp.rank_p) * product::tile_p, product::tile_p,
                SWAP ? out->n : out->m, &tile.p, &tile.own_p);
    keep_inside(scheduler, (tile.index_q * product::cluster_q + warp.rank_q) * product::tile_q, product::tile_q,
                SWAP ? out->m : out->n, &tile.q, &tile.own_q);
    tile.is_masked = scheduler->masks && (tile.own_p != tile.p || tile.own_q != tile.q);
    return tile;
}

/* Producers and consumers each call this again. With stream-K that works the tile out anew, since the compiler would
 * spill one that it kept for both. */
DEVICE struct tile first_tile(struct scheduler *scheduler, struct warp_coordinates warp) {
    scheduler->item =
        CAN_STREAM ? stream_item(scheduler->stream, (int)uniform(opaque_int(cluster_index()))) : cluster_index();
    return find_tile(scheduler, warp);
}

/* A cluster that adds up slices takes one tile; any other takes every `clusters`th work item. */
DEVICE bool next_tile(struct scheduler *scheduler, struct warp_coordinates warp, struct tile *tile) {
    scheduler->item = CAN_STREAM ? next_stream_item(scheduler->stream, scheduler->item, scheduler->clusters)
                                 : scheduler->item + scheduler->clusters;
    if (REDUCES || scheduler->item >= (CAN_STREAM ? scheduler->stream->end : scheduler->grid->works))
        return false;
    *tile = find_tile(scheduler, warp);
    return true;
}
