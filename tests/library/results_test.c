/* What results/ holds was stored by a release, so it must go on opening, whole. Those tables are for sm_90 alone, since
 * an H100 is the only GPU that they could be measured on. */
#include "tests/support/testing.h"

static void the_tables_serve_their_workloads(void **state) {
    (void)state;
    static const char *const cases[][2] = {
        {"", "gemm"}, {"", "norm"}, {"", "moe"}, {"/portable", "gemm"}, {"/low-precision", "low-precision"}};
    for (int index = 0; index < RK_COUNT(cases); index++) {
        /* Only rows with their code objects outlive a change to a kernel; the others must still open. */
        struct test_run run = test_run("cd %s && rocke-tune explain --tables results%s --workload "
                                       "tools/benchmarks/workloads/%s.csv | grep '^tuned '",
                                       TEST_SOURCE_DIR, cases[index][0], cases[index][1]);
        assert_exit(run, 0);
        if (!*cases[index][0])
            assert_contains(run.out.data, "100.0%");
        test_run_free(&run);
    }
}

static void the_bench_files_open(void **state) {
    (void)state;
    struct test_run run = test_run("cd %s/results/benchmarks && for file in gemm*.json norm.json moe.json; do "
                                   "rocke-tune compare $file $file || [ $? = 3 ] || exit; done",
                                   TEST_SOURCE_DIR);
    assert_exit(run, 0);
    test_run_free(&run);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_tables_serve_their_workloads),
        cmocka_unit_test(the_bench_files_open),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
