/* Device code for Hopper: from a warp's accumulators to C or to the partial sums, directly unless they are staged.
 *
 * Compile-time inputs: product, SWAP, PANELS, OUT_DTYPE. */
#pragma once

#include "kernels/epilogue/hopper/staged.h"
#if IS_GENERIC && PANELS
#include "kernels/epilogue/hopper/generic.h"
#endif

DEVICE real4 fragment_of(const float *strip, int fragment) {
    return {{strip[4 * fragment], strip[4 * fragment + 1], strip[4 * fragment + 2], strip[4 * fragment + 3]}};
}

/* One step of a transposition: the lane whose `bit` is set trades its `low` for the other's `high`. */
DEVICE void trade(float *low, float *high, int lane, int bit) {
    const float received = __shfl_xor_sync(~0U, lane & bit ? *low : *high, bit);
    *low = lane & bit ? received : *low;
    *high = lane & bit ? *high : received;
}

/* Four neighbours in a row of C. */
struct run {
    real4 sums;
    int row, column, is_in_tile;
};

/* Lanes trade a fragment's elements until each holds a run. The fragment starts `p` and `q` rows into the tile. */
DEVICE struct run gather_run(const struct writer *writer, const struct tile *tile, real4 sums, int p, int q) {
    const int lane = writer->warp.lane;
    if (SWAP) {
        trade(&sums.at[0], &sums.at[1], lane, 4);
        trade(&sums.at[2], &sums.at[3], lane, 4);
    }
    trade(&sums.at[0], &sums.at[2], lane, SWAP ? 8 : 1);
    trade(&sums.at[1], &sums.at[3], lane, SWAP ? 8 : 1);
    p += SWAP ? (lane & 8) + lane / 16 * 4 : lane % 2 * 8 + lane / 4;
    q += SWAP ? lane % 4 * 2 + lane / 4 % 2 : (lane & 2) * 2;
    return {sums, SWAP ? tile->q + q : tile->p + p, SWAP ? tile->p + p : tile->q + q,
            product::tile_p % 16 == 0 || p < product::tile_p};
}

/* The same for a fragment of a strip. Without SWAP, two fragments trade with each other, which makes rows twice as
 * long. */
DEVICE struct run gather_strip_run(const struct writer *writer, const struct tile *tile, const float *strip, int p,
                                   int fragment) {
    const int left = fragment / 2 * 2, half = fragment % 2, lane = writer->warp.lane;
    if (SWAP || left + 1 == STRIP_FRAGMENTS)
        return gather_run(writer, tile, fragment_of(strip, fragment), p, 8 * fragment);
    const float *first = strip + 4 * left + 2 * half;
    struct run run = {{{first[0], first[1], first[4], first[5]}},
                      tile->p + p + 8 * half + lane / 4,
                      tile->q + 8 * left + lane % 2 * 8 + (lane & 2) * 2,
                      product::tile_p % 16 == 0 || p + 8 * half < product::tile_p};
    trade(&run.sums.at[0], &run.sums.at[2], lane, 1);
    trade(&run.sums.at[1], &run.sums.at[3], lane, 1);
    return run;
}

/* Computing a whole address takes a warp longer than the store does, so runs are addressed from the first. */
DEVICE i64 distance(struct run first, struct run run, i64 pitch) {
    return (run.row - first.row) * pitch + (run.column - first.column);
}

DEVICE int is_stored(const struct output *out, struct run run) {
    return run.is_in_tile && run.row < out->m && run.column < out->n;
}

/* The compiler moves no load past a store to C, so a few runs are finished before any is stored. */
DEVICE void store_strip(const struct writer *writer, const struct tile *tile, const float *strip, int p) {
    enum { TOGETHER = 4 };
    const struct output *out = writer->out;
    const struct run first = gather_strip_run(writer, tile, strip, p, 0);
    const i64 origin = output_index(out, tile->work.batch, first.row, first.column);
    UNROLL for (int fragment = 0; fragment < STRIP_FRAGMENTS; fragment += TOGETHER) {
        struct run runs[TOGETHER];
        UNROLL for (int i = 0; i < TOGETHER && fragment + i < STRIP_FRAGMENTS; i++) {
            runs[i] = fragment + i ? gather_strip_run(writer, tile, strip, p, fragment + i) : first;
            runs[i].sums = finish_run(out, tile->work.batch, runs[i].row, runs[i].column, runs[i].sums);
        }
        UNROLL for (int i = 0; i < TOGETHER && fragment + i < STRIP_FRAGMENTS; i++) {
            if (is_stored(out, runs[i]))
                store_run(out, origin + distance(first, runs[i], out->ldc), runs[i].column, runs[i].sums);
        }
    }
}

