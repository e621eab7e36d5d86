/* MX GEMM on the scaled matrix instructions of gfx950 and gfx1250. */
#include "kernels/epilogue/store_blocks.h"
#include "kernels/gemm/scaled/arguments.h"
#include "kernels/gemm/split_k.h"
#include "kernels/tile/mx_copy.h"
#include "kernels/tile/mx_mma.h"
#include "kernels/tile/rolling_loop.h"

KERNEL(gemm_scaled, struct scaled_arguments, product::threads) {
    const struct product_arguments *gemm = &args->product;
    const struct work work = find_work(&gemm->grid, item_on_die(&args->order, (int)place.group));
    const struct wave_coordinates wave = find_wave<product>(place.thread);
    const int last_k = gemm->out.k - (work.first_step + work.steps - 1) * TILE_K;
    loader_pair<mx_loader<product::a>, mx_loader<product::b>> loaders;
    aim_mx_loader(&loaders.first, wave, gemm->a, &gemm->scale_a, find_origin<product::a>(&gemm->out, work));
    aim_mx_loader(&loaders.second, wave, gemm->b, &gemm->scale_b, find_origin<product::b>(&gemm->out, work));

    accumulators<product> sums = {};
#if ROLLING
    mx_operands<product> operands;
    operands.mask = mx_scale_mask(wave.lane, last_k);
    run_rolling_loop(&sums, wave, &loaders, &operands, work.steps, last_k, (u8 *)place.scratch);
#else
    for_each_stage<product>(&loaders, place.thread, work.steps, last_k, (u8 *)place.scratch,
                            [&](const u8 *stage, bool is_last)
                                INLINED { multiply_mx_stage(&sums, wave, stage, is_last ? last_k : TILE_K); });
#endif
    store_blocks(&sums, wave, &gemm->out, &gemm->grid, work);
}
