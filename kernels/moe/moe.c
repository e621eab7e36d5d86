/* MoE problems: their fields and operands. */
#include "kernels/moe/moe.h"

#include "core/base/hash.h"
#include "core/base/numbers.h"
#include "kernels/moe/arguments.h"

#include <inttypes.h>
#include <math.h>

/* Slots are counted in 32 bits. Offsets into operands are 64 bits wide. */
enum { MAX_TOKENS = 1 << 24, MAX_TOP_K = 32, MAX_WIDTH = 1 << 17 };

static const char *const routings[] = {"uniform", "skewed", "empty_experts", "all_to_one", NULL};

static const struct rk_field fields[MOE_FIELD_COUNT] = {
    [MOE_TOKENS] = {"tokens", RK_INTEGER, RK_IN_SHAPE, 1, MAX_TOKENS, NULL},
    [MOE_EXPERTS] = {"experts", RK_INTEGER, RK_IN_SHAPE, 1, MOE_MAX_EXPERTS, NULL},
    [MOE_TOP_K] = {"top_k", RK_INTEGER, RK_IN_SHAPE, 1, MAX_TOP_K, NULL},
    [MOE_HIDDEN] = {"hidden", RK_INTEGER, RK_IN_SHAPE, 1, MAX_WIDTH, NULL},
    [MOE_INTERMEDIATE] = {"intermediate", RK_INTEGER, RK_IN_SHAPE, 1, MAX_WIDTH, NULL},
    [MOE_DTYPE] = {"dtype", RK_CHOICE, RK_COMPILED | RK_SHOWN, 0, 0, rk_dtype_names},
    [MOE_ROUTING] = {"routing", RK_CHOICE, RK_SHOWN, 0, 0, routings},
    [MOE_SLOTS] = {"slots", RK_INTEGER, RK_DERIVED, 1, INT32_MAX, NULL},
    [MOE_BUSY] = {"busy", RK_INTEGER, RK_DERIVED, 1, MOE_MAX_EXPERTS, NULL},
    [MOE_LOAD] = {"load", RK_INTEGER, RK_DERIVED, 1, INT32_MAX, NULL},
};

static bool complete(struct rk_problem *problem, rocke_error *error) {
    int64_t *value = problem->value;
    int step = moe_is_scaled(problem) ? 16 : 8;
    if (moe_out_dtype(problem) < ROCKE_BF16 || moe_out_dtype(problem) > ROCKE_FP32)
        return rk_fail(error, ROCKE_BAD_INPUT, "dtype is %s, but MoE takes bf16, fp16, fp32, fp8 or fp8_fnuz",
                       rk_dtype_names[value[MOE_DTYPE]]);
    if (value[MOE_TOP_K] > value[MOE_EXPERTS])
        return rk_fail(error, ROCKE_BAD_INPUT, "top_k is %" PRId64 ", but there are only %" PRId64 " experts",
                       value[MOE_TOP_K], value[MOE_EXPERTS]);
    for (enum moe_field field = MOE_HIDDEN; field <= MOE_INTERMEDIATE; field++)
        if (value[field] % step)
            return rk_fail(error, ROCKE_BAD_INPUT, "%s is %" PRId64 ", but must be a multiple of %d",
                           fields[field].name, value[field], step);
    value[MOE_SLOTS] = value[MOE_TOKENS] * value[MOE_TOP_K];
    value[MOE_BUSY] = rk_min(value[MOE_SLOTS], moe_reachable_experts(value));
    value[MOE_LOAD] = rk_ceil_div(value[MOE_SLOTS], value[MOE_BUSY]) * (value[MOE_ROUTING] == MOE_SKEWED ? 2 : 1);
    return true;
}

static struct rk_buffer matrix(const char *name, rocke_dtype dtype, int64_t batches, int64_t rows, int64_t columns) {
    return (struct rk_buffer){.name = name,
                              .role = RK_IN,
                              .dtype = dtype,
                              .batches = batches,
                              .rows = rows,
                              .columns = columns,
                              .batch_stride = rows * columns,
                              .row_stride = columns,
                              .alignment = 16};
}

