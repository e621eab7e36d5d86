/* Device code: GEMM's split-K reduction, under the name that stored code objects have.
 *
 * Compile-time inputs: none. */
#pragma once

#include "kernels/epilogue/split_k.h"

KERNEL(gemm_fold, struct split_k_arguments, SPLIT_K_THREADS) {
    reduce_slices(args, place);
}
