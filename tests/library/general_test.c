/* The general GEMM kernel's GPU code, on the emulator. dispatch_test runs it on the CPU. */
#include "kernels/gemm/gemm.h"
#include "tests/emulator/emulator.h"
#include "tests/support/shipping.h"
#include "tuner/compile/compile.h"

#include <string.h>

static void emulate(const struct rk_problem *problem, struct rk_target target, int round) {
    struct test_gemm gemm = test_gemm_make(problem, (uint64_t)round);
    struct rk_operands operands = gemm.operands;
    for (int which = 0; which < GEMM_BUFFER_COUNT && gemm.bytes[which]; which++)
        operands.buffer[which] =
            memcpy(emulator_allocate(gemm.bytes[which], 8), gemm.operands.buffer[which], gemm.bytes[which]);
    rocke_error error;
    assert_ok(emulator_run(problem, &(struct rk_config){.kernel = &rk_gemm_general}, &target, &operands,
                           (struct emulator_options){.order = round % WAVE_ORDER_COUNT}, &error),
              error);
    memcpy(gemm.operands.buffer[GEMM_C], operands.buffer[GEMM_C], gemm.bytes[GEMM_C]);
    test_gemm_check(&gemm);
    test_gemm_free(&gemm);
    emulator_free_all();
}

static void test_random_problems(void **state) {
    (void)state;
    uint64_t seed = 11;
    for (int arch = 0; test_archs[arch]; arch++) {
        for (int round = 0; round < (test_is_full() ? 200 : 8); round++) {
            struct rk_problem problem = test_gemm_random(&seed, round % 2 ? 150 : 70);
            /* With one unit the tiles are large wherever they are not mostly padding. */
            emulate(&problem, (struct rk_target){rk_arch_find(test_archs[arch]), round % 2 ? 1 : 304}, round);
        }
    }
}

static void test_it_compiles_without_spills(void **state) {
    (void)state;
    for (int arch = 0; test_archs[arch]; arch++) {
        struct rk_object object;
        rocke_error error;
        assert_ok(rk_compile(NULL, &(struct rk_config){.kernel = &rk_gemm_general}, rk_arch_find(test_archs[arch]),
                             &object, &error),
                  error);
        assert_true(object.resources.spills == 0 && object.resources.scratch_bytes == 0);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_random_problems),
        cmocka_unit_test(test_it_compiles_without_spills),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
