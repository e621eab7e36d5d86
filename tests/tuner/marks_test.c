/* Skip marks. The families are those of the pytest runner in AMD's TheRock: gfx1151 is also gfx115X and gfx11X. */
#include "tests/support/testing.h"
#include "tuner/text/marks.h"

static void a_mark_skips_the_archs_that_tune_its_parts(void **state) {
    (void)state;
    static const char *const rows[][2] = {{"skip-gfx942", " gfx942"},
                                          {"skip-gfx94X", " gfx942"},
                                          {"Skip-GFX95x slow", " gfx950"},
                                          {"skip-gfx90X", " gfx90a"},
                                          {"skip-gfx1151", " gfx1151"},
                                          {"skip-gfx1100", " gfx11-generic"},
                                          {"skip-gfx110X", " gfx11-generic"},
                                          {"skip-gfx115X", " gfx1151 gfx11-generic"},
                                          {"skip-gfx11X", " gfx1151 gfx11-generic"},
                                          {"skip-gfx120X", " gfx1200 gfx1201"},
                                          {"skip-gfx12X", " gfx1200 gfx1201 gfx1250"},
                                          {"skip-sm_90", " sm_90"},
                                          {"skip-gfx941", ""},
                                          {"skip-gfx103X", ""},
                                          {"skip-gfx1250-strict", ""},
                                          {"xfail-gfx942", ""},
                                          {"gfx942", ""}};
    for (int row = 0; row < RK_COUNT(rows); row++) {
        struct rk_text skipped = {0};
        for (int index = 0; index < rk_arch_count(); index++)
            if (rk_mark_skips(rows[row][0], rk_arch_at(index)))
                rk_text_printf(&skipped, " %s", rk_arch_at(index)->name);
        assert_string_equal(rk_text_string(&skipped), rows[row][1]);
        assert_true(rk_mark_check(rows[row][0], NULL));
        rk_text_free(&skipped);
    }
}

static void a_mark_for_no_known_part_is_refused(void **state) {
    (void)state;
    static const char *const marks[] = {"skip-gfx94",  "skip-gfx924", "skip-gfx9X", "skip-gfx942X",
                                        "skip-gfx96X", "skip-gfx9X2", "skip-X",     "skip-"};
    for (int index = 0; index < RK_COUNT(marks); index++) {
        rocke_error error;
        assert_false(rk_mark_check(marks[index], &error));
        assert_contains(error.message, "unknown arch");
    }
}

static void workloads_and_spaces_take_families(void **state) {
    (void)state;
    test_write("marked.csv", "m,n,k,marks\n1,64,64,\"skip-gfx900, skip-gfx94X\"\n2,64,64,skip-gfx95X\n");
    expect(0, "1x64x64 bf16 rcr: marked skip-gfx94X",
           "rocke-tune --family gemm --workload marked.csv --gpu-targets gfx942 --collect-only >list 2>&1 && "
           "grep -q '1 deselected' list && ! grep 'skip nothing' list && cat list");
    expect(0, "skip-gfx94X",
           "cp '" TEST_SOURCE_DIR "'/examples/own-kernel/* . && "
           "sed -i 's/\"kernel\": \"filter\"/\"marks\": [\"skip-gfx908\", \"skip-gfx94X\"], &/' filter.json && "
           "rocke-tune --family filter.json --gpu-targets gfx942 --collect-only");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_mark_skips_the_archs_that_tune_its_parts),
        cmocka_unit_test(a_mark_for_no_known_part_is_refused),
        cmocka_unit_test(workloads_and_spaces_take_families),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
