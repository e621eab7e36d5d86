/* What our AMD code objects ask of a launch, as LLVM's tools read it from their kernel descriptors and metadata. */
#include "tests/support/testing.h"

#include <string.h>

#define DIALECT "'" TEST_SOURCE_DIR "/tests/kernels/custom/dialect.json'"

/* What a tool prints for all the objects of a build: the candidates, the reference and the checker. */
static struct test_run read_objects(const char *tool, const char *family, const char *arch) {
    struct test_run run = test_run("rocke-tune --family %s --evals 1 --gpu-targets %s --build-only --json | "
                                   "grep -o '/.*hsaco' | xargs %s",
                                   family, arch, tool);
    assert_exit(run, 0);
    return run;
}

#define DESCRIPTORS "llvm-objdump -D -j .rodata"

/* The packet lies in uncached host memory. */
static void no_kernel_reads_the_dispatch_packet(void **state) {
    (void)state;
    static const char *const families[] = {"gemm --shape 256x256x256", "norm --shape 64x512", DIALECT};
    for (const char *const *arch = test_archs; *arch; arch++) {
        for (int index = 0; index < RK_COUNT(families); index++) {
            struct test_run run = read_objects(DESCRIPTORS, families[index], *arch);
            assert_contains(run.out.data, ".amdhsa_user_sgpr_dispatch_ptr 0");
            if (strstr(run.out.data, ".amdhsa_user_sgpr_dispatch_ptr 1"))
                test_fail("%s on %s reads the dispatch packet", families[index], *arch);
            test_run_free(&run);
        }
    }
}

/* HIP fills only the hidden arguments that the metadata lists. */
static void the_grid_is_a_declared_hidden_argument(void **state) {
    (void)state;
    for (const char *const *arch = test_archs; *arch; arch++) {
        struct test_run run = read_objects("llvm-readelf --notes", DIALECT, *arch);
        assert_contains(run.out.data, "hidden_block_count_x");
        test_run_free(&run);
    }
}

static void the_repack_uses_no_lds_and_no_scratch(void **state) {
    (void)state;
    for (const char *const *arch = test_archs; *arch; arch++) {
        struct test_run run = read_objects(DESCRIPTORS " | sed -n '/amdhsa_kernel gemm_repack/,/end_amdhsa_kernel/p'",
                                           "gemm --shape 256x256x256", *arch);
        assert_contains(run.out.data, ".amdhsa_group_segment_fixed_size 0");
        assert_contains(run.out.data, ".amdhsa_private_segment_fixed_size 0");
        test_run_free(&run);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(no_kernel_reads_the_dispatch_packet),
        cmocka_unit_test(the_grid_is_a_declared_hidden_argument),
        cmocka_unit_test(the_repack_uses_no_lds_and_no_scratch),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
