/* The arguments of the CPU main loop, shared by its host half and its device code.
 *
 * Compile-time inputs: none. */
#pragma once

#include "kernels/tile/arguments.h"

/* Elements after each row of a packed strip, so that its rows fall in different cache sets. */
enum { CPU_STRIP_PADDING = 16 };

/* The loop for pairs of bf16 works on squares of 16 rows by 16 pairs, and reads P in strips of two of them. */
enum { SQUARE_ROWS = 16, SQUARE_K = 32, PAIR_STRIP_ROWS = 32 };

/* What the loops for bf16 fetch ahead: nothing, the next strip of rows, or the next few lines of the rows being read.
 */
enum { PREFETCH_NONE, PREFETCH_NEXT, PREFETCH_NEAR };

struct cpu_arguments {
    struct product_arguments product;
    int tile_m, tile_n, tile_k;
    int strip_offset, sums_offset; /* In the scratch memory, which starts with the panels. */
};

struct cpu_bf16_arguments {
    struct cpu_arguments tile;
    int prefetch;
    int copies; /* A strip that several panels need is first copied, so that it stays in the first-level cache. */
};
