/* The arguments of the tiled GEMM kernel, shared by its host half and its device code.
 *
 * Compile-time inputs: none. */
#pragma once

#include "kernels/tile/arguments.h"

struct tiled_arguments {
    struct product_arguments product;
    struct die_order order; /* Of the whole tiles. */
    int prefetched_tiles;
    struct die_order owner_order; /* Of those that stream-K cuts. */
    struct stream_k stream;
    int dtype_a, dtype_b;
    unsigned long long *counters; /* NULL unless this launch reduces the slices of K too. */
};
