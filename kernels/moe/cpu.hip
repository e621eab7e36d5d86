/* MoE on the CPU. A task multiplies one block of slots by one tile of their expert's weights, or by two in a gated
 * projection. */
#define DTYPE_B DTYPE
#define SCALE_A 0
#define SCALE_B 0
#define A_IS_K_MAJOR 1
#define B_IS_K_MAJOR 1
#define DOWN_SPLIT_K 0

#include "kernels/moe/combine.h"
#include "kernels/moe/group.h"
#include "kernels/moe/work.h"
#include "kernels/tile/cpu/mainloop.h"

/* Returns the block's inputs as neighbouring rows, which those of x are only once they are copied. */
DEVICE const void *gather_slots(const struct moe_projection *projection, struct moe_work work, chunk *copy) {
    const chunk *input = (const chunk *)projection->input;
    const i64 row_chunks = projection->k * STORED_BYTES(DTYPE) / 16;
    if (!projection->gated)
        return input + work.first_row * row_chunks;
    for (int row = 0; row < work.rows; row++) {
        const chunk *token = input + projection->groups.token_of_row[work.first_row + row] * row_chunks;
        for (i64 index = 0; index < row_chunks; index++)
            copy[row * row_chunks + index] = token[index];
    }
    return copy;
}

/* In a gated projection, `ups` has the sums of up. */
DEVICE void store_work(struct moe_projection projection, struct moe_work work, int column, int columns, real *sums,
                       const real *ups, int pitch) {
    const struct scaling scaling = scaling_of(&projection, work.expert);
    for (int line = 0; projection.gated && line < (SWAP ? columns : work.rows); line++)
        for (int at = line * pitch; at < line * pitch + (SWAP ? work.rows : columns); at++)
            apply_gates(scaling, 1, sums + at, ups + at);
    for (int row = 0; row < work.rows; row++)
        for (int own = 0; own < columns; own += 4)
            store_results(&projection, scaling, (i64)(work.first_row + row) * projection.n + column + own,
                          run_of_sums(sums, pitch, row, own, columns));
}

KERNEL(moe_cpu, struct moe_cpu_arguments, 1) {
    const struct moe_projection *projection = &args->projection;
    if ((int)place.group >= count_works(projection))
        return;
    const struct moe_work work = locate_work(projection, projection->groups.block_rows, (int)place.group);
    const int column = work.tile_n * args->tile.tile_n;
    u8 *scratch = (u8 *)place.scratch;
    real *sums = (real *)(scratch + args->tile.sums_offset), *ups = (real *)(scratch + args->up_offset);
    struct cpu_arguments tile = args->tile;
    tile.product.out.m = work.rows;
    tile.product.out.n = smaller(projection->n - column, tile.tile_n);
    tile.product.a.data = gather_slots(projection, work, (chunk *)(scratch + args->tokens_offset));
    NO_UNROLL for (int half = 0; half <= projection->gated; half++) {
        tile.product.b.data = weights_at(projection, work.expert, half * projection->n + column);
        multiply_work(&tile, find_work(&tile.product.grid, 0), scratch, half ? ups : sums);
    }
    store_work(*projection, work, column, tile.product.out.n, sums, ups, sums_pitch(&tile));
}
