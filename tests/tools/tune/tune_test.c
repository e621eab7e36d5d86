/* `tune` on the real CPU device: its output, its options, its errors, and candidates that misbehave. */
#include "tests/support/tuning.h"

#include <string.h>

static const char *winner(const struct test_run *run, size_t row, const char *parameter) {
    const json_t *params = json_object_get(json_array_get(json_object_get(run->json, "rows"), row), "params");
    const char *value = json_string_value(json_object_get(params, parameter));
    return value ? value : "";
}

static void gemm_is_tuned_shown_dispatched_and_not_measured_twice(void **state) {
    (void)state;
    const char *command =
        "rocke-tune --family gemm --device cpu --shape 5x70x300 --evals 2 --set vectors=1 --set rows=8";
    struct test_run run = test_run("%s --set tile_n=64 --out %s", command, test_path("gemm"));
    assert_exit(run, 0);
    assert_contains(run.out.data, "5x70x300 fp32 rcr  ");
    assert_contains(run.out.data, "  cpu tile ");
    assert_contains(run.out.data, " swap=1 rows=8 vectors=1\n");
    assert_contains(run.out.data, "GB/s");
    assert_contains(run.out.data, "vs default");
    assert_contains(run.out.data, "compile wait");
    assert_contains(run.err.data, "too little data");
    test_run_free(&run);

    run = test_run("%s --set tile_n=64 --out %s --json", command, test_path("gemm"));
    assert_exit(run, 0);
    assert_true(test_count(&run, "measured") == 0 && test_count(&run, "reused") >= 3);
    const json_t *row = json_array_get(json_object_get(run.json, "rows"), 0);
    assert_int_equal(json_integer_value(json_object_get(row, "k")), 300);
    assert_true(json_real_value(json_object_get(row, "time_us")) > 0 &&
                json_real_value(json_object_get(row, "default_us")) > 0);

    struct test_run plan =
        test_run("rocke-tune explain --tables %s --family gemm --shape 5x70x300 --json", test_path("gemm"));
    assert_exit(plan, 0);
    assert_string_equal(json_string_value(json_object_get(plan.json, "source")), "tuned");
    assert_true(json_equal(json_object_get(plan.json, "params"), json_object_get(row, "params")));
    assert_true(json_equal(json_object_get(plan.json, "split_k"), json_object_get(row, "split_k")));
    test_run_free(&plan);
    test_run_free(&run);
}

static void a_winner_shows_its_tile_and_what_differs_from_the_default_within_the_width(void **state) {
    (void)state;
    test_write("copy.c", "void copy(float *y, const float *x, int n) { while (n--) y[n] = x[n]; }\n");
    test_write("copy.json",
               "{\"format\": 1, \"family\": \"copy\", \"source\": \"copy.c\", \"kernel\": \"copy\", \"shape\": [\"n\"],"
               "\"shapes\": [\"64\"], \"reference\": {\"kernel\": \"copy\", \"source\": \"copy.c\"}, \"parameters\": {"
               "\"tile_x\": [1, 8], \"kept\": [5, 6], \"tile_y\": [2, 4], \"order\": [\"rows\", \"columns\"],"
               "\"a_parameter_with_a_long_name\": [0, 1], \"another_one_with_a_long_name\": [0, 1]},"
               "\"arguments\": [{\"name\": \"y\", \"role\": \"out\", \"type\": \"fp32\", \"size\": \"n\"},"
               "{\"name\": \"x\", \"role\": \"in\", \"type\": \"fp32\", \"size\": \"n\"},"
               "{\"name\": \"n\", \"type\": \"int32\", \"value\": \"n\"}]}");
#define TUNE_COPY(x, order, flag)                                                                                    \
    "rocke-tune --device cpu --family copy.json --set kept=5 --set tile_y=2 --set tile_x=" #x " --set order=" #order \
    " --set a_parameter_with_a_long_name=" #flag " --set another_one_with_a_long_name=" #flag
    expect(0, "  copy tile 1x2 (default)\n", TUNE_COPY(1, rows, 0) " --out usual");
    expect(0, "  copy tile 8x2 order=columns\n", TUNE_COPY(8, columns, 0) " --out other");
    expect(0, "tuned   copy tile 8x2 order=columns\n",
           "rocke-tune explain --tables other --family copy --shape 64 --shape 32");
    expect(0, "another_one_with_a_long_name=1\n",
           TUNE_COPY(8, columns, 1) " --out long | sed '/^$/q' | tee table && ! grep -q '.\\{121\\}' table");
    expect(0, "tile 8x2 order=columns a_parameter_with_a_long_name=1 another_one_with_a_long_name=1", "xargs <table");
    expect(
        0, " split 3 ",
        "rocke-tune --family gemm --device cpu --no-peer --shape 5x70x3000 --evals 1 --set split_k=3 --set vectors=1 "
        "--set rows=8 --out split");
}

