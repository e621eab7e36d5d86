/* The arguments of the scaled GEMM kernel, shared by its host half and its device code.
 *
 * Compile-time inputs: none. */
#pragma once

#include "kernels/tile/arguments.h"

struct scaled_arguments {
    struct product_arguments product;
    struct die_order order;
};
