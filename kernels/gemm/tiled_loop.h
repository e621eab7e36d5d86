/* Device code: the main loop, which adds up the products of two streams of tiles.
 *
 * Tiles pass through a ring of STAGES stages in LDS, and a wave reads the next slice's fragments while it multiplies
 * the present ones. It thus has all of a tile in registers one slice before it is done with it; that is where the
 * workgroup meets, and the stage is refilled under cover of the last slice's products. */
#ifndef RK_GEMM_TILED_LOOP_H
#define RK_GEMM_TILED_LOOP_H

#include "kernels/gemm/tiled_narrow.h"

enum {
    BLOCKS_M = TILE_M / WAVES_M / BLOCK,
    BLOCKS_N = TILE_N / WAVES_N / BLOCK,
    BLOCKS = BLOCKS_M * BLOCKS_N,
    FRAGMENTS = BLOCKS_M + BLOCKS_N,
    SLICES = TILE_K / WAVES_K / SLICE_K,
    PASSES = PASSES_A + PASSES_B,
    /* Fragments are then put together from 16-bit reads, and the compiler must be free to wait for those later. */
    PACKS_HALVES = OPERAND_BYTES == 2 && !(K_MAJOR_A && K_MAJOR_B) && !LOADS_MATRICES(false)
};

/* One slice of a wave's operands. */
struct slice {
    struct fragment a[BLOCKS_M], b[BLOCKS_N];
};

struct main_loop {
    struct seat seat;
    struct stream a, b;
    struct block_sums sums[BLOCKS]; /* Row by row. */
    struct slice present, next;
    struct origin origins[2]; /* Only low precision needs these. */
    struct block_factors factors, next_factors;
};

/* Multiplies the `share`th of `shares` parts of the `count` blocks from `first`. A caller puts one memory access before
 * each part, which spreads them evenly. */
DEVICE void multiply_share(struct main_loop *loop, int first, int count, int share, int shares) {
    UNROLL for (int i = 0; i < (count + shares - 1) / shares; i++) {
        const int block = first + share * count / shares + i;
        if (block >= first + (share + 1) * count / shares)
            continue;
        const struct fragment *a = &loop->present.a[block / BLOCKS_N], *b = &loop->present.b[block % BLOCKS_N];
        if (PROMOTES)
            multiply_and_promote(&loop->sums[block], a, b, loop->factors.a[block / BLOCKS_N],
                                 loop->factors.b[block % BLOCKS_N]);
        else
            multiply_block(&loop->sums[block], a, b);
    }
    if (!PACKS_HALVES && !PROMOTES && !IS_CODED(SIDE_B))
        keep_order();
}

/* Reads one fragment of the next slice. They come in the order of their first use. */
DEVICE void read_next(struct main_loop *loop, int index, int slice, const u8 *stage) {
    const int row = index == 0 ? 0 : index - BLOCKS_N;
    if (index == 0 || index > BLOCKS_N)
        read_fragment(SIDE_A, &loop->next.a[row], loop->seat, row, slice, stage);
    else
        read_fragment(SIDE_B, &loop->next.b[index - 1], loop->seat, index - 1, slice, stage);
}

/* Fetches one piece of the next pair of tiles, or zeros if there is none. */
DEVICE void fetch_next(struct main_loop *loop, int index, bool exists, u8 *stage) {
    const int side = index < PASSES_A ? SIDE_A : SIDE_B, pass = side == SIDE_A ? index : index - PASSES_A;
    struct stream *stream = side == SIDE_A ? &loop->a : &loop->b;
    struct origin *origin = &loop->origins[side];
    if (IS_CODED(side))
        stream->held[pass] = fetch_coded(side, origin, loop->seat.thread, pass, origin->next_k, exists);
    else
        fetch_piece(side, stream, loop->seat, pass, open_window(stream->next, exists), stream->offset[pass], stage);
    if (pass == OF_SIDE(side, PASSES) - 1) {
        stream->next += stream->advance;
        origin->next_k += TILE_K;
    }
    if (DIRECT_TO_LDS && index == PASSES - 1)
        end_copy_group();
}

DEVICE void deposit_next(struct main_loop *loop, int index, u8 *stage) {
    const int side = index < PASSES_A ? SIDE_A : SIDE_B, pass = side == SIDE_A ? index : index - PASSES_A;
    struct stream *stream = side == SIDE_A ? &loop->a : &loop->b;
    if (IS_CODED(side))
        stream->held[pass] = decode_piece(side, stream->held[pass]);
    deposit_piece(side, stream, loop->seat, pass, stage);
}

/* The last tile is the only one that K may cut short. It goes first, so that the loop need not check. */
DEVICE void fetch_last(int side, struct stream *stream, const struct origin *origin, struct seat seat, int steps,
                       u32 last_k, u8 *stage) {
    const struct window window = open_window(stream->next + (steps - 1) * stream->advance, true);
    UNROLL for (int pass = 0; pass < OF_SIDE(side, PASSES); pass++) {
        const u32 offset = piece_spot(side, seat.thread, pass).k < last_k ? stream->offset[pass] : OUTSIDE;
        if (IS_CODED(side))
            stream->held[pass] =
                fetch_coded(side, origin, seat.thread, pass, origin->first_k + (steps - 1) * TILE_K, true);
        else
            fetch_piece(side, stream, seat, pass, window, offset, stage);
    }
}

