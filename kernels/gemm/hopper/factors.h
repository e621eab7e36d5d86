/* Device code: the scales of a warp's rows and columns. They come straight from global memory, ahead of their use. */
#ifndef RK_HOPPER_FACTORS_H
#define RK_HOPPER_FACTORS_H

#include "kernels/gemm/hopper/output.h"

enum {
    P_SCALE = SWAP ? SCALE_B : SCALE_A,
    Q_SCALE = SWAP ? SCALE_A : SCALE_B,
    /* Otherwise the tile has one: the host half keeps it within a block of B. */
    SCALES_COLUMNS = Q_SCALE == BY_ROW || (Q_SCALE == BY_BLOCK && SWAP)
};

/* A lane has those of its two rows in each strip, and of every 32nd column. */
struct factors {
    float p[STRIPS][2], q[(TILE_Q + 31) / 32];
};

DEVICE const struct gemm_scales *scales_of(const struct role *role, int of_p) {
    return of_p == SWAP ? &role->args->gemm.scale_b : &role->args->gemm.scale_a;
}

/* Past the operand's edges it is the edge's, whose products are never stored or are zero. */
DEVICE const u8 *scale_address(const struct role *role, int of_p, int batch, int row, int column) {
    const struct gemm_scales *scales = scales_of(role, of_p);
    const int kind = of_p ? P_SCALE : Q_SCALE;
    const i64 line = smaller(kind == BY_BLOCK && of_p == SWAP ? row >> 7 : row, scales->rows - 1);
    const i64 within = kind == BY_ROW ? line : line * scales->columns + (column ? smaller(column, scales->columns - 1) : 0);
    return (const u8 *)scales->data + (kind == BY_TENSOR ? 0 : batch * scales->batch_stride + within) * (DECODES ? 1 : 4);
}

DEVICE int lane_row(const struct role *role, const struct tile *tile, int strip, int half) {
    return tile->p + strip_row(role, strip) + 8 * half + role->lane / 4;
}

/* Asks the cache for the start of a tile's scales, a sector a thread. */
DEVICE void prefetch_side(const struct role *role, const struct tile *tile, int of_p) {
    enum { SECTOR = DECODES ? 32 : 8, MOST_SECTORS = 16, BLOCK_COLUMNS = DECODES ? BLOCK_K / MX_BLOCK : 1 };
    const int kind = of_p ? P_SCALE : Q_SCALE, step_columns = stage_blocks(role) * BLOCK_COLUMNS;
    const u32 rows = kind == BY_TENSOR ? 1 : of_p ? TILE_P : TILE_Q;
    const int sectors = SCALES_SUMS(kind) ? 1 : smaller(tile->work.steps * step_columns / SECTOR + 1, MOST_SECTORS);
    NO_UNROLL for (u32 i = 32 * role->warp + role->lane; i < rows * sectors; i += 32 * CONSUMER_WARPS)
        prefetch_to_l2(scale_address(role, of_p, tile->work.batch, (of_p ? tile->p : tile->q) + i % rows,
                                     tile->work.first_step * step_columns + i / rows * SECTOR));
}

DEVICE void prefetch_scales(const struct role *role, const struct tile *tile) {
    if (P_SCALE || DECODES)
        prefetch_side(role, tile, 1);
    if (Q_SCALE)
        prefetch_side(role, tile, 0);
}

/* Those of the `block`th 128 of K; or, without `of_blocks`, those of tensors and rows. The others are 1. */
DEVICE struct factors load_factors(const struct role *role, const struct tile *tile, int of_blocks, int block) {
    struct factors factors;
    UNROLL for (int i = 0; i < 2 * STRIPS; i++) {
        const u8 *address = scale_address(role, 1, tile->work.batch, lane_row(role, tile, i / 2, i % 2), block);
        factors.p[i / 2][i % 2] = P_SCALE && (P_SCALE == BY_BLOCK) == of_blocks ? *(const float *)address : 1;
    }
    UNROLL for (int i = 0; i < (TILE_Q + 31) / 32; i++) {
        const u8 *address = scale_address(role, 0, tile->work.batch, tile->q + (SCALES_COLUMNS ? 32 * i + role->lane : 0), block);
        factors.q[i] = Q_SCALE && (Q_SCALE == BY_BLOCK) == of_blocks ? *(const float *)address : 1;
    }
    return factors;
}

/* Of the lane's `index`th column; see output.h. */
DEVICE float column_factor(const struct role *role, const struct factors *factors, int of_blocks, int index) {
    const int column = index / 2 * 8 + index % 2;
    if (!SCALES_COLUMNS || (Q_SCALE == BY_BLOCK) != of_blocks)
        return factors->q[0];
    return __shfl_sync(~0U, factors->q[column / 32], column % 32 + role->lane % 4 * 2);
}

#endif
