/* The host half of the CPU main loop. */
#include "kernels/gemm/cpu/arguments.h"
#include "kernels/gemm/steps.h"
#include "library/base/numbers.h"

enum { SWAP, ROWS, VECTORS, TILE_M, TILE_N, TILE_K, SPLIT_K };

static const struct rk_field parameters[] = {
    [SWAP] = {"swap", RK_INTEGER, RK_COMPILED, 0, 1, NULL},
    [ROWS] = {"rows", RK_INTEGER, RK_COMPILED, 1, 16, NULL}, /* The sums in registers are rows x vectors. */
    [VECTORS] = {"vectors", RK_INTEGER, RK_COMPILED, 1, 8, NULL},
    [TILE_M] = {"tile_m", RK_INTEGER, 0, 1, 4096, NULL},
    [TILE_N] = {"tile_n", RK_INTEGER, 0, 4, 4096, NULL},
    [TILE_K] = {"tile_k", RK_INTEGER, 0, 1, 16384, NULL},
    [SPLIT_K] = {"split_k", RK_INTEGER, 0, 1, 1024, NULL},
};

static bool describe(const struct rk_problem *problem, const struct rk_config *config, const struct rk_target *target,
                     const struct rk_operands *operands, struct rk_schedule *schedule, rocke_error *error) {
    const int32_t *value = config->value;
    int64_t real_bytes = problem->value[GEMM_DTYPE] == ROCKE_FP64 ? 8 : 4;
    int64_t width = value[VECTORS] * rk_arch_fact(target->arch, "vector_bytes") / real_bytes;
    if (IS_NARROW(problem->value[GEMM_DTYPE_B]) && value[TILE_K] % MX_BLOCK)
        return rk_fail(error, ROCKE_REJECTED,
                       "narrow types are decoded 32 at a time, so tile_k must be a multiple of that");
    if (width == 0 || width % 4 || value[TILE_N] % 4)
        return rk_fail(error, ROCKE_REJECTED, "a panel's width and tile_n must be multiples of 4");
    int64_t p = rk_round_up(value[value[SWAP] ? TILE_N : TILE_M], value[ROWS]);
    int64_t q = rk_round_up(value[value[SWAP] ? TILE_M : TILE_N], width);
    int64_t strip_offset = rk_round_up(q * value[TILE_K] * real_bytes, 64);
    int64_t sums_offset =
        strip_offset + rk_round_up(value[ROWS] * (value[TILE_K] + CPU_STRIP_PADDING) * real_bytes, 64);
    int64_t scratch_bytes = sums_offset + p * q * real_bytes;
    if (scratch_bytes > target->arch->lds_bytes)
        return rk_fail(error, ROCKE_REJECTED, "the tile does not fit in a thread's scratch memory");

    struct gemm_call call;
    gemm_begin(&call, problem, target, operands, schedule);
    struct gemm_tiles tiles = {value[TILE_M], value[TILE_N], value[TILE_K], value[SPLIT_K], .band = 4};
    if (!gemm_add_scales(&call, config, error) || !gemm_divide(&call, tiles, error) ||
        !gemm_reserve_partials(&call, error))
        return false;
    struct cpu_arguments arguments = {call.arguments, tiles.m, tiles.n, tiles.k, (int)strip_offset, (int)sums_offset};
    struct rk_step *step = rk_schedule_add(schedule, GEMM_MAIN, call.arguments.works, 1, &arguments, sizeof arguments);
    step->shared_bytes = (uint32_t)scratch_bytes;
    schedule->tiling.swapped = value[SWAP];
    schedule->tiling.wave_m = (int)(value[SWAP] ? width : value[ROWS]);
    schedule->tiling.wave_n = (int)(value[SWAP] ? value[ROWS] : width);
    gemm_add_fold(&call);
    return true;
}

const struct rk_kernel rk_gemm_cpu = {
    .name = "cpu",
    .source = "kernels/gemm/cpu/cpu.hip",
    .space = "spaces/gemm/cpu.json",
    .abi = GEMM_ABI,
    .functions = {"gemm_cpu", "gemm_fold"},
    .parameters = parameters,
    .parameter_count = RK_COUNT(parameters),
    .describe = describe,
};
