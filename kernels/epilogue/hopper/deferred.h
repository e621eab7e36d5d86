/* Device code for Hopper: a tile's outputs wait in registers, and leave a piece at a time while the next tile is
 * multiplied. A compute unit stores at most 32 bytes a clock, and its tensor cores would otherwise idle meanwhile. With
 * beta, the registers then take what C holds of the next tile.
 *
 * Compile-time inputs: product, BETA, BIAS. */
#pragma once

#include "kernels/epilogue/hopper/staged.h"

/* A warp takes at most one step after a stage, and each must be short, or it would stall the pipeline. */
enum { STORING_STEPS = PIECES * STORE_STEPS, DEFERRED_STEPS = STORING_STEPS + (BETA ? 2 * PIECES : 0) };

struct pending_stores {
    u32 pairs[STRIPS][STRIP_PAIRS];
    struct tile tile; /* Whose pairs they are. */
    int exists, turn;
};

DEVICE void take_deferred_step(const struct writer *given, struct pending_stores *pending, const struct tile *next,
                               int due) {
    const struct writer writer = writer_in_place(given);
    UNROLL for (int step = 0; step < DEFERRED_STEPS; step++) {
        const int load = step - STORING_STEPS;
        if (step != due)
            continue;
        if (load < 0 && pending->exists)
            store_piece(&writer, &pending->tile, step / STORE_STEPS, step % STORE_STEPS, pending->pairs,
                        &pending->turn);
        else if (load >= 0 && load % 2 == 0)
            fetch_piece(&writer, next, load / 2, pending->turn);
        else if (load >= 0)
            load_piece(&writer, next, load / 2, pending->pairs, pending->turn);
    }
}

/* Multiplies a tile while the pending stores leave, and makes its outputs the pending ones. */
template <class Product>
DEVICE void multiply_and_defer(pipeline<Product> *stages, const struct writer *writer, const struct tile *tile,
                               int item, struct pending_stores *pending) {
    const struct release release = find_release(stages, writer->warp);
    float_strip sums[STRIPS];
    /* The steps are spread over the tile, and the warpgroups take turns, so that one keeps the tensor cores busy. */
    const int period = larger(tile->work.steps / DEFERRED_STEPS, 1);
    int step = 0, due = 0, wait = writer->warp.index / 4 * larger(period / product::warpgroups, 1);
    NO_UNROLL do {
        if (step < tile->work.steps)
            multiply_stage(stages, writer->warp.index, release, step, sums);
        if (--wait < 0 && due < DEFERRED_STEPS) {
            take_deferred_step(writer, pending, tile, due++);
            wait = period - 1;
        }
    }
    while (++step < tile->work.steps || due < DEFERRED_STEPS)
        ;
    finish_products(sums, STRIPS);
    release_stage(release, stages->previous);
    pending->exists = join_sums(writer, item, sums);
    UNROLL for (int piece = 0; piece < PIECES; piece++) {
        /* The branch keeps the compiler from unpacking all pieces at once, for which there are no registers. */
        const struct corner at = element_of(writer, tile, piece / STRIP_PIECES, first_pair(piece), 0);
        if (BETA + BIAS == 0 || (at.row < writer->out->m && at.column < writer->out->n))
            finish_piece(writer, epilogue_of(writer->out), tile, piece, sums, pending->pairs);
    }
    pending->tile = *tile;
}

DEVICE void flush_stores(const struct writer *writer, struct pending_stores *pending) {
    if (!pending->exists)
        return;
    UNROLL for (int piece = 0; piece < PIECES; piece++)
        store_whole_piece(writer, &pending->tile, piece, pending->pairs, &pending->turn);
}
