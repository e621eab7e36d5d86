/* The host half of the CPU's dot products of rows. */
#include "core/base/numbers.h"
#include "kernels/gemm/cpu/call.h"

enum { ROWS, COLUMNS, PREFETCH, TILE_N, SPLIT_K };

static const struct rk_field parameters[] = {
    {"rows", RK_INTEGER, RK_COMPILED, 1, 6, NULL},
    {"columns", RK_INTEGER, RK_COMPILED, 4, 24, NULL},
    {"prefetch", RK_CHOICE, 0, 0, 0, gemm_cpu_prefetches},
    {"tile_n", RK_INTEGER, 0, 8, 16384, NULL},
    {"split_k", RK_INTEGER, 0, 1, 1024, NULL},
};

/* Of a tile. */
enum { MOST_ROWS = 32 };

static bool describe(const struct rk_problem *problem, const struct rk_config *config, const struct rk_target *target,
                     const struct rk_operands *operands, struct rk_schedule *schedule, rocke_error *error) {
    const int32_t *value = config->value;
    if (problem->value[GEMM_LAYOUT] != GEMM_RCR || value[COLUMNS] % 4)
        return rk_fail(error, ROCKE_REJECTED, "the layout must be rcr, and columns a multiple of 4");
    /* A slice of K is a single block. */
    const struct rk_tiles most = {MOST_ROWS, value[TILE_N], (int)problem->value[GEMM_K], .split_k = value[SPLIT_K]};
    const struct rk_tiles least = {1, value[COLUMNS], .k = SQUARE_K};
    struct cpu_bf16_arguments arguments = {.prefetch = value[PREFETCH]};
    struct gemm_call call;
    gemm_begin(&call, problem, target, operands, schedule);
    return gemm_cpu_check_bf16(problem, error) &&
           gemm_cpu_launch(&call, gemm_cpu_share_evenly(problem, target->units, most, least), &arguments.tile,
                           sizeof arguments, 0, error);
}

const struct rk_kernel rk_gemm_cpu_dot = {
    .name = "cpu_dot",
    .source = "kernels/gemm/cpu/dot.hip",
    .space = "spaces/gemm/cpu_dot.json",
    .abi = GEMM_ABI,
    .functions = {"gemm_cpu_dot", "gemm_fold"},
    .parameters = parameters,
    .parameter_count = RK_COUNT(parameters),
    .describe = describe,
};
