/* The cost model's constants. Each cost is in microseconds, so that zero turns its term off. */
#pragma once

#include "core/arch/catalog.h"

enum rk_constant {
    /* Of a launch. */
    RK_LAUNCH_US,
    RK_WORKGROUP_US,
    RK_CLUSTER_US,    /* For each doubling of the cluster. */
    RK_LATE_START_US, /* If it leaves no room on a unit for the next launch to start early. */
    RK_FILL_BYTE_US,  /* Of the first stage, which nothing overlaps. */

    /* What one step along K waits for, however idle its unit is. */
    RK_STEP_US,
    RK_LATENCY_US,   /* Of a load; shared among the stages in flight. */
    RK_MULTICAST_US, /* More latency, for each doubling of the workgroups that share loads. */
    RK_WAVE_FACTOR,  /* How much slower one wave multiplies than a whole unit. */
    RK_DEPTH_US,     /* Of dependent instructions: for each element along K, or for each of a tiling's stall cycles. */

    /* What it uses of its unit, and of the device. */
    RK_FLOP_US, /* With operands of 16 bits. */
    RK_TF32_FLOP_US,
    RK_FP32_FLOP_US,
    RK_FP64_FLOP_US,
    RK_BLOCK_SCALED_FLOP_US, /* More, where the sums of each block of K are scaled. */
    RK_LOAD_BYTE_US,
    RK_MN_MAJOR_BYTE_US,   /* More, for a tile that is not contiguous along K. */
    RK_EDGE_BYTE_US,       /* Of the rows past the problem's edge. */
    RK_STRADDLING_BYTE_US, /* More, for a row of a tile that lies in two cache lines. */
    RK_MISS_BYTE_US,       /* Of what a unit is the first to read. */
    RK_LDS_BYTE_US,
    RK_CACHE_BYTE_US,
    RK_MEMORY_BYTE_US,
    RK_REREAD_BYTE_US, /* More, for an operand that several workgroups fetch at about the same time. */

    /* Of starting a tile and storing it. */
    RK_TILE_US,
    RK_STORE_BYTE_US,
    RK_RAGGED_BYTE_US,  /* More, for rows that are not multiples of 16 bytes. */
    RK_SWAPPED_BYTE_US, /* More, for a tile that is held transposed. */
    RK_FINISH_BYTE_US,  /* More, for each slow step of an epilogue. */

    /* Of launches that copy, such as a repack; and of split-K's reduction, through the workspace or in a cluster. */
    RK_REPACK_US,
    RK_REPACK_BYTE_US,
    RK_WORKSPACE_REDUCE_US,
    RK_WORKSPACE_REDUCE_BYTE_US,
    RK_PARTIAL_BYTE_US,
    RK_CLUSTER_REDUCE_US,
    RK_CLUSTER_REDUCE_BYTE_US,

    /* How much two costs that could overlap get in each other's way: 0 gives the larger, and 1 the sum. */
    RK_UNIT_CONTENTION,
    RK_MEMORY_CONTENTION,
    RK_LATENCY_CONTENTION,

    RK_FITTED_CONSTANTS,                     /* The last is a switch, and is not fitted. */
    RK_REAL_OCCUPANCY = RK_FITTED_CONSTANTS, /* 1 if LDS and registers limit the resident workgroups, as waves do. */
    RK_CONSTANT_COUNT
};

struct rk_constants {
    double value[RK_CONSTANT_COUNT];
};

/* As model files spell them. */
const char *rk_constant_name(enum rk_constant constant);

/* Estimates from the catalog's datasheet figures, good enough to guide a search and to start a fit from. */
void rk_constants_estimate(const struct rk_target *target, struct rk_constants *constants);
