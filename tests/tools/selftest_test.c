/* rocke-tune selftest, and the cases that it draws. */
#include "kernels/gemm/gemm.h"
#include "kernels/moe/moe.h"
#include "tests/support/planted.h"
#include "tuner/selftest/cases.h"

#include <string.h>

static json_int_t total(const json_t *report, const char *key) {
    json_int_t sum = 0;
    size_t index;
    const json_t *kernel;
    json_array_foreach(json_object_get(report, "kernels"), index, kernel)
        sum += json_integer_value(json_object_get(kernel, key));
    return sum;
}

static void assert_passes(const char *words) {
    struct test_run run = test_run("rocke-tune selftest %s --json --out %s", words, test_path("report.json"));
    assert_exit(run, 0);
    assert_true(total(run.json, "checks") >= RK_CASE_PROBLEMS && total(run.json, "failures") == 0);
    test_run_free(&run);
}

static void the_cpu_passes(void **state) {
    (void)state;
    assert_passes(test_is_full() ? "--device cpu" : "--device cpu --budget 5");
}

static void the_gpu_passes(void **state) {
    (void)state;
    test_need_gpu();
    assert_passes("");
}

static void a_miscompiled_kernel_is_reported_with_its_first_wrong_element(void **state) {
    (void)state;
    const char *clang =
        test_editing_clang("wrong-clang", "s/finish_values(out, epilogue, 1, .*;/& sum = column == 2 ? 0 : sum;/");
    const char *path = test_path("wrong.json");
    struct test_run run = test_run("ROCKE_CLANG=%s ROCKE_CACHE=%s rocke-tune selftest --device cpu --kernel general "
                                   "--dtype fp32 --shape 3x5x40 --out %s",
                                   clang, test_path("cache"), path);
    assert_exit(run, 1);
    assert_contains(run.err.data, "FAILED gemm 3x5x40 fp32");
    json_t *report = json_load_file(path, 0, NULL);
    const char *kernel, *verdict, *detail;
    int m;
    assert_int_equal(json_unpack(report, "{s[{si s{ss} ss ss}]}", "failures", "m", &m, "params", "kernel", &kernel,
                                 "verdict", &verdict, "detail", &detail),
                     0);
    assert_true(m == 3 && strcmp(kernel, "general") == 0 && strcmp(verdict, "wrong") == 0);
    assert_contains(detail, "c[0, 0, 2] is 0, not");
    json_decref(report);
    test_run_free(&run);
}

static void cases_cover_every_atom_layout_and_epilogue(void **state) {
    (void)state;
    for (int arch = 0; test_archs[arch]; arch++) {
        const struct rk_case_options options = {.target = {rk_arch_find(test_archs[arch]), 256},
                                                .family = &rk_gemm,
                                                .kernel = "tiled",
                                                .dtype = ROCKE_BF16};
        struct rk_cases cases;
        struct rk_case drawn;
        rocke_error error;
        unsigned layouts = 0, activations = 0, splits = 0, misaligned = 0, batched = 0;
        assert_ok(rk_cases_open(&cases, &options, &error), error);
        assert_true(cases.groups.count == 1 && cases.groups.items->untried.count > 20);
        while (rk_cases_draw(&cases, false, &drawn))
            for (int index = 0; index < drawn.count; index++) {
                const int64_t *value = drawn.problems[index].value;
                assert_true(rk_code_class(&drawn.problems[index], drawn.configs) ==
                            rk_code_class(drawn.problems, drawn.configs));
                layouts |= 1U << value[GEMM_LAYOUT];
                activations |= 1U << value[GEMM_ACTIVATION];
                splits += rk_config_split(&drawn.configs[index]) > 1;
                misaligned += value[GEMM_ALIGN] < 16;
                batched += value[GEMM_BATCH] > 1;
                rk_group_tried(drawn.group, &drawn.configs[index]);
            }
        assert_true(layouts == 31 && activations == 15 && splits && misaligned && batched);
        const struct rk_case_group *group = cases.groups.items;
        for (size_t index = 0; index < group->untried.count; index++)
            assert_string_equal(group->kernel->parameters[group->untried.items[index].parameter].name, "split_k");
        rk_cases_free(&cases);
    }
}

/* A bit for each value that the parameter has in the cases that selftest draws for MoE's `tiled`. */
static unsigned moe_values_drawn(const char *arch, const char *name) {
    const struct rk_case_options options = {.target = {rk_arch_find(arch), rk_arch_find(arch)->default_units},
                                            .family = &rk_moe,
                                            .kernel = "tiled",
                                            .dtype = ROCKE_BF16};
    const int parameter = rk_field_find(rk_moe_tiled.parameters, rk_moe_tiled.parameter_count, name);
    struct rk_cases cases;
    struct rk_case drawn;
    rocke_error error;
    unsigned values = 0;
    assert_true(parameter >= 0);
    assert_ok(rk_cases_open(&cases, &options, &error), error);
    while (rk_cases_draw(&cases, false, &drawn))
        values |= 1U << drawn.configs->value[parameter];
    rk_cases_free(&cases);
    return values;
}

static void cases_cover_moes_decode_parameters(void **state) {
    (void)state;
    for (const char *const *arch = test_archs; *arch; arch++) {
        assert_int_equal(moe_values_drawn(*arch, "register_stages"), 1 | 1 << 2 | 1 << 3 | 1 << 4 | 1 << 6);
        assert_int_equal(moe_values_drawn(*arch, "fused_group"), 1 | 1 << 1);
        assert_int_equal(moe_values_drawn(*arch, "down_split_k"), 1 | 1 << 2 | 1 << 4 | 1 << 8);
    }
}

static void a_small_shape_gets_its_cases_with_any_seed(void **state) {
    (void)state;
    for (int arch = 0; test_archs[arch]; arch++)
        for (uint64_t seed = 16; seed < 20; seed++) {
            const struct rk_case_options options = {.target = {rk_arch_find(test_archs[arch]), 320},
                                                    .family = &rk_gemm,
                                                    .kernel = "tiled",
                                                    .dtype = ROCKE_INT8,
                                                    .shape = "40x48x256",
                                                    .seed = seed};
            struct rk_cases cases;
            struct rk_case drawn;
            rocke_error error;
            assert_ok(rk_cases_open(&cases, &options, &error), error);
            for (int count = 0; count < 10; count++)
                assert_true(rk_cases_draw(&cases, true, &drawn));
            rk_cases_free(&cases);
        }
}

static void options_that_leave_nothing_are_an_error(void **state) {
    (void)state;
    struct test_run run = test_run("rocke-tune selftest --device cpu --kernel hopper --out %s", test_path("none.json"));
    assert_exit(run, 2);
    assert_contains(run.err.data, "no kernel that runs on");
    test_run_free(&run);
    run =
        test_run("rocke-tune selftest --device cpu --family gemm --kernel cpu --shape 1x1x1 --set split_k=64 --out %s",
                 test_path("none.json"));
    assert_exit(run, 3);
    assert_contains(run.err.data, "nothing was checked");
    test_run_free(&run);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_cpu_passes),
        cmocka_unit_test(the_gpu_passes),
        cmocka_unit_test(a_miscompiled_kernel_is_reported_with_its_first_wrong_element),
        cmocka_unit_test(cases_cover_every_atom_layout_and_epilogue),
        cmocka_unit_test(cases_cover_moes_decode_parameters),
        cmocka_unit_test(a_small_shape_gets_its_cases_with_any_seed),
        cmocka_unit_test(options_that_leave_nothing_are_an_error),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
