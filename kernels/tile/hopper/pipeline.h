/* Device code for Hopper: the stages through which producer warps pass tiles to consumer warps.
 *
 * A `Product` is a struct that rk_hopper_define writes; tile/host/hopper.h explains it. A kernel may have
 * several, each with a pipeline of its own. Every warp keeps its own copy of the pipeline.
 *
 * Compile-time inputs: none. */
#pragma once

#include "kernels/arch/nvidia_cluster.h"
#include "kernels/tile/hopper/arguments.h"

/* A cluster is cluster_p x cluster_q tiles, which share their loads, times the slices of K if it adds those up. */
struct warp_coordinates {
    int index, lane;
    int rank_p, rank_q, slice; /* Of its workgroup in the cluster. */
};

template <class Product> DEVICE int rank_of(int rank_p, int rank_q, int slice) {
    return (slice * Product::cluster_q + rank_q) * Product::cluster_p + rank_p;
}

template <class Product> struct pipeline {
    u32 base;             /* The address of its barriers, aligned to 1024. */
    int stages, k_blocks; /* A stage holds `k_blocks` blocks, each one row's worth of K. */
    int stage, previous;
    u32 parity; /* It flips on each lap. */
};

template <class Product> DEVICE int stage_blocks(const pipeline<Product> *stages) {
    return Product::max_k_blocks == 1 ? 1 : stages->k_blocks;
}

template <class Product> DEVICE u32 stage_address(const pipeline<Product> *stages) {
    return stages->base + HOPPER_STAGES_OFFSET + stages->stage * stage_blocks(stages) * Product::block_bytes;
}

template <class Product> DEVICE void advance(pipeline<Product> *stages) {
    stages->previous = stages->stage;
    if (++stages->stage == stages->stages) {
        stages->stage = 0;
        stages->parity ^= 1;
    }
}

/* Completes when a stage has landed. */
DEVICE u32 full_barrier(u32 base, int stage) {
    return base + 8 * stage;
}

/* Completes when every warp that the stage's loads serve has read it. */
DEVICE u32 empty_barrier(u32 base, int stage) {
    return base + 8 * (HOPPER_MAX_STAGES + stage);
}

/* For other uses than the pipeline's. */
DEVICE u32 other_barrier(u32 base, int index) {
    return base + 8 * (2 * HOPPER_MAX_STAGES + index);
}

/* By a lane of each consumer warp, since a warp takes some 50 clocks for each barrier. `producers` arrive for a stage.
 */
template <class Product> DEVICE void set_up_pipeline(const pipeline<Product> *stages, int warp, int producers) {
    NO_UNROLL for (int stage = warp; stage < stages->stages; stage += Product::warps) {
        mbarrier_init(full_barrier(stages->base, stage), producers);
        mbarrier_init(empty_barrier(stages->base, stage),
                      Product::warps * (Product::cluster_p + Product::cluster_q - 1));
    }
}

/* A producer waits until the stage is free, which on the first lap it is. Its copies commit to the returned barrier. */
template <class Product> DEVICE u32 acquire_stage(const pipeline<Product> *stages) {
    mbarrier_wait(empty_barrier(stages->base, stages->stage), stages->parity ^ 1);
    return full_barrier(stages->base, stages->stage);
}

/* A producer's last act. Other workgroups arrive on our barriers, which must outlive their last arrival. */
template <class Product> DEVICE void drain_pipeline(pipeline<Product> *stages) {
    NO_UNROLL for (int stage = 0; Product::cluster_p * Product::cluster_q > 1 && stage < stages->stages; stage++) {
        acquire_stage(stages);
        advance(stages);
    }
}

template <class Product> DEVICE void wait_for_stage(const pipeline<Product> *stages) {
    mbarrier_wait(full_barrier(stages->base, stages->stage), stages->parity);
}

/* Lane i tells workgroup i of the cluster that this warp has read a stage, if that workgroup loads part of it. Any
 * other could be a lap behind, and would count the arrival in the wrong phase. */
struct release {
    int is_due;
    u32 barriers;
};

template <class Product>
DEVICE struct release find_release(const pipeline<Product> *stages, struct warp_coordinates warp) {
    const int is_due = warp.lane < Product::cluster_p * Product::cluster_q &&
                       (warp.lane % Product::cluster_p == warp.rank_p || warp.lane / Product::cluster_p == warp.rank_q);
    return {is_due, in_workgroup(empty_barrier(stages->base, 0),
                                 rank_of<Product>(0, 0, warp.slice) + (is_due ? warp.lane : 0))};
}

DEVICE void release_stage(struct release release, int stage) {
    if (release.is_due)
        mbarrier_arrive(release.barriers + 8 * stage);
}
