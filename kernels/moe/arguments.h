/* The arguments of MoE's kernels, shared by the host halves and the device code. Moving a field, or changing
 * its meaning, raises MOE_ABI.
 *
 * Compile-time inputs: none. */
#pragma once

#include "kernels/tile/cpu/arguments.h"
#include "kernels/tile/hopper/arguments.h"

enum {
    MOE_ABI = 101,
    MOE_MAX_EXPERTS = 1024,
    MOE_GROUP_THREADS = MOE_MAX_EXPERTS,
    MOE_FEW_SLOTS = 64, /* The most that a workgroup groups for itself. It compares each with every other. */
    MOE_COMBINE_THREADS = 128,
    MOE_PLAIN_THREADS = 256
};

/* An expert's FP8 scales. */
enum { MOE_GATE_SCALE, MOE_UP_SCALE, MOE_DOWN_SCALE, MOE_MATRICES };

/* An expert's slots are neighbouring rows of the sorted order, and are multiplied in blocks of up to `block_rows`. */
struct __attribute__((aligned(16))) moe_expert {
    int index, first_block, first_row, rows;
};

/* What grouping leaves in the workspace. */
struct moe_groups {
    int *block_count;
    struct moe_expert *expert_of_block;
    int *token_of_row;
    int *row_of_slot; /* -1 if the slot's id is out of range. */
    int block_rows;
};

/* What a workgroup keeps in LDS while it groups for itself: the ids, and what its `moe_groups` points to. */
struct moe_few_groups {
    int ids[MOE_FEW_SLOTS];
    struct moe_expert expert_of_block[MOE_FEW_SLOTS];
    int token_of_row[MOE_FEW_SLOTS], row_of_slot[MOE_FEW_SLOTS];
    unsigned wave_sums[MOE_GROUP_THREADS / 32][1];
    int block_count;
};

struct moe_group_arguments {
    struct moe_groups groups;
    const int *ids;
    int slots, experts, top_k;
    int share; /* The slots that one workgroup places. */
};

/* Either projection. The output is in sorted order; so is the input, unless it is x. */
struct moe_projection {
    struct moe_groups groups;
    const void *input, *weights;
    void *output;
    int n, k;
    int tiles_n; /* Times the slices, if K is split. */
    int gated;   /* The input is x, an expert has 2 n rows of weights, and an output is SiLU(gate) * up. */
    const float *scales;
    float input_scale, output_factor;
};

struct moe_tiled_arguments {
    struct moe_projection projection;
    struct moe_group_arguments grouping;
    int groups_itself; /* No launch has grouped the slots. */
};

struct moe_combine_arguments {
    const int *row_of_slot;
    const float *weights;
    const void *rows;
    void *out;
    unsigned chunks, row_chunks; /* Of `out`. */
    int top_k;
    int slots; /* Where older code objects have padding. */
};

/* Stored code objects expect the gaps. */
struct moe_hopper_arguments {
    struct tensor_map weights;
    int gap[131];
    int stages, k_blocks;
    int second_gap[11];
    struct moe_projection projection;
    int steps, prefetch_blocks;
};

struct moe_cpu_arguments {
    struct cpu_arguments tile; /* Of one tile, but for its operands. */
    struct moe_projection projection;
    int up_offset, tokens_offset; /* In the scratch memory, after the main loop's. */
};

struct moe_plain_arguments {
    const void *x, *gate_up, *down;
    const int *ids;
    const float *weights, *scales;
    double x_scale, middle_scale;
    void *middle; /* A value and a slack for each slot and intermediate column. */
    void *out;
    int tokens, experts, top_k, hidden, intermediate, dtype;
    int writes_expected;
    double rounding, least_rounding; /* The slack for storing a value as the dtype: a share of it, and the least. */
    double wander, drift;            /* The slack of a sum: shares of its terms' norm, and of itself. */
};
