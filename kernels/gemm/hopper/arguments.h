/* The arguments of the Hopper main loop, shared by its host half and its device code. */
#ifndef RK_HOPPER_ARGUMENTS_H
#define RK_HOPPER_ARGUMENTS_H

#include "kernels/gemm/arguments.h"

/* Shared memory holds the barriers, the ring of stages, and panels and an inbox for outputs, which may overlay it. */
enum {
    HOPPER_MAX_STAGES = 32,
    HOPPER_RING_OFFSET = 1024,
    HOPPER_ROW_BYTES = 128, /* Of a tile in the ring. */
    HOPPER_UNIT_BYTES = 512 /* Of 16 x 8 accumulators. */
};

struct __attribute__((aligned(64))) tensor_map {
    unsigned long long opaque[16];
};

struct hopper_arguments {
    struct tensor_map p, q, c;
    struct gemm_arguments gemm; /* Its tiles are those of a whole cluster. */
    int clusters;
    int stages, k_blocks; /* A stage holds `k_blocks` blocks, each one row's worth of K. */
    int output_offset;
    int tiles_p, tiles_q;
    int prefetch_blocks, lookahead;     /* Before the first load, and ahead of each later one. */
    int inbox_is_in_ring, inbox_offset; /* Where the other slices' sums land. */
};

#endif
