/* Norm problems: their fields and operands. */
#include "kernels/norm/norm.h"

#define MAX_SIZE INT64_C(2000000000)
#define MAX_ELEMENTS (INT64_C(1) << 44)

static const char *const kinds[] = {"rmsnorm", "layernorm", NULL};

static const struct rk_field fields[NORM_FIELD_COUNT] = {
    [NORM_ROWS] = {"rows", RK_INTEGER, RK_IN_SHAPE, 1, MAX_SIZE, NULL},
    [NORM_COLS] = {"cols", RK_INTEGER, RK_IN_SHAPE, 1, MAX_SIZE, NULL},
    [NORM_KIND] = {"kind", RK_CHOICE, RK_COMPILED | RK_SHOWN, 0, 0, kinds},
    [NORM_DTYPE] = {"dtype", RK_CHOICE, RK_COMPILED | RK_SHOWN, 0, 0, rk_dtype_names},
    [NORM_RESIDUAL] = {"residual", RK_INTEGER, RK_COMPILED, 0, 1, NULL},
    [NORM_IN_PLACE] = {"in_place", RK_INTEGER, 0, 0, 1, NULL},
    [NORM_ALIGNED] = {"aligned", RK_INTEGER, RK_COMPILED | RK_DERIVED | RK_SHORTCUT, 0, 1, NULL},
};

static bool complete(struct rk_problem *problem, rocke_error *error) {
    int64_t *value = problem->value;
    rocke_dtype dtype = value[NORM_DTYPE];
    if (dtype < ROCKE_BF16 || dtype > ROCKE_FP32)
        return rk_fail(error, ROCKE_BAD_INPUT, "dtype is %s, but a norm takes bf16, fp16 or fp32",
                       rk_dtype_names[dtype]);
    if (value[NORM_ROWS] * value[NORM_COLS] > MAX_ELEMENTS)
        return rk_fail(error, ROCKE_BAD_INPUT, "x would have more than 2^44 elements");
    value[NORM_ALIGNED] = rk_dtype_bytes(dtype, value[NORM_COLS]) % 16 == 0;
    return true;
}

enum norm_buffer norm_output(const struct rk_problem *problem, enum norm_buffer output) {
    return !problem->value[NORM_IN_PLACE] ? output : output == NORM_Y ? NORM_X : NORM_ADDEND;
}

static void buffers(const struct rk_problem *problem, struct rk_buffer *list) {
    static const char *const names[] = {"x", "residual", "weight", "bias", "y", "sum"};
    /* As large as leaves the small integers exact. A variance from a sum of squares does not survive it. */
    static const double large_means[] = {[ROCKE_BF16] = 0x1p7, [ROCKE_FP16] = 0x1p10, [ROCKE_FP32] = 0x1p16};
    const int64_t *value = problem->value;
    bool centres = value[NORM_KIND] == NORM_LAYER, adds = value[NORM_RESIDUAL];
    enum rk_role input = value[NORM_IN_PLACE] ? RK_IN_OUT : RK_IN, output = value[NORM_IN_PLACE] ? RK_UNUSED : RK_OUT;
    const enum rk_role roles[] = {input,  adds ? input : RK_UNUSED, RK_IN, centres ? RK_IN : RK_UNUSED,
                                  output, adds ? output : RK_UNUSED};
    for (enum norm_buffer which = NORM_X; which < NORM_BUFFER_COUNT; which++)
        list[which] = (struct rk_buffer){.name = names[which],
                                         .role = roles[which],
                                         .dtype = value[NORM_DTYPE],
                                         .batches = 1,
                                         .rows = which == NORM_WEIGHT || which == NORM_BIAS ? 1 : value[NORM_ROWS],
                                         .columns = value[NORM_COLS],
                                         .row_stride = value[NORM_COLS],
                                         .alignment = 16};
    list[NORM_Y].may_replace = 1U << NORM_X;
    list[NORM_SUM].may_replace = 1U << NORM_ADDEND;
    list[NORM_X].fill_offset = centres ? large_means[value[NORM_DTYPE]] : 0;
}

struct norm_arguments norm_arguments(const struct rk_problem *problem, const struct rk_operands *operands) {
    const int64_t *value = problem->value;
    return (struct norm_arguments){.x = operands->buffer[NORM_X],
                                   .addend = operands->buffer[NORM_ADDEND],
                                   .weight = operands->buffer[NORM_WEIGHT],
                                   .bias = operands->buffer[NORM_BIAS],
                                   .y = operands->buffer[norm_output(problem, NORM_Y)],
                                   .sum = operands->buffer[norm_output(problem, NORM_SUM)],
                                   .rows = (int)value[NORM_ROWS],
                                   .cols = (int)value[NORM_COLS],
                                   .epsilon = (float)operands->scalar[NORM_EPSILON],
                                   .per_column = 1 / (float)value[NORM_COLS],
                                   .dtype = (int)value[NORM_DTYPE],
                                   .kind = (int)value[NORM_KIND],
                                   .residual = (int)value[NORM_RESIDUAL]};
}

/* For each element. */
static int operations(const int64_t *value) {
    return (value[NORM_KIND] == NORM_LAYER ? 7 : 4) + (int)value[NORM_RESIDUAL];
}

/* A norm works as the product of x and one vector does, without matrix instructions. An element's bits are all that is
 * read and written for it, and its operations count as the padded N. */
struct rk_tiling norm_tiling(const struct rk_problem *problem, int rows, int columns) {
    const int64_t *value = problem->value;
    struct rk_tiling tiling = rk_tiling_of(value[NORM_ROWS], 1, value[NORM_COLS], 1, ROCKE_FP32, rows, 1, columns);
    tiling.operand_bits = rk_dtype_bits(value[NORM_DTYPE]) * 2 * (1 + (int)value[NORM_RESIDUAL]);
    tiling.issued_n = operations(value);
    return tiling;
}

static void sample_scalars(const struct rk_problem *problem, double *scalars) {
    (void)problem;
    scalars[NORM_EPSILON] = 0x1p-4; /* Large enough to show if a kernel ignores it. */
}

static double flops(const struct rk_problem *problem) {
    const int64_t *value = problem->value;
    return (double)(value[NORM_ROWS] * value[NORM_COLS] * operations(value));
}

static const struct rk_kernel *const kernels[] = {&rk_norm_held, &rk_norm_cpu, NULL};

const struct rk_family rk_norm = {
    .name = "norm",
    .fields = fields,
    .field_count = NORM_FIELD_COUNT,
    .kernels = kernels,
    .general = &rk_norm_general,
    .reference = &rk_norm_reference,
    .buffer_count = NORM_BUFFER_COUNT,
    .scalar_count = NORM_SCALAR_COUNT,
    .complete = complete,
    .buffers = buffers,
    .sample_scalars = sample_scalars,
    .flops = flops,
};
