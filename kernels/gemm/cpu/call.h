/* What the host halves of the CPU's GEMM kernels share. */
#pragma once

#include "kernels/gemm/call.h"
#include "kernels/tile/cpu/arguments.h"

/* The choices of the parameter "prefetch". */
extern const char *const gemm_cpu_prefetches[];

/* Fails unless A and B are both bf16. */
bool gemm_cpu_check_bf16(const struct rk_problem *problem, rocke_error *error);

/* Shrinks tiles until they are about equal, and as far as possible their number is a multiple of the threads. Their
 * sides become multiples of those of `least`. */
struct rk_tiles gemm_cpu_share_evenly(const struct rk_problem *problem, int threads, struct rk_tiles tiles,
                                      struct rk_tiles least);

/* Describes the rest of a call that has begun: a task for each tile and slice, and the split-K reduction. It fills in
 * the product and the tile of `arguments`, which start a struct of `argument_bytes`. */
bool gemm_cpu_launch(struct gemm_call *call, struct rk_tiles tiles, struct cpu_arguments *arguments,
                     size_t argument_bytes, int64_t scratch_bytes, rocke_error *error);
