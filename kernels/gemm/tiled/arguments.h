/* The arguments of the tiled GEMM kernel, shared by its host half and its device code.
 *
 * Compile-time inputs: none. */
#pragma once

#include "kernels/tile/arguments.h"

struct tiled_arguments {
    struct product_arguments product;
    struct die_order order;
    int prefetched_tiles;
};
