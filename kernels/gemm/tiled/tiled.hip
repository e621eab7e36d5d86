/* The portable GEMM kernel: a workgroup multiplies one tile over one slice of K, on any GPU's matrix instructions. */
#include "kernels/epilogue/last_arrival.h"
#include "kernels/epilogue/store_tile.h"
#include "kernels/epilogue/stream_k.h"
#include "kernels/gemm/repack.h"
#include "kernels/gemm/split_k.h"
#include "kernels/gemm/tiled/arguments.h"
#include "kernels/tile/decode.h"
#include "kernels/tile/mainloop.h"

DEVICE bool join_sums(const struct stream_k *stream, int item, struct wave_coordinates wave,
                      accumulators<product> *sums) {
    return join_stream_sums<product::blocks_m * product::blocks_n * LANE_SUMS>(
        stream, item, {(int)wave.index, product::threads / ARCH_WAVE, (int)wave.lane},
        [&](int i) INLINED -> real { return sums->block[i / LANE_SUMS].at[i % LANE_SUMS]; },
        [&](int i, real sum) INLINED { sums->block[i / LANE_SUMS].at[i % LANE_SUMS] = sum; });
}

DEVICE void do_work(const struct tiled_arguments *args, struct place place, int item) {
    const struct product_arguments *gemm = &args->product;
    const struct work work =
        CAN_STREAM ? find_stream_work(&gemm->grid, &args->stream, item) : find_work(&gemm->grid, item);
    u8 *shared = (u8 *)place.scratch;
    const struct wave_coordinates wave = find_wave<product>(place.thread);
    const struct tile_origin a = find_origin<product::a>(&gemm->out, work),
                             b = find_origin<product::b>(&gemm->out, work);
    const u32 last_k = gemm->out.k - (work.first_step + work.steps - 1) * TILE_K;

    loader_pair<loader_for<product::a>, loader_for<product::b>> loaders;
    set_loader_dtype(&loaders.first, args->dtype_a);
    set_loader_dtype(&loaders.second, args->dtype_b);
    aim_loader(&loaders.first, wave, gemm->a, &gemm->scale_a, a);
    aim_loader(&loaders.second, wave, gemm->b, &gemm->scale_b, b);
    prefetch_tiles(&loaders.first, place.thread, args->prefetched_tiles, work.steps, last_k);
    prefetch_tiles(&loaders.second, place.thread, args->prefetched_tiles, work.steps, last_k);
    wait_for_previous_kernel();
    u64 *counter = FUSED_REDUCE && args->counters ? counter_of(args->counters, &gemm->grid, work) : nullptr;
    const u64 ticket = counter && place.thread == 0 ? draw_ticket(counter) : 0;

    accumulators<product> sums;
    multiply_tiles(&sums, wave, &loaders, work.steps, last_k, shared, {{&gemm->scale_a, &gemm->scale_b}, {a, b}});
    if (counter) {
        const bool is_last = arrived_last(counter, ticket, gemm->grid.slices.value, place.thread, shared);
        reduce_tile(&sums, wave, &gemm->out, &gemm->grid, work, is_last, shared);
    } else if (!CAN_STREAM || join_sums(&args->stream, item, wave, &sums)) {
        store_tile(&sums, wave, &gemm->out, &gemm->grid, work, shared);
    }
}

/* Only a helper of stream-K takes more than one item. */
DEVICE void do_stream_work(const struct tiled_arguments *args, struct place place) {
    const struct stream_k *stream = &args->stream;
    const int group = (int)place.group, owners = stream->whole + stream->helpers;
    int item = stream_item(stream, group < stream->whole ? item_on_die(&args->order, group)
                                   : group < owners      ? group
                                                         : owners + item_on_die(&args->owner_order, group - owners));
    for (;;) {
        /* Or the compiler would keep all that follows from the thread in registers, from one item to the next. */
        place.thread = (u32)opaque_int((int)place.thread) % product::threads;
        do_work(args, place, item);
        item = next_stream_item(stream, item, stream->end);
        if (item >= stream->end)
            return;
        shared_barrier();
    }
}

KERNEL_RESIDENT(gemm_tiled, struct tiled_arguments, product::threads, product::resident) {
    /* Otherwise it starts after our last load, so that its prefetch does not compete with our loads. */
    if (!args->prefetched_tiles)
        let_next_kernel_start();
    if constexpr (CAN_STREAM)
        do_stream_work(args, place);
    else
        do_work(args, place, item_on_die(&args->order, (int)place.group));
}
