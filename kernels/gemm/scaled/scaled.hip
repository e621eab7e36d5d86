/* MX GEMM on the scaled matrix instructions of gfx950 and gfx1250: a workgroup multiplies one stage while the other
 * fills. */
#include "kernels/gemm/split_k.h"
#include "kernels/tile/mx_copy.h"
#include "kernels/tile/mx_mma.h"
#include "kernels/tile/pipeline.h"

/* A lane's sums are whole runs, so they go straight from its registers. */
DEVICE void store_blocks(const accumulators<product> *sums, struct wave_coordinates wave,
                         const struct product_arguments *gemm, struct work work) {
    const struct sum_spot own = sum_spot(wave.lane, 0);
    const int row = work.tile_m * TILE_M + mx_block_start<product>(SIDE_A, wave, 0) + own.row;
    const int column = work.tile_n * TILE_N + mx_block_start<product>(SIDE_B, wave, 0) + own.column;
    UNROLL for (int block = 0; block < product::blocks_m * product::blocks_n; block++) {
        const atom_sums at = sums->block[block].at;
        UNROLL for (int i = 0; i < LANE_SUMS; i += 4) {
            store_sums(&gemm->out, &gemm->grid, work, row + block / product::blocks_n * BLOCK,
                       column + block % product::blocks_n * BLOCK + i, {{at[i], at[i + 1], at[i + 2], at[i + 3]}});
        }
    }
}

KERNEL(gemm_scaled, struct product_arguments, product::threads) {
    const struct work work = find_work(&args->grid, (int)place.group);
    const struct wave_coordinates wave = find_wave<product>(place.thread);
    const int last_k = args->out.k - (work.first_step + work.steps - 1) * TILE_K;
    loader_pair<mx_loader<product::a>, mx_loader<product::b>> loaders;
    aim_mx_loader(&loaders.first, wave, args->a, &args->scale_a, find_origin<product::a>(&args->out, work));
    aim_mx_loader(&loaders.second, wave, args->b, &args->scale_b, find_origin<product::b>(&args->out, work));

    accumulators<product> sums = {};
    for_each_stage<product>(&loaders, place.thread, work.steps, last_k, (u8 *)place.scratch,
                            [&](const u8 *stage, bool is_last)
                                INLINED { multiply_mx_stage(&sums, wave, stage, is_last ? last_k : TILE_K); });
    store_blocks(&sums, wave, args, work);
}
