/* Rows that serve an interval of sizes: which problems they get, and which they must not. */
#include "kernels/gemm/gemm.h"
#include "tests/support/plans.h"
#include "tests/support/shipping.h"

static struct rk_problem gemm(int64_t m, const char *more) {
    return test_problem("gemm", "{'m': %d, 'n': 48, 'k': 512, 'dtype': 'fp32'%s}", (int)m, more);
}

/* The M of the row that serves the problem as tuned; 0 if there is none. */
static int64_t served_by(rocke_library *library, struct rk_problem problem, size_t workspace_limit) {
    struct rk_plan plan;
    rocke_error error;
    assert_ok(rk_plan_make(library, &problem, workspace_limit, &plan, &error), error);
    return plan.source == ROCKE_TUNED ? plan.row->problem.value[GEMM_M] : 0;
}

static void the_nearest_row_above_serves_and_an_exact_row_wins(void **state) {
    (void)state;
    enum { MOST = 200, ROWS = 12 };
    static const char *const series[] = {"", ", 'batch': 3", ", 'layout': 'crr'", ", 'lda': 640"};
    const char *folder = test_path("random");
    struct rk_table table = test_table_begin(folder, test_cpu_target());
    int64_t least[RK_COUNT(series)][MOST + 1] = {0}; /* By the row's M. */
    uint64_t seed = 16;
    for (int kind = 0; kind < RK_COUNT(series); kind++)
        for (int row = 0; row < ROWS; row++) {
            int64_t m = test_random_in(&seed, 2, MOST);
            if (least[kind][m])
                continue;
            least[kind][m] = row % 3 ? test_random_in(&seed, m / 2, m) : m;
            test_table_add(folder, &table, gemm(m, series[kind]), 1)->range_from = row % 3 ? least[kind][m] : 0;
        }
    test_table_end(folder, &table);
    rocke_library *library = test_open_target(folder, test_cpu_target(), NULL);
    for (int kind = 0; kind < RK_COUNT(series); kind++)
        for (int64_t m = 1; m <= MOST; m++) {
            int64_t expected = m;
            while (expected <= MOST && (!least[kind][expected] || least[kind][expected] > m))
                expected++;
            assert_int_equal(served_by(library, gemm(m, series[kind]), ROCKE_ANY_WORKSPACE), expected % (MOST + 1));
            assert_int_equal(served_by(library, gemm(m, ", 'ldc': 64"), ROCKE_ANY_WORKSPACE), 0);
        }
    rocke_close(library);
}

static void failed_checks_and_the_workspace_limit_void_an_interval(void **state) {
    (void)state;
    const char *folder = test_path("void"), *log = test_path("misses");
    struct rk_table table = test_table_begin(folder, test_cpu_target());
    for (int64_t m = 10; m <= 30; m += 10) {
        struct rk_row *row = test_table_add(folder, &table, gemm(m, ""), 2);
        row->range_from = m - 9;
        row->check = m == 10 ? RK_CHECK_FAILED : RK_CHECK_PASSED;
        row->wrong_elsewhere = m == 20;
    }
    test_table_end(folder, &table);
    rocke_library *library =
        test_open_target(folder, test_cpu_target(), &(rocke_options){sizeof(rocke_options), .miss_log = log});
    assert_int_equal(served_by(library, gemm(5, ""), ROCKE_ANY_WORKSPACE), 0);
    assert_int_equal(served_by(library, gemm(15, ""), ROCKE_ANY_WORKSPACE), 0);
    assert_int_equal(served_by(library, gemm(25, ""), ROCKE_ANY_WORKSPACE), 30);
    assert_int_equal(served_by(library, gemm(26, ""), 0), 0);
    rocke_close(library);
    expect(0, "5 15 26\n", "grep -o '\"m\": [0-9]*' misses | cut -c6- | xargs");
    expect(0, "\ninterval   21 to 30", "rocke-tune explain --tables void --shape 25x48x512");
    expect(2, "range_from is '31', but must be a whole number from 1 to 30",
           "sed -i 's/\"range_from\": 21/\"range_from\": 31/' void/*/gemm.json && rocke-tune explain --tables void "
           "--shape 1x1x1");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_nearest_row_above_serves_and_an_exact_row_wins),
        cmocka_unit_test(failed_checks_and_the_workspace_limit_void_an_interval),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
