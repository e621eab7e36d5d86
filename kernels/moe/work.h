/* Device code: which expert, slots and outputs a work item of a product stands for. */
#ifndef RK_MOE_WORK_H
#define RK_MOE_WORK_H

#include "kernels/activation.h"
#include "kernels/chunks.h"
#include "kernels/moe/arguments.h"

struct moe_work {
    int expert, first_row, rows, tile_n;
};

DEVICE int count_works(const struct moe_product *product) {
    return *product->groups.block_count * product->tiles_n;
}

/* Neighbouring items are an expert's blocks against the same weights, which thus come from memory once. */
DEVICE struct moe_work locate_work(const struct moe_product *product, int block_rows, int item) {
    const struct moe_expert expert = product->groups.expert_of_block[(u32)item / (u32)product->tiles_n];
    const u32 blocks = (u32)(expert.rows + block_rows - 1) / (u32)block_rows;
    const u32 within = (u32)(item - expert.first_block * product->tiles_n), tile_n = within / blocks;
    const int skipped = (int)(within - tile_n * blocks) * block_rows;
    const struct moe_work work = {expert.index, expert.first_row + skipped, smaller(expert.rows - skipped, block_rows),
                                  (int)tile_n};
    return work;
}

DEVICE const u8 *weights_at(const struct moe_product *product, int expert, int row) {
    return (const u8 *)product->weights +
           (((i64)expert * product->n << product->gated) + row) * product->k * STORED_BYTES(DTYPE);
}

/* What FP8's sums are multiplied by: the gate's, and those of up or down. For other types it compiles away. */
struct scaling {
    float gate, other;
};

DEVICE struct scaling scaling_of(const struct moe_product *product, int expert) {
    struct scaling scaling = {1, 1};
    if (IS_NARROW(DTYPE)) {
        const float *scales = product->scales + expert * MOE_MATRICES;
        scaling.gate = scales[MOE_GATE_SCALE] * product->input_scale;
        scaling.other =
            scales[product->gated ? MOE_UP_SCALE : MOE_DOWN_SCALE] * product->input_scale * product->output_factor;
    }
    return scaling;
}

DEVICE float gated_output(struct scaling scaling, float gate, float up) {
    return activate(ACTIVATION_SILU, gate * scaling.gate) * (up * scaling.other);
}

/* Four neighbours: gated outputs, or the down projection's sums. */
DEVICE void store_results(const struct moe_product *product, struct scaling scaling, i64 index, real4 values) {
    if (IS_NARROW(DTYPE) && product->gated) {
        u32 codes = 0;
        UNROLL for (int i = 0; i < 4; i++) codes |= encode_minifloat(DTYPE, values.at[i]) << 8 * i;
        ((u32 *)product->output)[index / 4] = codes;
        return;
    }
    UNROLL for (int i = 0; i < 4; i++) values.at[i] *= scaling.other;
    store_four(WIDE_DTYPE, product->output, index, values);
}

#endif
