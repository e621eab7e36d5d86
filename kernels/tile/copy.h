/* Device code for GPUs: loaders, which bring an operand's tiles from global memory into the stages of a pipeline.
 *
 * A loader is a struct with a constant `passes`, and these functions:
 *   fetch_last(loader, thread, steps, last_k, stage)
 *       starts the last of `steps` tiles, the only one that K may cut short. It goes first, so the loop need not check;
 *   fetch_next(loader, thread, pass, exists, stage)
 *       starts a piece of the next tile, from the first on, or zeros;
 *   deposit(loader, thread, pass, stage)
 *       puts the piece in the stage, unless it went there by itself.
 * This file has the loader for strided and gathered rows; decode.h and mx_copy.h have others.
 *
 * Compile-time inputs: none. */
#pragma once

#include "kernels/tile/layout.h"
#include "kernels/tile/scheduler.h"

/* The part of an operand that a work item reads: `rows` of M or N, and K from `first_k`. */
struct tile_origin {
    int batch, first_row, rows, first_k, end_k;
};

template <class Tile> DEVICE struct tile_origin find_origin(const struct output *out, struct work work) {
    const int first_row = (Tile::side == SIDE_A ? work.tile_m : work.tile_n) * Tile::rows;
    return {work.batch, first_row, smaller((Tile::side == SIDE_A ? out->m : out->n) - first_row, Tile::rows),
            work.first_step * Tile::depth, out->k};
}

template <class Tile> struct row_loader {
    static constexpr int passes = Tile::passes;
    const u8 *next;
    i64 advance;        /* From one tile to the next along K. */
    u32 wave;           /* Its index in the workgroup. */
    u32 offset[passes]; /* Of this thread's pieces, from `next`. */
    chunk held[passes]; /* Those pieces, while they wait in registers. */
};

/* For a K-major tile whose rows may lie anywhere within 2 GiB of `base`. `row_offset(row)` gives bytes, or OUTSIDE. */
template <class Tile, class RowOffset>
DEVICE void aim_at_rows(row_loader<Tile> *loader, struct wave_coordinates wave, const u8 *base, RowOffset row_offset) {
    loader->wave = wave.index;
    loader->next = base;
    loader->advance = Tile::line_bytes;
    UNROLL for (int pass = 0; pass < Tile::passes; pass++) {
        const u32 row = row_offset(piece_spot<Tile>(wave.thread, pass).outer);
        loader->offset[pass] = row + source_byte<Tile>(find_piece<Tile>(wave.thread, pass)); /* OUTSIDE stays so. */
    }
}

template <class Tile> DEVICE i64 bytes_of(i64 elements) {
    return Tile::bits % 8 ? elements / 8 * Tile::bits : elements * (Tile::bits / 8);
}

template <class Tile>
DEVICE void aim_loader(row_loader<Tile> *loader, struct wave_coordinates wave, struct strided_matrix matrix,
                       const struct scales *, struct tile_origin origin) {
    constexpr int along = Tile::preshuffled ? PRESHUFFLED_ROWS : 1; /* How far apart a row's chunks lie, in chunks. */
    const i64 k = (i64)origin.first_k * along, row_bytes = bytes_of<Tile>(matrix.row_stride);
    const i64 within =
        Tile::k_major ? origin.first_row * matrix.row_stride + k : k * matrix.row_stride + origin.first_row;
    loader->wave = wave.index;
    loader->next = (const u8 *)matrix.data + bytes_of<Tile>(origin.batch * matrix.batch_stride + within);
    loader->advance = Tile::k_major ? Tile::line_bytes * along : Tile::depth * row_bytes;
    UNROLL for (int pass = 0; pass < Tile::passes; pass++) {
        const struct operand_spot spot = piece_spot<Tile>(wave.thread, pass);
        const struct piece piece = find_piece<Tile>(wave.thread, pass);
        const u32 panel = Tile::k_major ? 0 : (piece.own_line + piece.more_lines) / Tile::depth;
        const u32 offset = Tile::preshuffled ? (u32)preshuffled_offset(row_bytes, spot.outer, piece.byte)
                                             : (Tile::k_major ? spot.outer : spot.k) * (u32)row_bytes +
                                                   panel * Tile::line_bytes + source_byte<Tile>(piece);
        loader->offset[pass] = spot.outer < (u32)origin.rows ? offset : OUTSIDE;
    }
}

/* A direct copy goes all the way to `stage`, and any other as far as a register. */
template <class Tile>
DEVICE void fetch_piece(row_loader<Tile> *loader, u32 thread, int pass, struct window window, u32 offset, u8 *stage) {
    if constexpr (Tile::direct)
        copy_window<Tile::piece_bytes>(window, offset, stage + loader->wave * ARCH_WAVE * Tile::piece_bytes,
                                       thread % ARCH_WAVE, Tile::start + pass * Tile::threads * Tile::piece_bytes);
    else if constexpr (Tile::register_stages > 0)
        loader->held[pass] = load_ahead<Tile::in_registers>(window, offset);
    else
        loader->held[pass] = load_window<Tile::piece_bytes>(window, offset);
}

