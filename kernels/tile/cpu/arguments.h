/* The arguments of the CPU main loop, shared by its host half and its device code.
 *
 * Compile-time inputs: none. */
#pragma once

#include "kernels/tile/arguments.h"

/* Elements after each row of a packed strip, so that its rows fall in different cache sets. */
enum { CPU_STRIP_PADDING = 16 };

struct cpu_arguments {
    struct product_arguments product;
    int tile_m, tile_n, tile_k;
    int strip_offset, sums_offset; /* In the scratch memory, which starts with the panels. */
};
