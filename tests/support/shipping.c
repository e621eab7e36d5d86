/* Makes results folders, and computes GEMMs on the host. */
#include "tests/support/shipping.h"

#include "core/record.h"
#include "kernels/gemm/gemm.h"
#include "tuner/compile/compile.h"
#include "tuner/space/space.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

struct rk_target test_cpu_target(void) {
    rocke_error error;
    struct rk_device_info info;
    assert_ok(rk_device_describe("cpu", NULL, &info, &error), error);
    return info.target;
}

static void add_code(const char *folder, const struct rk_target *target, struct rk_row *row) {
    rocke_error error;
    struct rk_object object;
    assert_ok(rk_compile(&row->problem, &row->config, target->arch, &object, &error), error);
    assert_ok(rk_folder_add_object(folder, target, row, object.path, object.compiler, &error), error);
}

struct rk_table test_table_begin(const char *folder, struct rk_target target) {
    struct rk_table table = {.family = &rk_gemm, .target = target};
    struct rk_row general = rk_general_row(&table);
    add_code(folder, &target, &general);
    table.general = general.code;
    return table;
}

void test_table_plant_general(const char *folder, struct rk_table *table, const char *object) {
    rocke_error error;
    struct rk_row general = rk_general_row(table);
    assert_ok(rk_folder_add_object(folder, &table->target, &general, object, "clang", &error), error);
    table->general = general.code;
}

struct rk_row *test_table_add_config(const char *folder, struct rk_table *table, struct rk_problem problem,
                                     struct rk_config config) {
    struct rk_row *row = rk_array_add(&table->rows);
    if (!row)
        test_fail("out of memory");
    *row = (struct rk_row){problem, config, .evidence = {.time_us = 10}};
    add_code(folder, &table->target, row);
    return row;
}

struct rk_row *test_table_add(const char *folder, struct rk_table *table, struct rk_problem problem, int split_k) {
    rocke_error error;
    struct rk_config config;
    struct rk_space *space = rk_space_open(&rk_gemm, &error);
    assert_ok(space && rk_space_default(space, &problem, &table->target, &config, &error), error);
    rk_space_close(space);
    config.value[rk_field_find(config.kernel->parameters, config.kernel->parameter_count, "split_k")] = split_k;
    return test_table_add_config(folder, table, problem, config);
}

void test_table_end(const char *folder, struct rk_table *table) {
    rocke_error error;
    assert_ok(rk_folder_write_table(folder, table, &error), error);
    rk_table_free(table);
}

/* The 16-bit types differ in where the exponent ends. Subnormal numbers are read as if they were normal. */
static int fraction_bits(rocke_dtype dtype) {
    return dtype == ROCKE_BF16 ? 7 : dtype == ROCKE_FP16 ? 10 : dtype == ROCKE_FP64 ? 52 : 23;
}

static double get(rocke_dtype dtype, const void *base, int64_t index) {
    if (rk_dtype_bits(dtype) > 16)
        return dtype == ROCKE_FP64 ? ((const double *)base)[index] : ((const float *)base)[index];
    int bits = ((const uint16_t *)base)[index], fraction = fraction_bits(dtype), bias = (1 << (14 - fraction)) - 1;
    double size =
        ldexp((bits & ((1 << fraction) - 1)) + (1 << fraction), ((bits & 0x7fff) >> fraction) - bias - fraction);
    return (bits & 0x7fff) == 0 ? 0 : bits >> 15 ? -size : size;
}

/* Stores -2, -1, 0, 1 or 2. */
static void put(rocke_dtype dtype, void *base, int64_t index, int value) {
    static const uint16_t bf16[] = {0xc000, 0xbf80, 0, 0x3f80, 0x4000}, fp16[] = {0xc000, 0xbc00, 0, 0x3c00, 0x4000};
    if (rk_dtype_bits(dtype) == 16)
        ((uint16_t *)base)[index] = (dtype == ROCKE_BF16 ? bf16 : fp16)[value + 2];
    else if (dtype == ROCKE_FP64)
        ((double *)base)[index] = value;
    else
        ((float *)base)[index] = (float)value;
}

