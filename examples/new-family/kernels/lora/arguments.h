/* The arguments of both kernels, shared by their host halves and their device code.
 *
 * Compile-time inputs: none. */
#pragma once

#include "kernels/tile/arguments.h"

enum { MAX_RANK = 64 };

struct lora_arguments {
    struct product_arguments up; /* Its K is the rank, and its A is left out: that never leaves LDS. */
    struct strided_matrix x, down;
    int k;
};
