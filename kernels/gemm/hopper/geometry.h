/* The Hopper main loop's parameters, and the sizes that follow from them. For its host half alone. */
#pragma once

#include "kernels/gemm/call.h"
#include "kernels/gemm/hopper/arguments.h"
#include "kernels/tile/host/hopper.h"

enum {
    SWAP,
    TILE_P,
    TILE_Q,
    WARPGROUPS,
    CLUSTER_P,
    CLUSTER_Q,
    REDUCE,
    REPACK,
    SPLIT_K,
    RESIDENT,
    K_BLOCKS,
    PREFETCH_KB,
    GROUP_HEIGHT,
    DEFER,
    LOOKAHEAD,
    GENERIC,
    CAN_STREAM,
    STREAM_K
};

/* What follows from the parameters and the compiled fields. */
struct geometry {
    struct rk_hopper_product product;
    int registers;      /* That a thread needs for its sums, and for outputs whose stores it defers. */
    int producer_warps; /* One, or a whole warpgroup, which can hand its registers to the others. */
    int max_resident;
    int cluster;   /* Its workgroups: those that share loads, times the slices of K that they reduce. */
    int fragments; /* Of 16 x 8 accumulators, in a tile. */
    int panels;    /* That each warp stages outputs in; 0 to store from registers. */
    int panel_bytes;
    int team_warps; /* That fill their panels together. */
};

static inline enum gemm_buffer operand_p(const int32_t *value) {
    return value[SWAP] ? GEMM_B : GEMM_A;
}

static inline enum gemm_buffer operand_q(const int32_t *value) {
    return value[SWAP] ? GEMM_A : GEMM_B;
}

struct geometry hopper_geometry(const struct rk_problem *problem, const int32_t *value);

/* Makes the pipeline as deep as fits, places the panels and the receive buffer, and returns the bytes in use; 0 if too
 * few stages fit. `arguments` already has its clusters. */
int hopper_lay_out(const struct gemm_call *call, const int32_t *value, const struct geometry *geometry,
                   struct hopper_arguments *arguments);
