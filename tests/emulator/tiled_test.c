/* The portable GEMM kernel on the emulator, against sums made here. Operands are small integers, so sums are exact. */
#include "kernels/gemm/gemm.h"
#include "library/record.h"
#include "tests/emulator/emulator.h"
#include "tests/support/testing.h"
#include "tests/support/tiled.h"

#include <math.h>
#include <string.h>

static const char *const all_archs[] = {"gfx90a",  "gfx942",  "gfx950",        "gfx1151",
                                        "gfx1201", "gfx1250", "gfx11-generic", "sm_90"};

static void put(rocke_dtype dtype, void *base, int64_t index, double value) {
    float single = (float)value;
    if (dtype == ROCKE_FP64)
        ((double *)base)[index] = value;
    else if (dtype == ROCKE_FP16)
        ((_Float16 *)base)[index] = (_Float16)single;
    else if (dtype == ROCKE_BF16)
        memcpy((uint16_t *)base + index, (char *)&single + 2, 2);
    else
        ((float *)base)[index] = single;
}

static double get(rocke_dtype dtype, const void *base, int64_t index) {
    float single = 0;
    if (dtype == ROCKE_FP64)
        return ((const double *)base)[index];
    if (dtype == ROCKE_FP16)
        return (double)((const _Float16 *)base)[index];
    if (dtype != ROCKE_BF16)
        return ((const float *)base)[index];
    memcpy((char *)&single + 2, (const uint16_t *)base + index, 2);
    return single;
}

static int64_t index_of(const struct rk_buffer *buffer, int64_t batch, int64_t row, int64_t column) {
    return batch * buffer->batch_stride + row * buffer->row_stride + column;
}

static double sample(enum gemm_buffer which, int64_t index) {
    uint64_t state = (uint64_t)index * GEMM_BUFFER_COUNT + which;
    return (double)test_random_in(&state, -2, 2);
}

/* The elements after a row's end that are made NaNs, which must be neither used nor changed. */
static int64_t gap_after(const struct rk_buffer *buffer, int64_t row) {
    return row + 1 < buffer->rows ? rk_min(buffer->row_stride - buffer->columns, 64) : 0;
}

static void *make_operand(const struct rk_problem *problem, enum gemm_buffer which) {
    struct rk_buffer buffer = gemm_buffer(problem, which);
    if (buffer.role == RK_UNUSED)
        return NULL;
    int alignment = (int)rk_max(buffer.alignment, rk_dtype_bits(buffer.dtype) / 8);
    void *data = emulator_allocate((size_t)rk_buffer_span(&buffer), (size_t)alignment);
    for (int64_t batch = 0; batch < buffer.batches; batch++)
        for (int64_t row = 0; row < buffer.rows; row++)
            for (int64_t column = 0; column < buffer.columns + gap_after(&buffer, row); column++) {
                int64_t index = index_of(&buffer, batch, row, column);
                put(buffer.dtype, data, index,
                    column < buffer.columns && buffer.role != RK_OUT ? sample(which, index) : NAN);
            }
    return data;
}

static double activated(enum gemm_activation activation, double x) {
    if (activation == GEMM_GELU)
        return x * (1 + tanh(sqrt(2 / M_PI) * (x + 0.044715 * x * x * x))) / 2;
    if (activation == GEMM_SILU)
        return x / (1 + exp(-x));
    return activation == GEMM_RELU ? fmax(x, 0) : x;
}

