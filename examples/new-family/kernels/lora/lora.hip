/* A workgroup projects its rows of x down to the rank, leaves the result in LDS, and projects that up to a tile of y.
 */
#define OUT_DTYPE DTYPE
enum { BETA = 0, BIAS = 0, ACTIVATION = 0, ALIGNED_C = 1 };

#include "kernels/epilogue/store_tile.h"
#include "kernels/lora/arguments.h"
#include "kernels/tile/mainloop.h"

KERNEL(lora, struct lora_arguments, down::threads) {
    u8 *down_stages = (u8 *)place.scratch, *up_stages = down_stages + down::lds_bytes;
    const struct output *out = &args->up.out;
    const struct work work = find_work(&args->up.grid, (int)place.group);
    const struct wave_coordinates wave = find_wave<down>(place.thread);
    const int steps = (args->k + TILE_K - 1) / TILE_K;

    loader_pair<row_loader<down::a>, row_loader<down::b>> inputs;
    row_loader<up::b> weights;
    aim_loader(&inputs.first, wave, args->x, nullptr, find_origin<down::a>(out, work));
    aim_loader(&inputs.second, wave, args->down, nullptr, {0, 0, out->k});
    aim_loader(&weights, wave, args->up.b, nullptr, find_origin<up::b>(out, work));
    wait_for_previous_kernel();

    accumulators<down> middle;
    multiply_tiles(&middle, wave, &inputs, steps, args->k - (steps - 1) * TILE_K, down_stages);
    store_as_operand<up::a>(&middle, wave, up_stages);

    accumulators<up> sums = {};
    for_each_stage<up>(&weights, place.thread, 1, out->k, up_stages,
                       [&](const u8 *stage, bool) INLINED { multiply_stage(&sums, wave, stage); });
    store_tile(&sums, wave, out, &args->up.grid, work, up_stages);
}
