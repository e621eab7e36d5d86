/* Device code: the one thread that keeps the ring full. */
#ifndef RK_HOPPER_PRODUCER_H
#define RK_HOPPER_PRODUCER_H

#include "kernels/gemm/hopper/roles.h"

/* This workgroup's share of one operand's tile: it loads part `part` of `parts`, for all of `ranks`. */
struct share {
    const struct tensor_map *map;
    int k_major, rows, first_row, batch;
    int part, parts;
    u16 ranks;
    int k_boxes, k_shift; /* A block of MXFP4 is one box, in which a byte is two of K, and its activations are four. */
    u64 policy;
};

/* Where all work items run at once, nothing is read again later. Operands that leave L2 first then spare the partial
 * sums a trip to memory. */
DEVICE u64 operand_policy(const struct role *role) {
    return cache_policy(!REDUCES && !DEFER && role->args->gemm.partials &&
                        role->args->gemm.works <= role->args->clusters);
}

DEVICE struct share share_of_p(const struct role *role, const struct tile *tile) {
    const struct gemm_arguments *gemm = &role->args->gemm;
    const int batch = (SWAP ? gemm->b.batch_stride : gemm->a.batch_stride) ? tile->work.batch : 0;
    struct share share = {&role->args->p, P_IS_K_MAJOR,        P_ROWS, tile->p, batch, role->rank_q, CLUSTER_Q, 0, 1,
                          DECODES,        operand_policy(role)};
    UNROLL for (int i = 0; i < CLUSTER_Q; i++) share.ranks |= 1 << rank_of(role->rank_p, i, role->slice);
    return share;
}

DEVICE struct share share_of_q(const struct role *role, const struct tile *tile) {
    const struct gemm_arguments *gemm = &role->args->gemm;
    const int batch = (SWAP ? gemm->a.batch_stride : gemm->b.batch_stride) ? tile->work.batch : 0;
    struct share share = {&role->args->q,      Q_IS_K_MAJOR, Q_ROWS, tile->q, batch,
                          role->rank_p,        CLUSTER_P,    0,      Q_BOXES, 0,
                          operand_policy(role)};
    UNROLL for (int i = 0; i < CLUSTER_P; i++) share.ranks |= 1 << rank_of(i, role->rank_q, role->slice);
    return share;
}

/* A K-major tile has its boxes along K. Any other is a box of 64 x 64 for each 64 of its rows. Parts divide a box's
 * rows. */
DEVICE int box_count(const struct share *share) {
    return share->k_major ? share->k_boxes : share->rows / 64;
}

DEVICE int first_box_row(const struct share *share) {
    return share->part * ((share->k_major ? share->rows : 64) / share->parts);
}

DEVICE struct corner box_corner(const struct share *share, int box, int k) {
    const struct corner along_k = {(k >> share->k_shift) + 64 * box, share->first_row + first_box_row(share),
                                   share->batch};
    const struct corner across_k = {share->first_row + 64 * box, k + first_box_row(share), share->batch};
    return share->k_major ? along_k : across_k;
}

DEVICE void load_share(const struct share *share, int k, u32 tile_address, u32 mbarrier) {
    UNROLL for (int box = 0; box < box_count(share); box++) {
        const u32 to =
            tile_address + ((share->k_major ? share->rows : 64) * box + first_box_row(share)) * HOPPER_ROW_BYTES;
        if (share->parts > 1)
            multicast_box(to, share->map, box_corner(share, box, k), mbarrier, share->ranks, share->policy);
        else
            load_box(to, share->map, box_corner(share, box, k), mbarrier, share->policy);
    }
}

/* The clusters that read the same rows take turns to prefetch their blocks. These are this one's next. */
struct turns {
    int p, q;
};

DEVICE struct turns turns_from(const struct tile *tile, int block) {
    const struct turns turns = {block + tile->index_q, block + tile->index_p};
    return turns;
}

DEVICE void prefetch_share(const struct share *share, int k, int *turn, int takers, int end) {
    NO_UNROLL for (; *turn < end; *turn += takers) {
        UNROLL for (int box = 0; box < box_count(share); box++)
            prefetch_box(share->map, box_corner(share, box, k + *turn * BLOCK_K), share->policy);
    }
}

DEVICE void prefetch_until(const struct role *role, const struct tile *tile, struct turns *turns, int block) {
    const struct share p = share_of_p(role, tile), q = share_of_q(role, tile);
    const int k = tile->work.first_step * stage_blocks(role) * BLOCK_K;
    const int end = smaller(block, tile->work.steps * stage_blocks(role));
    prefetch_share(&q, k, &turns->q, role->args->tiles_p, end);
    prefetch_share(&p, k, &turns->p, role->args->tiles_q, end);
}

/* Memory would idle from the previous kernel's last load until our first. A prefetch fills that gap, and is safe even
 * if that kernel is still writing the operand: it fills only L2, where those writes land too. */
DEVICE void prefetch_start(const struct role *role, const struct tile *tile) {
    struct turns turns = turns_from(tile, 0);
    prefetch_until(role, tile, &turns, role->args->prefetch_blocks);
}

DEVICE void load_tile(const struct role *role, const struct tile *tile, struct cursor *cursor) {
    const struct share p = share_of_p(role, tile), q = share_of_q(role, tile);
    const int blocks = stage_blocks(role);
    int k = tile->work.first_step * blocks * BLOCK_K;
    struct turns turns = turns_from(tile, larger(role->args->prefetch_blocks, role->args->stages * blocks));
    NO_UNROLL for (int step = 0; step < tile->work.steps; step++) {
        const u32 full = full_barrier(role, cursor->stage);
        u32 to = stage_address(role, cursor->stage);
        mbarrier_wait(empty_barrier(role, cursor->stage), cursor->parity ^ 1); /* On the first lap, at once. */
        mbarrier_expect(full, blocks * BLOCK_BYTES);
        NO_UNROLL for (int block = 0; block < blocks; block++, k += BLOCK_K, to += BLOCK_BYTES) {
            load_share(&p, k, to, full);
            load_share(&q, k, to + P_ROWS * HOPPER_ROW_BYTES, full);
        }
        advance(role, cursor);
        if (role->args->lookahead && step + 1 >= role->args->stages)
            prefetch_until(role, tile, &turns, (step + 1) * blocks + role->args->lookahead);
    }
}

DEVICE void produce(const struct role *role, int item, struct tile tile) {
    struct cursor cursor = {0, 0};
    wait_for_previous_kernel();
    do
        load_tile(role, &tile, &cursor);
    while (next_tile(role, &item, &tile));
    if (PANELS && ALIGNED_C && (REDUCES || !role->args->gemm.partials))
        prefetch_tensor_map(&role->args->c);
    /* Not sooner: the next kernel's prefetch should fall in the gap, and not compete with our own loads. */
    let_next_kernel_start();
    /* Other workgroups arrive on our barriers, which must outlive their last arrival. */
    for (int stage = 0; SHARERS > 1 && stage < role->args->stages; stage++) {
        mbarrier_wait(empty_barrier(role, cursor.stage), cursor.parity ^ 1);
        advance(role, &cursor);
    }
}

#endif