static void buffers(const struct rk_problem *problem, struct rk_buffer *list) {
    const int64_t *value = problem->value;
    int64_t tokens = value[MOE_TOKENS], hidden = value[MOE_HIDDEN], intermediate = value[MOE_INTERMEDIATE];
    list[MOE_X] = matrix("x", value[MOE_DTYPE], 1, tokens, hidden);
    list[MOE_GATE_UP] = matrix("gate_up", value[MOE_DTYPE], value[MOE_EXPERTS], 2 * intermediate, hidden);
    list[MOE_DOWN] = matrix("down", value[MOE_DTYPE], value[MOE_EXPERTS], hidden, intermediate);
    list[MOE_IDS] = matrix("ids", ROCKE_INT32, 1, tokens, value[MOE_TOP_K]);
    list[MOE_WEIGHTS] = matrix("weights", ROCKE_FP32, 1, tokens, value[MOE_TOP_K]);
    list[MOE_OUT] = matrix("out", moe_out_dtype(problem), 1, tokens, hidden);
    list[MOE_SCALES] = matrix("scales", ROCKE_FP32, 1, value[MOE_EXPERTS], MOE_MATRICES);
    list[MOE_SCALES].role = moe_is_scaled(problem) ? RK_IN : RK_UNUSED;
    list[MOE_OUT].role = RK_OUT;
    list[MOE_OUT].may_replace = 1U << MOE_X; /* Only the last launch writes it. */
    list[MOE_IDS].alignment = list[MOE_WEIGHTS].alignment = list[MOE_SCALES].alignment = 4;
    list[MOE_IDS].made_on_host = list[MOE_SCALES].made_on_host = true;
    /* Scales the test data so that gates are near 1, where SiLU bends. x and the weights share the factor, so that
     * neither is subnormal in fp16. */
    int doublings = 64 - __builtin_clzll((uint64_t)hidden);
    list[MOE_X].fill_scale = 1.0 / (1 << doublings / 4);
    list[MOE_GATE_UP].fill_scale = 1.0 / (1 << (doublings + 2) / 4);
    list[MOE_WEIGHTS].fill_scale = 0.125;
}

static void make_input(const struct rk_problem *problem, int buffer, uint64_t seed, bool timed, void *data) {
    if (buffer == MOE_IDS)
        moe_make_ids(problem, seed, timed, data);
    for (int64_t index = 0; buffer == MOE_SCALES && index < problem->value[MOE_EXPERTS] * MOE_MATRICES; index++)
        ((float *)data)[index] = 0.5F + (float)(rk_hash(&index, sizeof index, seed) % 1024) / 1024;
}

/* FP8 data have no fill_scale, so this is what keeps their gates near 1. */
static void sample_scalars(const struct rk_problem *problem, double *scalars) {
    scalars[MOE_X_SCALE] = 1 / sqrt((double)problem->value[MOE_HIDDEN]);
    scalars[MOE_MIDDLE_SCALE] = 0.3;
}

static double flops(const struct rk_problem *problem) {
    return 6.0 * (double)problem->value[MOE_SLOTS] *
           (double)(problem->value[MOE_HIDDEN] * problem->value[MOE_INTERMEDIATE]);
}

static const struct rk_kernel *const kernels[] = {&rk_moe_hopper, &rk_moe_tiled, &rk_moe_cpu, NULL};

const struct rk_family rk_moe = {
    .name = "moe",
    .fields = fields,
    .field_count = MOE_FIELD_COUNT,
    .kernels = kernels,
    .general = &rk_moe_general,
    .reference = &rk_moe_reference,
    .buffer_count = MOE_BUFFER_COUNT,
    .scalar_count = MOE_SCALAR_COUNT,
    .complete = complete,
    .buffers = buffers,
    .flops = flops,
    .idle_bytes = moe_idle_bytes,
    .make_input = make_input,
    .sample_scalars = sample_scalars,
};
