/* Device code for Hopper: what a consumer warp needs to store its sums.
 *
 * Compile-time inputs: product, REDUCE, CAN_STREAM. */
#pragma once

#include "kernels/arch/nvidia_tma.h"
#include "kernels/epilogue/store.h"
#include "kernels/epilogue/stream_k.h"
#include "kernels/tile/hopper/scheduler.h"

struct writer {
    struct warp_coordinates warp;
    u8 *shared;
    u32 base; /* The address of `shared`. */
    const struct output *out;
    const struct tile_grid *grid;
    const struct tensor_map *map; /* Of C. */
    int staging_offset;           /* Where outputs are staged: in panels, or as all slices' fragments. */
    int receive_offset;           /* Where the other slices' strips land. */
    int receives_in_stages;
    const struct stream_k *stream;
};

/* The same writer, for code whose addresses must not be computed any sooner: there are no registers for them. */
DEVICE struct writer writer_in_place(const struct writer *writer) {
    struct writer same = *writer;
    same.warp.lane = opaque_int(writer->warp.lane);
    return same;
}

/* Completes when the other slices' sums have landed: all of them, or those for one warp. */
DEVICE u32 reduction_barrier(const struct writer *writer) {
    return other_barrier(writer->base, REDUCE == BY_STRIPS ? writer->warp.index : 0);
}

/* Every thread of a cluster that adds up slices calls this. Nothing may land in stages that are still being read. */
DEVICE void wait_for_receive_buffers(const struct writer *writer) {
    if (writer->receives_in_stages) {
        cluster_arrive();
        cluster_wait();
    }
}

/* Stream-K's reduction. False if the sums were a tail's, and are not to be stored. */
DEVICE bool join_sums(const struct writer *given, int item, float_strip *sums) {
    enum { COUNT = product::tile_q / 2, WAVES = product::cluster_p * product::cluster_q * product::warps };
    if (!CAN_STREAM)
        return true;
    const struct warp_coordinates warp = writer_in_place(given).warp;
    const int wave = rank_of<product>(warp.rank_p, warp.rank_q, 0) * product::warps + warp.index;
    return join_stream_sums<STRIPS * COUNT>(
        given->stream, item, {wave, WAVES, warp.lane}, [&](int i) INLINED { return sums[i / COUNT][i % COUNT]; },
        [&](int i, float sum) INLINED { sums[i / COUNT][i % COUNT] = sum; });
}
