/* The host halves of passes.hip: the CPU's norm kernel, and the general one. */
#include "core/base/numbers.h"
#include "kernels/norm/norm.h"

enum { VECTORS, TASK_KB };
enum { MAX_WORKGROUPS = 1 << 20 /* Each loops over its share of the rows. */, GENERAL_TASK_KB = 64 };

static const struct rk_field parameters[] = {
    [VECTORS] = {"vectors", RK_INTEGER, RK_COMPILED, 1, 8, NULL}, /* That a loop takes at a time. */
    [TASK_KB] = {"task_kb", RK_INTEGER, 0, 1, 1 << 16, NULL},     /* Of x. */
};

static bool describe(const struct rk_problem *problem, const struct rk_config *config, const struct rk_target *target,
                     const struct rk_operands *operands, struct rk_schedule *schedule, rocke_error *error) {
    (void)error;
    struct norm_arguments arguments = norm_arguments(problem, operands);
    int64_t task_kb = config->kernel == &rk_norm_cpu ? config->value[TASK_KB] : GENERAL_TASK_KB;
    int64_t row_bytes = rk_dtype_bytes(problem->value[NORM_DTYPE], arguments.cols);
    arguments.task_rows = target->arch->vendor == RK_CPU ? (int)rk_ceil_div(task_kb * 1024, row_bytes) : 1;
    rk_schedule_add(schedule, 0, rk_min(rk_ceil_div(arguments.rows, arguments.task_rows), MAX_WORKGROUPS), NORM_THREADS,
                    &arguments, sizeof arguments);
    schedule->tiling = norm_tiling(problem, arguments.task_rows, (int)rk_min(arguments.cols, 1 << 20));
    return true;
}

const struct rk_kernel rk_norm_cpu = {
    .name = "cpu",
    .source = "kernels/norm/passes.hip",
    .space = "spaces/norm/cpu.json",
    .abi = NORM_ABI,
    .functions = {"norm_passes"},
    .parameters = parameters,
    .parameter_count = RK_COUNT(parameters),
    .describe = describe,
};

const struct rk_kernel rk_norm_general = {
    .name = "general",
    .source = "kernels/norm/passes.hip",
    .abi = NORM_ABI,
    .functions = {"norm_passes"},
    .describe = describe,
};