static double expected_output(const struct rk_problem *problem, const struct rk_buffer *buffers,
                              const struct rk_operands *operands, int64_t batch, int64_t row, int64_t column) {
    const struct rk_buffer *a = &buffers[GEMM_A], *b = &buffers[GEMM_B];
    double sum = 0;
    for (int64_t k = 0; k < problem->value[GEMM_K]; k++)
        sum +=
            sample(GEMM_A, gemm_is_k_major(problem, GEMM_A) ? index_of(a, batch, row, k) : index_of(a, batch, k, row)) *
            sample(GEMM_B,
                   gemm_is_k_major(problem, GEMM_B) ? index_of(b, batch, column, k) : index_of(b, batch, k, column));
    sum *= operands->scalar[GEMM_ALPHA_VALUE];
    sum += operands->scalar[GEMM_BETA_VALUE] * sample(GEMM_C, index_of(&buffers[GEMM_C], batch, row, column));
    return activated(problem->value[GEMM_ACTIVATION],
                     sum + (problem->value[GEMM_BIAS] ? sample(GEMM_BIAS_VECTOR, column) : 0));
}

static bool check_output(const struct rk_problem *problem, const struct rk_operands *operands, rocke_error *error) {
    struct rk_buffer buffers[RK_MAX_BUFFERS];
    rk_gemm.buffers(problem, buffers);
    const struct rk_buffer *c = &buffers[GEMM_C];
    double rounding = c->dtype == ROCKE_BF16 ? 0x1p-8 : c->dtype == ROCKE_FP16 ? 0x1p-11 : 0;
    double slack = problem->value[GEMM_ACTIVATION] >= GEMM_GELU ? 1e-5 : 0;
    for (int64_t batch = 0; batch < c->batches; batch++)
        for (int64_t row = 0; row < c->rows; row++)
            for (int64_t column = 0; column < c->columns + gap_after(c, row); column++) {
                double found = get(c->dtype, operands->buffer[GEMM_C], index_of(c, batch, row, column));
                double wanted =
                    column < c->columns ? expected_output(problem, buffers, operands, batch, row, column) : NAN;
                if (isnan(wanted) ? !isnan(found)
                                  : !(fabs(found - wanted) <= fabs(wanted) * (rounding + slack) + slack))
                    return rk_fail(error, ROCKE_REJECTED, "C[%d][%d][%d] is %g, not %g", (int)batch, (int)row,
                                   (int)column, found, wanted);
            }
    return true;
}

static bool is_right(const struct rk_problem *problem, const struct rk_config *config, const char *arch,
                     struct emulator_options options, rocke_error *error) {
    struct rk_target target = test_tiled_target(arch);
    struct rk_operands operands = {0};
    for (enum gemm_buffer which = GEMM_A; which < GEMM_BUFFER_COUNT; which++)
        operands.buffer[which] = make_operand(problem, which);
    rk_gemm.sample_scalars(problem, operands.scalar);
    bool right =
        emulator_run(problem, config, &target, &operands, options, error) && check_output(problem, &operands, error);
    emulator_free_all();
    return right;
}

/* Samples take the wave orders in turn. */
static void assert_right(struct rk_problem problem, struct rk_config config, const char *arch) {
    static int turn;
    for (int run = 0; run < (test_is_full() ? WAVE_ORDER_COUNT : 1); run++) {
        struct emulator_options options = {.order = turn++ % WAVE_ORDER_COUNT};
        rocke_error error;
        if (is_right(&problem, &config, arch, options, &error))
            continue;
        struct rk_text text = {0};
        rk_problem_format(&problem, &text);
        rk_text_printf(&text, ", ");
        rk_config_format(&config, &text);
        test_fail("%s, %s, order %d: %s", arch, text.data, options.order, error.message);
    }
}

static void every_arch_splits_repacks_and_trims_edges(void **state) {
    (void)state;
    struct rk_problem problem = test_problem("gemm", "{'m': 75, 'n': 83, 'k': 715, 'dtype': 'bf16'}");
    for (int index = 0; index < RK_COUNT(all_archs); index++)
        assert_right(problem, test_tiled_config(&problem, all_archs[index], "{'split_k': 2}"), all_archs[index]);
}

