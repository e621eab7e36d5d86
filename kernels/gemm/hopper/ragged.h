/* Device code: pieces of a C whose rows are not aligned. Each of a piece's eight rows is staged with the misalignment
 * that it has in C, so that the copy engine can take all but its two ends. */
#ifndef RK_HOPPER_RAGGED_H
#define RK_HOPPER_RAGGED_H

#include "kernels/gemm/hopper/pairs.h"

/* A piece is stored in short steps, of which all but the last fill the panel. */
enum { FILL_STEPS = 2, STORE_STEPS = FILL_STEPS + 1 };

/* Four lanes share a row of `count` elements, which goes from `line` to `out`. */
DEVICE void send_row(const struct role *role, u16 *out, const u16 *line, int count) {
    const int first = role->lane % 4;
    const int head = smaller((16 - (int)((u64)out % 16)) % 16 / 2, count), tail = head + (count - head) / 8 * 8;
    publish_to_copy_engine();
    __syncwarp();
    if (first == 0 && tail > head)
        store_bytes(out + head, shared_address(line + head), 2 * (tail - head));
    UNROLL for (int i = first; i < first + 8; i += 4) {
        if (i < head)
            out[i] = line[i];
        if (tail + i < count)
            out[tail + i] = line[tail + i];
    }
}

DEVICE void store_piece(const struct role *role, const struct tile *tile, int piece, int step,
                        u32 (*pairs)[STRIP_PAIRS], int *turn) {
    const struct gemm_arguments *gemm = &role->args->gemm;
    const int strip = piece / STRIP_PIECES, row = element_of(role, tile, strip, first_pair(piece), 0).row;
    u16 *out = (u16 *)gemm->c + output_index(gemm, tile->work.batch, row, tile->q);
    u16 *line =
        (u16 *)(role->shared + panel_offset(role, *turn) + role->lane / 4 * (PANEL_BYTES / 8) + (u32)(u64)out % 16);
    if (step == 0)
        claim_panel(role);
    UNROLL for (int unit = 0; unit < STRIP_UNITS; unit++) {
        const u32 pair = pairs[strip][first_pair(piece) + 2 * unit];
        if (unit * FILL_STEPS / STRIP_UNITS != step)
            continue;
        line[8 * unit + role->lane % 4 * 2] = (u16)pair;
        line[8 * unit + role->lane % 4 * 2 + 1] = (u16)(pair >> 16);
    }
    if (step < FILL_STEPS)
        return;
    const int exists = row - tile->p < TILE_P && row < gemm->m;
    send_row(role, out, line, exists ? larger(smaller(TILE_Q, gemm->n - tile->q), 0) : 0);
    pass_panel(role, turn);
}

/* What C holds goes straight to the registers. */
DEVICE void fetch_piece(const struct role *, const struct tile *, int, int) {
}

DEVICE void load_piece(const struct role *role, const struct tile *tile, int piece, u32 (*pairs)[STRIP_PAIRS], int) {
    const struct gemm_arguments *gemm = &role->args->gemm;
    const int strip = piece / STRIP_PIECES;
    const struct corner first = element_of(role, tile, strip, first_pair(piece), 0);
    const u16 *from = (const u16 *)gemm->c + output_index(gemm, first.batch, first.row, first.column);
    const int count = reads_c(gemm, BETA) && first.row < gemm->m ? gemm->n - first.column : 0;
    UNROLL for (int unit = 0; unit < STRIP_UNITS; unit++) {
        const u32 low = 8 * unit < count ? from[8 * unit] : 0, high = 8 * unit + 1 < count ? from[8 * unit + 1] : 0;
        pairs[strip][first_pair(piece) + 2 * unit] = low | high << 16;
    }
}

#endif
