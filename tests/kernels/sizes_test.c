/* The sizes that host halves work out: as spaces read them, and for parameters that no space would allow. */
#include "core/expression/expression.h"
#include "kernels/source.h"
#include "models/predict.h"
#include "models/quick.h"
#include "tests/support/layers.h"
#include "tests/support/testing.h"
#include "tests/support/tiled.h"
#include "tuner/space/space.h"

#include <math.h>

enum { TURNS = 32 };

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

/* Mostly an end of the field's range, or a power of two. */
static int32_t any_value(const struct rk_field *field, uint64_t *seed) {
    if (field->kind == RK_SHAPE)
        return RK_SHAPE_OF(1, 1, 0) * (1 << test_random(seed) % 7) + (1 << test_random(seed) % 8);
    int64_t least = field->minimum, most = field->maximum;
    while (field->kind == RK_CHOICE && field->choices[most + 1])
        most++;
    const int64_t values[] = {least, most, rk_min(rk_max(1 << test_random(seed) % 10, least), most),
                              least + (int64_t)(test_random(seed) % (uint64_t)(most - least + 1))};
    return (int32_t)values[test_random(seed) % RK_COUNT(values)];
}

/* True if the host half takes the configuration. It must then keep within the arch's limits, and have a price. */
static bool is_launched(const struct rk_problem *problem, const struct rk_config *config,
                        const struct rk_target *target) {
    const struct rk_kernel *kernel = config->kernel;
    struct rk_schedule schedule;
    struct rk_model model;
    rocke_error error;
    for (const struct rk_size *size = kernel->sizes; size && size->name; size++)
        kernel->find_size(problem, config, target->arch, size);
    rk_source_hash(problem, config, target->arch);
    if (!rk_describe(problem, config, target, NULL, &schedule, &error)) {
        assert_int_equal(error.status, ROCKE_REJECTED);
        return false;
    }
    for (const struct rk_step *step = schedule.steps; step < schedule.steps + schedule.step_count; step++)
        assert_true(step->grid[0] > 0 && step->block[0] <= 1024 &&
                    step->shared_bytes <= (uint32_t)target->arch->lds_bytes);
    rk_model_none(target, &model);
    rk_quick_derive(&(struct rk_quick_models){0}, 0, &model.estimated, schedule.tiling, target);
    assert_true(isnormal(rk_predict(&model, kernel, &schedule.tiling, target)));
    assert_true(rk_choose_split(&model, kernel, &schedule.tiling, target, 1024) > 0);
    return true;
}

/* A damaged table may hold any parameters that are in range, and may name any kernel on any arch. */
static void parameters_that_do_not_go_together_are_refused(void **state) {
    (void)state;
    static const char *const problems[][2] = {
        {"gemm", "{'m': 300, 'n': 2048, 'k': 4096, 'dtype': 'bf16'}"},
        {"gemm", "{'m': 1, 'n': 77, 'k': 1001, 'dtype': 'fp16', 'layout': 'crr', 'batch': 3}"},
        {"gemm", "{'m': 64, 'n': 512, 'k': 8192, 'dtype': 'fp8', 'scale_a': 'block', 'scale_b': 'block'}"},
        {"gemm", "{'m': 64, 'n': 512, 'k': 8192, 'dtype': 'bf16', 'dtype_b': 'mxfp4'}"},
        {"gemm", "{'m': 512, 'n': 512, 'k': 1024, 'dtype': 'mxfp6'}"},
        {"gemm", "{'m': 512, 'n': 512, 'k': 1024, 'dtype': 'fp64', 'layout': 'rrr'}"},
        {"moe", "{'tokens': 3, 'experts': 8, 'top_k': 2, 'hidden': 2048, 'intermediate': 1024, 'dtype': 'bf16'}"},
        {"moe", "{'tokens': 900, 'experts': 64, 'top_k': 4, 'hidden': 256, 'intermediate': 128, 'dtype': 'fp8'}"},
        {"norm", "{'rows': 100, 'cols': 1000, 'dtype': 'bf16'}"}};
    uint64_t seed = 5;
    int launched = 0, refused = 0;
    for (int index = 0; index < RK_COUNT(problems) * rk_arch_count(); index++) {
        const char *const *text = problems[index % RK_COUNT(problems)];
        const struct rk_problem problem = test_problem(text[0], "%s", text[1]);
        const struct rk_target target = test_tiled_target(rk_arch_at(index / RK_COUNT(problems))->name);
        struct rk_space *space = rk_space_open(problem.family, NULL);
        for (const struct rk_kernel *const *kernel = problem.family->kernels; *kernel; kernel++)
            for (int turn = 0; turn < TURNS; turn++) {
                struct rk_config config = rk_space_kernel_default(space, *kernel, &problem, &target);
                for (int at = 0; at < (*kernel)->parameter_count; at++) {
                    const struct rk_field *field = &(*kernel)->parameters[at];
                    if (test_random(&seed) % 8 <= (uint64_t)turn % 8 * (turn % 2) ||
                        !rk_field_check(field, config.value[at], NULL))
                        config.value[at] = any_value(field, &seed);
                }
                ++*(is_launched(&problem, &config, &target) ? &launched : &refused);
            }
        rk_space_close(space);
    }
    assert_true(launched > 500 && refused > 500);
}

int main(void) {
    const struct CMUnitTest tests[] = {cmocka_unit_test(a_stage_is_both_tiles_with_their_padding),
                                       cmocka_unit_test(sizes_name_all_that_they_need),
                                       cmocka_unit_test(parameters_that_do_not_go_together_are_refused)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
