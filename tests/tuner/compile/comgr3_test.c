/* The real COMGR 3 of ROCm 7, with no clang to fall back on. */
#include "tests/support/rocm7.h"
#include "tests/support/testing.h"

#include <string.h>

#define BUILD "%s ROCKE_CLANG=false rocke-tune --evals 1 --build-only "

static void the_default_kernels_compile(void **state) {
    (void)state;
    static const char *const samples[] = {"gemm --shape 4096x4096x4096", "moe --shape 64x8x2x4096x4096",
                                          "norm --shape 512x4096", NULL};
    static const char *const all[] = {"gemm",
                                      "moe",
                                      "norm",
                                      "gemm --workload '" TEST_SOURCE_DIR
                                      "/tools/benchmarks/workloads/low-precision.csv'",
                                      "gemm --workload '" TEST_SOURCE_DIR "/tools/benchmarks/workloads/variants.csv'",
                                      NULL};
    for (const char *const *arch = test_archs; *arch; arch++)
        for (const char *const *family = test_is_full() ? all : samples; *family; family++)
            expect(0, " and 0 did not compile", BUILD "--gpu-targets %s --family %s", test_on_rocm7(), *arch, *family);
}

static void users_kernels_compile(void **state) {
    (void)state;
    for (const char *const *arch = test_archs; *arch; arch++)
        expect(0, " and 0 did not compile",
               BUILD "--gpu-targets %s --family '" TEST_SOURCE_DIR "/tests/kernels/custom/amd_names.json'",
               test_on_rocm7(), *arch);
}

static void the_catalog_agrees_with_it(void **state) {
    (void)state;
    for (const char *const *arch = test_archs; *arch; arch++)
        expect(0, "accepted COMGR 3.",
               "%s rocke-tune atoms --gpu-targets %s --all >atoms && ! grep -w 'unknown\\|no_answer' atoms && tr -s ' "
               "' <atoms",
               test_on_rocm7(), *arch);
}

/* A family with two candidates, of which the second has the line. */
static const char *write_family(const char *line) {
    struct rk_text source = {0};
    rk_text_printf(&source, "#if WAY\n%s\n#endif\n__global__ void f(int *x) { *x = 1; }\n", line);
    test_write("ways.hip", source.data);
    rk_text_free(&source);
    return test_write(
        "ways.json", "{\"format\": 1, \"family\": \"ways\", \"shape\": [\"n\"], \"shapes\": [\"1\"], \"kernel\": \"f\","
                     "\"source\": \"ways.hip\", \"parameters\": {\"way\": [0, 1]}, \"reference\": {\"kernel\": \"f\"},"
                     "\"arguments\": [{\"name\": \"x\", \"role\": \"out\", \"type\": \"int32\", \"size\": 1}]}");
}

/* Objects are named by their bytes. Left to itself, COMGR keeps a copy of each in the user's cache folder. */
static void it_repeats_its_bytes_and_keeps_no_cache(void **state) {
    (void)state;
    for (int build = 0; build < 2; build++)
        expect(0, "COMGR 3.",
               "mkdir -p home && ROCKE_CACHE=$PWD/fresh%d XDG_CACHE_HOME=$PWD/home " BUILD
               "--gpu-targets gfx950 --family %s && cd fresh%d/gfx950 && ls *.hsaco >../list && cat *.json",
               build, test_on_rocm7(), write_family(""), build);
    /* That command has no workers. */
    expect(0, "",
           "ROCKE_CACHE=$PWD/fresh XDG_CACHE_HOME=$PWD/home %s rocke-tune inspect --gpu-targets gfx950 --family %s",
           test_on_rocm7(), write_family(""));
    expect(0, "", "cmp fresh0/list fresh1/list && ! find home -type f | grep .");
}

static void a_crash_costs_one_candidate(void **state) {
    (void)state;
    expect(0, "the compiler crashed", BUILD "--evals 2 --gpu-targets gfx942 --family %s", test_on_rocm7(),
           write_family("#pragma clang __debug llvm_fatal_error"));
}

/* There is no version 4 yet, so this is 3 under that number; then one in which our actions have other numbers. */
static void a_later_version_serves_if_it_passes_a_trial(void **state) {
    (void)state;
    static const char source[] = "void amd_comgr_get_version(long *major, long *minor) { *major = 4, *minor = 0; }\n"
                                 "#ifdef RENUMBERED\n"
                                 "int amd_comgr_do_action(void) { return 2; }\n"
                                 "#endif\n";
    const char *environment = test_on_rocm7();
    test_make_library("same/lib/libamd_comgr.so.4", source, "rocm7/lib/libamd_comgr.so.3");
    test_make_library("other/lib/libamd_comgr.so.4", source, "rocm7/lib/libamd_comgr.so.3 -DRENUMBERED");
    expect(0, "COMGR 4.0", "%s ROCM_PATH=same rocke-tune atoms --gpu-targets gfx942 --all", environment);
    expect(3, "COMGR 4.0 does not work as version 3 does",
           "%s ROCM_PATH=other ROCKE_CLANG=false rocke-tune atoms --gpu-targets gfx942", environment);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_default_kernels_compile), cmocka_unit_test(users_kernels_compile),
        cmocka_unit_test(the_catalog_agrees_with_it),  cmocka_unit_test(it_repeats_its_bytes_and_keeps_no_cache),
        cmocka_unit_test(a_crash_costs_one_candidate), cmocka_unit_test(a_later_version_serves_if_it_passes_a_trial),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
