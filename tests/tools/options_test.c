/* The command line that all subcommands share. */
#include "tests/support/testing.h"

static void slips_get_a_likely_fix(void **state) {
    (void)state;
    static const char *const cases[][2] = {
        {"bnch", "did you mean 'bench'?"},
        {"--family gemm --shap=1x2x3", "unknown option --shap=1x2x3; did you mean --shape?"},
        {"-family gemm", "did you mean --family?"},
        {"--family moe --dtype fp8 --scale-a row --collect-only", "--scale-a: family moe has no such field"},
        {"devices --verbose", "see rocke-tune devices --help"},
        {"--family gemm --collect-only --out --json", "--out needs a value"},
        {"shapes - --dtype bf17", "--dtype is 'bf17', but must be one of bf16,"},
    };
    for (int index = 0; index < RK_COUNT(cases); index++) {
        struct test_run run = test_run("rocke-tune %s </dev/null", cases[index][0]);
        assert_contains(run.err.data, cases[index][1]);
        assert_exit(run, 2);
        test_run_free(&run);
    }
}

static void a_dtype_may_be_spelt_as_in_pytorch(void **state) {
    (void)state;
    struct test_run run =
        test_run("rocke-tune --family gemm --shape 1x2x3 --dtype torch.float16 --device cpu --collect-only");
    assert_exit(run, 0);
    assert_contains(run.out.data, "1x2x3 fp16 rcr");
    test_run_free(&run);
}

static void each_listed_command_has_help_with_an_example(void **state) {
    (void)state;
    struct test_run run =
        test_run("for name in $(rocke-tune help | sed -n '/^Commands/,/^$/s/^  \\([a-z]*\\) .*/\\1/p'); do "
                 "rocke-tune help $name | grep -A1 '^Example:' | grep -q rocke-tune || exit 1; echo $name; done");
    assert_exit(run, 0);
    assert_contains(run.out.data, "compare\n");
    test_run_free(&run);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(slips_get_a_likely_fix),
        cmocka_unit_test(a_dtype_may_be_spelt_as_in_pytorch),
        cmocka_unit_test(each_listed_command_has_help_with_an_example),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
