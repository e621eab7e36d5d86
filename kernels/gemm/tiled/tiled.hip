/* The portable GEMM kernel: a workgroup multiplies one tile over one slice of K, on any GPU's matrix instructions. */
#include "kernels/epilogue/store_tile.h"
#include "kernels/gemm/repack.h"
#include "kernels/gemm/split_k.h"
#include "kernels/gemm/tiled/arguments.h"
#include "kernels/tile/decode.h"
#include "kernels/tile/mainloop.h"

KERNEL_RESIDENT(gemm_tiled, struct tiled_arguments, product::threads, product::resident) {
    const struct product_arguments *gemm = &args->product;
    u8 *shared = (u8 *)place.scratch;
    /* Otherwise it starts after our last load, so that its prefetch does not compete with our loads. */
    if (!args->prefetched_tiles)
        let_next_kernel_start();
    const struct work work = find_work(&gemm->grid, item_on_die(&args->order, (int)place.group));
    const struct wave_coordinates wave = find_wave<product>(place.thread);
    const struct tile_origin a = find_origin<product::a>(&gemm->out, work),
                             b = find_origin<product::b>(&gemm->out, work);
    const u32 last_k = gemm->out.k - (work.first_step + work.steps - 1) * TILE_K;

    loader_pair<loader_for<product::a>, loader_for<product::b>> loaders;
    aim_loader(&loaders.first, wave, gemm->a, &gemm->scale_a, a);
    aim_loader(&loaders.second, wave, gemm->b, &gemm->scale_b, b);
    prefetch_tiles(&loaders.first, place.thread, args->prefetched_tiles, work.steps, last_k);
    prefetch_tiles(&loaders.second, place.thread, args->prefetched_tiles, work.steps, last_k);
    wait_for_previous_kernel();

    accumulators<product> sums;
    multiply_tiles(&sums, wave, &loaders, work.steps, last_k, shared, {{&gemm->scale_a, &gemm->scale_b}, {a, b}});
    store_tile(&sums, wave, &gemm->out, &gemm->grid, work, shared);
}