static void an_untuned_ragged_shape_gets_an_extra_kernel_and_not_the_general_kernel(void **state) {
    (void)state;
    struct test_run run = test_tune("extra", "--family gemm --shape 48x64x32 --evals 1");
    test_run_free(&run);
    run = test_run("rocke-tune explain --tables %s --family gemm --shape 100x1001x64 --json", test_path("extra"));
    assert_contains(run.out.data, "\"source\": \"model\"");
    test_run_free(&run);
}

static void wrong_crashing_and_hanging_candidates_are_named_never_win_and_are_skipped_on_resume(void **state) {
    (void)state;
    const char *family =
        test_sum_family("faults", "'idle', 'half', 'edge', 'overrun', 'scribble', 'crash', 'hang', 'slow'", 1, "");
    const char *command = "ROCKE_HANG_SECONDS=2 rocke-tune --device cpu --search exhaustive --json";
    struct test_run run = test_run("%s --family %s --out %s", command, family, test_path("faults"));
    assert_exit(run, 0);
    assert_string_equal(winner(&run, 0, "method"), "slow");
    assert_int_equal(test_count(&run, "failed"), 7);
    static const char *const names[] = {"idle twin=0: wrong",    "half twin=0: wrong",     "edge twin=0: wrong",
                                        "overrun twin=0: wrong", "scribble twin=0: wrong", "crash twin=0: crashed",
                                        "hang twin=0: hung"};
    for (int index = 0; index < RK_COUNT(names); index++)
        assert_contains(run.err.data, names[index]);
    test_run_free(&run);

    run = test_run("%s --family %s --out %s --seed 1", command, family, test_path("faults"));
    assert_exit(run, 0);
    assert_true(test_count(&run, "failed") == 0 && test_count(&run, "reused") == 8 &&
                test_count(&run, "measured") == 1);
    assert_int_equal(test_journal_lines("faults", "\"kind\":\"failure\""), 7);
    test_run_free(&run);

    run = test_run("%s --family %s --out %s --set method=half", command, family, test_path("hopeless"));
    assert_exit(run, 1);
    assert_contains(run.err.data, "8x16: no candidate passed");
    assert_int_equal(test_table_rows("hopeless"), 0);
    test_run_free(&run);
}

static void the_default_races_and_a_narrowed_search_cannot_make_a_row_worse(void **state) {
    (void)state;
    const char *family = test_sum_family("pair", "'slow', 'plain'", 1, "");
    struct test_run run = test_tune("narrow", "--family %s --set method=slow --units 1", family);
    assert_string_equal(winner(&run, 0, "method"), "slow");
    assert_contains(run.out.data, "\"units\": 1,");
    test_run_free(&run);
    run = test_tune("narrow", "--family %s --units 1", family);
    assert_string_equal(winner(&run, 0, "method"), "plain");
    test_run_free(&run);
    run = test_tune("narrow", "--family %s --set method=slow --units 1", family);
    assert_string_equal(winner(&run, 0, "method"), "plain");
    test_run_free(&run);
}

