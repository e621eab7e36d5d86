/* Device code: wide 16-bit tiles go out through each warp's own shared memory, from which the copy engine writes C
 * while the warp starts on its next tile. Aligned rows go in panels of 16 x 64, swizzled like the operands. */
#ifndef RK_HOPPER_STAGING_H
#define RK_HOPPER_STAGING_H

#include "kernels/gemm/epilogue.h"
#include "kernels/gemm/hopper/roles.h"

/* Two finished neighbours. Past C's edge they are those of the edge, which are never stored. */
DEVICE u32 finish_pair(const struct gemm_arguments *gemm, struct corner at, const float *sums) {
    float values[2];
    UNROLL for (int i = 0; i < 2; i++) {
        const int row = smaller(at.row, gemm->m - 1), column = smaller(at.column + i, gemm->n - 1);
        values[i] = finish(gemm, output_index(gemm, at.batch, row, column), column, sums[i]);
    }
    return pack_halves(OUT_DTYPE, values[0], values[1]);
}

DEVICE void fill_panel(const struct role *role, struct corner at, const float *sums, int units, u32 panel) {
    const int lane = role->lane;
    UNROLL for (int unit = 0; unit < units; unit += 2) {
        u32 pairs[4] = {0, 0, 0, 0};
        UNROLL for (int i = 0; i < 4 && unit + i / 2 < units; i++) {
            const struct corner pair = {at.column + 8 * (unit + i / 2) + lane % 4 * 2, at.row + i % 2 * 8 + lane / 4,
                                        at.batch};
            pairs[i] = finish_pair(&role->args->gemm, pair, sums + 4 * unit + 2 * i);
        }
        store_matrices(panel + lane % 16 * 128 + ((unit + lane / 16) ^ lane % 8) * 16, pairs);
    }
}

/* For the panels that the copy engine cannot take: those of which the tile fills only a part. */
DEVICE void copy_panel(const struct role *role, struct corner at, const u8 *panel, int rows, int columns) {
    const struct gemm_arguments *gemm = &role->args->gemm;
    const int lane = role->lane;
    u16 *out = (u16 *)gemm->c + output_index(gemm, at.batch, at.row, at.column);
    rows = smaller(rows, gemm->m - at.row);
    columns = smaller(columns, gemm->n - at.column);
    UNROLL for (int first = 0; first < 16; first += 4) {
        const int row = first + lane / 8, index = lane % 8;
        const chunk eight = *(const chunk *)(panel + row * 128 + (index ^ row % 8) * 16);
        if (row < rows && 8 * index < columns)
            *(chunk *)(out + row * gemm->ldc + 8 * index) = eight;
    }
}

DEVICE void stage_strip(const struct role *role, const struct tile *tile, const float *strip, int p, int *turn) {
    enum { COPY_ENGINE = TILE_P % 16 == 0 };
    UNROLL for (int first = 0; first < STRIP_UNITS; first += 8) {
        const int units = smaller(8, STRIP_UNITS - first);
        const int panel = role->args->output_offset + (role->warp * PANELS + *turn) * PANEL_BYTES;
        const struct corner at = {tile->q + 8 * first, tile->p + p, tile->work.batch};
        *turn = PANELS > 1 && !*turn;
        if (COPY_ENGINE)
            wait_for_stores(PANELS > 1);
        __syncwarp();
        fill_panel(role, at, strip + 4 * first, units, role->base + panel);
        if (COPY_ENGINE && units == 8) {
            publish_to_copy_engine();
            __syncwarp();
            if (role->lane == 0)
                store_box(&role->args->c, at, role->base + panel);
        } else {
            __syncwarp();
            copy_panel(role, at, role->shared + panel, TILE_P - p, 8 * units);
        }
        if (COPY_ENGINE)
            commit_stores();
    }
}

/* Rows that are not aligned go eight at a time. Each is staged with the misalignment that it has in C, so that the copy
 * engine can take all but its two ends. */
DEVICE void stage_ragged_strip(const struct role *role, const struct tile *tile, const float *strip, int p) {
    const struct gemm_arguments *gemm = &role->args->gemm;
    const int first = role->lane % 4;
    UNROLL for (int half = 0; half < 2; half++) {
        const int within = p + 8 * half + role->lane / 4, row = tile->p + within;
        u16 *out = (u16 *)gemm->c + output_index(gemm, tile->work.batch, row, tile->q);
        const int shift = (int)((u64)out % 16);
        const int offset =
            role->args->output_offset + role->warp * PANEL_BYTES + role->lane / 4 * (PANEL_BYTES / 8) + shift;
        u16 *line = (u16 *)(role->shared + offset);
        wait_for_stores(0);
        __syncwarp();
        UNROLL for (int unit = 0; unit < STRIP_UNITS; unit++) {
            const struct corner at = {tile->q + 8 * unit + 2 * first, row, tile->work.batch};
            const u32 pair = finish_pair(gemm, at, strip + 4 * unit + 2 * half);
            line[8 * unit + 2 * first] = (u16)pair;
            line[8 * unit + 2 * first + 1] = (u16)(pair >> 16);
        }
        publish_to_copy_engine();
        __syncwarp();
        const int count = within < TILE_P && row < gemm->m ? larger(smaller(TILE_Q, gemm->n - tile->q), 0) : 0;
        const int head = smaller((16 - shift) % 16 / 2, count), tail = head + (count - head) / 8 * 8;
        if (first == 0 && tail > head)
            store_bytes(out + head, role->base + offset + 2 * head, 2 * (tail - head));
        commit_stores();
        UNROLL for (int i = first; i < first + 8; i += 4) {
            if (i < head)
                out[i] = line[i];
            if (tail + i < count)
                out[tail + i] = line[tail + i];
        }
    }
}

#endif
