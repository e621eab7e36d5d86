/* Device code: which expert, slots and outputs a work item of a product stands for. */
#ifndef RK_MOE_WORK_H
#define RK_MOE_WORK_H

#include "kernels/activation.h"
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
           (((i64)expert * product->n << product->gated) + row) * product->k * TYPE_BYTES(DTYPE);
}

DEVICE float gated_output(float gate, float up) {
    return activate(ACTIVATION_SILU, gate) * up;
}

#endif
