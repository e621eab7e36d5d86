/* MoE on the CPU, through GEMM's loop. A task multiplies one block of slots by one tile of their expert's weights, or
 * by two in a gated product. */
#include "kernels/gemm/cpu/loop.h"
#include "kernels/moe/combine.h"
#include "kernels/moe/group.h"
#include "kernels/moe/work.h"

/* Returns the block's inputs as neighbouring rows, which those of x are only once they are copied. */
DEVICE const void *gather_slots(const struct moe_product *product, struct moe_work work, chunk *copy) {
    const chunk *input = (const chunk *)product->input;
    const i64 row_chunks = product->k * STORED_BYTES(DTYPE) / 16;
    if (!product->gated)
        return input + work.first_row * row_chunks;
    for (int row = 0; row < work.rows; row++) {
        const chunk *token = input + product->groups.token_of_row[work.first_row + row] * row_chunks;
        for (i64 index = 0; index < row_chunks; index++)
            copy[row * row_chunks + index] = token[index];
    }
    return copy;
}

DEVICE void store_work(struct moe_product product, struct moe_work work, int column, int columns, const real *gates,
                       real *sums, int pitch) {
    const struct scaling scaling = scaling_of(&product, work.expert);
    for (int own = 0; product.gated && own < columns; own++)
        for (int row = 0; row < work.rows; row++) {
            const int at = SWAP ? own * pitch + row : row * pitch + own;
            sums[at] = gated_output(scaling, gates[at], sums[at]);
        }
    for (int row = 0; row < work.rows; row++)
        for (int own = 0; own < columns; own += 4) {
            real4 four;
            UNROLL for (int i = 0; i < 4; i++) four.at[i] =
                sums[SWAP ? (own + i) * pitch + row : row * pitch + own + i];
            store_results(&product, scaling, (i64)(work.first_row + row) * product.n + column + own, four);
        }
}

KERNEL(moe_cpu, struct moe_cpu_arguments, 1) {
    const struct moe_product *product = &args->product;
    if ((int)place.group >= count_works(product))
        return;
    const struct moe_work work = locate_work(product, product->groups.block_rows, (int)place.group);
    const int column = work.tile_n * args->gemm.tile_n;
    u8 *scratch = (u8 *)place.scratch;
    real *sums = (real *)(scratch + args->gemm.sums_offset), *gates = (real *)(scratch + args->gate_offset);
    struct cpu_arguments tile = args->gemm;
    tile.gemm.m = work.rows;
    tile.gemm.n = smaller(product->n - column, tile.tile_n);
    tile.gemm.a.data = gather_slots(product, work, (chunk *)(scratch + args->tokens_offset));
    NO_UNROLL for (int half = 0; half <= product->gated; half++) {
        tile.gemm.b.data = weights_at(product, work.expert, half * product->n + column);
        multiply_work(&tile, locate(&tile.gemm, 0), scratch, half < product->gated ? gates : sums);
    }
    store_work(*product, work, column, tile.gemm.n, gates, sums, sums_pitch(&tile));
}
