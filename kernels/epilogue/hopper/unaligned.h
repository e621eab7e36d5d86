/* Device code for Hopper: pieces of a C whose rows are not aligned. Each of a piece's eight rows is staged with the
 * misalignment that it has in C, so that TMA can take all but its two ends.
 *
 * Compile-time inputs: product, PANEL_BYTES, BETA. */
#pragma once

#include "kernels/epilogue/hopper/packed.h"

/* A piece is stored in short steps, of which all but the last fill the panel. */
enum { FILL_STEPS = 2, STORE_STEPS = FILL_STEPS + 1 };

/* Four lanes share a row of `count` elements, which goes from `line` to `to`. */
DEVICE void send_row(const struct writer *writer, u16 *to, const u16 *line, int count) {
    const int first = writer->warp.lane % 4;
    const int head = smaller((16 - (int)((u64)to % 16)) % 16 / 2, count), tail = head + (count - head) / 8 * 8;
    publish_to_tma();
    __syncwarp();
    if (first == 0 && tail > head)
        store_bytes(to + head, shared_address(line + head), 2 * (tail - head));
    UNROLL for (int i = first; i < first + 8; i += 4) {
        if (i < head)
            to[i] = line[i];
        if (tail + i < count)
            to[tail + i] = line[tail + i];
    }
}

DEVICE void store_piece(const struct writer *writer, const struct tile *tile, int piece, int step,
                        u32 (*pairs)[STRIP_PAIRS], int *turn) {
    const struct output *out = writer->out;
    const int strip = piece / STRIP_PIECES, row = element_of(writer, tile, strip, first_pair(piece), 0).row;
    u16 *to = (u16 *)out->c + output_index(out, tile->work.batch, row, tile->q);
    u16 *line = (u16 *)(writer->shared + panel_offset(writer, *turn) + writer->warp.lane / 4 * (PANEL_BYTES / 8) +
                        (u32)(u64)to % 16);
    if (step == 0)
        claim_panel(writer);
    UNROLL for (int fragment = 0; fragment < STRIP_FRAGMENTS; fragment++) {
        const u32 pair = pairs[strip][first_pair(piece) + 2 * fragment];
        if (fragment * FILL_STEPS / STRIP_FRAGMENTS != step)
            continue;
        line[8 * fragment + writer->warp.lane % 4 * 2] = (u16)pair;
        line[8 * fragment + writer->warp.lane % 4 * 2 + 1] = (u16)(pair >> 16);
    }
    if (step < FILL_STEPS)
        return;
    const int exists = row - tile->p < product::tile_p && row < out->m;
    send_row(writer, to, line, exists ? larger(smaller(product::tile_q, out->n - tile->q), 0) : 0);
    pass_panel(writer, turn);
}

/* What C holds goes straight to the registers. */
DEVICE void fetch_piece(const struct writer *, const struct tile *, int, int) {
}

DEVICE void load_piece(const struct writer *writer, const struct tile *tile, int piece, u32 (*pairs)[STRIP_PAIRS],
                       int) {
    const struct output *out = writer->out;
    const int strip = piece / STRIP_PIECES;
    const struct corner first = element_of(writer, tile, strip, first_pair(piece), 0);
    const u16 *from = (const u16 *)out->c + output_index(out, first.batch, first.row, first.column);
    const int count = reads_c(out, BETA) && first.row < out->m ? out->n - first.column : 0;
    UNROLL for (int fragment = 0; fragment < STRIP_FRAGMENTS; fragment++) {
        const u32 low = 8 * fragment < count ? from[8 * fragment] : 0,
                  high = 8 * fragment + 1 < count ? from[8 * fragment + 1] : 0;
        pairs[strip][first_pair(piece) + 2 * fragment] = low | high << 16;
    }
}
