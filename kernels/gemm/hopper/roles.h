/* Device code: a workgroup's place in its cluster and in the problem.
 *
 * P is the operand on wgmma's 64-row side and Q the one on its N side. With SWAP, P is B, so that a small M wastes
 * nothing. A cluster is CLUSTER_P x CLUSTER_Q tiles, which share their loads, times the slices of K if it reduces. */
#ifndef RK_HOPPER_ROLES_H
#define RK_HOPPER_ROLES_H

#include "kernels/elements.h"
#include "kernels/gemm/hopper/arguments.h"
#include "kernels/gemm/hopper/instructions.h"
#include "kernels/gemm/work.h"

/* The choices of `reduce`. */
#define BY_FOLD 0
#define BY_UNITS 1
#define BY_STRIPS 2

enum {
    REDUCES = REDUCE != BY_FOLD, /* The cluster sums the slices, and no fold follows. */
    REDUCES_UNITS = REDUCE == BY_UNITS,
    REDUCES_STRIPS = REDUCE == BY_STRIPS,
    SHARERS = CLUSTER_P * CLUSTER_Q,
    IN_CLUSTER = SHARERS > 1 || REDUCES,
    CONSUMER_WARPS = 4 * WARPGROUPS,
    STRIP_UNITS = TILE_Q / 8, /* A strip is the 16 rows of P that one warp gets from one product. */
    TILE_UNITS = (TILE_P + 15) / 16 * STRIP_UNITS,
    BLOCK_BYTES = (P_ROWS + Q_BOXES * Q_ROWS) * HOPPER_ROW_BYTES
};

struct role {
    const struct hopper_arguments *args;
    u8 *shared;
    u32 base; /* The address of `shared`. */
    int warp, lane;
    int rank_p, rank_q, slice;
};

struct tile {
    struct work work;
    int index_p, index_q; /* Of the cluster's tile. */
    int p, q;             /* This workgroup's first row of each operand. */
};

/* A place in the ring. The parity flips on each lap. */
struct cursor {
    int stage;
    u32 parity;
    int previous; /* The stage before. */
};

DEVICE void advance(const struct role *role, struct cursor *cursor) {
    cursor->previous = cursor->stage;
    if (++cursor->stage == role->args->stages) {
        cursor->stage = 0;
        cursor->parity ^= 1;
    }
}

DEVICE int stage_blocks(const struct role *role) {
    return MAX_K_BLOCKS == 1 ? 1 : role->args->k_blocks;
}

DEVICE u32 stage_address(const struct role *role, int stage) {
    return role->base + HOPPER_RING_OFFSET + stage * stage_blocks(role) * BLOCK_BYTES;
}

/* Completes when a stage has landed. */
DEVICE u32 full_barrier(const struct role *role, int stage) {
    return role->base + 8 * stage;
}

/* Completes when every warp that the stage's loads serve has read it. */
DEVICE u32 empty_barrier(const struct role *role, int stage) {
    return role->base + 8 * (HOPPER_MAX_STAGES + stage);
}

/* Completes when the other slices' sums have landed: all of them, or those for one warp. */
DEVICE u32 reduction_barrier(const struct role *role) {
    return role->base + 8 * (2 * HOPPER_MAX_STAGES + (REDUCES_STRIPS ? role->warp : 0));
}

/* By a lane of each consumer warp, since a warp takes some 50 clocks for each barrier. */
DEVICE void set_up_ring(const struct role *role, int fillers, int readers) {
    NO_UNROLL for (int stage = role->warp; stage < role->args->stages; stage += CONSUMER_WARPS) {
        mbarrier_init(full_barrier(role, stage), fillers);
        mbarrier_init(empty_barrier(role, stage), readers);
    }
}

/* Every thread of a cluster that reduces calls this. An inbox in the ring must wait until all have read theirs. */
DEVICE void wait_for_inboxes(const struct role *role) {
    if (role->args->inbox_is_in_ring) {
        cluster_arrive();
        cluster_wait();
    }
}

/* The first row, within the tile, of one of this warp's strips. */
DEVICE int strip_row(const struct role *role, int strip) {
    return (role->warp / 4 * STRIPS + strip) * 64 + role->warp % 4 * 16;
}

DEVICE int rank_of(int rank_p, int rank_q, int slice) {
    return slice * SHARERS + rank_q * CLUSTER_P + rank_p;
}

/* The copy engine is slower to fill a row with zeros than to load it, so a tile that would pass the edge moves back
 * over its neighbour, and both store the same values there. That is wrong if C is read, and would misalign blocks of
 * scales. */
DEVICE int keep_inside(int first, int tile, int extent) {
    return BETA || IS_NARROW(DTYPE_B) ? first : smaller(first, (larger(extent - tile, 0) + 7) / 8 * 8);
}

/* A cluster that reduces takes one tile; any other takes every `clusters`-th work item. */
DEVICE struct tile find_tile(const struct role *role, int item) {
    const struct gemm_arguments *gemm = &role->args->gemm;
    if (REDUCES)
        item += (divide(item, gemm->tiles) * ((int)gemm->slices.value - 1) + role->slice) * (int)gemm->tiles.value;
    struct tile tile;
    tile.work = locate(gemm, item);
    tile.index_p = SWAP ? tile.work.tile_n : tile.work.tile_m;
    tile.index_q = SWAP ? tile.work.tile_m : tile.work.tile_n;
    tile.p = keep_inside((tile.index_p * CLUSTER_P + role->rank_p) * TILE_P, TILE_P, SWAP ? gemm->n : gemm->m);
    tile.q = keep_inside((tile.index_q * CLUSTER_Q + role->rank_q) * TILE_Q, TILE_Q, SWAP ? gemm->m : gemm->n);
    return tile;
}

DEVICE int next_tile(const struct role *role, int *item, struct tile *tile) {
    *item += role->args->clusters;
    if (REDUCES || *item >= role->args->gemm.works)
        return 0;
    *tile = find_tile(role, *item);
    return 1;
}

#endif