int64_t test_preshuffled_index(int64_t row_length, int64_t chunk, int64_t row, int64_t k) {
    return ((row / 16 * (row_length / chunk) + k / chunk) * 16 + row % 16) * chunk + k % chunk;
}

/* Element (outer, k) of A or B. */
static double operand_at(const struct test_gemm *gemm, int which, int64_t batch, int64_t outer, int64_t k) {
    const int64_t *value = gemm->problem.value;
    bool along_k = which == GEMM_A ? value[GEMM_LAYOUT] != ROCKE_CCR && value[GEMM_LAYOUT] != ROCKE_CRR
                                   : value[GEMM_LAYOUT] % 2 == 0;
    int64_t ld = value[GEMM_LDA + which], start = batch * rk_max(value[GEMM_STRIDE_A + which], 0);
    if (which == GEMM_B && value[GEMM_LAYOUT] == ROCKE_PRESHUFFLED)
        return get(value[GEMM_DTYPE], gemm->operands.buffer[which], start + test_preshuffled_index(ld, 8, outer, k));
    return get(value[GEMM_DTYPE], gemm->operands.buffer[which], start + (along_k ? outer * ld + k : k * ld + outer));
}

static double activated(int64_t activation, double x) {
    if (activation == ROCKE_GELU)
        return x / 2 * (1 + tanh(sqrt(2 / M_PI) * (x + 0.044715 * x * x * x)));
    return activation == ROCKE_RELU ? fmax(x, 0) : activation == ROCKE_SILU ? x / (1 + exp(-x)) : x;
}

static void compute(struct test_gemm *gemm) {
    const int64_t *value = gemm->problem.value;
    for (int64_t at = 0; at < value[GEMM_BATCH] * value[GEMM_M] * value[GEMM_N]; at++) {
        int64_t column = at % value[GEMM_N], row = at / value[GEMM_N] % value[GEMM_M];
        int64_t batch = at / value[GEMM_N] / value[GEMM_M];
        double sum = 0, *c = &gemm->expected[batch * value[GEMM_STRIDE_C] + row * value[GEMM_LDC] + column];
        for (int64_t k = 0; k < value[GEMM_K]; k++)
            sum += operand_at(gemm, GEMM_A, batch, row, k) * operand_at(gemm, GEMM_B, batch, column, k);
        double bias =
            value[GEMM_BIAS] ? get(value[GEMM_OUT_DTYPE], gemm->operands.buffer[GEMM_BIAS_VECTOR], column) : 0;
        *c = activated(value[GEMM_ACTIVATION], gemm->operands.scalar[GEMM_ALPHA_VALUE] * sum +
                                                   gemm->operands.scalar[GEMM_BETA_VALUE] * *c + bias);
    }
}

static int64_t elements_of_c(const struct test_gemm *gemm) {
    return (int64_t)gemm->bytes[GEMM_C] * 8 / rk_dtype_bits(gemm->problem.value[GEMM_OUT_DTYPE]);
}

struct test_gemm test_gemm_make(const struct rk_problem *problem, uint64_t seed) {
    struct test_gemm gemm = {.problem = *problem, .operands.scalar = {0.5, problem->value[GEMM_BETA] ? -2 : 0}};
    for (int which = 0; which < GEMM_BUFFER_COUNT; which++) {
        struct rk_buffer buffer = gemm_buffer(problem, which);
        gemm.bytes[which] = (size_t)rk_buffer_span(&buffer);
        gemm.operands.buffer[which] = gemm.bytes[which] ? malloc(gemm.bytes[which]) : NULL;
        for (int64_t at = 0; at < (int64_t)gemm.bytes[which] * 8 / rk_dtype_bits(buffer.dtype); at++)
            put(buffer.dtype, gemm.operands.buffer[which], at, (int)test_random_in(&seed, -2, 2));
    }
    gemm.expected = calloc((size_t)elements_of_c(&gemm) + 1, sizeof *gemm.expected);
    for (int64_t at = 0; at < elements_of_c(&gemm); at++)
        gemm.expected[at] = get(problem->value[GEMM_OUT_DTYPE], gemm.operands.buffer[GEMM_C], at);
    compute(&gemm);
    return gemm;
}

