/* Computes norms and expert layers on the host. */
#include "tests/support/layers.h"

#include "kernels/moe/moe.h"
#include "kernels/norm/norm.h"
#include "tests/support/minifloat.h"
#include "tuner/space/space.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static int significant_bits(rocke_dtype dtype) {
    return dtype == ROCKE_BF16 ? 8 : dtype == ROCKE_FP16 ? 11 : 24;
}

/* To nearest, ties to even. */
static double rounded(rocke_dtype dtype, double value) {
    int exponent;
    frexp(value, &exponent);
    int last_place = (int)rk_max(exponent - significant_bits(dtype), dtype == ROCKE_FP16 ? -24 : -149);
    return ldexp(nearbyint(ldexp(value, -last_place)), last_place);
}

static void put(struct test_layer *layer, int buffer, int64_t index, double value) {
    rocke_dtype dtype = layer->buffers[buffer].dtype;
    void *base = layer->operands.buffer[buffer];
    float single = (float)rounded(dtype, value);
    if (dtype == ROCKE_FP16)
        ((_Float16 *)base)[index] = (_Float16)single;
    else if (dtype == ROCKE_BF16)
        memcpy((uint16_t *)base + index, (char *)&single + 2, 2);
    else
        ((float *)base)[index] = single;
}

static double get(const struct test_layer *layer, int buffer, int64_t index) {
    rocke_dtype dtype = layer->buffers[buffer].dtype;
    const void *base = layer->operands.buffer[buffer];
    float single = 0;
    if (rk_dtype_bits(dtype) == 8)
        return test_code_value(dtype, ((const uint8_t *)base)[index]);
    if (dtype != ROCKE_BF16)
        return dtype == ROCKE_FP16 ? (double)((const _Float16 *)base)[index] : ((const float *)base)[index];
    memcpy((char *)&single + 2, (const uint16_t *)base + index, 2);
    return single;
}

static int64_t elements(const struct rk_buffer *buffer) {
    return buffer->role == RK_UNUSED ? 0 : buffer->batches * buffer->rows * buffer->columns;
}

static void begin(struct test_layer *layer, struct rk_problem problem, test_allocator *allocate) {
    *layer = (struct test_layer){.problem = problem};
    problem.family->buffers(&problem, layer->buffers);
    for (int index = 0; index < problem.family->buffer_count; index++) {
        const struct rk_buffer *buffer = &layer->buffers[index];
        if (buffer->role != RK_UNUSED)
            layer->operands.buffer[index] = allocate((size_t)rk_buffer_span(buffer));
        if (buffer->role == RK_OUT)
            memset(layer->operands.buffer[index], 0xff, (size_t)rk_buffer_span(buffer));
        if (buffer->role == RK_OUT || buffer->role == RK_IN_OUT) {
            layer->expected[index] = calloc((size_t)elements(buffer), sizeof(double));
            layer->slack[index] = calloc((size_t)elements(buffer), sizeof(double));
            assert_true(layer->expected[index] && layer->slack[index]);
        }
    }
}

/* Uniform, within `reach` of `mean`; or FP8 codes of either sign, of a size up to 2. */
static void fill(struct test_layer *layer, int buffer, int64_t first, int64_t count, double mean, double reach) {
    uint64_t seed = (uint64_t)first * RK_MAX_BUFFERS + (uint64_t)buffer;
    for (int64_t index = first; index < first + count; index++)
        if (rk_dtype_bits(layer->buffers[buffer].dtype) == 8)
            ((uint8_t *)layer->operands.buffer[buffer])[index] = (uint8_t)(test_random(&seed) & 0x9f) | 0x20;
        else
            put(layer, buffer, index, mean + reach * (double)test_random_in(&seed, -4096, 4096) / 4096);
}

static void solve_norm_row(struct test_layer *layer, int64_t start) {
    const int64_t *value = layer->problem.value, cols = value[NORM_COLS];
    bool centres = value[NORM_KIND] == NORM_LAYER;
    int y = value[NORM_IN_PLACE] ? NORM_X : NORM_Y, sum = value[NORM_IN_PLACE] ? NORM_ADDEND : NORM_SUM;
    double *row = layer->expected[y] + start, total = 0, squares = 0;
    for (int64_t column = 0; column < cols; column++) {
        row[column] = get(layer, NORM_X, start + column);
        if (value[NORM_RESIDUAL])
            layer->expected[sum][start + column] = row[column] =
                rounded(value[NORM_DTYPE], row[column] + get(layer, NORM_ADDEND, start + column));
        total += row[column];
    }
    double mean = centres ? total / (double)cols : 0;
    for (int64_t column = 0; column < cols; column++)
        squares += (row[column] - mean) * (row[column] - mean);
    double deviation = sqrt(squares / (double)cols + layer->operands.scalar[NORM_EPSILON]);
    for (int64_t column = 0; column < cols; column++) {
        row[column] = (row[column] - mean) / deviation * get(layer, NORM_WEIGHT, column) +
                      (centres ? get(layer, NORM_BIAS, column) : 0);
        layer->slack[y][start + column] = 2e-5;
    }
}

