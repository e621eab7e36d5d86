/* Plain launch descriptions: what a kernel's host half writes and a device runs. */
#pragma once

#include "core/arch/catalog.h"
#include "core/dtype.h"

#include <stdalign.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

enum {
    RK_MAX_BUFFERS = 16,
    RK_MAX_SCALARS = 4,
    RK_MAX_STEPS = 6,
    RK_MAX_ARGUMENTS = 24,
    RK_MAX_ARGUMENT_BYTES = 2048,
    RK_MAX_TENSOR_MAPS = 8,
    RK_MAX_RANK = 5,
    RK_WORKSPACE_ALIGNMENT = 256
};

/* One call's device pointers and scalars, in the family's order. All zero when only sizes are wanted. */
struct rk_operands {
    void *buffer[RK_MAX_BUFFERS];
    void *expected[RK_MAX_BUFFERS]; /* For a reference kernel only: where each output's expected values go. */
    bool small_integers;            /* Likewise: the inputs are +-1 and +-2, and not near-normal with variance 1. */
    double scalar[RK_MAX_SCALARS];
    void *workspace; /* Aligned to RK_WORKSPACE_ALIGNMENT, and not cleared. */
};

/* Asks the device to encode a tiled tensor map, with 128-byte swizzle and zeros past the edges, into the arguments. */
struct rk_tensor_map {
    int argument_offset; /* Of its 128 bytes; a multiple of 64. */
    int element_bytes;
    bool rounds_to_tf32; /* As it loads. wgmma would drop the low bits, which makes every product too small. */
    const void *base;
    int rank;
    uint64_t extent[RK_MAX_RANK];           /* Innermost first. */
    uint64_t stride_bytes[RK_MAX_RANK - 1]; /* Of all dimensions but the innermost. */
    uint32_t box[RK_MAX_RANK];              /* The extents of one copy. */
};

/* One kernel launch. On a CPU each workgroup is a task, and `shared_bytes` its scratch memory. */
struct rk_step {
    int function; /* Index into the kernel's function names. */
    uint32_t grid[3], block[3];
    uint32_t cluster[3];   /* All 1 for none. */
    uint32_t shared_bytes; /* Dynamic LDS. */
    bool overlaps;         /* It calls wait_for_previous_kernel() before it touches memory, so may start early. */
    bool needs_order;      /* A workgroup may wait for those before it, which GPUs start first. */
    int argument_count;    /* Built-in kernels take one struct, by value. */
    uint16_t argument_offset[RK_MAX_ARGUMENTS];
    int argument_bytes;
    int tensor_map_count;
    struct rk_tensor_map tensor_maps[RK_MAX_TENSOR_MAPS];
    alignas(64) unsigned char arguments[RK_MAX_ARGUMENT_BYTES];
};

/* A kernel's work as the cost model takes it: a batch of M x N x K products, cut into tiles. Every family describes
 * itself in these terms; docs/cost-model.md shows how. All zero for a kernel that does not. */
struct rk_tiling {
    /* The problem's sizes, which are the same for every configuration. */
    int64_t m, n, k, batch;
    int64_t m_spread;       /* The batch's products have anything from m - m_spread to m + m_spread rows. */
    int64_t next_n, next_k; /* Of a second launch's products, which have the same M, batch and tile; else 0. */
    int64_t copied_bytes;   /* What other launches move, as a repack of the operands does. */
    float straddling[2];    /* From 0 to 1: how badly A's rows, and B's, miss the starts of cache lines. */
    int output_bits;
    int slow_steps;        /* Of the epilogue: reading C, and an activation that takes an exponential. */
    bool ragged;           /* The output's rows are not multiples of 16 bytes. */
    bool has_block_scales; /* The sums of each block of K are scaled by vector instructions. */

