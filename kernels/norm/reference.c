/* The host half of norm's reference kernel, and the tolerance that it grants. */
#include "core/base/numbers.h"
#include "kernels/norm/norm.h"

#include <math.h>

enum { GROUPS_A_UNIT = 16 };

static bool describe(const struct rk_problem *problem, const struct rk_config *config, const struct rk_target *target,
                     const struct rk_operands *operands, struct rk_schedule *schedule, rocke_error *error) {
    (void)config;
    (void)error;
    struct norm_reference_arguments arguments = {norm_arguments(problem, operands),
                                                 0x1p-24 * (16 + sqrt((double)problem->value[NORM_COLS]))};
    arguments.norm.y = operands->expected[norm_output(problem, NORM_Y)];
    arguments.norm.sum = operands->expected[norm_output(problem, NORM_SUM)];
    rk_schedule_add(schedule, 0, rk_min(arguments.norm.rows, (int64_t)target->units * GROUPS_A_UNIT), NORM_THREADS,
                    &arguments, sizeof arguments);
    return true;
}

const struct rk_kernel rk_norm_reference = {
    .name = "reference",
    .source = "kernels/norm/reference.hip",
    .abi = 1,
    .functions = {"norm_reference"},
    .takes_any_problem = true,
    .describe = describe,
};
