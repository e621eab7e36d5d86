/* The sizes that spaces read from host halves. */
#include "core/expression/expression.h"
#include "tests/support/layers.h"
#include "tests/support/testing.h"
#include "tests/support/tiled.h"

static int64_t evaluate(const struct rk_problem *problem, const struct rk_config *config,
                        const struct rk_target *target, const char *name) {
    static struct rk_scope scope;
    struct rk_values values;
    rocke_error error;
    json_t *derived = json_pack("{s s+}", "size", "host.", name);
    assert_ok(rk_scope_make(&scope, problem->family, config->kernel, derived, &error), error);
    rk_scope_bind(&scope, problem, config, target, &values);
    int64_t size = values.of[scope.count - 1];
    rk_scope_free(&scope);
    json_decref(derived);
    return size;
}

static void a_stage_is_both_tiles_with_their_padding(void **state) {
    (void)state;
    const struct rk_problem problem = test_problem("gemm", "{'m': 4096, 'n': 4096, 'k': 4096, 'dtype': 'bf16'}");
    for (const char *const *arch = test_archs; *arch; arch++) {
        const struct rk_target target = test_tiled_target(*arch);
        const struct rk_config config =
            test_tiled_config(&problem, *arch,
                              "{'tile_m': 128, 'tile_n': 64, 'tile_k': 64, 'waves_m': 2, 'waves_n': 2, "
                              "'direct_to_lds': 0, 'stages': 2, 'swizzle': 0, 'lds_pad': 16}");
        assert_int_equal(evaluate(&problem, &config, &target, "stage_bytes"), (128 + 64) * (128 + 16));
        assert_int_equal(evaluate(&problem, &config, &target, "lds_bytes"), 2 * (128 + 64) * (128 + 16));
    }
}

/* An expression gives a size only the parameters that it says it needs, so a missing one changes its value. */
static void sizes_name_all_that_they_need(void **state) {
    (void)state;
    static const char *const cases[][4] = {{"gfx942", "gemm", "tiled", "'dtype': 'fp16', 'layout': 'crr'"},
                                           {"gfx950", "gemm", "tiled", "'dtype': 'fp8'"},
                                           {"gfx950", "gemm", "scaled", "'dtype': 'mxfp6'"},
                                           {"gfx1250", "gemm", "scaled", "'dtype': 'mxfp6'"},
                                           {"sm_90", "gemm", "hopper", "'dtype': 'bf16', 'layout': 'rrr'"},
                                           {"sm_90", "gemm", "hopper", "'dtype': 'fp8'"},
                                           {"gfx942", "moe", "tiled", "'dtype': 'bf16'"},
                                           {"sm_90", "moe", "hopper", "'dtype': 'fp8'"}};
    uint64_t seed = 3;
    for (int turn = 0; turn < 24 * RK_COUNT(cases); turn++) {
        const char *const *one = cases[turn % RK_COUNT(cases)];
        const struct rk_target target = test_tiled_target(one[0]);
        const char *shape = *one[1] == 'g' ? "'n': 2048, 'k': 4096, 'm'"
                                           : "'experts': 8, 'top_k': 2, 'hidden': 2048, 'intermediate': 1024, 'tokens'";
        const struct rk_problem problem =
            test_problem(one[1], "{%s: %d, %s}", shape, 8 << test_random(&seed) % 10, one[3]);
        const struct rk_config config = test_layer_config(&problem, &target, one[2], &seed);
        for (const struct rk_size *size = config.kernel->sizes; size->name; size++)
            if (size->needs && evaluate(&problem, &config, &target, size->name) !=
                                   config.kernel->find_size(&problem, &config, target.arch, size))
                test_fail("%s of %s's %s needs more than '%s'", size->name, one[1], one[2], size->needs);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {cmocka_unit_test(a_stage_is_both_tiles_with_their_padding),
                                       cmocka_unit_test(sizes_name_all_that_they_need)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
