/* MoE on any GPU. A is a block of slots, and B a tile of their expert's weights: in a gated projection, half a tile of
 * the gate and then the same rows of up. */
#include "kernels/epilogue/slab.h"
#include "kernels/moe/combine.h"
#include "kernels/moe/group.h"
#include "kernels/moe/work.h"
#include "kernels/tile/mainloop.h"

typedef loader_pair<row_loader<product::a>, row_loader<product::b>> moe_loaders;

DEVICE void aim_loaders(moe_loaders *loaders, struct wave_coordinates wave, const struct moe_projection *projection,
                        struct moe_work work, int column) {
    const u32 row_bytes = (u32)projection->k * OPERAND_BYTES, rows = work.rows;
    const u8 *input = (const u8 *)projection->input + (projection->gated ? 0 : (i64)work.first_row * row_bytes);
    aim_at_rows(&loaders->first, wave, input, [&](u32 row) INLINED {
        if (row >= rows)
            return OUTSIDE;
        return (projection->gated ? projection->groups.token_of_row[work.first_row + row] : row) * row_bytes;
    });
    const u32 half = TILE_N >> projection->gated, width = smaller(projection->n - column, half);
    aim_at_rows(&loaders->second, wave, weights_at(projection, work.expert, column), [&](u32 row) INLINED {
        const bool is_up = projection->gated && row >= TILE_N / 2;
        const u32 within = row - is_up * (TILE_N / 2);
        return within < width ? (within + is_up * projection->n) * row_bytes : OUTSIDE;
    });
}

DEVICE void store_slab(slab<product> slab, const struct moe_projection *projection, struct moe_work work, int column) {
    const struct scaling scaling = scaling_of(projection, work.expert);
    const int own = 4 * slab.run;
    if (own >= TILE_N >> projection->gated || column + own >= projection->n)
        return;
    NO_UNROLL for (int row = slab.first_row; row < slab.end_row; row += slab.sweep) {
        real4 sums = slab_run(slab, row, own);
        if (projection->gated) {
            const real4 ups = slab_run(slab, row, own + TILE_N / 2);
            apply_gates(scaling, 4, sums.at, ups.at);
        }
        store_results(projection, scaling, (i64)(work.first_row + slab.top + row) * projection->n + column + own, sums);
    }
}

/* There are workgroups for the most blocks that any ids can need. */
KERNEL_RESIDENT(moe_tiled, struct moe_projection, product::threads, product::resident) {
    wait_for_previous_kernel();
    if ((int)place.group >= count_works(args))
        return;
    const struct moe_work own = locate_work(args, TILE_M, (int)place.group);
    const struct moe_work work = {same_in_wave(own.expert), same_in_wave(own.first_row), same_in_wave(own.rows),
                                  same_in_wave(own.tile_n)};
    const int column = work.tile_n * (TILE_N >> args->gated), steps = (args->k + TILE_K - 1) / TILE_K;
    const struct wave_coordinates wave = find_wave<product>(place.thread);
    moe_loaders loaders;
    aim_loaders(&loaders, wave, args, work, column);
    accumulators<product> sums;
    multiply_tiles(&sums, wave, &loaders, steps, args->k - (steps - 1) * TILE_K, (u8 *)place.scratch);
    for_each_slab(&sums, wave, work.rows, (u8 *)place.scratch,
                  [&](slab<product> slab) INLINED { store_slab(slab, args, work, column); });
}
