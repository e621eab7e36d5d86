/* Device code for GPUs: GEMM's repack.
 *
 * Compile-time inputs: none. */
#ifndef RK_GEMM_REPACK_H
#define RK_GEMM_REPACK_H

#include "kernels/tile/repack.h"

KERNEL(gemm_repack, struct repack_arguments, REPACK_THREADS) {
    repack_operands(args, place);
}

#endif
