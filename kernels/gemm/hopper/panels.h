/* Device code: pieces of a C with aligned rows, which pass through panels of 16 x 64 that are swizzled like the
 * operands. With SWAP, a warp holds 16 columns of each of its warpgroup's four panels, and moves one of them to or from
 * C. */
#ifndef RK_HOPPER_PANELS_H
#define RK_HOPPER_PANELS_H

#include "kernels/gemm/hopper/pairs.h"

enum { STORE_STEPS = 1 };

/* Where this warp's panel of a piece lies in C, and how much of it lies in the tile. */
struct window {
    struct corner at;
    int rows, columns;
};

DEVICE int piece_units(int piece) {
    return smaller(8, STRIP_UNITS - piece % STRIP_PIECES * 8);
}

DEVICE struct window find_window(const struct role *role, const struct tile *tile, int piece) {
    const int shift = SWAP ? role->warp % 4 * 16 : 0, units = piece_units(piece);
    const int p = strip_row(role, piece / STRIP_PIECES) - shift, q = piece % STRIP_PIECES * 64 + shift;
    const int p_left = TILE_P < 64 * STRIPS * WARPGROUPS ? TILE_P - p : 64,
              q_left = units == 8 ? 64 : 8 * units - shift;
    const struct window plain = {{tile->q + q, tile->p + p, tile->work.batch}, p_left, q_left};
    const struct window swapped = {{tile->p + p, tile->q + q, tile->work.batch}, q_left, p_left};
    return SWAP ? swapped : plain;
}

/* The address that this lane gives for the four matrices of `unit` and the next. */
DEVICE u32 matrix_row(const struct role *role, int turn, int unit) {
    const int lane = role->lane, member = role->warp % 4;
    const int row = SWAP ? 8 * unit - 16 * member + lane / 16 * 8 + lane % 8 : lane % 16;
    const int index = SWAP ? 2 * member + lane / 8 % 2 : unit + lane / 16;
    return role->base + panel_offset(role, turn) + row * 128 + (index ^ lane % 8) * 16;
}

/* A panel is four chunks for each lane, in rows `4 i + lane / 8`. */
DEVICE chunk *chunk_in_panel(const struct role *role, int turn, int i) {
    const int row = 4 * i + role->lane / 8;
    return (chunk *)(role->shared + panel_offset(role, turn) + row * 128 + (role->lane ^ row) % 8 * 16);
}

DEVICE int is_in_c(const struct role *role, struct window window, int i) {
    const struct gemm_arguments *gemm = &role->args->gemm;
    return 4 * i + role->lane / 8 < smaller(window.rows, gemm->m - window.at.row) &&
           role->lane % 8 * 8 < smaller(window.columns, gemm->n - window.at.column);
}

DEVICE chunk *chunk_in_c(const struct role *role, struct corner at, int i) {
    const struct gemm_arguments *gemm = &role->args->gemm;
    const i64 first = output_index(gemm, at.batch, at.row + role->lane / 8, at.column + role->lane % 8 * 8);
    return (chunk *)((u16 *)gemm->c + first + 4 * i * gemm->ldc);
}

/* The copy engine takes a panel that the tile fills. */
DEVICE void store_piece(const struct role *role, const struct tile *tile, int piece, int step,
                        u32 (*pairs)[STRIP_PAIRS], int *turn) {
    const struct window window = find_window(role, tile, piece);
    (void)step;
    claim_panel(role);
    UNROLL for (int unit = 0; unit < piece_units(piece); unit += 2)
        write_matrices(SWAP, matrix_row(role, *turn, unit), &pairs[piece / STRIP_PIECES][first_pair(piece) + 2 * unit]);
    publish_to_copy_engine();
    wait_for_panel_users(role);
    if (window.rows < 16 || window.columns < 64) {
        UNROLL for (int i = 0; i < 4; i++) {
            const chunk eight = *chunk_in_panel(role, *turn, i);
            if (is_in_c(role, window, i))
                *chunk_in_c(role, window.at, i) = eight;
        }
    } else if (elect_one_lane()) {
        store_box(&role->args->c, window.at, role->base + panel_offset(role, *turn));
    }
    pass_panel(role, turn);
}

/* Starts to copy what C holds of a piece into the panel. */
DEVICE void fetch_piece(const struct role *role, const struct tile *tile, int piece, int turn) {
    const struct window window = find_window(role, tile, piece);
    claim_panel(role);
    UNROLL for (int i = 0; i < 4; i++) {
        const int exists = reads_c(&role->args->gemm, BETA) && is_in_c(role, window, i);
        gather_chunk(shared_address(chunk_in_panel(role, turn, i)),
                     exists ? chunk_in_c(role, window.at, i) : role->args->gemm.c, exists);
    }
}

DEVICE void load_piece(const struct role *role, const struct tile *, int piece, u32 (*pairs)[STRIP_PAIRS], int turn) {
    wait_for_chunks();
    wait_for_panel_users(role);
    UNROLL for (int unit = 0; unit < piece_units(piece); unit += 2)
        read_matrices(SWAP, matrix_row(role, turn, unit), &pairs[piece / STRIP_PIECES][first_pair(piece) + 2 * unit]);
}

#endif
