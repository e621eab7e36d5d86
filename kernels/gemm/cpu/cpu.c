/* The host half of the CPU main loop. */
#include "kernels/tile/host/cpu.h"
#include "core/base/numbers.h"
#include "kernels/gemm/cpu/call.h"

enum { SPLIT_K = CPU_PARAMETER_COUNT };

static const struct rk_field parameters[] = {
    RK_CPU_PARAMETERS, {"split_k", RK_INTEGER, 0, 1, 1024, NULL}, GEMM_GENERIC_PARAMETER};

static bool describe(const struct rk_problem *problem, const struct rk_config *config, const struct rk_target *target,
                     const struct rk_operands *operands, struct rk_schedule *schedule, rocke_error *error) {
    const int32_t *value = config->value;
    const struct rk_tiles tiles = {value[CPU_TILE_M], value[CPU_TILE_N], value[CPU_TILE_K], .split_k = value[SPLIT_K]};
    const rocke_dtype dtype = gemm_dtype(problem, GEMM_B);
    struct cpu_arguments arguments = {0};
    int64_t scratch_bytes;
    struct gemm_call call;
    gemm_begin(&call, problem, target, operands, schedule);
    if (!rk_cpu_lay_out(value, dtype, target->arch, &arguments, &scratch_bytes, error) ||
        !gemm_add_scales(&call, config, error) ||
        !gemm_cpu_launch(&call, tiles, &arguments, sizeof arguments, scratch_bytes, error))
        return false;
    rk_cpu_note_tiling(value, dtype, target->arch, &schedule->tiling);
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
    .generalise = gemm_generalise,
};
