/* What the general GEMM kernel's two halves share. A change to the arguments raises GEMM_ABI.
 *
 * Compile-time inputs: none. */
#pragma once

#include "kernels/tile/arguments.h"

/* A workgroup owns a square tile of C, large or small, and stages GENERAL_PANEL elements of each operand at a time:
 * the tile's side by as much of K as that leaves. A panel's rows are padded by GENERAL_PAD elements. */
enum { GENERAL_THREADS = 256, GENERAL_LARGE = 64, GENERAL_SMALL = 16, GENERAL_PANEL = 2048, GENERAL_PAD = 4 };

struct gemm_general_arguments {
    struct product_arguments product; /* Only the operands, scales, scalars and sizes are set. */
    long long tiles_m, tiles_n, works;
    int dtype, dtype_b, layout, out_dtype, beta, bias, activation;
};