void test_norm_make(struct test_layer *layer, struct rk_problem problem, double mean, test_allocator *allocate) {
    begin(layer, problem, allocate);
    layer->operands.scalar[NORM_EPSILON] = 0x1p-7;
    for (int buffer = NORM_X; buffer <= NORM_BIAS; buffer++)
        fill(layer, buffer, 0, elements(&layer->buffers[buffer]), buffer == NORM_X ? mean : 0, 2);
    for (int64_t row = 0; row < problem.value[NORM_ROWS]; row++)
        solve_norm_row(layer, row * problem.value[NORM_COLS]);
}

static double dot(const struct test_layer *layer, int weights, int64_t row, const double *vector) {
    double sum = 0;
    for (int64_t k = 0, length = layer->buffers[weights].columns; k < length; k++)
        sum += get(layer, weights, row * length + k) * vector[k];
    return sum;
}

static double rounded_to_fp8(rocke_dtype dtype, double value) {
    double nearest = 0;
    for (unsigned code = 0; code < 256; code++)
        if (fabs(test_code_value(dtype, code) - value) < fabs(nearest - value))
            nearest = test_code_value(dtype, code);
    return nearest;
}

/* Adds to `doubt` what a value that is nearly a tie may be off by. */
static double middle_value(const struct test_layer *layer, int64_t expert, int64_t column, const double *x,
                           double *doubt) {
    const int64_t *value = layer->problem.value, width = value[MOE_INTERMEDIATE];
    double gate = dot(layer, MOE_GATE_UP, 2 * expert * width + column, x);
    double up = dot(layer, MOE_GATE_UP, (2 * expert + 1) * width + column, x);
    if (!moe_is_scaled(&layer->problem))
        return gate / (1 + exp(-gate)) * up;
    gate *= layer->operands.scalar[MOE_X_SCALE] * get(layer, MOE_SCALES, 3 * expert);
    up *= layer->operands.scalar[MOE_X_SCALE] * get(layer, MOE_SCALES, 3 * expert + 1);
    double unit = layer->operands.scalar[MOE_MIDDLE_SCALE], exact = gate / (1 + exp(-gate)) * up / unit;
    double low = rounded_to_fp8(value[MOE_DTYPE], exact * 0.9999),
           high = rounded_to_fp8(value[MOE_DTYPE], exact * 1.0001);
    *doubt += fabs(high - low) * unit;
    return low * unit;
}

/* The slack is six times the largest error of rounding a typical output of the expert. */
static void solve_slot(struct test_layer *layer, int64_t slot, int64_t expert) {
    const int64_t *value = layer->problem.value, hidden = value[MOE_HIDDEN], width = value[MOE_INTERMEDIATE];
    int64_t start = slot / value[MOE_TOP_K] * hidden;
    double *x = calloc((size_t)(hidden + width), sizeof *x), squares = 0, weight = get(layer, MOE_WEIGHTS, slot);
    if (!x)
        test_fail("out of memory");
    double *middle = x + hidden, doubt = 0;
    weight *= moe_is_scaled(&layer->problem) ? get(layer, MOE_SCALES, 3 * expert + 2) : 1;
    for (int64_t column = 0; column < hidden; column++)
        x[column] = get(layer, MOE_X, start + column);
    for (int64_t column = 0; column < width; column++) {
        middle[column] = middle_value(layer, expert, column, x, &doubt);
        squares += middle[column] * middle[column];
    }
    double rounding = fmax(ldexp(1, -significant_bits(layer->buffers[MOE_OUT].dtype)), 1e-6);
    for (int64_t column = 0; column < hidden; column++) {
        layer->expected[MOE_OUT][start + column] += weight * dot(layer, MOE_DOWN, expert * hidden + column, middle);
        layer->slack[MOE_OUT][start + column] += fabs(weight) * (6 * rounding * sqrt(squares / 3) + 2 * doubt);
    }
    free(x);
}

