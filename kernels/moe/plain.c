/* The host half of plain.hip: MoE's general kernel, and its reference with the tolerance that docs/families.md gives.
 */
#include "core/base/numbers.h"
#include "kernels/moe/arguments.h"
#include "kernels/moe/moe.h"

#include <math.h>

enum { ACTIVATE, FINISH };
enum { GROUPS_A_UNIT = 16 };

static void set_tolerance(const struct rk_problem *problem, enum rk_vendor vendor,
                          struct moe_plain_arguments *arguments) {
    static const double half_units[] = {[ROCKE_BF16] = 0x1p-8, [ROCKE_FP16] = 0x1p-11, [ROCKE_FP32] = 0x1p-24};
    double longest = fmax(arguments->hidden, arguments->intermediate);
    /* Four times the largest error of one rounding is about eight standard deviations of a sum of such errors. */
    arguments->rounding = 4 * half_units[moe_out_dtype(problem)];
    /* Some matrix units flush fp16's subnormals. */
    arguments->least_rounding = arguments->dtype == ROCKE_FP16 ? 0x1p-12 : 0;
    /* Matrix units truncate, as GEMM's tolerance has it. Those for FP8 keep as few as 14 bits of a block's sum. */
    double truncation = arguments->dtype == ROCKE_FP32 ? 0 : 0x1p-24 * longest / 2;
    double coarse = moe_is_scaled(problem) && vendor != RK_CPU ? 0x1p-9 : 0;
    arguments->wander = 0x1p-24 * (8 * sqrt(longest) + 32) + truncation + coarse;
    arguments->drift = 0x1p-24 * 32 + 4 * truncation + coarse;
}

static bool describe(const struct rk_problem *problem, const struct rk_config *config, const struct rk_target *target,
                     const struct rk_operands *operands, struct rk_schedule *schedule, rocke_error *error) {
    (void)error;
    const int64_t *value = problem->value, middles = problem->value[MOE_SLOTS] * value[MOE_INTERMEDIATE];
    bool is_reference = config->kernel == &rk_moe_reference;
    struct moe_plain_arguments arguments = {
        .x = operands->buffer[MOE_X],
        .gate_up = operands->buffer[MOE_GATE_UP],
        .down = operands->buffer[MOE_DOWN],
        .ids = operands->buffer[MOE_IDS],
        .weights = operands->buffer[MOE_WEIGHTS],
        .scales = operands->buffer[MOE_SCALES],
        .x_scale = operands->scalar[MOE_X_SCALE],
        .middle_scale = operands->scalar[MOE_MIDDLE_SCALE],
        .middle = rk_schedule_reserve(schedule, operands, (size_t)middles * 2 * sizeof(float)),
        .out = is_reference ? operands->expected[MOE_OUT] : operands->buffer[MOE_OUT],
        .tokens = (int)value[MOE_TOKENS],
        .experts = (int)value[MOE_EXPERTS],
        .top_k = (int)value[MOE_TOP_K],
        .hidden = (int)value[MOE_HIDDEN],
        .intermediate = (int)value[MOE_INTERMEDIATE],
        .dtype = (int)value[MOE_DTYPE],
        .writes_expected = is_reference};
    set_tolerance(problem, target->arch->vendor, &arguments);
    const int64_t outputs[] = {[ACTIVATE] = middles, [FINISH] = value[MOE_TOKENS] * value[MOE_HIDDEN]};
    for (int function = ACTIVATE; function <= FINISH; function++)
        rk_schedule_add(schedule, function, rk_min(outputs[function] / 8, (int64_t)target->units * GROUPS_A_UNIT),
                        MOE_PLAIN_THREADS, &arguments, sizeof arguments);
    return true;
}

const struct rk_kernel rk_moe_general = {
    .name = "general",
    .source = "kernels/moe/plain.hip",
    .abi = MOE_ABI,
    .functions = {[ACTIVATE] = "moe_activate", [FINISH] = "moe_finish"},
    .describe = describe,
};

const struct rk_kernel rk_moe_reference = {
    .name = "reference",
    .source = "kernels/moe/plain.hip",
    .abi = MOE_ABI,
    .functions = {[ACTIVATE] = "moe_activate", [FINISH] = "moe_finish"},
    .takes_any_problem = true,
    .describe = describe,
};