/* Asks the cache for the first `count` tiles that the loop will fetch, while the previous kernel is still ending. */
DEVICE void prefetch_tiles(int side, const struct stream *stream, u32 thread, int count, int steps, u32 last_k) {
    NO_UNROLL for (int turn = 0; !IS_CODED(side) && turn < smaller(count, steps); turn++) {
        const struct window window = open_window(stream->next + (turn ? turn - 1 : steps - 1) * stream->advance, true);
        UNROLL for (int pass = 0; pass < OF_SIDE(side, PASSES); pass++) {
            if (turn > 0 || piece_spot(side, thread, pass).k < last_k)
                prefetch_window(window, stream->offset[pass]);
        }
    }
}

/* Fills the ring, or its first stage and the registers, and reads the first slice. */
DEVICE void fill_ring(struct main_loop *loop, int steps, u32 last_k, u8 *ring) {
    fetch_last(SIDE_A, &loop->a, &loop->origins[SIDE_A], loop->seat, steps, last_k, ring);
    fetch_last(SIDE_B, &loop->b, &loop->origins[SIDE_B], loop->seat, steps, last_k, ring);
#if DIRECT_TO_LDS
    end_copy_group();
    NO_UNROLL for (int step = 1; step < STAGES; step++) {
        UNROLL for (int i = 0; i < PASSES; i++) fetch_next(loop, i, step < steps, ring + step * STAGE_BYTES);
    }
    WAIT_FOR_COPIES(STAGES - 1, PASSES);
#else
    UNROLL for (int i = 0; i < PASSES; i++) {
        deposit_next(loop, i, ring);
        fetch_next(loop, i, steps > 1, ring);
    }
#endif
    shared_barrier();
    UNROLL for (int i = 0; i < FRAGMENTS; i++) read_next(loop, i, 0, ring);
    loop->present = loop->next;
}

/* Multiplies the `count` blocks from `first` while it reads a slice, which then becomes the present one. The reads end
 * early, so that they have arrived when they are needed. */
DEVICE void multiply_and_read(struct main_loop *loop, int first, int count, int slice, const u8 *stage) {
    enum { SHARES = FRAGMENTS + (FRAGMENTS + 3) / 4 };
    UNROLL for (int i = 0; i < SHARES; i++) {
        if (i < FRAGMENTS)
            read_next(loop, i, slice, stage);
        multiply_share(loop, first, count, i, SHARES);
    }
    loop->present = loop->next;
}

/* Multiplies a tile's last slice and moves on to `following`. `more` says whether there is another tile to fetch. */
DEVICE void turn_ring(struct main_loop *loop, bool more, u8 *spent, u8 *following) {
#if DIRECT_TO_LDS
    enum {
        DELAY = COPIES_MIX_WITH_READS ? 0 : FRAGMENTS,
        SHARES = FRAGMENTS > DELAY + PASSES ? FRAGMENTS : DELAY + PASSES
    };
    WAIT_FOR_COPIES(STAGES - 2, PASSES);
    shared_barrier();
    UNROLL for (int i = 0; i < SHARES; i++) {
        if (i < FRAGMENTS)
            read_next(loop, i, 0, following);
        if (i >= DELAY && i < DELAY + PASSES)
            fetch_next(loop, i - DELAY, more, spent);
        multiply_share(loop, 0, BLOCKS, i, SHARES);
    }
    loop->present = loop->next;
#else
    if (STAGES == 1)
        shared_barrier();
    UNROLL for (int i = 0; i < PASSES; i++) {
        deposit_next(loop, i, following);
        fetch_next(loop, i, more, spent);
        multiply_share(loop, 0, BLOCKS / 2, i, PASSES);
    }
    shared_barrier();
    multiply_and_read(loop, BLOCKS / 2, BLOCKS - BLOCKS / 2, 0, following);
#endif
}

/* Sets the sums to the product over `steps` tiles, of which the last has `last_k` elements along K. The caller has set
 * the seat and aimed the streams. Other waves may still be using the ring afterwards. */
DEVICE void multiply_tiles(struct main_loop *loop, int steps, u32 last_k, u8 *ring) {
    enum { AHEAD = DIRECT_TO_LDS ? STAGES : 2 };
    UNROLL for (int block = 0; block < BLOCKS; block++) {
        UNROLL for (int i = 0; i < LANE_SUMS; i++) loop->sums[block].at[i] = 0;
    }
    load_block_factors(loop->origins, loop->seat, steps - 1, &loop->next_factors);
    fill_ring(loop, steps, last_k, ring);
    u32 stage = 0;
    int left = steps;
    NO_UNROLL do {
        const u32 following = STAGES == 1 || stage == (STAGES - 1) * STAGE_BYTES ? 0 : stage + STAGE_BYTES;
        loop->factors = loop->next_factors;
        load_block_factors(loop->origins, loop->seat, steps - left, &loop->next_factors);
        UNROLL for (int slice = 1; slice < SLICES; slice++) {
            wait_through((BLOCKS_M > 1 ? loop->present.a[BLOCKS_M - 1] : loop->present.b[BLOCKS_N - 1]).part[0]);
            keep_order();
            multiply_and_read(loop, 0, BLOCKS, slice, ring + stage);
        }
        if (left <= AHEAD)
            let_next_kernel_start();
        turn_ring(loop, left > AHEAD, ring + stage, ring + following);
        stage = following;
    }
    while (--left)
        ;
#if DIRECT_TO_LDS
    WAIT_FOR_COPIES(0, PASSES);
#endif
    UNROLL for (int block = 0; IS_NARROW(DTYPE) && block < BLOCKS; block++)
        scale_block(&loop->sums[block], loop->origins, loop->seat, block / BLOCKS_N, block % BLOCKS_N);
}

#endif
