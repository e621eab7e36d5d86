/* Device code: the scales of a warp's rows and columns. They come straight from global memory, ahead of their use. */
#ifndef RK_HOPPER_FACTORS_H
#define RK_HOPPER_FACTORS_H

#include "kernels/gemm/hopper/roles.h"
#include "kernels/gemm/scales.h"

enum {
    P_SCALE = SWAP ? SCALE_B : SCALE_A,
    Q_SCALE = SWAP ? SCALE_A : SCALE_B,
    HAS_SCALES = DECODES + P_SCALE + Q_SCALE > 0,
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
DEVICE i64 scale_place(const struct role *role, int of_p, int batch, int row, int column) {
    const struct gemm_scales *scales = scales_of(role, of_p);
    const int kind = of_p ? P_SCALE : Q_SCALE;
    const i64 line = smaller(kind == BY_BLOCK && of_p == SWAP ? row >> 7 : row, scales->rows - 1);
    const i64 within =
        kind == BY_ROW ? line : line * scales->columns + (column ? smaller(column, scales->columns - 1) : 0);
    return kind == BY_TENSOR ? 0 : batch * scales->batch_stride + within;
}

DEVICE const u8 *scale_address(const struct role *role, int of_p, int batch, int row, int column) {
    return (const u8 *)scales_of(role, of_p)->data + scale_place(role, of_p, batch, row, column) * (DECODES ? 1 : 4);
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

/* Where the factors of the first block lie, as indices, which save registers. */
struct factor_places {
    u32 p[STRIPS][2], q[(TILE_Q + 31) / 32];
};

DEVICE u32 place_of(const struct role *role, const struct tile *tile, int of_p, int row) {
    u32 place = (u32)scale_place(role, of_p, tile->work.batch, row, 0);
    if ((of_p ? P_SCALE : Q_SCALE) == BY_BLOCK)
        asm("" : "+r"(place)); /* Kept, and not worked out again in the loop. */
    return place;
}

DEVICE struct factor_places find_factors(const struct role *role, const struct tile *tile) {
    struct factor_places places;
    UNROLL for (int i = 0; i < 2 * STRIPS; i++) places.p[i / 2][i % 2] =
        place_of(role, tile, 1, lane_row(role, tile, i / 2, i % 2));
    UNROLL for (int i = 0; i < (TILE_Q + 31) / 32; i++) places.q[i] =
        place_of(role, tile, 0, tile->q + (SCALES_COLUMNS ? 32 * i + role->lane : 0));
    return places;
}

/* Has the value worked out here, and not where it is used. */
DEVICE void pin_float(float *value) {
    asm volatile("" : "+f"(*value));
}

DEVICE float load_factor(const struct role *role, int of_p, u32 index) {
    const float *place = (const float *)scales_of(role, of_p)->data + index;
    float factor;
    asm volatile("ld.global.f32 %0, [%1];" : "=f"(factor) : "l"(place) : "memory");
    return factor;
}

/* Those of the `block`th 128 of K; or, without `of_blocks`, those of tensors and rows. The others are 1. */
DEVICE struct factors load_factors(const struct role *role, const struct factor_places *places, int of_blocks,
                                   int block) {
    const u32 column = of_blocks ? smaller(block, (role->args->gemm.k - 1) / BLOCK_K) : 0;
    struct factors factors;
    UNROLL for (int i = 0; i < 2 * STRIPS; i++) {
        const int is_due = P_SCALE && (P_SCALE == BY_BLOCK) == of_blocks;
        factors.p[i / 2][i % 2] = !is_due                     ? 1
                                  : i && P_SCALE == BY_TENSOR ? factors.p[0][0]
                                                              : load_factor(role, 1, places->p[i / 2][i % 2] + column);
    }
    UNROLL for (int i = 0; i < (SCALES_COLUMNS ? (TILE_Q + 31) / 32 : 1); i++) factors.q[i] =
        Q_SCALE && (Q_SCALE == BY_BLOCK) == of_blocks ? load_factor(role, 0, places->q[i] + column) : 1;
    return factors;
}

/* Where the columns share a factor, the rows take it on at once, which saves a register. */
DEVICE struct factors combine_factors(struct factors factors) {
    if (SCALES_COLUMNS || Q_SCALE != BY_BLOCK)
        return factors;
    UNROLL for (int i = 0; i < 2 * STRIPS; i++) {
        factors.p[i / 2][i % 2] *= factors.q[0];
        pin_float(&factors.p[i / 2][i % 2]);
    }
    factors.q[0] = 1;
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
