/* Device code for Hopper: a warp's finished 16-bit outputs, two to a register, in the order of its accumulators. With
 * beta, the same registers first hold what C held. They are handled in pieces, each as much as fills a panel of shared
 * memory.
 *
 * Compile-time inputs: product, ALIGNED_C, SWAP, DEFER, PANELS, PANEL_BYTES, TEAM_WARPS. */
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

/* Calls `body` with C's 16-bit type as a constant. */
template <class Body> DEVICE void with_half_type(struct epilogue epilogue, Body body) {
    if (epilogue.dtype == TYPE_BF16)
        body(TYPE_BF16);
    else
        body(TYPE_FP16);
}

/* `Count` pairs from the `first`. Past C's edge it takes the last column's bias, for values that are never stored. */
template <int Count>
DEVICE void finish_pairs(const struct writer *writer, struct epilogue epilogue, const struct tile *tile, int strip,
                         int first, const float *sums, u32 *pairs) {
    const struct output *out = writer->out;
    float values[2 * Count], old[2 * Count] = {}, bias[2 * Count] = {};
    UNROLL for (int i = 0; i < 2 * Count; i++) values[i] = sums[2 * first + i];
    if (epilogue.beta)
        with_half_type(epilogue, [&](int dtype) INLINED {
            UNROLL for (int i = 0; i < 2 * Count; i++) old[i] =
                half_to_float(dtype, (u16)(pairs[first + i / 2] >> i % 2 * 16));
        });
    if (epilogue.bias)
        with_half_type(epilogue, [&](int dtype) INLINED {
            UNROLL for (int i = 0; i < 2 * Count; i++) {
                const int column = element_of(writer, tile, strip, first + i / 2, i % 2).column;
                bias[i] = load_element(dtype, out->bias, smaller(column, out->n - 1));
            }
        });
    finish_values(out, epilogue, 2 * Count, values, old, bias);
    with_half_type(epilogue, [&](int dtype) INLINED {
        UNROLL for (int i = 0; i < Count; i++) pairs[first + i] = pack_halves(dtype, values[2 * i], values[2 * i + 1]);
    });
}

/* A generic kernel takes several pairs at once, which share its branches. */
DEVICE void finish_piece(const struct writer *writer, struct epilogue epilogue, const struct tile *tile, int piece,
                         float_strip *sums, u32 (*pairs)[STRIP_PAIRS]) {
    enum { TOGETHER = !IS_GENERIC || STRIP_FRAGMENTS % 8 ? 1 : product::warpgroups > 1 ? 16 : 4 };
    const int strip = piece / STRIP_PIECES;
    UNROLL for (int pair = 0; pair < 2 * STRIP_FRAGMENTS; pair += TOGETHER) {
        if (is_in_piece(pair, piece))
            finish_pairs<TOGETHER>(writer, epilogue, tile, strip, pair, sums[strip], pairs[strip]);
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
