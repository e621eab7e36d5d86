/* Device code: which expert, slots and outputs a work item of a projection stands for.
 *
 * Compile-time inputs: DTYPE. */
#pragma once

#include "kernels/chunks.h"
#include "kernels/epilogue/finish.h"
#include "kernels/moe/arguments.h"
#include "kernels/moe/down_slices.h"

struct moe_work {
    int expert, first_row, rows, tile_n;
};

DEVICE int count_works(const struct moe_projection *projection) {
    return *projection->groups.block_count * projection->tiles_n;
}

/* Neighbouring items are an expert's blocks against the same weights, which thus come from memory once. */
DEVICE struct moe_work locate_work(const struct moe_projection *projection, int block_rows, int item) {
    const struct moe_expert expert = projection->groups.expert_of_block[(u32)item / (u32)projection->tiles_n];
    const u32 blocks = (u32)(expert.rows + block_rows - 1) / (u32)block_rows;
    const u32 within = (u32)(item - expert.first_block * projection->tiles_n), tile_n = within / blocks;
    const int skipped = (int)(within - tile_n * blocks) * block_rows;
    const struct moe_work work = {expert.index, expert.first_row + skipped, smaller(expert.rows - skipped, block_rows),
                                  (int)tile_n};
    return work;
}

DEVICE const u8 *weights_at(const struct moe_projection *projection, int expert, int row) {
    return (const u8 *)projection->weights +
           (((i64)expert * projection->n << projection->gated) + row) * projection->k * STORED_BYTES(DTYPE);
}

/* What FP8's sums are multiplied by: the gate's, and those of up or down. For other types it compiles away. */
struct scaling {
    float gate, other;
};

DEVICE struct scaling scaling_of(const struct moe_projection *projection, int expert) {
    struct scaling scaling = {1, 1};
    if (IS_NARROW(DTYPE)) {
        const float *scales = projection->scales + expert * MOE_MATRICES;
        scaling.gate = scales[MOE_GATE_SCALE] * projection->input_scale;
        scaling.other = scales[projection->gated ? MOE_UP_SCALE : MOE_DOWN_SCALE] * projection->input_scale *
                        projection->output_factor;
    }
    return scaling;
}

/* Gives `count` gates their outputs. */
DEVICE void apply_gates(struct scaling scaling, int count, float *gates, const float *ups) {
    gate_values(ACTIVATION_SILU, count, gates, scaling.gate, ups, scaling.other);
}

/* Four neighbours: gated outputs, or the down projection's sums. */
DEVICE void store_results(const struct moe_projection *projection, struct scaling scaling, i64 index, real4 values) {
    if (DTYPE != DOWN_DTYPE && projection->gated) {
        store_four(DTYPE, projection->output, index, values);
        return;
    }
    UNROLL for (int i = 0; i < 4; i++) values.at[i] *= scaling.other;
    store_four(DOWN_DTYPE, projection->output, index, values);
}