template <class Tile> DEVICE void fetch_last(row_loader<Tile> *loader, u32 thread, int steps, u32 last_k, u8 *stage) {
    const struct window window = open_window(loader->next + (steps - 1) * loader->advance, true);
    UNROLL for (int pass = 0; pass < Tile::passes; pass++)
        fetch_piece(loader, thread, pass, window,
                    piece_spot<Tile>(thread, pass).k < last_k ? loader->offset[pass] : OUTSIDE, stage);
}

template <class Tile> DEVICE void fetch_next(row_loader<Tile> *loader, u32 thread, int pass, bool exists, u8 *stage) {
    fetch_piece(loader, thread, pass, open_window(loader->next, exists), loader->offset[pass], stage);
    if (pass == Tile::passes - 1)
        loader->next += loader->advance;
}

/* Stores one of a thread's `pieces` in a stage. The last pass may have more threads than the tile has room for. */
template <class Tile> DEVICE void store_piece(const chunk *pieces, u32 thread, int pass, u8 *stage) {
    const struct piece piece = piece_in_stage<Tile>(thread, pass);
    const u32 line = piece.own_line + piece.more_lines % SWIZZLE_LINES;
    const u32 own = line * Tile::pitch + (piece.byte ^ swizzle<Tile>(line));
    const u32 constant = Tile::start + piece.more_lines / SWIZZLE_LINES * SWIZZLE_LINES * Tile::pitch;
    const bool is_whole = (pass + 1) * Tile::threads * Tile::piece_bytes <= Tile::lines * Tile::line_bytes;
    if (pass % 2 == 0 && pass + 1 < Tile::passes && Tile::piece_bytes == 16)
        wait_for_load(pieces[pass + 1]);
    if (is_whole || piece.own_line + piece.more_lines < Tile::lines)
        store_shared<Tile::piece_bytes>(stage + own + constant, pieces[pass]);
}

template <class Tile> DEVICE void deposit(row_loader<Tile> *loader, u32 thread, int pass, u8 *stage) {
    if constexpr (!Tile::direct)
        store_piece<Tile>(loader->held, thread, pass, stage);
}

/* Asks the cache for the first `count` tiles that will be fetched. It may come before wait_for_previous_kernel(). */
template <class Tile>
DEVICE void prefetch_tiles(const row_loader<Tile> *loader, u32 thread, int count, int steps, u32 last_k) {
    NO_UNROLL for (int turn = 0; turn < smaller(count, steps); turn++) {
        const struct window window = open_window(loader->next + (turn ? turn - 1 : steps - 1) * loader->advance, true);
        UNROLL for (int pass = 0; pass < Tile::passes; pass++) {
            if (turn > 0 || piece_spot<Tile>(thread, pass).k < last_k)
                prefetch_window(window, loader->offset[pass]);
        }
    }
}

/* Two loaders as one, such as those of A and B. */
template <class First, class Second> struct loader_pair {
    static constexpr int passes = First::passes + Second::passes;
    First first;
    Second second;
};

/* The words of scales that follow a tile in its stage, as a tile with one line for each. */
template <class Tile> struct scale_tile : Tile {
    static constexpr int start = Tile::scales_start, passes = Tile::scale_passes, lines = passes * Tile::threads;
    static constexpr int k_major = 1, swizzled = 0, preshuffled = 0;
    static constexpr int bits = 32, piece_bytes = 4, line_bytes = 4, pitch = 4;
};

template <class Tile> struct scaled_rows_loader : loader_pair<row_loader<Tile>, row_loader<scale_tile<Tile>>> {};

template <class Tile>
DEVICE void prefetch_tiles(const scaled_rows_loader<Tile> *loader, u32 thread, int count, int steps, u32 last_k) {
    prefetch_tiles(&loader->first, thread, count, steps, last_k);
}

template <class First, class Second>
DEVICE void fetch_last(loader_pair<First, Second> *pair, u32 thread, int steps, u32 last_k, u8 *stage) {
    fetch_last(&pair->first, thread, steps, last_k, stage);
    fetch_last(&pair->second, thread, steps, last_k, stage);
}

template <class First, class Second>
DEVICE void fetch_next(loader_pair<First, Second> *pair, u32 thread, int pass, bool exists, u8 *stage) {
    if (pass < First::passes)
        fetch_next(&pair->first, thread, pass, exists, stage);
    else
        fetch_next(&pair->second, thread, pass - First::passes, exists, stage);
}

template <class First, class Second>
DEVICE void deposit(loader_pair<First, Second> *pair, u32 thread, int pass, u8 *stage) {
    if (pass < First::passes)
        deposit(&pair->first, thread, pass, stage);
    else
        deposit(&pair->second, thread, pass - First::passes, stage);
}
