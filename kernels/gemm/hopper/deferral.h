/* Device code: a tile's outputs wait in registers, and leave a piece at a time while the next tile is multiplied. A
 * unit stores at most 32 bytes a clock, and its matrix cores would otherwise idle meanwhile. With beta, the registers
 * then take what C holds of the next tile. */
#ifndef RK_HOPPER_DEFERRAL_H
#define RK_HOPPER_DEFERRAL_H

#include "kernels/gemm/hopper/ring.h"
#include "kernels/gemm/hopper/staging.h"

/* A warp does at most one chore after a stage, and each must be short, or it would stall the ring. */
enum { STORE_CHORES = PIECES * STORE_STEPS, CHORES = STORE_CHORES + (BETA ? 2 * PIECES : 0) };

struct backlog {
    u32 pairs[STRIPS][STRIP_PAIRS];
    struct tile tile; /* Whose pairs they are. */
    int exists, turn;
};

DEVICE void do_chore(const struct role *whose, struct backlog *backlog, const struct tile *next, int due) {
    const struct role role = role_in_place(whose);
    UNROLL for (int chore = 0; chore < CHORES; chore++) {
        const int load = chore - STORE_CHORES;
        if (chore != due)
            continue;
        if (load < 0 && backlog->exists)
            store_piece(&role, &backlog->tile, chore / STORE_STEPS, chore % STORE_STEPS, backlog->pairs,
                        &backlog->turn);
        else if (load >= 0 && load % 2 == 0)
            fetch_piece(&role, next, load / 2, backlog->turn);
        else if (load >= 0)
            load_piece(&role, next, load / 2, backlog->pairs, backlog->turn);
    }
}

/* Multiplies a tile while the backlog leaves, and makes it the new backlog. */
DEVICE void multiply_and_defer(const struct role *role, const struct tile *tile, struct cursor *cursor,
                               struct backlog *backlog) {
    const struct release release = find_release(role);
    float sums[STRIPS][TILE_Q / 2];
    /* Chores are spread over the tile, and the warpgroups take turns, so that one keeps the matrix cores busy. */
    const int period = larger(tile->work.steps / CHORES, 1);
    int step = 0, due = 0, wait = role->warp / 4 * larger(period / WARPGROUPS, 1);
    NO_UNROLL do {
        if (step < tile->work.steps)
            multiply_stage(role, release, step, cursor, sums);
        if (--wait < 0 && due < CHORES) {
            do_chore(role, backlog, tile, due++);
            wait = period - 1;
        }
    }
    while (++step < tile->work.steps || due < CHORES)
        ;
    finish_products(sums, STRIPS);
    release_stage(release, cursor->previous);
    UNROLL for (int piece = 0; piece < PIECES; piece++) {
        /* The branch keeps the compiler from unpacking all pieces at once, for which there are no registers. */
        const struct corner at = element_of(role, tile, piece / STRIP_PIECES, first_pair(piece), 0);
        if (BETA + BIAS == 0 || (at.row < role->args->gemm.m && at.column < role->args->gemm.n))
            finish_piece(role, tile, piece, sums, backlog->pairs);
    }
    backlog->tile = *tile;
    backlog->exists = 1;
}

DEVICE void clear_backlog(const struct role *role, struct backlog *backlog) {
    UNROLL for (int piece = 0; piece < PIECES; piece++)
        store_whole_piece(role, &backlog->tile, piece, backlog->pairs, &backlog->turn);
}

#endif
