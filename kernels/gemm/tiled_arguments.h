/* The arguments of the tiled GEMM kernel, shared by its host half and its device code. */
#ifndef RK_GEMM_TILED_ARGUMENTS_H
#define RK_GEMM_TILED_ARGUMENTS_H

#include "kernels/gemm/arguments.h"

struct tiled_arguments {
    struct gemm_arguments gemm;
    struct divider dies;
    int die_works, fuller_dies; /* Each die has `die_works` work items, and the first `fuller_dies` one more. */
    int prefetched_tiles;
};

#endif
