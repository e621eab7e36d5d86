/* Device code for Hopper: wide 16-bit tiles go out through shared memory, since a compute unit stores whole lines twice
 * as fast as parts of them. Both layouts of C give store_piece, in STORE_STEPS steps, and for beta fetch_piece and
 * load_piece.
 *
 * Compile-time inputs: ALIGNED_C. */
#pragma once

#include "kernels/epilogue/hopper/packed.h"

#if ALIGNED_C
#include "kernels/epilogue/hopper/aligned.h"
#else
#include "kernels/epilogue/hopper/unaligned.h"
#endif

DEVICE void store_whole_piece(const struct writer *writer, const struct tile *tile, int piece,
                              u32 (*pairs)[STRIP_PAIRS], int *turn) {
    UNROLL for (int step = 0; step < STORE_STEPS; step++) store_piece(writer, tile, piece, step, pairs, turn);
}

/* `turn` is the panel that this warp fills next. */
DEVICE void stage_piece(const struct writer *writer, struct epilogue epilogue, const struct tile *tile, int piece,
                        float_strip *sums, int *turn) {
    u32 pairs[STRIPS][STRIP_PAIRS] = {};
    if (epilogue.beta) {
        fetch_piece(writer, tile, piece, *turn);
        load_piece(writer, tile, piece, pairs, *turn);
    }
    finish_piece(writer, epilogue, tile, piece, sums, pairs);
    store_whole_piece(writer, tile, piece, pairs, turn);
}

DEVICE void stage_tile(const struct writer *writer, struct epilogue epilogue, const struct tile *tile,
                       float_strip *sums, int *turn) {
    UNROLL for (int piece = 0; piece < PIECES; piece++) {
        const struct writer own = writer_in_place(writer);
        stage_piece(&own, epilogue, tile, piece, sums, turn);
    }
}
