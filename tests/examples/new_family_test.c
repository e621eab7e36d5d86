/* The family that docs/new-family.md adds; tests.cmake takes that page's steps. */
#include "tests/emulator/emulator.h"
#include "tests/support/layers.h"
#include "tests/support/testing.h"
#include "tests/support/tiled.h"

#include <stdlib.h>

#define EXAMPLE TEST_SOURCE_DIR "/examples/new-family"
#define COMMAND TEST_BUILD_DIR "/tests/rocke-tune-lora"

static void it_takes_under_200_lines(void **state) {
    (void)state;
    struct test_run run = test_run("find '" EXAMPLE "' -type f -exec cat {} + | wc -l");
    assert_in_range(strtol(run.out.data, NULL, 10), 100, 199);
    test_run_free(&run);
}

/* Of -1, 0 and 1, so that all sums are exact in fp16. */
static _Float16 *random_matrix(int rows, int columns, uint64_t *seed) {
    _Float16 *matrix = emulator_allocate((size_t)rows * (size_t)columns * sizeof *matrix, 0);
    for (int index = 0; index < rows * columns; index++)
        matrix[index] = (_Float16)test_random_in(seed, -1, 1);
    return matrix;
}

static void check_on(const char *arch, uint64_t seed) {
    const int m = (int)test_random_in(&seed, 1, 70), n = 8 * (int)test_random_in(&seed, 1, 20);
    const int k = 8 * (int)test_random_in(&seed, 1, 40), rank = 8 * (int)test_random_in(&seed, 1, 8);
    const struct rk_problem problem =
        test_problem("lora", "{'m': %d, 'n': %d, 'k': %d, 'rank': %d, 'dtype': 'fp16'}", m, n, k, rank);
    const struct rk_target target = test_tiled_target(arch);
    const struct rk_config config = test_layer_config(&problem, &target, NULL, &seed);
    _Float16 *x = random_matrix(m, k, &seed), *down = random_matrix(rank, k, &seed);
    _Float16 *up = random_matrix(n, rank, &seed), *y = random_matrix(m, n, &seed);
    const struct emulator_options options = {.order = seed % WAVE_ORDER_COUNT};
    rocke_error error;
    assert_ok(
        emulator_run(&problem, &config, &target, &(struct rk_operands){.buffer = {x, down, up, y}}, options, &error),
        error);
    for (int at = 0; at < m * n; at++) {
        int expected = 0;
        for (int term = 0; term < rank * k; term++)
            expected += (int)x[at / n * k + term % k] * (int)down[term] * (int)up[at % n * rank + term / k];
        if ((float)y[at] != (float)expected)
            test_fail("on %s y[%d][%d] is %g, not %d", arch, at / n, at % n, (double)y[at], expected);
    }
    emulator_free_all();
}

static void it_is_right_on_the_emulator(void **state) {
    (void)state;
    for (uint64_t round = 0; round < (test_is_full() ? 8 : 1); round++) {
        for (int index = 0; test_archs[index]; index++)
            check_on(test_archs[index], 10 * round + (uint64_t)index);
        check_on("sm_90", 10 * round + 9);
    }
}

static void the_command_compiles_it(void **state) {
    (void)state;
    for (const char *const *arch = test_archs; *arch; arch++)
        expect(0, *arch,
               COMMAND
               " --family lora --shape 256x4096x4096x16 --build-only --gpu-targets %s --set tile_m=32 --set tile_k=64",
               *arch);
}

static void a_gpu_tunes_it(void **state) {
    (void)state;
    test_need_gpu();
    expect(0, "fused", COMMAND " --family lora --shape 250x4096x4104x24 --out lora");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(it_takes_under_200_lines),
        cmocka_unit_test(it_is_right_on_the_emulator),
        cmocka_unit_test(the_command_compiles_it),
        cmocka_unit_test(a_gpu_tunes_it),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
