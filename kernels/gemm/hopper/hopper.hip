/* GEMM on Hopper. One thread copies tiles into a ring of stages by TMA, while one to three warpgroups multiply them by
 * wgmma. The host half defines the tile's geometry, and WGMMA(sums, p, q, accumulate) for its width and type. */
#include "kernels/gemm/hopper/factors.h"
#include "kernels/gemm/hopper/producer.h"
#include "kernels/gemm/hopper/reduction.h"
#include "kernels/gemm/hopper/ring.h"

#if DECODES
#include "kernels/gemm/hopper/nibbles.h"
#elif IS_NARROW(DTYPE)
#include "kernels/gemm/hopper/bytes.h"
#endif

#if REDUCE == 0
#include "kernels/gemm/fold.h"
#endif
#if REPACK
#include "kernels/gemm/repack.h"
#endif

DEVICE void consume(const struct role *role, int item, struct tile tile) {
    struct cursor cursor = {0, 0};
    int turn = 0;
    prefetch_scales(role, &tile);
    wait_for_previous_kernel();
    do {
        float sums[STRIPS][TILE_Q / 2];
        int next_item = item;
        struct tile next;
        if (HAS_SCALES && next_tile(role, &next_item, &next))
            prefetch_scales(role, &next);
#if DECODES
        multiply_nibbles(role, &tile, &cursor, sums);
#elif IS_NARROW(DTYPE)
        multiply_bytes(role, &tile, &cursor, sums);
#else
        multiply_tile(role, tile.work.steps, &cursor, sums);
#endif
        if (REDUCES)
            reduce_tile(role, &tile, sums);
        else
            store_tile(role, &tile, sums, &turn);
    } while (next_tile(role, &item, &tile));
    if (PANELS)
        wait_for_stores(0);
}

/* By the producer's warp. */
DEVICE void set_up(const struct role *role) {
    if (role->lane < 2)
        prefetch_tensor_map(role->lane ? &role->args->q : &role->args->p);
    if (role->lane < role->args->stages) {
        mbarrier_init(full_barrier(role, role->lane), 1);
        mbarrier_init(empty_barrier(role, role->lane), CONSUMER_WARPS * (CLUSTER_P + CLUSTER_Q - 1));
    }
    if (REDUCES && role->lane == 0) {
        mbarrier_init(reduction_barrier(role), 1);
        expect_units(role);
    }
    mbarrier_publish();
}

KERNEL_RESIDENT(gemm_hopper, struct hopper_arguments, 32 * (CONSUMER_WARPS + PRODUCER_WARPS), MAX_RESIDENT) {
    const int rank = SHARERS > 1 || REDUCES ? cluster_rank() : 0, item = cluster_index();
    const struct role role = {args,
                              (u8 *)place.scratch,
                              uniform(shared_address(place.scratch)),
                              (int)uniform(place.thread / 32),
                              (int)place.thread % 32,
                              rank % CLUSTER_P,
                              rank / CLUSTER_P % CLUSTER_Q,
                              REDUCES ? rank / SHARERS : 0};
    if (role.warp == CONSUMER_WARPS)
        set_up(&role);
    const struct tile tile = find_tile(&role, item);
    barrier();
    /* Nobody may touch another workgroup's barriers before they exist; a producer that does not need not wait yet. */
    if (SHARERS > 1 || REDUCES)
        cluster_arrive();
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
        wait_for_inboxes();
}