void test_gemm_free(struct test_gemm *gemm) {
    for (int which = 0; which < GEMM_BUFFER_COUNT; which++)
        free(gemm->operands.buffer[which]);
    free(gemm->expected);
}

void test_gemm_check(const struct test_gemm *gemm) {
    rocke_dtype dtype = gemm->problem.value[GEMM_OUT_DTYPE];
    double slack = gemm->problem.value[GEMM_ACTIVATION] <= ROCKE_RELU ? 0 : dtype == ROCKE_FP64 ? 1e-12 : 1e-4;
    for (int64_t at = 0; at < elements_of_c(gemm); at++) {
        double found = get(dtype, gemm->operands.buffer[GEMM_C], at), expected = gemm->expected[at];
        if (fabs(found - expected) <= ldexp(fabs(expected), -fraction_bits(dtype)) + slack)
            continue;
        struct rk_text problem = {0};
        rk_problem_format(&gemm->problem, &problem);
        test_fail("%s: element %lld is %g, not %g", problem.data, (long long)at, found, expected);
    }
}

struct rk_problem test_gemm_random(uint64_t *seed, int most) {
    static const rocke_dtype dtypes[] = {ROCKE_BF16, ROCKE_FP16, ROCKE_FP32, ROCKE_FP64};
    struct rk_problem problem = {.family = &rk_gemm};
    int64_t *value = problem.value;
    for (int size = GEMM_M; size <= GEMM_K; size++)
        value[size] = test_random_in(seed, 1, test_random_in(seed, 0, 3) ? most : 5);
    value[GEMM_DTYPE] = dtypes[test_random_in(seed, 0, 3)];
    value[GEMM_OUT_DTYPE] = value[GEMM_DTYPE] == ROCKE_FP64 ? ROCKE_FP64 : dtypes[test_random_in(seed, 0, 2)];
    value[GEMM_LAYOUT] = test_random_in(seed, 0, 3);
    value[GEMM_ACTIVATION] = test_random_in(seed, 0, 3);
    value[GEMM_BATCH] = test_random_in(seed, 1, 3);
    value[GEMM_BETA] = test_random_in(seed, 0, 1);
    value[GEMM_BIAS] = test_random_in(seed, 0, 1);
    for (int which = GEMM_A; which <= GEMM_C; which++) {
        struct rk_buffer buffer = gemm_buffer(&problem, which);
        value[GEMM_LDA + which] = buffer.columns + test_random_in(seed, 0, 3);
        bool shared = which != GEMM_C && test_random_in(seed, 0, 3) == 0;
        value[GEMM_STRIDE_A + which] = shared ? -1 : buffer.rows * value[GEMM_LDA + which] + test_random_in(seed, 0, 3);
    }
    rocke_error error;
    assert_ok(rk_problem_complete(&problem, &error), error);
    return problem;
}

rocke_gemm test_gemm_public(const struct rk_problem *problem) {
    const int64_t *value = problem->value;
    return (rocke_gemm){.size = sizeof(rocke_gemm),
                        .m = value[GEMM_M],
                        .n = value[GEMM_N],
                        .k = value[GEMM_K],
                        .dtype = (int32_t)value[GEMM_DTYPE],
                        .out_dtype = (int32_t)value[GEMM_OUT_DTYPE],
                        .layout = (int32_t)value[GEMM_LAYOUT],
                        .activation = (int32_t)value[GEMM_ACTIVATION],
                        .beta = (int32_t)value[GEMM_BETA],
                        .bias = (int32_t)value[GEMM_BIAS],
                        .batch = value[GEMM_BATCH],
                        .lda = value[GEMM_LDA],
                        .ldb = value[GEMM_LDB],
                        .ldc = value[GEMM_LDC],
                        .stride_a = value[GEMM_STRIDE_A],
                        .stride_b = value[GEMM_STRIDE_B],
                        .stride_c = value[GEMM_STRIDE_C],
                        .align = value[GEMM_ALIGN],
                        .dtype_b = (int32_t)value[GEMM_DTYPE_B],
                        .scale_a = (int32_t)value[GEMM_SCALE_A],
                        .scale_b = (int32_t)value[GEMM_SCALE_B]};
}