    rocke_dtype dtype;
    int operand_bits;
    int tile_m, tile_n, tile_k, split_k;
    int waves, stages, lds_bytes; /* Of one workgroup. */
    int multicast_a, multicast_b; /* Workgroups served by one load of an A or a B tile; 1 without multicast. */
    bool reduces_in_workspace;    /* Split-K's partial sums go through the workspace, and not a cluster. */
    bool swapped;                 /* A tile is held transposed. */
    /* A host half may leave the rest zero. */
    int issued_m, issued_n; /* The tile as the matrix instructions pad it. */
    int wave_m, wave_n;     /* The part of the tile that one wave or warpgroup holds. */
    int mn_major_rows;      /* Rows of the A and B tiles that are not contiguous along K, padding included. */
    int resident;           /* Workgroups on a unit, where the launch fixes that, as a persistent kernel's does. */
    int stages_ahead;       /* Stages beyond the pipeline's that are prefetched into the cache. */
    int registers;          /* Of a lane, where those are not mostly the tile's sums. */
    int stall_cycles;       /* Of dependent instructions in a step; if 0, one for each element along K. */
    int tail_k;             /* If only the first tile of K stays in registers: what each later step covers. */
    int next_split_k;       /* Slices of `next_k`, whose sums the launches that copy add up. */
    bool is_short_lived;    /* Workgroups have no pipeline, and end so soon that starting them can be the limit. */
    bool streams;           /* Stream-K shares out a part-filled last wave, where that pays. */
    bool is_generic;        /* Its epilogue is chosen at run time, which is slow unless it is the usual one. */
    bool uses_tma;          /* Reads of one tile then merge among units, and a tile past the edge is slow. */
    bool stores_via_lds;    /* Which also transposes a swapped tile. */
    bool defers_stores;     /* A tile is stored while the next is multiplied, and K cannot be split. */
    bool reduces_by_strips; /* In a cluster, each wave that owns sums adds the other slices' to them. */
    bool fuses_a_copy;      /* It does without one of the two launches that `copied_bytes` stands for. */
};

/* The plainest tiling, for the caller to refine: one type, one wave, one stage, and no split or multicast. */
static inline struct rk_tiling rk_tiling_of(int64_t m, int64_t n, int64_t k, int64_t batch, rocke_dtype dtype,
                                            int tile_m, int tile_n, int tile_k) {
    int bits = rk_dtype_bits(dtype);
    struct rk_tiling tiling = {m,    n,      k,      batch,  .output_bits = bits, .dtype = dtype,
                               bits, tile_m, tile_n, tile_k, .split_k = 1};
    tiling.waves = tiling.stages = tiling.multicast_a = tiling.multicast_b = 1;
    return tiling;
}

static inline int rk_tiling_sum_bytes(const struct rk_tiling *tiling) {
    return tiling->dtype == ROCKE_FP64 ? 8 : 4;
}

/* The workgroups that a GPU's unit has room for, by their waves, their LDS and an estimate of their registers. */
int rk_tiling_resident(const struct rk_tiling *tiling, const struct rk_arch *arch);

/* Gives a tiling the sizes of another problem, from any tiling of that. */
static inline void rk_tiling_resize(struct rk_tiling *tiling, const struct rk_tiling *sizes) {
    __builtin_memcpy(tiling, sizes, offsetof(struct rk_tiling, dtype));
}

struct rk_schedule {
    size_t workspace_bytes;
    struct rk_tiling tiling;
    int step_count;
    struct rk_step steps[RK_MAX_STEPS];
};

/* Empties the schedule, which is too large to zero on every launch. */
void rk_schedule_clear(struct rk_schedule *schedule);

/* Appends a one-dimensional launch whose only argument is a copy of `arguments`; the caller may then refine it. */
struct rk_step *rk_schedule_add(struct rk_schedule *schedule, int function, int64_t workgroups, int threads,
                                const void *arguments, size_t argument_bytes);

/* Sets aside `bytes` of the workspace and returns their address, which means nothing if there is no workspace. */
void *rk_schedule_reserve(struct rk_schedule *schedule, const struct rk_operands *operands, size_t bytes);
