/* The GPU kernels of norm and MoE on the emulator, against results worked out on the host. */
#include "kernels/norm/norm.h"
#include "library/record.h"
#include "tests/emulator/emulator.h"
#include "tests/support/layers.h"
#include "tests/support/tiled.h"

static const char *const dtypes[] = {"bf16", "fp16", "fp32"};

static void *allocate(size_t bytes) {
    return emulator_allocate(bytes, 16);
}

static bool is_right(struct test_layer *layer, struct rk_config config, const char *arch,
                     struct emulator_options options, rocke_error *error) {
    struct rk_target target = test_tiled_target(arch);
    bool ran = emulator_run(&layer->problem, &config, &target, &layer->operands, options, error);
    bool right = test_layer_check(layer, ran ? error : NULL) && ran;
    emulator_free_all();
    return right;
}

static void assert_right(struct test_layer *layer, struct rk_config config, const char *arch) {
    static int turn;
    rocke_error error;
    if (is_right(layer, config, arch, (struct emulator_options){.order = turn++ % WAVE_ORDER_COUNT}, &error))
        return;
    struct rk_text text = {0};
    rk_problem_format(&layer->problem, &text);
    rk_text_printf(&text, " on %s with ", arch);
    rk_config_format(&config, &text);
    test_fail("%s: %s", text.data, error.message);
}

static struct rk_problem random_norm(int turn, uint64_t *seed) {
    static const int widths[] = {1, 7, 15, 40, 128, 129, 1000, 1023, 2052, 5121};
    return test_problem("norm", "{'rows': %d, 'cols': %d, 'dtype': '%s', 'kind': '%s', 'residual': %d, 'in_place': %d}",
                        (int)test_random_in(seed, 1, 11), widths[test_random(seed) % RK_COUNT(widths)],
                        dtypes[turn % 3], turn % 2 ? "rmsnorm" : "layernorm", (int)test_random_in(seed, 0, 1),
                        (int)test_random_in(seed, 0, 1));
}

/* Configurations are drawn for many rows, so that workgroups with several rows, and with missing ones, occur. */
static void check_norms(const char *arch, int count, uint64_t seed) {
    struct rk_target target = test_tiled_target(arch);
    for (int turn = 0; turn < count; turn++) {
        struct rk_problem problem = random_norm(turn, &seed), tall = problem;
        tall.value[NORM_ROWS] = 100000;
        struct test_layer layer;
        test_norm_make(&layer, problem, problem.value[NORM_DTYPE] == ROCKE_FP32 ? 30000 : 100, allocate);
        assert_right(&layer, test_layer_config(&tall, &target, NULL, &seed), arch);
    }
}

static void norms_are_right(void **state) {
    (void)state;
    for (int index = 0; test_archs[index]; index++)
        check_norms(test_archs[index], test_is_full() ? 36 : 4, (uint64_t)index);
    /* NVIDIA's waves are narrower, and its lanes trade values by another instruction. */
    check_norms("sm_90", test_is_full() ? 36 : 2, 9);
}

static void norms_take_rows_wider_than_their_registers(void **state) {
    (void)state;
    for (int index = 0; test_archs[index]; index++) {
        struct rk_target target = test_tiled_target(test_archs[index]);
        static const char form[] =
            "{'rows': 3, 'cols': %d, 'dtype': 'bf16', 'kind': 'layernorm', 'residual': 1, 'in_place': 1}";
        struct rk_problem narrow = test_problem("norm", form, 2048), wide = test_problem("norm", form, 7000 + index);
        struct test_layer layer;
        test_norm_make(&layer, wide, 50, allocate);
        assert_right(&layer, test_layer_config(&narrow, &target, NULL, NULL), test_archs[index]);
        test_norm_make(&layer, wide, 50, allocate);
        assert_right(&layer, (struct rk_config){.kernel = rk_norm.general}, test_archs[index]);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(norms_are_right),
        cmocka_unit_test(norms_take_rows_wider_than_their_registers),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