static void a_built_cache_is_tuned_without_a_compiler(void **state) {
    (void)state;
    const char *family = test_sum_family("pair", "'slow', 'plain'", 1, ""), *cache = test_path("own-cache");
    const char *tune = "ROCKE_CLANG=/no/such/clang rocke-tune --device cpu --json";
    struct test_run run = test_run("ROCKE_CACHE=%s %s --family %s --out %s", cache, tune, family, test_path("cached"));
    assert_exit(run, 3);
    assert_contains(run.err.data, "clang");
    test_run_free(&run);
    run = test_run("ROCKE_CACHE=%s %s --family %s --out %s --use-cache", cache, tune, family, test_path("cached"));
    assert_exit(run, 3);
    assert_contains(run.err.data, "--build-only");
    test_run_free(&run);

    run = test_run("ROCKE_CACHE=%s rocke-tune --device cpu --json --family %s --build-only", cache, family);
    assert_exit(run, 0);
    assert_int_equal(test_count(&run, "objects"), 4); /* Two methods, the reference and the check. */
    test_run_free(&run);
    run = test_run("ROCKE_CACHE=%s %s --family %s --out %s --use-cache", cache, tune, family, test_path("cached"));
    assert_exit(run, 0);
    assert_string_equal(winner(&run, 0, "method"), "plain");
    assert_int_equal(test_count(&run, "compiled"), 0);
    test_run_free(&run);
}

static void amd_objects_are_built_without_asking_a_gpu(void **state) {
    (void)state;
    for (const char *const *arch = test_archs; *arch; arch++) {
        /* The stand-in is another arch's GPU, whose runtime fails as soon as it is asked. */
        struct test_run run =
            test_run("ROCM_PATH=%s/tests/old-hip-stand-in rocke-tune --family gemm --shape 16x64x256 --evals 1 "
                     "--gpu-targets %s --build-only --json",
                     TEST_BUILD_DIR, *arch);
        assert_exit(run, 0);
        assert_in_range(test_count(&run, "objects"), 4, 7);
        const json_t *objects = json_object_get(run.json, "objects");
        struct rk_text bytes = {0};
        assert_true(rk_file_read(json_string_value(json_array_get(objects, 3)), SIZE_MAX, &bytes, NULL));
        assert_memory_equal(bytes.data, "\177ELF", 4);
        assert_non_null(memmem(bytes.data, bytes.length, *arch, strlen(*arch)));
        rk_text_free(&bytes);
        test_run_free(&run);
    }
}

/* tf32 is a matrix instruction of gfx942 that gfx950 lacks, so this test is about those two. */
static void work_that_no_target_runs_is_deselected_and_the_rest_skipped_where_it_must_be(void **state) {
    (void)state;
    const char *workload =
        test_write("marks.csv", "m,n,k,dtype,marks\n1,64,64,bf16,\n2,64,64,bf16,skip-gfx942\n3,64,64,tf32,\n"
                                "4,64,64,tf32,slow skip-gfx942\n5,64,64,bf16,skip-gfx9\n");
    struct test_run run = test_run(
        "rocke-tune --family gemm --workload %s --gpu-targets 'gfx942;gfx950' --collect-only --json", workload);
    assert_exit(run, 0);
    assert_true(test_count(&run, "jobs") == 4 && test_count(&run, "deselected") == 1);
    static const char *const skipped[] = {NULL, "gfx942", "gfx950", NULL};
    for (size_t index = 0; index < 4; index++) {
        const json_t *list = json_object_get(json_array_get(json_object_get(run.json, "jobs"), index), "skipped");
        assert_int_equal(json_array_size(list), skipped[index] != NULL);
        if (skipped[index])
            assert_string_equal(json_string_value(json_array_get(list, 0)), skipped[index]);
    }
    test_run_free(&run);
    run = test_run("rocke-tune --family gemm --workload %s --gpu-targets gfx950 --collect-only", workload);
    assert_contains(run.out.data, "Deselected for gfx950: 3x64x64 tf32 rcr: gfx950 has no tf32");
    assert_contains(run.out.data, "3 jobs, 2 deselected");
    assert_contains(run.err.data, "Marks that skip nothing: 1, first at ");
    assert_contains(run.err.data, "marks.csv:6: unknown arch 'gfx9'");
    assert_null(strstr(run.err.data, "Nothing to tune"));
    test_run_free(&run);
    run = test_run("rocke-tune --family gemm --workload %s --gpu-targets gfx950 --build-only",
                   test_write("none.csv", "m,n,k,marks\n1,64,64,Skip-GFX950\n"));
    assert_exit(run, 0);
    assert_contains(run.err.data, "Nothing to tune: every gemm problem of the workload is deselected.");
    assert_null(strstr(run.err.data, "skip nothing"));
    test_run_free(&run);
    run = test_run("rocke-tune --family gemm --device cpu --collect-only --json");
    assert_int_equal(test_count(&run, "jobs"), 8);
    test_run_free(&run);
}

