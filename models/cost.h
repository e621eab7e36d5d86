/* The cost formula, in two steps: counting what a launch does, and pricing that. A fit counts once and prices often. */
#pragma once

#include "core/schedule.h"
#include "models/constants.h"

static inline bool rk_reduces_in_cluster(const struct rk_tiling *tiling) {
    return tiling->split_k > 1 && !tiling->reduces_in_workspace;
}

/* Workgroups that run at the same time. NVIDIA calls that a wave, which here is a warp. */
struct rk_round {
    double count;      /* Of such rounds, one after another. */
    double workgroups; /* In each. */
    double resident;   /* On its busiest unit. */
    double share;      /* Of a tile's steps that it takes: less than 1 with stream-K. */
};

/* What one launch does. */
struct rk_counts {
    struct rk_round full, last;
    double workgroups, cluster_doublings, multicast_doublings;
    double starts_late; /* 1 or 0. */
    bool is_short_lived, has_block_scales;
    double steps, depth; /* Along K, of the longest slice; and the dependent work in one. */
    double stage_share, wave_share;
    enum rk_constant flop_cost;
    double flops, load_bytes, mn_major_bytes, edge_bytes, straddling_bytes, lds_bytes, cache_bytes, memory_bytes,
        reread_bytes; /* Of one workgroup in one step. */
    double store_bytes, ragged_bytes, swapped_bytes, finish_bytes, cluster_reduce_bytes; /* Of one workgroup. */
    double copy_share; /* Of the fixed cost of the launches that copy. */
    double copied_bytes, workspace_reduce_bytes, partial_bytes;
};

/* Without a split. With multicast it counts whole clusters, even at an edge. */
int64_t rk_cost_workgroups(const struct rk_tiling *tiling);

/* The workgroups that fit on one unit, which no fitted constant affects; and on the device, given that. */
int rk_cost_resident(const struct rk_constants *constants, const struct rk_tiling *tiling, const struct rk_arch *arch);
int64_t rk_cost_slots(int resident, int cluster, const struct rk_target *target);

/* Counts the first launch, or with `next` the second. */
void rk_cost_count(const struct rk_constants *constants, const struct rk_tiling *tiling, const struct rk_target *target,
                   bool next, struct rk_counts *counts);
double rk_cost_price(const struct rk_constants *constants, const struct rk_counts *counts);

/* Both steps, for both launches. */
double rk_cost(const struct rk_constants *constants, const struct rk_tiling *tiling, const struct rk_target *target);

/* The output tiles of one matrix of the batch. */
int64_t rk_tiles(const struct rk_tiling *tiling);
