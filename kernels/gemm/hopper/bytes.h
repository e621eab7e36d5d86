/* Device code: a tile of FP8 or int8 operands.
 *
 * wgmma keeps only 14 bits of an FP8 sum, so each block of 128 is summed afresh and then added in fp32, which is also
 * where block scales come in. While one warpgroup adds, another has the matrix unit. */
#ifndef RK_HOPPER_BYTES_H
#define RK_HOPPER_BYTES_H

#include "kernels/gemm/hopper/factors.h"
#include "kernels/gemm/hopper/ring.h"

DEVICE int sum_index(int column, int half) {
    return column / 2 * 4 + half * 2 + column % 2;
}

DEVICE void multiply_strip(const struct role *role, u32 block, int strip, product (*part)[TILE_Q / 2]) {
    const u64 p = p_descriptor(role, block) + strip * ROWS_STEP, q = q_descriptor(block);
    begin_products();
    UNROLL for (int k = 0; k < 4; k++) WGMMA(*part, p + k * P_STEP, q + k * Q_STEP, k);
    close_products();
    finish_products(part, 1);
}

DEVICE void multiply_and_promote(const struct role *role, const struct tile *tile, const struct factor_places *places,
                                 struct cursor *cursor, float (*sums)[TILE_Q / 2]) {
    const struct release release = find_release(role);
    const int first = tile->work.first_step * stage_blocks(role), end = first + tile->work.steps * stage_blocks(role);
    product part[1][TILE_Q / 2];
    UNROLL for (int i = 0; i < STRIPS * TILE_Q / 2; i++) sums[i / (TILE_Q / 2)][i % (TILE_Q / 2)] = 0;
    int within = 0;
    struct factors next = load_factors(role, places, 1, first);
    NO_UNROLL for (int block = first; block < end; block++) {
        const struct factors factors = combine_factors(next);
        next = load_factors(role, places, 1, block + 1);

        const u32 address = stage_address(role, cursor->stage) + within * BLOCK_BYTES;
        if (within == 0)
            mbarrier_wait(full_barrier(role, cursor->stage), cursor->parity);
        within = within + 1 < stage_blocks(role) && MAX_K_BLOCKS > 1 ? within + 1 : 0;
        UNROLL for (int strip = 0; strip < STRIPS; strip++) {
            multiply_strip(role, address, strip, part);
            if (strip == STRIPS - 1 && within == 0) {
                release_stage(release, cursor->stage);
                advance(role, cursor);
            }
            UNROLL for (int column = 0; column < TILE_Q / 4; column++) {
                const float factor = column_factor(role, &factors, 1, column);
                UNROLL for (int half = 0; half < 2; half++) {
                    const int i = sum_index(column, half);
                    sums[strip][i] += (float)part[0][i] * (factors.p[strip][half] * factor);
                }
            }
        }
    }
}

DEVICE void multiply_bytes(const struct role *role, const struct tile *tile, struct cursor *cursor,
                           float (*sums)[TILE_Q / 2]) {
    const struct factor_places places = find_factors(role, tile);
    const struct factors factors = load_factors(role, &places, 0, 0);
    product whole[STRIPS][TILE_Q / 2] = {}; /* Or its registers would count as in use from one tile to the next. */
    if (PROMOTES)
        multiply_and_promote(role, tile, &places, cursor, sums);
    else
        multiply_tile(role, tile->work.steps, cursor, whole);
    UNROLL for (int column = 0; column < TILE_Q / 4; column++) {
        const float factor = column_factor(role, &factors, 0, column);
        UNROLL for (int row = 0; row < 2 * STRIPS; row++) {
            const int strip = row / 2, i = sum_index(column, row % 2);
            sums[strip][i] =
                (PROMOTES ? sums[strip][i] : (float)whole[strip][i]) * (factors.p[strip][row % 2] * factor);
            pin_float(&sums[strip][i]);
        }
    }
}

#endif
