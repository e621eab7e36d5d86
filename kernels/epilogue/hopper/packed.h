/* Device code for Hopper: a warp's finished 16-bit outputs, two to a register, in the order of its accumulators. With
 * beta, the same registers first hold what C held. They are handled in pieces, each as much as fills a panel of shared
 * memory.
 *
 * Compile-time inputs: product, ALIGNED_C, SWAP, BETA, OUT_DTYPE, BIAS, DEFER, PANELS, PANEL_BYTES, TEAM_WARPS. */
#pragma once

#include "kernels/epilogue/hopper/writer.h"

/* A piece is eight fragments of a strip, or, where C's rows are not aligned, its upper or lower eight rows. */
enum {
    STRIP_PIECES = ALIGNED_C ? (STRIP_FRAGMENTS + 7) / 8 : 2,
    PIECES = STRIPS * STRIP_PIECES,
    STRIP_PAIRS = (STRIP_FRAGMENTS + 1) / 2 * 4 /* Matrices are moved four at a time. */
};

DEVICE int first_pair(int piece) {
    return piece % STRIP_PIECES * (ALIGNED_C ? 16 : 1);
}

DEVICE int is_in_piece(int pair, int piece) {
    return (ALIGNED_C ? pair / 16 : pair % 2) == piece % STRIP_PIECES;
}

/* Where element `i` of one of this lane's pairs lies in C, or would lie. */
DEVICE struct corner element_of(const struct writer *writer, const struct tile *tile, int strip, int pair, int i) {
    const int p = tile->p + strip_row<product>(writer->warp.index, strip) + writer->warp.lane / 4 + pair % 2 * 8;
    const int q = tile->q + writer->warp.lane % 4 * 2 + pair / 2 * 8 + i;
    return {SWAP ? p : q, SWAP ? q : p, tile->work.batch};
}

/* Past C's edge it takes the last column's bias, for values that are never stored. */
DEVICE void finish_piece(const struct writer *writer, const struct tile *tile, int piece, float_strip *sums,
                         u32 (*pairs)[STRIP_PAIRS]) {
    const struct output *out = writer->out;
    const int strip = piece / STRIP_PIECES;
    UNROLL for (int pair = 0; pair < 2 * STRIP_FRAGMENTS; pair++) {
        if (!is_in_piece(pair, piece))
            continue;
        float values[2] = {sums[strip][2 * pair], sums[strip][2 * pair + 1]}, old[2], bias[2];
        UNROLL for (int i = 0; i < 2; i++) {
            const int column = smaller(element_of(writer, tile, strip, pair, i).column, out->n - 1);
            old[i] = BETA ? half_to_float(OUT_DTYPE, (u16)(pairs[strip][pair] >> 16 * i)) : 0;
            bias[i] = BIAS ? load_element(OUT_DTYPE, out->bias, column) : 0;
        }
        finish_values(out, compiled_epilogue(), 2, values, old, bias);
        pairs[strip][pair] = pack_halves(OUT_DTYPE, values[0], values[1]);
    }
}

DEVICE int panels_overlay_stages(const struct writer *writer) {
    return !DEFER && writer->staging_offset == HOPPER_STAGES_OFFSET;
}

/* Every consumer calls this between the main loop and its first use of a panel. */
DEVICE void wait_for_stage_readers(const struct writer *writer) {
    if (PANELS && panels_overlay_stages(writer))
        partial_barrier(32 * product::warps);
}

/* A warp has one panel, or two that it takes in turn. */
DEVICE int panel_offset(const struct writer *writer, int turn) {
    return writer->staging_offset + (turn * product::warps + writer->warp.index) * PANEL_BYTES;
}

DEVICE void wait_for_panel_users(const struct writer *writer) {
    if (TEAM_WARPS > 1)
        warpgroup_barrier(writer->warp.index / 4);
    else
        __syncwarp();
}

DEVICE int has_two_panels(const struct writer *writer) {
    return PANELS > 1 || panels_overlay_stages(writer);
}

/* Waits until nobody reads the panel whose turn it is. */
DEVICE void claim_panel(const struct writer *writer) {
    wait_for_stores(has_two_panels(writer));
    wait_for_panel_users(writer);
}

/* Follows the stores that read a panel. */
DEVICE void pass_panel(const struct writer *writer, int *turn) {
    commit_stores();
    *turn = has_two_panels(writer) && !*turn;
}
