/* GEMM's reference kernel against sums made on the host. */
#include "kernels/check/check.h"
#include "kernels/gemm/gemm.h"
#include "tests/emulator/emulator.h"
#include "tests/support/shipping.h"
#include "tuner/compile/compile.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

static const struct rk_config reference = {.kernel = &rk_gemm_reference};

static void assert_expected(const struct test_gemm *gemm, const void *expected) {
    struct rk_buffer c = gemm_buffer(&gemm->problem, GEMM_C);
    bool wide = c.dtype == ROCKE_FP64;
    for (int64_t index = 0; index < c.batches * c.rows * c.columns; index++) {
        int64_t row = index / c.columns;
        double truth = gemm->expected[row / c.rows * c.batch_stride + row % c.rows * c.row_stride + index % c.columns];
        double value = wide ? ((const double *)expected)[2 * index] : ((const float *)expected)[2 * index];
        double slack = wide ? ((const double *)expected)[2 * index + 1] : ((const float *)expected)[2 * index + 1];
        if (!(fabs(value - truth) <= 1e-13 + fabs(truth) * (wide ? 0x1p-51 : 0x1p-24)) || !(slack > 0 && slack < 0.1))
            test_fail("element %lld is %.17g with a slack of %g, not %.17g", (long long)index, value, slack, truth);
    }
}

/* Every third one is deep enough to be sliced along K. */
static struct rk_problem draw_problem(uint64_t *seed, int index, int most) {
    struct rk_problem problem = test_gemm_random(seed, index % 3 ? most : 9);
    if (index % 3)
        return problem;
    problem.value[GEMM_K] = test_random_in(seed, 600, 900);
    problem.value[GEMM_LDA] = problem.value[GEMM_LDB] = problem.value[GEMM_STRIDE_A] = problem.value[GEMM_STRIDE_B] = 0;
    rocke_error error;
    assert_ok(rk_problem_complete(&problem, &error), error);
    return problem;
}

static void is_right_on_the_cpu(void **state) {
    (void)state;
    rocke_error error;
    struct rk_device *device = rk_device_open("cpu", NULL, &error);
    struct rk_object object;
    struct rk_text image = {0};
    struct rk_program program;
    assert_ok(device && rk_compile(NULL, &reference, device->info.target.arch, &object, &error) &&
                  rk_object_read(&object, &image, &error) &&
                  rk_program_load(&program, device, reference.kernel, image.data, image.length, &error),
              error);
    uint64_t seed = 1;
    for (int index = 0; index < 60; index++) {
        struct rk_problem problem = draw_problem(&seed, index, 140);
        struct test_gemm gemm = test_gemm_make(&problem, seed);
        struct rk_buffer c = gemm_buffer(&problem, GEMM_C);
        struct rk_schedule schedule;
        assert_ok(rk_describe(&problem, &reference, &device->info.target, NULL, &schedule, &error), error);
        assert_true(index % 3 || schedule.step_count == 2);
        gemm.operands.workspace = malloc(schedule.workspace_bytes + 1);
        gemm.operands.expected[GEMM_C] = calloc((size_t)check_expected_bytes(&c), 1);
        assert_ok(rk_program_launch(&program, &problem, &reference, &gemm.operands, NULL, &error), error);
        assert_expected(&gemm, gemm.operands.expected[GEMM_C]);
        free(gemm.operands.workspace);
        free(gemm.operands.expected[GEMM_C]);
        test_gemm_free(&gemm);
    }
    rk_program_unload(&program);
    rk_text_free(&image);
    rk_device_close(device);
}

static void emulate(const char *arch, uint64_t seed) {
    const struct rk_target target = {rk_arch_find(arch), 4};
    for (int index = 0; index < (test_is_full() ? 30 : 6); index++) {
        struct rk_problem problem = draw_problem(&seed, index, 100);
        struct test_gemm gemm = test_gemm_make(&problem, seed);
        struct rk_buffer c = gemm_buffer(&problem, GEMM_C);
        struct rk_operands operands = gemm.operands;
        for (int which = 0; which < GEMM_BUFFER_COUNT; which++)
            if (gemm.bytes[which])
                operands.buffer[which] =
                    memcpy(emulator_allocate(gemm.bytes[which], 0), gemm.operands.buffer[which], gemm.bytes[which]);
        operands.expected[GEMM_C] = emulator_allocate((size_t)check_expected_bytes(&c), 0);
        rocke_error error;
        const struct emulator_options options = {.order = (enum wave_order)(index % 2)};
        assert_ok(emulator_run(&problem, &reference, &target, &operands, options, &error), error);
        assert_expected(&gemm, operands.expected[GEMM_C]);
        emulator_free_all();
        test_gemm_free(&gemm);
    }
}

static void is_right_on_emulated_gpus(void **state) {
    (void)state;
    for (int index = 0; test_archs[index]; index++)
        emulate(test_archs[index], (uint64_t)index + 2);
    if (test_is_full())
        emulate("sm_90", 9);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(is_right_on_the_cpu),
        cmocka_unit_test(is_right_on_emulated_gpus),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
