/* Device code for Hopper: pieces of a C with aligned rows, which pass through panels of 16 x 64 that are swizzled like
 * the operands. With SWAP, a warp holds 16 columns of each of its warpgroup's four panels, and moves one of them to or
 * from C.
 *
 * Compile-time inputs: product, SWAP, BETA. */
#pragma once

#include "kernels/epilogue/hopper/packed.h"

enum { STORE_STEPS = 1 };

/* Where this warp's panel of a piece lies in C, and how much of it lies in the tile. */
struct panel_window {
    struct corner at;
    int rows, columns;
    u32 first_row, first_column; /* Above 0 where the start is a neighbour's. */
};

DEVICE int piece_fragments(int piece) {
    return smaller(8, STRIP_FRAGMENTS - piece % STRIP_PIECES * 8);
}

DEVICE struct panel_window find_window(const struct writer *writer, const struct tile *tile, int piece) {
    const int shift = SWAP ? writer->warp.index % 4 * 16 : 0, fragments = piece_fragments(piece);
    const int p = strip_row<product>(writer->warp.index, piece / STRIP_PIECES) - shift,
              q = piece % STRIP_PIECES * 64 + shift;
    const int p_left = product::tile_p < 64 * STRIPS * product::warpgroups ? product::tile_p - p : 64,
              q_left = fragments == 8 ? 64 : 8 * fragments - shift;
    const u32 own_p = IS_GENERIC && tile->is_masked ? larger(tile->own_p - tile->p - p, 0) : 0,
              own_q = IS_GENERIC && tile->is_masked ? larger(tile->own_q - tile->q - q, 0) : 0;
    const struct panel_window plain = {{tile->q + q, tile->p + p, tile->work.batch}, p_left, q_left, own_p, own_q};
    const struct panel_window swapped = {{tile->p + p, tile->q + q, tile->work.batch}, q_left, p_left, own_q, own_p};
    return SWAP ? swapped : plain;
}

/* The address that this lane gives for the four matrices of `fragment` and the next. */
DEVICE u32 matrix_row(const struct writer *writer, int turn, int fragment) {
    const int lane = writer->warp.lane, member = writer->warp.index % 4;
    const int row = SWAP ? 8 * fragment - 16 * member + lane / 16 * 8 + lane % 8 : lane % 16;
    const int index = SWAP ? 2 * member + lane / 8 % 2 : fragment + lane / 16;
    return writer->base + panel_offset(writer, turn) + row * 128 + (index ^ lane % 8) * 16;
}

/* A panel is four chunks for each lane, in rows `4 i + lane / 8`. */
DEVICE chunk *chunk_in_panel(const struct writer *writer, int turn, int i) {
    const int row = 4 * i + writer->warp.lane / 8;
    return (chunk *)(writer->shared + panel_offset(writer, turn) + row * 128 + (writer->warp.lane ^ row) % 8 * 16);
}

DEVICE int is_in_c(const struct writer *writer, struct panel_window window, int i) {
    const struct output *out = writer->out;
    const int row = 4 * i + writer->warp.lane / 8, column = writer->warp.lane % 8 * 8;
    return row < smaller(window.rows, out->m - window.at.row) &&
           column < smaller(window.columns, out->n - window.at.column) && (u32)row >= window.first_row &&
           (u32)column >= window.first_column;
}

DEVICE chunk *chunk_in_c(const struct writer *writer, struct corner at, int i) {
    const struct output *out = writer->out;
    const i64 first =
        output_index(out, at.batch, at.row + writer->warp.lane / 8, at.column + writer->warp.lane % 8 * 8);
    return (chunk *)((u16 *)out->c + first + 4 * i * out->ldc);
}

/* TMA takes a panel that the tile fills. */
DEVICE void store_piece(const struct writer *writer, const struct tile *tile, int piece, int step,
                        u32 (*pairs)[STRIP_PAIRS], int *turn) {
    const struct panel_window window = find_window(writer, tile, piece);
    (void)step;
    claim_panel(writer);
    UNROLL for (int fragment = 0; fragment < piece_fragments(piece); fragment += 2) {
        write_matrices(SWAP, matrix_row(writer, *turn, fragment),
                       &pairs[piece / STRIP_PIECES][first_pair(piece) + 2 * fragment]);
    }
    publish_to_tma();
    wait_for_panel_users(writer);
    if (window.rows < 16 || window.columns < 64 || window.first_row > 0 || window.first_column > 0) {
        UNROLL for (int i = 0; i < 4; i++) {
            const chunk eight = *chunk_in_panel(writer, *turn, i);
            if (is_in_c(writer, window, i))
                *chunk_in_c(writer, window.at, i) = eight;
        }
    } else if (elect_one_lane()) {
        store_box(writer->map, window.at, writer->base + panel_offset(writer, *turn));
    }
    pass_panel(writer, turn);
}

/* Starts to copy what C holds of a piece into the panel. */
DEVICE void fetch_piece(const struct writer *writer, const struct tile *tile, int piece, int turn) {
    const struct panel_window window = find_window(writer, tile, piece);
    claim_panel(writer);
    UNROLL for (int i = 0; i < 4; i++) {
        const int exists = reads_c(writer->out, BETA) && is_in_c(writer, window, i);
        gather_chunk(shared_address(chunk_in_panel(writer, turn, i)),
                     exists ? chunk_in_c(writer, window.at, i) : writer->out->c, exists);
    }
}

DEVICE void load_piece(const struct writer *writer, const struct tile *, int piece, u32 (*pairs)[STRIP_PAIRS],
                       int turn) {
    wait_for_chunks();
    wait_for_panel_users(writer);
    UNROLL for (int fragment = 0; fragment < piece_fragments(piece); fragment += 2) {
        read_matrices(SWAP, matrix_row(writer, turn, fragment),
                      &pairs[piece / STRIP_PIECES][first_pair(piece) + 2 * fragment]);
    }
}
