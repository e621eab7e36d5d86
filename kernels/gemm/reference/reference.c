/* The host half of GEMM's reference kernel, and the tolerance that it grants. docs/measuring.md derives that. */
#include "core/base/numbers.h"
#include "core/shared/scale_layout.h"
#include "kernels/gemm/reference/arguments.h"
#include "kernels/gemm/types.h"

#include <math.h>

enum { SUM, JOIN };
enum { GROUPS_A_UNIT = 8, LEAST_SLICE = 256, MOST_GROUPS = 1 << 20 };

/* The rounding unit of the sums that kernels keep. */
static double unit_of(rocke_dtype dtype) {
    return dtype == ROCKE_FP64 ? 0x1p-53 : 0x1p-24;
}

/* How much larger than 1 the checks' elements are, with their scales; see kernels/check/check.hip. */
static double typical_element(const struct rk_problem *problem, enum gemm_buffer side) {
    rocke_dtype dtype = gemm_dtype(problem, side);
    return (dtype == ROCKE_INT8 ? 32 : 1) * (IS_MX(dtype) || problem->value[GEMM_SCALE_A + side] ? 1.5 : 1);
}

/* How far a right kernel's sum of K products may be off. */
static double sum_slack(const struct rk_problem *problem, enum rk_vendor vendor, bool small_integers) {
    rocke_dtype dtype = problem->value[GEMM_DTYPE];
    double k = (double)problem->value[GEMM_K];
    double typical_sum = (sqrt(k) + 8) * typical_element(problem, GEMM_A) * typical_element(problem, GEMM_B);
    /* Rounding to nearest wanders. Matrix units truncate, every four products at worst, and that adds up. */
    double wander = 8 * sqrt(k) + 8, drift = dtype == ROCKE_FP32 || dtype == ROCKE_FP64 ? 0 : k / 2;
    /* Those for FP8 keep as few as 14 bits of a sum, until the kernel moves it to fp32. A short K has few such runs,
     * and the worst of them is not averaged away. */
    double coarse = IS_MINIFLOAT(dtype) && vendor != RK_CPU ? 0x1p-9 * (sqrt(k) + 40) / (sqrt(k) + 8) : 0;
    double slack = typical_sum * fmin(unit_of(dtype) * (wander + drift) + coarse, 0.25);
    /* Any wrong term changes a sum of integers by 1 or more. */
    return small_integers ? fmin(slack, 0.125) : slack;
}

static struct reference_operand operand(const struct rk_problem *problem, const struct rk_operands *operands,
                                        enum gemm_buffer which) {
    struct rk_buffer buffer = gemm_buffer(problem, which);
    bool k_major = gemm_is_k_major(problem, which);
    int64_t extent = problem->value[which == GEMM_A ? GEMM_M : GEMM_N];
    struct scales scales = gemm_scales_of(problem, which, NO_SWIZZLE);
    return (struct reference_operand){.data = operands->buffer[which],
                                      .line_stride = k_major ? buffer.row_stride : 1,
                                      .k_stride = k_major ? 1 : buffer.row_stride,
                                      .batch_stride = buffer.batch_stride,
                                      .extent = extent,
                                      .tiles = rk_ceil_div(extent, REFERENCE_TILE),
                                      .dtype = buffer.dtype,
                                      .preshuffled_chunk =
                                          gemm_is_preshuffled(problem, which) ? 128 / rk_dtype_bits(buffer.dtype) : 0,
                                      .line_shift = scales.row_shift,
                                      .k_shift = scales.k_shift,
                                      .scales = operands->buffer[gemm_scale_index(which, NO_SWIZZLE)],
                                      .scale_columns = scales.columns,
                                      .scale_batch_stride = scales.batch_stride};
}

static bool describe(const struct rk_problem *problem, const struct rk_config *config, const struct rk_target *target,
                     const struct rk_operands *operands, struct rk_schedule *schedule, rocke_error *error) {
    (void)config;
    (void)error;
    const int64_t *value = problem->value;
    struct reference_arguments arguments = {
        .a = operand(problem, operands, GEMM_A),
        .b = operand(problem, operands, GEMM_B),
        .c = value[GEMM_BETA] ? operands->buffer[GEMM_C] : NULL,
        .bias = value[GEMM_BIAS] ? operands->buffer[GEMM_BIAS_VECTOR] : NULL,
        .ldc = value[GEMM_LDC],
        .stride_c = value[GEMM_STRIDE_C],
        .k = value[GEMM_K],
        .batches = value[GEMM_BATCH],
        .expected = operands->expected[GEMM_C],
        .alpha = operands->scalar[GEMM_ALPHA_VALUE],
        .beta = operands->scalar[GEMM_BETA_VALUE],
        .sum_slack = sum_slack(problem, target->arch->vendor, operands->small_integers),
        .epilogue_slack = 16 * unit_of(value[GEMM_DTYPE]),
        .out_dtype = (int)value[GEMM_OUT_DTYPE],
        .activation = (int)value[GEMM_ACTIVATION],
    };
    /* An output of few tiles is shared out along K. */
    int64_t tiles = arguments.a.tiles * arguments.b.tiles * arguments.batches;
    int64_t wanted = rk_max((int64_t)target->units * GROUPS_A_UNIT / tiles, 1);
    arguments.slice_k = rk_round_up(rk_max(rk_ceil_div(arguments.k, wanted), LEAST_SLICE), REFERENCE_DEPTH);
    arguments.slices = rk_ceil_div(arguments.k, arguments.slice_k);
    int64_t outputs = value[GEMM_BATCH] * value[GEMM_M] * value[GEMM_N];
    if (arguments.slices > 1)
        arguments.partials =
            rk_schedule_reserve(schedule, operands, (size_t)(outputs * arguments.slices) * sizeof(double));
    rk_schedule_add(schedule, SUM, rk_min(tiles * arguments.slices, MOST_GROUPS), REFERENCE_THREADS, &arguments,
                    sizeof arguments);
    if (arguments.slices > 1)
        rk_schedule_add(schedule, JOIN, rk_ceil_div(outputs, REFERENCE_THREADS), REFERENCE_THREADS, &arguments,
                        sizeof arguments);
    return true;
}

const struct rk_kernel rk_gemm_reference = {
    .name = "reference",
    .source = "kernels/gemm/reference/reference.hip",
    .abi = 1,
    .functions = {"reference_sum", "reference_join"},
    .takes_any_problem = true,
    .describe = describe,
};