DEVICE void store_partial_strip(const struct writer *writer, const struct tile *tile, const float *strip, int p) {
    const struct output *out = writer->out;
    const struct run first = gather_strip_run(writer, tile, strip, p, 0);
    real *origin = partial_sums(out, writer->grid, tile->work.batch, tile->work.slice, first.row, first.column)->at;
    UNROLL for (int fragment = 0; fragment < STRIP_FRAGMENTS; fragment++) {
        const struct run run = fragment ? gather_strip_run(writer, tile, strip, p, fragment) : first;
        store_four_if(is_stored(out, run), origin + distance(first, run, out->partial_pitch), run.sums.at);
    }
}

/* Call wait_for_stage_readers first. */
DEVICE void store_tile(const struct writer *writer, const struct tile *tile, float_strip *sums, int *turn) {
#if IS_GENERIC && PANELS
    return store_parts(writer, tile, sums, turn);
#endif
    const int is_partial = !REDUCES && writer->out->partials;
    if (PANELS && !is_partial) {
        stage_tile(writer, epilogue_of(writer->out), tile, sums, turn);
        return;
    }
    UNROLL for (int strip = 0; strip < STRIPS; strip++) {
        const int p = strip_row<product>(writer->warp.index, strip);
        if (p >= product::tile_p)
            break;
        const struct writer own = writer_in_place(writer);
        if (is_partial)
            store_partial_strip(&own, tile, sums[strip], p);
        else
            store_strip(&own, tile, sums[strip], p);
    }
}

/* Prefetches the bias and the old C, since nothing would hide their latency after the main loop. A large tile of C is
 * left out: it would not stay in the cache, and would delay the first stages. A generic kernel, which cannot defer its
 * loads of C, takes that as far as L2. */
DEVICE void prefetch_epilogue(const struct writer *writer, const struct tile *tile) {
    enum { ROWS = SWAP ? product::tile_q : product::tile_p, COLUMNS = SWAP ? product::tile_p : product::tile_q };
    enum { SECTOR = 32 / TYPE_BYTES(OUT_DTYPE), SECTORS = COLUMNS / SECTOR + 2 };
    const struct output *out = writer->out;
    const struct epilogue epilogue = epilogue_of(out);
    const int first_row = SWAP ? tile->q : tile->p, first_column = SWAP ? tile->p : tile->q;
    const int bytes = TYPE_BYTES(epilogue.dtype), is_small = !IS_GENERIC && ROWS * COLUMNS * bytes <= 16384;
    const int rows = is_small && reads_c(out, epilogue.beta) ? smaller(ROWS, out->m - first_row) : 0;
    const int thread = 32 * writer->warp.index + writer->warp.lane;
    if (out->partials)
        return;
    NO_UNROLL for (int i = thread; i < larger(rows, epilogue.bias) * SECTORS; i += 32 * product::warps) {
        const int column = smaller(first_column + smaller(i % SECTORS * SECTOR, COLUMNS - 1), out->n - 1);
        const i64 index = output_index(out, tile->work.batch, first_row + i / SECTORS, column);
        if (epilogue.bias && i < SECTORS)
            prefetch_to_l1((const u8 *)out->bias + (i64)column * bytes);
        if (i < rows * SECTORS)
            prefetch_to_l1((const u8 *)out->c + index * bytes);
    }
    if (IS_GENERIC && epilogue.beta && thread < smaller(ROWS, out->m - first_row)) {
        const u8 *row =
            (const u8 *)out->c + output_index(out, tile->work.batch, first_row + thread, first_column) * bytes;
        NO_UNROLL for (int at = 0; at < smaller(COLUMNS, out->n - first_column) * bytes; at += 64)
            prefetch_to_l2(row + at);
    }
}
