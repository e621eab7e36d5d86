/* The choice of runners-up. It goes by tilings alone, so one arch with a fitted model is enough. */
#include "kernels/gemm/gemm.h"
#include "library/tables/folder.h"
#include "tests/support/testing.h"
#include "tuner/plan/cover.h"

#include <stdlib.h>
#include <string.h>

static struct rk_problem gemm_of(int64_t m) {
    struct rk_problem problem = {&rk_gemm, {[GEMM_M] = m, [GEMM_N] = 8192, [GEMM_K] = 4096, [GEMM_DTYPE] = ROCKE_BF16}};
    assert_true(rk_problem_complete(&problem, NULL));
    return problem;
}

static void the_contender_that_fills_a_gap_goes_first_and_nothing_is_shipped_twice(void **state) {
    (void)state;
    const struct rk_problem problems[] = {gemm_of(8), gemm_of(4096), gemm_of(8192)};
    struct rk_table table = {.family = &rk_gemm, .target = {rk_arch_find("sm_90"), 132}};
    struct rk_space *space = rk_space_open(&rk_gemm, NULL);
    struct rk_model model;
    struct rk_config narrow, wide;
    assert_true(rk_model_open(NULL, &rk_gemm, &table.target, &model, NULL) &&
                rk_space_default(space, &problems[0], &table.target, &narrow, NULL) &&
                rk_space_default(space, &problems[1], &table.target, &wide, NULL));
    /* Every row has the narrow tile, so the large shapes lack a wide one. */
    rk_runners_up runners_up = {0};
    for (int index = 0; index < RK_COUNT(problems); index++) {
        *(struct rk_row *)rk_array_add(&table.rows) = (struct rk_row){problems[index], .config = narrow};
        *(struct rk_runner_up *)rk_array_add(&runners_up) = (struct rk_runner_up){&problems[index], narrow, 1};
    }
    *(struct rk_runner_up *)rk_array_add(&runners_up) = (struct rk_runner_up){&problems[1], wide, 1.1F};
    *(struct rk_runner_up *)rk_array_add(&runners_up) = (struct rk_runner_up){&problems[2], wide, 1.05F};

    rk_extras extras = {0};
    uint64_t class = rk_problem_class(problems);
    assert_true(rk_cover_plan(&table, &model, class, &runners_up, 0, &extras, NULL) &&
                rk_cover_plan(&table, &model, class + 1, &runners_up, 5, &extras, NULL) && extras.count == 0);
    assert_true(rk_cover_plan(&table, &model, class, &runners_up, 5, &extras, NULL) && extras.count == 1);
    assert_memory_equal(&extras.items[0].config, &wide, sizeof wide);
    assert_int_equal(extras.items[0].problem.value[GEMM_M], 8192);

    extras.count = 0;
    *(struct rk_row *)rk_array_add(&table.extras) = (struct rk_row){problems[2], .config = narrow};
    assert_true(rk_cover_plan(&table, &model, class, &runners_up, 5, &extras, NULL) && extras.count == 1);
    assert_int_equal(extras.items[0].problem.value[GEMM_M], 4096);
    free(extras.items);
    free(runners_up.items);
    rk_table_free(&table);
    rk_space_close(space);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_contender_that_fills_a_gap_goes_first_and_nothing_is_shipped_twice),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