static bool is_first_with(const struct rk_atom *atom, int arch_index) {
    for (int index = 0; index < arch_index; index++) {
        const struct rk_atom *other =
            rk_arch_atom(rk_arch_find(all_archs[index]), atom->a, atom->b, atom->m, atom->n, atom->k);
        if (other && strcmp(other->builtin, atom->builtin) == 0)
            return false;
    }
    return true;
}

/* With `crr`, neither operand is K-major. Samples take an atom on the first arch that has it, in one of the two. */
static void every_atom_is_right_in_both_orientations(void **state) {
    (void)state;
    for (int index = 0; index < RK_COUNT(all_archs); index++) {
        const struct rk_arch *arch = rk_arch_find(all_archs[index]);
        for (const struct rk_atom *atom = arch->atoms; atom < arch->atoms + arch->atom_count; atom++) {
            if (atom->a > ROCKE_FP64 || atom->m < 8 || !(test_is_full() || is_first_with(atom, index)))
                continue;
            for (int turned = 0; turned < 2; turned++) {
                if (!test_is_full() && rk_dtype_bits(atom->a) == 16 && turned != (atom->a == ROCKE_FP16))
                    continue;
                struct rk_problem problem =
                    test_problem("gemm", "{'m': 72, 'n': 88, 'k': 168, 'dtype': '%s', 'layout': '%s'}",
                                 rk_dtype_names[atom->a], turned ? "crr" : "rcr");
                assert_right(problem,
                             test_tiled_config(&problem, arch->name, "{'atom': '%dx%dx%d'}", atom->m, atom->n, atom->k),
                             arch->name);
            }
        }
    }
}

static void plain_arithmetic_stands_in_for_an_atom(void **state) {
    (void)state;
    static const char *const cases[][3] = {{"sm_90", "fp32", "rrr"}, {"gfx1201", "fp64", "ccr"}};
    for (int index = 0; index < RK_COUNT(cases); index++) {
        struct rk_problem problem = test_problem("gemm", "{'m': 68, 'n': 36, 'k': 100, 'dtype': '%s', 'layout': '%s'}",
                                                 cases[index][1], cases[index][2]);
        assert_right(problem, test_tiled_config(&problem, cases[index][0], "{'atom': '1x1x1'}"), cases[index][0]);
    }
}

static void offsets_pass_two_to_the_31(void **state) {
    (void)state;
    const char *small = "{'tile_k': 64, 'waves_k': 2, 'transpose': 'lds'}";
    struct rk_problem problem =
        test_problem("gemm", "{'m': 80, 'n': 80, 'k': 80, 'dtype': 'fp16', 'layout': 'rrr', 'batch': 2,"
                             " 'lda': 40000000, 'ldb': 16000000, 'ldc': 40000000}");
    for (int index = 0; test_archs[index]; index++)
        assert_right(problem, test_tiled_config(&problem, test_archs[index], "%s", small), test_archs[index]);
    assert_right(problem, test_tiled_config(&problem, "sm_90", "%s", small), "sm_90");
}

/* One arch a fault, since each belongs to one way of filling LDS. */
static void planted_faults_are_found(void **state) {
    (void)state;
    static const char *const faults[][4] = {
        {"gfx942", "if (STAGES == 1)\n        shared_barrier();", "", "C["},
        {"gfx950", "WAIT_FOR_COPIES(STAGES - 2, PASSES);\n    shared_barrier();",
         "WAIT_FOR_COPIES(STAGES - 2, PASSES);", "C["},
        {"gfx950", "WAIT_FOR_COPIES(STAGES - 2, PASSES);", "WAIT_FOR_COPIES(STAGES - 1, PASSES);", "C["},
        {"sm_90", "WAIT_FOR_COPIES(STAGES - 1, PASSES);", "", "C["},
        {"gfx942", "spot.outer < outer ?", "spot.outer <= outer ?", "out of bounds"},
        {"sm_90", "else if (row < gemm->m && column < gemm->n)", "else", "AddressSanitizer"},
    };
    struct rk_problem problem = test_problem("gemm", "{'m': 40, 'n': 40, 'k': 512, 'dtype': 'bf16'}");
    for (int index = 0; index < RK_COUNT(faults); index++) {
        const char *const *fault = faults[index];
        struct rk_config config =
            test_tiled_config(&problem, fault[0], "{'split_k': 2, 'stages': %d}", strcmp(fault[0], "gfx942") ? 3 : 1);
        struct emulator_options options = {.order = WAVES_SHUFFLED, .replaced = fault[1], .replacement = fault[2]};
        rocke_error error;
        assert_false(is_right(&problem, &config, fault[0], options, &error));
        assert_contains(error.message, fault[3]);
    }
}