static void mistakes_get_one_line_and_their_exit_code(void **state) {
    (void)state;
    static const struct {
        const char *arguments, *message;
        int code;
    } cases[] = {
        {"--shape 16x4096", "shape '16x4096'", 2},
        {"--shape 0x4x4", "m is '0'", 2},
        {"--family gemn", "unknown family 'gemn'", 2},
        {"--dtype bf17", "--dtype is 'bf17'", 2},
        {"--layout xyz", "--layout is 'xyz'", 2},
        {"--device tpu:0", "tpu:0", 2},
        {"--device hip:97", "hip:97", 3},
        {"--device cpu,cpu", "names cpu twice", 2},
        {"--units 9999", "--units is 9999", 3},
        {"--gpu-targets gfx942", "--build-only needs no device", 3},
        {"--gpu-targets gfx1 --build-only", "gfx1", 2},
        {"--build-only --use-cache", "run one, then the other", 2},
        {"--search clever", "must be one of guided", 2},
        {"--set tile_mm=4", "tile_mm", 2},
        {"--kernel tilde", "tilde", 2},
        {"--shard 2/2", "I is '2'", 2},
        {"--budget 0", "--budget is '0'", 2},
        {"--workload /no/such.csv", "/no/such.csv", 2},
        {"--out /dev/null/results", "/dev/null", 2},
        {"--shape 4000000x4000000x4", "4000000x4000000x4 fp32 rcr: ", 3},
    };
    for (int index = 0; index < RK_COUNT(cases); index++) {
        struct test_run run = test_run("rocke-tune --family gemm --device cpu --out %s %s", test_path("mistakes"),
                                       cases[index].arguments);
        assert_contains(run.err.data, cases[index].message);
        assert_exit(run, cases[index].code);
        assert_string_equal(strchr(run.err.data, '\n'), "\n");
        assert_string_equal(run.out.data, "");
        test_run_free(&run);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(gemm_is_tuned_shown_dispatched_and_not_measured_twice),
        cmocka_unit_test(a_winner_shows_its_tile_and_what_differs_from_the_default_within_the_width),
        cmocka_unit_test(an_untuned_ragged_shape_gets_an_extra_kernel_and_not_the_general_kernel),
        cmocka_unit_test(wrong_crashing_and_hanging_candidates_are_named_never_win_and_are_skipped_on_resume),
        cmocka_unit_test(the_default_races_and_a_narrowed_search_cannot_make_a_row_worse),
        cmocka_unit_test(a_built_cache_is_tuned_without_a_compiler),
        cmocka_unit_test(amd_objects_are_built_without_asking_a_gpu),
        cmocka_unit_test(work_that_no_target_runs_is_deselected_and_the_rest_skipped_where_it_must_be),
        cmocka_unit_test(mistakes_get_one_line_and_their_exit_code),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
