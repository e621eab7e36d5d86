/* Low-precision GEMM through librocke's public calls: on the CPU, and the scale layouts that AMD's plans ask for. */
#include "core/record.h"
#include "tests/support/narrow.h"
#include "tests/support/shipping.h"

#include <stdlib.h>
#include <string.h>

static void *allocate(size_t bytes) {
    return memset(aligned_alloc(256, (size_t)rk_round_up((int64_t)bytes + 1, 256)), 0, bytes);
}

static rocke_library *open_folder(const char *folder, const char *device) {
    rocke_library *library;
    rocke_error error;
    assert_ok(rocke_open(folder, &(rocke_options){.size = sizeof(rocke_options), .device = device, .no_vendor = 1},
                         &library, &error) == ROCKE_OK,
              error);
    return library;
}

static rocke_plan plan_for(rocke_library *library, const struct rk_problem *problem) {
    rocke_gemm gemm = test_gemm_public(problem);
    rocke_plan plan;
    rocke_error error;
    assert_ok(rocke_gemm_plan(library, &gemm, ROCKE_ANY_WORKSPACE, &plan, &error) == ROCKE_OK, error);
    return plan;
}

static void assert_right(rocke_library *library, const struct rk_problem *problem, rocke_source source,
                         bool every_code) {
    rocke_plan plan = plan_for(library, problem);
    assert_int_equal(plan.source, source);
    assert_int_equal(plan.scale_layout, gemm_has_mx(problem) ? ROCKE_NO_SWIZZLE : 0);
    struct test_narrow gemm = test_narrow_make(problem, every_code, allocate);
    void **buffer = gemm.operands.buffer;
    rocke_gemm_operands operands = {.size = sizeof operands,
                                    .a = buffer[GEMM_A],
                                    .b = buffer[GEMM_B],
                                    .c = buffer[GEMM_C],
                                    .workspace = allocate(plan.workspace_bytes),
                                    .workspace_bytes = plan.workspace_bytes,
                                    .scale_a = buffer[GEMM_SCALES],
                                    .scale_b = buffer[GEMM_SCALES + 1],
                                    .scale_layout = ROCKE_NO_SWIZZLE};
    rocke_error error;
    assert_ok(rocke_gemm_launch(&plan, &operands, 0.5, 0, NULL, &error) == ROCKE_OK && test_narrow_check(&gemm, &error),
              error);
    for (int which = 0; which < GEMM_BUFFER_COUNT; which++)
        free(buffer[which]);
    free(operands.workspace);
}

static void the_cpu_runs_every_kind_tuned_and_untuned(void **state) {
    (void)state;
    static const char *const kinds[] = {
        "'dtype': 'fp8', 'dtype_b': 'bf8', 'scale_a': 'block', 'scale_b': 'block', 'k': 300, 'batch': 2",
        "'dtype': 'int8', 'scale_a': 'tensor', 'scale_b': 'row', 'k': 301, 'layout': 'crr', 'batch': 2, 'stride_b': -1",
        "'dtype': 'mxfp6', 'dtype_b': 'mxfp4', 'k': 416, 'ldb': 448",
        "'dtype': 'bf16', 'dtype_b': 'mxbf8', 'k': 288, 'layout': 'ccr'",
        "'dtype': 'bf8_fnuz', 'dtype_b': 'fp8_fnuz', 'scale_a': 'row', 'scale_b': 'block', 'k': 299, 'layout': 'rrr'"};
    struct rk_problem problems[RK_COUNT(kinds)];
    struct rk_table table = test_table_begin(test_path("tuned"), test_cpu_target());
    for (int index = 0; index < RK_COUNT(kinds); index++) {
        problems[index] = test_problem("gemm", "{'m': 23, 'n': 141, 'out_dtype': 'fp32', %s}", kinds[index]);
        test_table_add(test_path("tuned"), &table, problems[index], 1 + index % 2);
    }
    test_table_end(test_path("tuned"), &table);
    table = test_table_begin(test_path("empty"), test_cpu_target());
    test_table_end(test_path("empty"), &table);
    rocke_library *tuned = open_folder(test_path("tuned"), "cpu"), *empty = open_folder(test_path("empty"), "cpu");
    for (int index = 0; index < RK_COUNT(kinds); index++) {
        assert_right(tuned, &problems[index], ROCKE_TUNED, false);
        assert_right(empty, &problems[index], ROCKE_FALLBACK, false);
    }
    for (rocke_dtype dtype = ROCKE_FP8; dtype <= ROCKE_MXFP4; dtype++) {
        struct rk_problem problem = test_problem(
            "gemm", "{'m': 32, 'n': 256, 'k': 32, 'out_dtype': 'fp32', 'dtype': '%s'}", rk_dtype_names[dtype]);
        assert_right(empty, &problem, ROCKE_FALLBACK, true);
    }
    rocke_close(tuned);
    rocke_close(empty);
}

