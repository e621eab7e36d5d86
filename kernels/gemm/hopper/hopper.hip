/* GEMM on Hopper. One thread copies tiles into a ring of stages by TMA, while one to three warpgroups multiply them by
 * wgmma. The host half defines the tile's geometry, and WGMMA(sums, p, q, accumulate) for its width and type. */
#include "kernels/gemm/hopper/producer.h"
#include "kernels/gemm/hopper/reduction.h"

#if REDUCE == 0
#include "kernels/gemm/fold.h"
#endif
#if REPACK
#include "kernels/gemm/repack.h"
#endif

/* One block of the ring is four products deep. */
DEVICE void multiply_block(const struct role *role, u32 block, float (*sums)[TILE_Q / 2], int accumulate) {
    /* In a descriptor's 16-byte steps: to the next product's K, and to the next 64 rows. */
    enum { P_STEP = P_IS_K_MAJOR ? 2 : 128, Q_STEP = Q_IS_K_MAJOR ? 2 : 128, ROWS_STEP = 512 };
    const u64 p = matrix_descriptor(block + role->warp / 4 * STRIPS * ROWS_STEP * 16);
    const u64 q = matrix_descriptor(block + P_ROWS * HOPPER_ROW_BYTES);
    begin_products();
    UNROLL for (int k = 0; k < 4; k++) {
        UNROLL for (int strip = 0; strip < STRIPS; strip++)
            WGMMA(sums[strip], p + strip * ROWS_STEP + k * P_STEP, q + k * Q_STEP, k ? 1 : accumulate);
    }
    commit_products();
}

DEVICE void multiply_tile(const struct role *role, int steps, struct cursor *cursor, float (*sums)[TILE_Q / 2]) {
    /* Lane i tells sharer i that this warp has read a stage, if that sharer loads part of it. Any other could be a lap
     * behind, and would count the arrival in the wrong phase. */
    const int releases =
        role->lane < SHARERS && (role->lane % CLUSTER_P == role->rank_p || role->lane / CLUSTER_P == role->rank_q);
    const u32 empty = in_workgroup(empty_barrier(role, 0), role->slice * SHARERS + (releases ? role->lane : 0));
    int previous = 0;
    NO_UNROLL for (int step = 0; step < steps; step++) {
        const u32 stage = stage_address(role, cursor->stage);
        mbarrier_wait(full_barrier(role, cursor->stage), cursor->parity);
        int block = 0;
        NO_UNROLL do {
            multiply_block(role, stage + block * BLOCK_BYTES, sums, step | block);
            if (step && !block && releases)
                mbarrier_arrive(empty + 8 * previous);
        }
        while (++block < stage_blocks(role))
            ;
        previous = cursor->stage;
        advance(role, cursor);
    }
    wait_for_products();
    UNROLL for (int i = 0; i < STRIPS * TILE_Q / 2; i++) pin(&sums[i / (TILE_Q / 2)][i % (TILE_Q / 2)]);
    if (releases)
        mbarrier_arrive(empty + 8 * previous);
}

DEVICE void consume(const struct role *role, int item, struct tile tile) {
    struct cursor cursor = {0, 0};
    int turn = 0;
    wait_for_previous_kernel();
    do {
        float sums[STRIPS][TILE_Q / 2];
        multiply_tile(role, tile.work.steps, &cursor, sums);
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
