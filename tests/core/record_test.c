/* Problems as text and as JSON. */
#include "core/record.h"

#include "kernels/gemm/gemm.h"
#include "tests/support/testing.h"

#include <stdlib.h>

static void defaults_are_filled_and_left_out(void **state) {
    (void)state;
    struct rk_problem problem = test_problem("gemm", "{'m':3,'n':5,'k':7,'dtype':'BF16','layout':'crr','ldb':8}");
    assert_int_equal(problem.value[GEMM_LDA], 3);
    assert_int_equal(problem.value[GEMM_LDC], 5);
    assert_int_equal(problem.value[GEMM_OUT_DTYPE], ROCKE_BF16);
    struct rk_text text = {0};
    rk_problem_format(&problem, &text);
    assert_string_equal(text.data, "3x5x7 bf16 crr ldb=8");
    rk_text_free(&text);
}

static void random_problems_survive_json(void **state) {
    (void)state;
    uint64_t seed = 1;
    int valid = 0;
    for (int trial = 0; trial < 3000; trial++) {
        struct rk_problem problem = {.family = &rk_gemm}, back;
        for (int index = 0; index < GEMM_FIELD_COUNT; index++) {
            const struct rk_field *field = &rk_gemm.fields[index];
            if (index <= GEMM_DTYPE || test_random(&seed) % 4 == 0)
                problem.value[index] = test_random_in(&seed, 1, field->choices ? 3 : rk_min(field->maximum, 40));
        }
        if (!rk_problem_complete(&problem, NULL))
            continue;
        valid++;
        json_t *json = json_object();
        rocke_error error;
        assert_true(rk_problem_to_json(&problem, json));
        assert_ok(rk_problem_from_json(&rk_gemm, json, &back, &error), error);
        assert_memory_equal(&problem, &back, sizeof problem);
        json_decref(json);
    }
    assert_true(valid > 500);
}

static void malformed_shapes_are_refused(void **state) {
    (void)state;
    static const char *const shapes[] = {
        "", "1x2", "1x2x3x4", "1x2x", "0x2x3", "-1x2x3", "1x2x3.5", "ax2x3", "1x2x99999999999999999999"};
    for (int index = 0; index < RK_COUNT(shapes); index++) {
        struct rk_problem problem = {.family = &rk_gemm};
        rocke_error error;
        assert_false(rk_problem_parse_shape(&problem, shapes[index], &error));
        assert_int_equal(error.status, ROCKE_BAD_INPUT);
        assert_contains(error.message, shapes[index]);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(defaults_are_filled_and_left_out),
        cmocka_unit_test(random_problems_survive_json),
        cmocka_unit_test(malformed_shapes_are_refused),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