void test_moe_make(struct test_layer *layer, struct rk_problem problem, const int32_t *ids, test_allocator *allocate) {
    const int64_t *value = problem.value, matrix = value[MOE_HIDDEN] * value[MOE_INTERMEDIATE];
    begin(layer, problem, allocate);
    if (ids)
        memcpy(layer->operands.buffer[MOE_IDS], ids, (size_t)value[MOE_SLOTS] * sizeof *ids);
    else
        rk_moe.make_input(&problem, MOE_IDS, 6, false, layer->operands.buffer[MOE_IDS]);
    ids = layer->operands.buffer[MOE_IDS];
    fill(layer, MOE_X, 0, elements(&layer->buffers[MOE_X]), 0, 4 / sqrt((double)value[MOE_HIDDEN]));
    fill(layer, MOE_WEIGHTS, 0, value[MOE_SLOTS], 0.5, 0.4);
    fill(layer, MOE_SCALES, 0, elements(&layer->buffers[MOE_SCALES]), 1, 0.5);
    layer->operands.scalar[MOE_X_SCALE] = (float)(2 / sqrt((double)value[MOE_HIDDEN]));
    layer->operands.scalar[MOE_MIDDLE_SCALE] = 0x1p-7; /* Some values then saturate. */
    bool is_filled[1024] = {false};
    for (int64_t slot = 0; slot < value[MOE_SLOTS]; slot++) {
        int64_t expert = ids[slot];
        if (expert < 0 || expert >= value[MOE_EXPERTS]) {
            put(layer, MOE_WEIGHTS, slot, NAN);
            continue;
        }
        if (!is_filled[expert]) {
            fill(layer, MOE_GATE_UP, 2 * expert * matrix, 2 * matrix, 0, 1);
            fill(layer, MOE_DOWN, expert * matrix, matrix, 0, 1);
        }
        is_filled[expert] = true;
        solve_slot(layer, slot, expert);
    }
}

bool test_layer_check(struct test_layer *layer, rocke_error *error) {
    bool right = true;
    for (int index = 0; index < layer->problem.family->buffer_count; index++) {
        const struct rk_buffer *buffer = &layer->buffers[index];
        double rounding = ldexp(1, -significant_bits(buffer->dtype));
        for (int64_t at = 0; right && layer->expected[index] && at < elements(buffer); at++) {
            double found = get(layer, index, at), wanted = layer->expected[index][at];
            if (!(fabs(found - wanted) <= fabs(wanted) * rounding + layer->slack[index][at]))
                right = rk_fail(error, ROCKE_REJECTED, "%s[%d][%d] is %.9g, not %.9g", buffer->name,
                                (int)(at / buffer->columns), (int)(at % buffer->columns), found, wanted);
        }
        free(layer->expected[index]);
        free(layer->slack[index]);
    }
    return right;
}

struct rk_config test_layer_config_with(const struct rk_problem *problem, const struct rk_target *target,
                                        const char *const *settings, uint64_t *seed) {
    rocke_error error;
    struct rk_space *space = rk_space_open(problem->family, &error);
    struct rk_space_query query = {.problem = problem, .target = *target, .settings = settings};
    while (settings[query.setting_count])
        query.setting_count++;
    struct rk_expansion expansion = {0};
    assert_ok(space && rk_space_expand(space, &query, &expansion, &error), error);
    if (expansion.configs.count == 0)
        test_fail("the space has no configuration with %s", settings[0]);
    const struct rk_config config = expansion.configs.items[test_random(seed) % expansion.configs.count];
    rk_expansion_free(&expansion);
    rk_space_close(space);
    return config;
}

struct rk_config test_layer_config(const struct rk_problem *problem, const struct rk_target *target, const char *kernel,
                                   uint64_t *seed) {
    rocke_error error;
    struct rk_config config;
    struct rk_space *space = rk_space_open(problem->family, &error);
    assert_ok(space && rk_space_default(space, problem, target, &config, &error), error);
    rk_space_close(space);
    char setting[64];
    snprintf(setting, sizeof setting, "kernel=%s", kernel ? kernel : config.kernel->name);
    const struct rk_config drawn =
        test_layer_config_with(problem, target, (const char *[]){setting, NULL}, seed ? seed : &(uint64_t){0});
    return seed ? drawn : config;
}
