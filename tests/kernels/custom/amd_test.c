/* What users' kernels get on AMD in place of ROCm's headers and device libraries. */
#include "tests/support/testing.h"

#include <stdlib.h>

#define HERE TEST_SOURCE_DIR "/tests/kernels/custom"

static void build_names(const char *environment, const char *arch) {
    struct test_run run =
        test_run("%s rocke-tune --family '" HERE "/amd_names.json' --gpu-targets %s --build-only", environment, arch);
    assert_exit(run, 0);
    assert_contains(run.out.data, " 0 did not compile");
    test_run_free(&run);
}

static void every_name_compiles(void **state) {
    (void)state;
    for (const char *const *arch = test_archs; *arch; arch++)
        build_names("ROCKE_AMD_COMPILER=clang", *arch);
    test_need(getenv("ROCKE_TEST_ROCM"), "ROCm 6.3.3");
    build_names("ROCKE_AMD_COMPILER=comgr ROCM_PATH=$ROCKE_TEST_ROCM", "gfx942");
}

static void maths_and_shuffles_are_right_on_the_host(void **state) {
    (void)state;
    struct test_run run =
        test_run("\"$(command -v clang-22 || command -v clang)\" -xc++ -std=c++17 -O2 -march=native -w "
                 "-I'" TEST_SOURCE_DIR "' '" HERE "/amd_host.hip' -lm -o %s && %s >&2",
                 test_path("host"), test_path("host"));
    assert_exit(run, 0);
    test_run_free(&run);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_name_compiles),
        cmocka_unit_test(maths_and_shuffles_are_right_on_the_host),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