static void types_that_do_not_go_together_are_refused(void **state) {
    (void)state;
    static const struct {
        int64_t a, b, k, scale, layout;
        const char *reason;
    } cases[] = {{ROCKE_FP8, ROCKE_FP8_FNUZ, 64, 0, 0, "does not go with"},
                 {ROCKE_MXFP4, ROCKE_BF16, 64, 0, 0, "does not go with"},
                 {ROCKE_BF16, 0, 64, GEMM_BY_ROW, 0, "takes no scales"},
                 {ROCKE_MXFP8, 0, 64, GEMM_BY_ROW, 0, "its own scales"},
                 {ROCKE_MXFP4, 0, 48, 0, 0, "multiples of 32"},
                 {ROCKE_BF16, ROCKE_MXFP4, 64, 0, GEMM_RRR, "along K"},
                 {ROCKE_E8M0, 0, 64, 0, 0, "GEMM takes"}};
    for (int index = 0; index < RK_COUNT(cases); index++) {
        struct rk_problem problem = {&rk_gemm,
                                     {[GEMM_M] = 32,
                                      [GEMM_N] = 32,
                                      [GEMM_K] = cases[index].k,
                                      [GEMM_DTYPE] = cases[index].a,
                                      [GEMM_LAYOUT] = cases[index].layout,
                                      [GEMM_DTYPE_B] = cases[index].b,
                                      [GEMM_SCALE_A] = cases[index].scale}};
        rocke_error error;
        assert_false(rk_problem_complete(&problem, &error));
        assert_contains(error.message, cases[index].reason);
    }
}

/* On the stand-in for HIP, which runs no kernel. A plan that is made twice comes from the cache. */
static void launches_take_only_the_plans_scale_layout(void **state) {
    (void)state;
    static const char *const archs[] = {"gfx942", "gfx950", "gfx1250"}, *const devices[] = {"hip:0", "hip:1", "hip:2"};
    setenv("ROCM_PATH", TEST_BUILD_DIR "/tests/hip-stand-in", 1);
    setenv("HIP_STAND_IN_DEVICES", "gfx942,8;gfx950,8;gfx1250,8", 1);
    struct rk_problem tuned = test_problem("gemm", "{'m': 32, 'n': 32, 'k': 256, 'dtype': 'mxfp4'}");
    struct rk_problem other = test_problem("gemm", "{'m': 32, 'n': 32, 'k': 256, 'dtype': 'bf16', 'dtype_b': 'mxfp8'}");
    for (int index = 0; index < RK_COUNT(archs); index++) {
        struct rk_table table = test_table_begin(test_path("amd"), (struct rk_target){rk_arch_find(archs[index]), 8});
        test_table_add(test_path("amd"), &table, tuned, 1);
        test_table_end(test_path("amd"), &table);
        rocke_library *library = open_folder(test_path("amd"), devices[index]);
        void *memory = allocate(1 << 16);
        for (int turn = 0; turn < 16; turn++) {
            rocke_plan plan = plan_for(library, turn < 8 ? &tuned : &other);
            assert_int_equal(plan.scale_layout, ROCKE_NO_SWIZZLE + index);
            rocke_gemm_operands operands = {.size = sizeof operands,
                                            .a = memory,
                                            .b = memory,
                                            .c = (char *)memory + (1 << 15),
                                            .scale_a = turn < 8 ? memory : NULL,
                                            .scale_b = turn % 8 < 4 ? memory : NULL,
                                            .scale_layout = turn % 4};
            rocke_error error;
            rocke_status status = rocke_gemm_launch(&plan, &operands, 1, 0, NULL, &error);
            if (operands.scale_layout == plan.scale_layout && operands.scale_b)
                assert_ok(status == ROCKE_OK, error);
            else
                assert_contains(status == ROCKE_BAD_INPUT ? error.message : "",
                                operands.scale_layout == plan.scale_layout ? "scale_b is NULL" : "scale_layout");
        }
        rocke_close(library);
        free(memory);
    }
}

static void float_scales_may_be_neighbours(void **state) {
    (void)state;
    struct rk_problem problem = test_problem("gemm", "{'m': 1, 'n': 1, 'k': 1, 'dtype': 'int8', 'out_dtype': 'fp32',"
                                                     " 'scale_a': 'tensor', 'scale_b': 'tensor'}");
    struct rk_table table = test_table_begin(test_path("cpu"), test_cpu_target());
    test_table_end(test_path("cpu"), &table);
    rocke_library *library = open_folder(test_path("cpu"), "cpu");
    rocke_plan plan = plan_for(library, &problem);
    alignas(16) const int8_t element = 2;
    alignas(16) float scales[] = {3, 5}, c = 0;
    rocke_gemm_operands operands = {
        .size = sizeof operands, .a = &element, .b = &element, .c = &c, .scale_a = scales, .scale_b = scales + 1};
    rocke_error error;
    assert_ok(rocke_gemm_launch(&plan, &operands, 1, 0, NULL, &error) == ROCKE_OK, error);
    assert_true(c == 60);
    rocke_close(library);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_cpu_runs_every_kind_tuned_and_untuned),
        cmocka_unit_test(float_scales_may_be_neighbours),
        cmocka_unit_test(types_that_do_not_go_together_are_refused),
        cmocka_unit_test(launches_take_only_the_plans_scale_layout),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
