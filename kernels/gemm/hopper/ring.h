/* Device code: the consumers' side of the ring, and the plain product of a tile. */
#ifndef RK_HOPPER_RING_H
#define RK_HOPPER_RING_H

#include "kernels/gemm/hopper/roles.h"

/* From one product's first row of P to the next one's. */
#ifndef STRIP_ROWS
#define STRIP_ROWS 64
#endif

/* In a descriptor's 16-byte steps: to the next product's K, and to the next strip. */
enum { P_STEP = P_IS_K_MAJOR ? 2 : 128, Q_STEP = Q_IS_K_MAJOR ? 2 : 128, ROWS_STEP = STRIP_ROWS * 8 };

/* Lane i tells sharer i that this warp has read a stage, if that sharer loads part of it. Any other could be a lap
 * behind, and would count the arrival in the wrong phase. */
struct release {
    int is_due;
    u32 barriers;
};

DEVICE struct release find_release(const struct role *role) {
    const int is_due =
        role->lane < SHARERS && (role->lane % CLUSTER_P == role->rank_p || role->lane / CLUSTER_P == role->rank_q);
    const struct release release = {
        is_due, in_workgroup(empty_barrier(role, 0), role->slice * SHARERS + (is_due ? role->lane : 0))};
    return release;
}

DEVICE void release_stage(struct release release, int stage) {
    if (release.is_due)
        mbarrier_arrive(release.barriers + 8 * stage);
}

DEVICE u64 p_descriptor(const struct role *role, u32 block) {
    return matrix_descriptor(block + role->warp / 4 * STRIPS * ROWS_STEP * 16);
}

DEVICE u64 q_descriptor(u32 block) {
    return matrix_descriptor(block + P_ROWS * HOPPER_ROW_BYTES);
}

DEVICE void finish_products(product (*sums)[TILE_Q / 2], int strips) {
    wait_for_products();
    UNROLL for (int i = 0; i < strips * TILE_Q / 2; i++) pin(&sums[i / (TILE_Q / 2)][i % (TILE_Q / 2)]);
}

#if !DECODES
/* One block of the ring is four products deep. */
DEVICE void multiply_block(const struct role *role, u32 block, product (*sums)[TILE_Q / 2], int accumulate) {
    const u64 p = p_descriptor(role, block), q = q_descriptor(block);
    begin_products();
    UNROLL for (int k = 0; k < 4; k++) {
        UNROLL for (int strip = 0; strip < STRIPS; strip++)
            WGMMA(sums[strip], p + strip * ROWS_STEP + k * P_STEP, q + k * Q_STEP, k ? 1 : accumulate);
    }
    commit_products();
}

/* Starts on a stage, and releases the one before it. */
DEVICE void multiply_stage(const struct role *role, struct release release, int step, struct cursor *cursor,
                           product (*sums)[TILE_Q / 2]) {
    const u32 stage = stage_address(role, cursor->stage);
    mbarrier_wait(full_barrier(role, cursor->stage), cursor->parity);
    int block = 0;
    NO_UNROLL do {
        multiply_block(role, stage + block * BLOCK_BYTES, sums, step | block);
        if (step && !block)
            release_stage(release, cursor->previous);
    }
    while (++block < stage_blocks(role))
        ;
    advance(role, cursor);
}

DEVICE void multiply_tile(const struct role *role, int steps, struct cursor *cursor, product (*sums)[TILE_Q / 2]) {
    const struct release release = find_release(role);
    NO_UNROLL for (int step = 0; step < steps; step++) multiply_stage(role, release, step, cursor, sums);
    finish_products(sums, STRIPS);
    release_stage(release, cursor->previous);
}
#endif

#endif
