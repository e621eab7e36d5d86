/* Device code: wide 16-bit tiles go out through shared memory, since a unit stores whole lines twice as fast as parts
 * of them. Both layouts of C give store_piece, in STORE_STEPS steps, and for beta fetch_piece and load_piece. */
#ifndef RK_HOPPER_STAGING_H
#define RK_HOPPER_STAGING_H

#include "kernels/gemm/hopper/pairs.h"

#if ALIGNED_C
#include "kernels/gemm/hopper/panels.h"
#else
#include "kernels/gemm/hopper/ragged.h"
#endif

DEVICE void store_whole_piece(const struct role *role, const struct tile *tile, int piece, u32 (*pairs)[STRIP_PAIRS],
                              int *turn) {
    UNROLL for (int step = 0; step < STORE_STEPS; step++) store_piece(role, tile, piece, step, pairs, turn);
}

/* `turn` is the panel that this warp fills next. */
DEVICE void stage_tile(const struct role *role, const struct tile *tile, float (*sums)[TILE_Q / 2], int *turn) {
    u32 pairs[STRIPS][STRIP_PAIRS] = {};
    UNROLL for (int piece = 0; piece < PIECES; piece++) {
        const struct role own = role_in_place(role);
        if (BETA) {
            fetch_piece(&own, tile, piece, *turn);
            load_piece(&own, tile, piece, pairs, *turn);
        }
        finish_piece(&own, tile, piece, sums, pairs);
        store_whole_piece(&own, tile, piece, pairs, turn);
    }
}

#endif
