/* The arguments of GEMM on Hopper, shared by its host half and its device code.
 *
 * Compile-time inputs: none. */
#pragma once

#include "kernels/tile/arguments.h"
#include "kernels/tile/hopper/arguments.h"

struct hopper_arguments {
    struct tensor_map p, q, c;
    struct product_arguments product; /* Its tiles are those of a whole cluster. */
    int clusters;
    int stages, k_blocks;
    int staging_offset;
    int tiles_p, tiles_q;
    int prefetch_blocks, lookahead; /* Before the first load, and ahead of each later one. */
    int receives_in_stages, receive_offset;
    struct stream_k stream;
};
