/* Device code: a warp's finished 16-bit outputs, two to a register, in the order of its accumulators. With beta, the
 * same registers first hold what C held. They are handled in pieces, each as much as fills a panel of shared memory. */
#ifndef RK_HOPPER_PAIRS_H
#define RK_HOPPER_PAIRS_H

#include "kernels/gemm/epilogue.h"
#include "kernels/gemm/hopper/roles.h"

/* A piece is eight units of a strip, or, where C's rows are not aligned, its upper or lower eight rows. */
enum {
    STRIP_PIECES = ALIGNED_C ? (STRIP_UNITS + 7) / 8 : 2,
    PIECES = STRIPS * STRIP_PIECES,
    STRIP_PAIRS = (STRIP_UNITS + 1) / 2 * 4 /* Matrices are moved four at a time. */
};

DEVICE int first_pair(int piece) {
    return piece % STRIP_PIECES * (ALIGNED_C ? 16 : 1);
}

DEVICE int is_in_piece(int pair, int piece) {
    return (ALIGNED_C ? pair / 16 : pair % 2) == piece % STRIP_PIECES;
}

/* Where element `i` of one of this lane's pairs lies in C, or would lie. */
DEVICE struct corner element_of(const struct role *role, const struct tile *tile, int strip, int pair, int i) {
    const int p = tile->p + strip_row(role, strip) + role->lane / 4 + pair % 2 * 8;
    const int q = tile->q + role->lane % 4 * 2 + pair / 2 * 8 + i;
    const struct corner at = {SWAP ? p : q, SWAP ? q : p, tile->work.batch};
    return at;
}

/* Past C's edge it takes the last column's bias, for values that are never stored. */
DEVICE void finish_piece(const struct role *role, const struct tile *tile, int piece, float (*sums)[TILE_Q / 2],
                         u32 (*pairs)[STRIP_PAIRS]) {
    const struct gemm_arguments *gemm = &role->args->gemm;
    const struct epilogue epilogue = {OUT_DTYPE, BETA, BIAS, ACTIVATION};
    const int strip = piece / STRIP_PIECES;
    UNROLL for (int pair = 0; pair < 2 * STRIP_UNITS; pair++) {
        if (!is_in_piece(pair, piece))
            continue;
        float values[2];
        UNROLL for (int i = 0; i < 2; i++) {
            const int column = smaller(element_of(role, tile, strip, pair, i).column, gemm->n - 1);
            float value = (float)gemm->alpha * sums[strip][2 * pair + i];
            if (BETA)
                value += (float)gemm->beta * half_to_float(OUT_DTYPE, (u16)(pairs[strip][pair] >> 16 * i));
            values[i] = bias_and_activate(gemm, epilogue, column, value);
        }
        pairs[strip][pair] = pack_halves(OUT_DTYPE, values[0], values[1]);
    }
}

/* The same role, for code whose addresses must not be computed any sooner: there are no registers for them. */
DEVICE struct role role_in_place(const struct role *role) {
    struct role same = *role;
    same.lane = unforeseen(role->lane);
    return same;
}

DEVICE int panels_overlay_ring(const struct role *role) {
    return !DEFER && role->args->output_offset == HOPPER_RING_OFFSET;
}

/* Every consumer calls this between the main loop and its first use of a panel. */
DEVICE void wait_for_ring_readers(const struct role *role) {
    if (PANELS && panels_overlay_ring(role))
        partial_barrier(32 * CONSUMER_WARPS);
}

/* A warp has one panel, or two that it takes in turn. */
DEVICE int panel_offset(const struct role *role, int turn) {
    return role->args->output_offset + (turn * CONSUMER_WARPS + role->warp) * PANEL_BYTES;
}

DEVICE void wait_for_panel_users(const struct role *role) {
    if (TEAM_WARPS > 1)
        warpgroup_barrier(role->warp / 4);
    else
        __syncwarp();
}

DEVICE int has_two_panels(const struct role *role) {
    return PANELS > 1 || panels_overlay_ring(role);
}

/* Waits until nobody reads the panel whose turn it is. */
DEVICE void claim_panel(const struct role *role) {
    wait_for_stores(has_two_panels(role));
    wait_for_panel_users(role);
}

/* Follows the stores that read a panel. */
DEVICE void pass_panel(const struct role *role, int *turn) {
    commit_stores();
    *turn = has_two_panels(role) && !*turn;
}

#endif
