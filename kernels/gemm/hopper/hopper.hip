/* GEMM on Hopper. One thread copies tiles into a ring of stages by TMA, while one to three warpgroups multiply them by
 * wgmma. The host half defines the tile's geometry, and WGMMA(sums, p, q, accumulate) for its width and type. */
#include "kernels/gemm/hopper/factors.h"
#include "kernels/gemm/hopper/handover.h"
#include "kernels/gemm/hopper/producer.h"
#include "kernels/gemm/hopper/reduction.h"
#include "kernels/gemm/hopper/ring.h"

#if DECODES
#include "kernels/gemm/hopper/nibbles.h"
#elif IS_NARROW(DTYPE)
#include "kernels/gemm/hopper/bytes.h"
#endif

#if DEFER
#include "kernels/gemm/hopper/deferral.h"
#endif
#if REDUCE == BY_FOLD && !DEFER
#include "kernels/gemm/fold.h"
#endif
#if REPACK
#include "kernels/gemm/repack.h"
#endif

#if DEFER
DEVICE void multiply_tiles(const struct role *role, int item, struct tile tile) {
    struct cursor cursor = {0, 0};
    struct backlog backlog = {};
    do {
        prefetch_epilogue(role, &tile);
        multiply_and_defer(role, &tile, &cursor, &backlog);
    } while (next_tile(role, &item, &tile));
    clear_backlog(role, &backlog);
}
#else
DEVICE void multiply_tiles(const struct role *role, int item, struct tile tile) {
    struct cursor cursor = {0, 0};
    int turn = 0;
    do {
        float sums[STRIPS][TILE_Q / 2];
        int next_item = item;
        struct tile next;
        if (HAS_SCALES && next_tile(role, &next_item, &next))
            prefetch_scales(role, &next);
        prefetch_epilogue(role, &tile);
#if DECODES
        multiply_nibbles(role, &tile, &cursor, sums);
#elif IS_NARROW(DTYPE)
        multiply_bytes(role, &tile, &cursor, sums);
#else
        multiply_tile(role, tile.work.steps, &cursor, sums);
#endif
        if (REDUCES_UNITS) {
            reduce_units(role, &tile, sums);
        } else if (REDUCES_STRIPS) {
            reduce_strips(role, &tile, sums, &turn);
        } else {
            wait_for_ring_readers(role);
            store_tile(role, &tile, sums, &turn);
        }
    } while (next_tile(role, &item, &tile));
}
#endif

DEVICE void consume(const struct role *role, int item, struct tile tile) {
    prefetch_scales(role, &tile);
    wait_for_previous_kernel();
    multiply_tiles(role, item, tile);
    if (PANELS)
        wait_for_stores(0);
}

/* By one lane of each warp. */
DEVICE void set_up(const struct role *role) {
    if (role->warp < CONSUMER_WARPS) {
        set_up_ring(role, 1, CONSUMER_WARPS * (CLUSTER_P + CLUSTER_Q - 1));
        if (REDUCES_STRIPS) {
            mbarrier_init(reduction_barrier(role), 1);
            expect_strips(role);
        }
    } else if (role->warp == CONSUMER_WARPS) {
        prefetch_tensor_map(&role->args->p);
        prefetch_tensor_map(&role->args->q);
        if (REDUCES_UNITS) {
            mbarrier_init(reduction_barrier(role), 1);
            expect_units(role);
        }
    }
    mbarrier_publish();
}

KERNEL_RESIDENT(gemm_hopper, struct hopper_arguments, 32 * (CONSUMER_WARPS + PRODUCER_WARPS), MAX_RESIDENT) {
    const int rank = IN_CLUSTER ? cluster_rank() : 0, item = cluster_index();
    const struct role role = {args,
                              (u8 *)place.scratch,
                              uniform(shared_address(place.scratch)),
                              (int)uniform(place.thread / 32),
                              (int)(place.thread % 32),
                              rank % CLUSTER_P,
                              rank / CLUSTER_P % CLUSTER_Q,
                              REDUCES ? rank / SHARERS : 0};
    if (elect_one_lane())
        set_up(&role);
    __syncwarp();
    /* Nobody may touch another workgroup's barriers before they exist; a producer that does not need not wait yet. */
    if (IN_CLUSTER)
        cluster_arrive();
    const struct tile tile = find_tile(&role, item);
    if (role.warp == CONSUMER_WARPS && elect_one_lane())
        prefetch_start(&role, &tile);
    __syncwarp();
    barrier();
    if (SHARERS > 1 || (REDUCES && role.warp < CONSUMER_WARPS))
        cluster_wait();
    if (role.warp < CONSUMER_WARPS) {
        if (PRODUCER_WARPS > 1)
            TAKE_REGISTERS(WARPGROUPS == 2 ? 232 : 160);
        consume(&role, item, tile);
        return;
    }
    if (PRODUCER_WARPS > 1)
        GIVE_REGISTERS(WARPGROUPS == 2 ? 40 : 32);
    if (role.warp == CONSUMER_WARPS && elect_one_lane())
        produce(&role, item, tile);
    __syncwarp();
    if (REDUCES && SHARERS == 1)
        cluster_wait();
    if (REDUCES)
        wait_for_inboxes(&role);
}
