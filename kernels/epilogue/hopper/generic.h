/* Device code for Hopper: the stores of a generic kernel. A warp takes its sums a part at a time, in a loop, so that
 * the code for all epilogues stands only once. Aligned 16-bit outputs of a wide tile are staged as a tuned kernel's
 * are. Any others go through a panel of sums, which is stored as a slab.
 *
 * Compile-time inputs: product, DTYPE, SWAP, PANELS, PANEL_BYTES. */
#pragma once

#include "kernels/epilogue/hopper/staged.h"
#include "kernels/epilogue/store_slab.h"

/* A part is a strip's 16 rows of P and so many of Q. Its sums fill the room of all the warp's panels. */
enum {
    PART_Q = PANELS * PANEL_BYTES / 16 / sizeof(float),
    STRIP_PARTS = product::tile_q / PART_Q,
    MAY_STAGE = PANELS == 2
};

/* Its rows are those of C. */
struct panel {
    static constexpr int rows = SWAP ? PART_Q : 16, row_runs = (SWAP ? 16 : PART_Q) / 4, sweep = 32 / row_runs;
    float *sums;
    int run, first_row, end_row;
};

/* Swizzled, so that the elements of a fragment fall in different banks. */
DEVICE float *place_in_panel(struct panel slab, u32 row, u32 column) {
    enum { LINE = panel::row_runs < 16 ? 32 : 64 };
    const u32 index = row * panel::row_runs * 4 + column;
    return slab.sums + (index ^ index / LINE % 4 * 8);
}

DEVICE float slab_sum(struct panel slab, u32 row, u32 column) {
    return *place_in_panel(slab, row, column);
}

DEVICE real4 slab_run(struct panel slab, u32 row, u32 column) {
    return *(const real4 *)place_in_panel(slab, row, column);
}

DEVICE void fill_panel(struct panel slab, u32 lane, const float *sums) {
    struct __attribute__((aligned(8))) pair {
        float first, second;
    };
    UNROLL for (int i = 0; i < PART_Q / 2; i += 2) {
        const u32 p = lane / 4 + i / 2 % 2 * 8, q = i / 4 * 8 + lane % 4 * 2;
        if (SWAP) {
            *place_in_panel(slab, q, p) = sums[i];
            *place_in_panel(slab, q + 1, p) = sums[i + 1];
        } else {
            *(struct pair *)place_in_panel(slab, p, q) = {sums[i], sums[i + 1]};
        }
    }
}

/* `part` is placed as a tile whose first strip starts with these sums. */
DEVICE void store_through_panel(const struct writer *writer, const struct tile *part, const float *sums) {
    const u32 lane = writer->warp.lane;
    const int p = part->p + strip_row<product>(writer->warp.index, 0), row = SWAP ? part->q : p;
    const int first_row = (int)(lane / panel::row_runs),
              left_out = larger((SWAP ? part->own_q : part->own_p) - row - first_row, 0);
    const struct panel slab = {
        (float *)(writer->shared + writer->staging_offset + writer->warp.index * PANELS * PANEL_BYTES),
        (int)(lane % panel::row_runs), first_row + (left_out + panel::sweep - 1) / panel::sweep * panel::sweep,
        smaller(panel::rows, writer->out->m - row)};
    __syncwarp();
    fill_panel(slab, lane, sums);
    __syncwarp();
    store_slab(slab, {writer->out, writer->grid, part->work, row, SWAP ? p : part->q,
                      (u32)(SWAP ? part->own_p : part->own_q)});
}

DEVICE void store_parts(const struct writer *given, const struct tile *tile, float_strip *sums, int *turn) {
    const struct output *out = given->out;
    const bool stages = MAY_STAGE && !out->partials && has_aligned_rows(out) && TYPE_BYTES(epilogue_of(out).dtype) == 2;
    /* The usual epilogues are spelt out, since the loop's branches take as long as its stores. */
    const struct epilogue wanted = epilogue_of(out);
    const struct epilogue usual = {TYPE_BYTES(DTYPE) == 2 ? DTYPE : wanted.dtype, 0, wanted.bias,
                                   wanted.activation ? ACTIVATION_RELU : ACTIVATION_NONE};
    if (stages && wanted.dtype == usual.dtype && !wanted.beta && wanted.activation == usual.activation &&
        !tile->is_masked) {
        struct tile whole = *tile;
        whole.is_masked = false; /* As a constant. */
        return stage_tile(given, usual, &whole, sums, turn);
    }
    NO_UNROLL for (int index = 0; index < STRIPS * STRIP_PARTS; index++) {
        const struct writer writer = writer_in_place(given);
        if (strip_row<product>(writer.warp.index, index / STRIP_PARTS) >= product::tile_p)
            break;
        struct tile part = *tile;
        part.p += index / STRIP_PARTS * 64;
        part.q += index % STRIP_PARTS * PART_Q;
        /* Registers can only be named by constants. */
        float_strip held[1];
        UNROLL for (int constant = 0; constant < STRIPS * STRIP_PARTS; constant++) {
            const float *from = sums[constant / STRIP_PARTS] + constant % STRIP_PARTS * PART_Q / 2;
            UNROLL for (int i = 0; i < PART_Q / 2; i++) held[0][i] =
                constant == 0 || constant == index ? from[i] : held[0][i];
        }
        if (stages)
            stage_piece(&writer, epilogue_of(out), &part, 0, held, turn);
        else
            store_through_panel(&writer, &part, held[0]);
    }
}
