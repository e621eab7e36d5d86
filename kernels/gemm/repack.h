/* Device code for GPUs: GEMM's repack.
 *
 * Compile-time inputs: none. */
#pragma once

#include "kernels/tile/repack.h"

KERNEL(gemm_repack, struct repack_arguments, REPACK_THREADS) {
    repack_operands(args, place);
}