static int64_t random_size(uint64_t *seed, int64_t most, bool whole_chunks) {
    int64_t size = test_random_in(seed, 1, test_random(seed) % 4 ? most : 20);
    return whole_chunks ? rk_round_up(size, 8) : size;
}

static struct rk_problem random_problem(uint64_t *seed, const struct rk_arch *arch) {
    static const rocke_dtype dtypes[] = {ROCKE_BF16, ROCKE_FP16, ROCKE_BF16, ROCKE_FP32, ROCKE_TF32, ROCKE_FP64};
    for (;;) {
        struct rk_problem problem = {.family = &rk_gemm};
        int64_t *value = problem.value;
        bool tidy = test_random(seed) % 2;
        for (int field = GEMM_M; field <= GEMM_K; field++)
            value[field] = random_size(seed, field == GEMM_K ? 600 : 280, tidy);
        value[GEMM_DTYPE] = dtypes[test_random(seed) % RK_COUNT(dtypes)];
        value[GEMM_OUT_DTYPE] = test_random(seed) % 4 ? ROCKE_DTYPE_DEFAULT : ROCKE_FP32;
        value[GEMM_LAYOUT] = test_random_in(seed, GEMM_RCR, GEMM_CRR);
        value[GEMM_BATCH] = test_random_in(seed, 1, 2);
        value[GEMM_STRIDE_B] = test_random(seed) % 4 ? 0 : -1;
        value[GEMM_BETA] = test_random_in(seed, 0, 1);
        value[GEMM_BIAS] = test_random_in(seed, 0, 1);
        value[GEMM_ACTIVATION] =
            test_random(seed) % 2 ? GEMM_NO_ACTIVATION : test_random_in(seed, GEMM_RELU, GEMM_SILU);
        value[GEMM_ALIGN] = tidy || test_random(seed) % 2 ? 16 : rk_dtype_bits(value[GEMM_DTYPE]) / 8;
        for (enum gemm_buffer which = GEMM_A; which <= GEMM_C; which++)
            if (test_random(seed) % 2)
                value[GEMM_LDA + which] = gemm_buffer(&problem, which).columns + random_size(seed, 24, tidy);
        if (rk_problem_complete(&problem, NULL) && rk_gemm.runs_on(&problem, arch, NULL))
            return problem;
    }
}

static void random_candidates_are_right_on_random_problems(void **state) {
    (void)state;
    uint64_t seed = 1;
    for (int round = 0; round < (test_is_full() ? 240 : 24); round++) {
        /* Half of the rounds go to the archs that every test covers. */
        const char *arch = round % 2 ? test_archs[round / 2 % 2] : all_archs[round / 2 % RK_COUNT(all_archs)];
        struct rk_problem problem = random_problem(&seed, rk_arch_find(arch));
        assert_right(problem, test_tiled_random_config(&problem, arch, &seed), arch);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_arch_splits_repacks_and_trims_edges),
        cmocka_unit_test(every_atom_is_right_in_both_orientations),
        cmocka_unit_test(plain_arithmetic_stands_in_for_an_atom),
        cmocka_unit_test(offsets_pass_two_to_the_31),
        cmocka_unit_test(planted_faults_are_found),
        cmocka_unit_test(random_candidates_are_right_on_random_problems),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
