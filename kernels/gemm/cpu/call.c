/* Cuts a problem into the CPU's tasks. */
#include "kernels/gemm/cpu/call.h"

#include "core/base/numbers.h"
#include "kernels/tile/host/cpu.h"

const char *const gemm_cpu_prefetches[] = {
    [PREFETCH_NONE] = "none", [PREFETCH_NEXT] = "next", [PREFETCH_NEAR] = "near", NULL};

bool gemm_cpu_check_bf16(const struct rk_problem *problem, rocke_error *error) {
    return (gemm_dtype(problem, GEMM_A) == ROCKE_BF16 && gemm_dtype(problem, GEMM_B) == ROCKE_BF16) ||
           rk_fail(error, ROCKE_REJECTED, "the kernel multiplies bf16 only");
}

static int even_part(int64_t size, int64_t parts, int multiple) {
    return (int)rk_round_up(rk_ceil_div(size, parts), multiple);
}

struct rk_tiles gemm_cpu_share_evenly(const struct rk_problem *problem, int threads, struct rk_tiles tiles,
                                      struct rk_tiles least) {
    const int64_t m = problem->value[GEMM_M], n = problem->value[GEMM_N], k = problem->value[GEMM_K];
    tiles.m = even_part(m, rk_ceil_div(m, tiles.m), least.m);
    tiles.k = even_part(k, rk_round_up(rk_ceil_div(k, tiles.k), tiles.split_k), least.k);
    int64_t others = rk_ceil_div(m, tiles.m) * problem->value[GEMM_BATCH] % threads * tiles.split_k;
    int64_t columns = rk_ceil_div(n, tiles.n);
    while (columns * others % threads)
        columns++;
    tiles.n = even_part(n, columns, least.n);
    return tiles;
}

bool gemm_cpu_launch(struct gemm_call *call, struct rk_tiles tiles, struct cpu_arguments *arguments,
                     size_t argument_bytes, int64_t scratch_bytes, rocke_error *error) {
    tiles.group_height = 4;
    if (!gemm_divide(call, tiles, error) || !gemm_reserve_partials(call, error))
        return false;
    arguments->product = call->arguments;
    arguments->tile_m = tiles.m;
    arguments->tile_n = tiles.n;
    arguments->tile_k = tiles.k;
    if (!rk_cpu_launch(GEMM_MAIN, call->arguments.grid.works, scratch_bytes, arguments, argument_bytes,
                       call->target->arch, call->schedule, error))
        return false;
    gemm_add_reduction(call);
    return true;
}
