/* Rows outlive releases: what bundle, bench, merge and a tune make of JSON that another release's kernels were tuned
 * for.
 */
#include "tests/support/planted.h"
#include "tests/support/shipping.h"
#include "tests/support/tuning.h"

#include <pthread.h>
#include <stdatomic.h>
#include <sys/resource.h>

#define TUNE "rocke-tune --family gemm --device cpu --no-peer --evals 1 --set split_k=1 --shape 4x16x16"
#define BENCH "rocke-tune bench --device cpu --rounds 1"

static void add_rows(const char *folder, struct rk_target target, const char *dtype) {
    struct rk_table table = test_table_begin(folder, target);
    for (int m = 16; m <= 17; m++)
        test_table_add(folder, &table, test_problem("gemm", "{'m': %d, 'n': 64, 'k': 256, 'dtype': '%s'}", m, dtype),
                       1);
    test_table_end(folder, &table);
}

static int make_tables(void **state) {
    (void)state;
    add_rows(test_path("cpu"), test_cpu_target(), "fp32");
    for (const char *const *arch = test_archs; *arch; arch++)
        add_rows(test_path("amd"), (struct rk_target){rk_arch_find(*arch), 80}, "bf16");
    return 0;
}

/* Copies tables to "old", as JSON alone whose source and code were other than this release's. `edit` is for sed. */
static void make_old(const char *from, const char *edit) {
    expect(0, "",
           "rm -rf old && cp -r %s old && rm -r old/*/objects && sed -i -E "
           "'s/\"format\": 2/\"format\": 1/; s/\"(source|object)\": \"[^\"]*\"/\"\\1\": \"0123456789abcdef\"/g; %s' "
           "old/*/gemm.json",
           from, edit);
}

/* As a program would see them. */
static rocke_counters counters_of(const char *path) {
    rocke_library *library;
    rocke_error error;
    rocke_counters counters = {.size = sizeof counters};
    assert_ok(!rocke_open(path, &(rocke_options){.size = sizeof(rocke_options), .device = "cpu"}, &library, &error),
              error);
    rocke_read_counters(library, &counters, NULL);
    rocke_close(library);
    return counters;
}

static void assert_all_run(const char *name, uint64_t rows) {
    rocke_counters counters = counters_of(test_path("%s", name));
    assert_int_equal(counters.rows, rows);
    assert_int_equal(counters.stale_rows, 0);
}

static void bundle_rebuilds_rows_and_marks_them_unchecked(void **state) {
    (void)state;
    make_old("cpu", "s/\"abi\": 1/\"abi\": 7/");
    expect(0, "2 of 2 rows have other code than was checked", "rocke-tune bundle --tables old --out built");
    assert_all_run("built", 2);
    expect(0, "pending", "rocke-tune explain --tables built --shape 16x64x256");
    expect(1, "wrote nothing", "rocke-tune bundle --tables built --out exact --exact || { ! ls exact && exit 1; }");
    expect(0, "2 had new code and passed", BENCH " --tables built");
    expect(3, "",
           "ROCKE_CLANG=/none ROCKE_CACHE=empty rocke-tune bundle --tables old --out none || { ! ls none && exit 3; }");
    make_old("amd", "");
    expect(0, "", "rocke-tune bundle --tables old --out built");
    for (const char *const *arch = test_archs; *arch; arch++)
        expect(0, "\"built\": true", "rocke-tune explain --tables built --arch %s --shape 17x64x256 --json", *arch);
}

static void the_same_bytes_from_another_source_need_no_check_and_stored_code_needs_no_build(void **state) {
    (void)state;
    expect(
        0, "\"compiled\": 0",
        "cp -r cpu same && sed -i -E 's/\"source\": \"[^\"]*\"/\"source\": \"0123456789abcdef\"/' same/*/gemm.json && "
        "rocke-tune bundle --tables same --out built --exact --json");
    expect(0, "\"compiled\": 2", "rm -r same/*/objects && rocke-tune bundle --tables same --out built --exact --json");
}

static void parameters_that_no_longer_exist_become_the_nearest_and_are_named(void **state) {
    (void)state;
    static const char *const cases[][2] = {
        {"s/\"tile_m\": [0-9]+/\"tile_m\": 12, \"gone\": 1/", "tile_m=12 "},
        {"s/\"kernel\": \"cpu\"/\"kernel\": \"gone\"/; s/\"tile_m\": [0-9]+/\"tile_m\": 12/", "tile_m=12 "},
        {"s/\"tile_m\": [0-9]+, //; s/\"split_k\": 1/\"split_k\": 2/", "split_k=2"},
        {"s/\"split_k\": 1/\"split_k\": 1000000/", "nearest"},
    };
    for (int index = 0; index < RK_COUNT(cases); index++) {
        make_old("cpu", cases[index][0]);
        expect(0, cases[index][1],
               "rocke-tune bundle --tables old --out built 2>&1 | grep '16x64x256 fp32 rcr: its parameters are no "
               "longer valid'");
        assert_all_run("built", 2);
    }
}

static void bench_rebuilds_and_checks_and_changes_its_tables_only_when_told(void **state) {
    (void)state;
    make_old("cpu", "");
    expect(0, "no code object beside them", "rocke-tune explain --tables old --shape 16x64x256 --shape 17x64x256");
    expect(0, "2",
           "rm -rf before && cp -r old before && " BENCH " --tables old | grep -c ' tuned ' && diff -r before old");
    expect(0, "", BENCH " --tables old --save && rocke-tune bundle --tables old --out built --exact");
    assert_all_run("old", 2);
    expect(2, "needs a results folder", BENCH " --tables built --save");
}

static void a_tune_of_one_shape_leaves_every_row_of_every_family_usable(void **state) {
    (void)state;
    make_old("cpu", "");
    struct test_run run = test_tune("old", "--family %s", test_sum_family("sum", "'plain'", 1, ""));
    assert_contains(run.err.data, "rebuilt 2 of 2 rows");
    test_run_free(&run);
    assert_all_run("old", 3);
    expect(0, "", "rm -r old/*/objects && " TUNE " --out old && rocke-tune bundle --tables old --out built --exact");
    assert_all_run("old", 4);
}

static void explain_says_what_librocke_does_with_a_folder_that_has_only_some_code(void **state) {
    (void)state;
    expect(0, "1 of the problems have a row that cannot run",
           "cp -r cpu some && sed -i -E '/\"m\": 17/s/\"object\": \"[^\"]*\"/\"object\": \"0123456789abcdef\"/' "
           "some/*/gemm.json "
           "&& rocke-tune explain --tables some --shape 16x64x256 --shape 17x64x256 | tee said && grep '^tuned .* "
           "50.0%%' said");
}

static void a_rebuilt_kernel_that_is_wrong_never_runs(void **state) {
    (void)state;
    const char *clang = test_editing_clang("wrong-clang", "s/out.row. = total;/out[row] = total + (rows == 9);/");
    expect(0, "",
           "rocke-tune --device cpu --family %s --shape 8x16 --shape 9x16 --out spoilt && rm -r spoilt/*/objects",
           test_sum_family("sum", "'plain'", 1, ""));
    expect(1, "9x16: its rebuilt kernel failed the check",
           "ROCKE_CLANG=%s ROCKE_CACHE=wrong-cache " BENCH " --tables spoilt --save", clang);
    expect(0, "tuned", "rocke-tune explain --tables spoilt --family sum --shape 8x16");
    expect(3, "its kernel failed the check", "rocke-tune explain --tables spoilt --family sum --shape 9x16");
    expect(3, "failed the check elsewhere", "rocke-tune explain --tables spoilt --family sum --shape 10x16");
    expect(0, "9x16: it failed its check", "rocke-tune bundle --tables spoilt --out built");
    expect(1, "wrote nothing", "rocke-tune bundle --tables spoilt --out built --exact");
}

static void a_users_other_rows_follow_an_edit_unless_it_breaks_the_kernel(void **state) {
    (void)state;
    const char *family = test_sum_family("sum", "'plain'", 1, "");
    expect(0, "", "rocke-tune --device cpu --family %s --shape 8x16 --shape 9x16 --out own && cp -r own/*-* working",
           family);
    test_sum_family("sum", "'plain'", 1, "#define METHOD_HALF METHOD_PLAIN");
    expect(1, "no candidate passed", "rocke-tune --device cpu --family %s --shape 8x16 --out own", family);
    expect(0, "", "diff -r own/*-* working");
    test_sum_family("sum", "'plain'", 1, "#define METHOD_SLOW METHOD_PLAIN");
    expect(0, "1 had new code and passed", "rocke-tune --device cpu --family %s --shape 8x16 --out own", family);
    assert_all_run("own", 2);
}

static void a_users_table_of_format_1_keeps_its_rows_and_rebuilds_those_of_an_older_source(void **state) {
    (void)state;
#define FROZEN TEST_SOURCE_DIR "/tests/library/format-1-own"
    expect(0, "\"built\": true", "rocke-tune explain --tables " FROZEN " --family k --shape 1024 --json");
    expect(0, "definition have changed", "rocke-tune explain --tables " FROZEN " --family k --shape 2048");
    expect(0, "2 rows, 1 of them built", "rocke-tune bundle --tables " FROZEN " --out built");
    expect(0, "2 rows",
           "rocke-tune merge " FROZEN " --out merged && rocke-tune report --tables merged --out page.html");
}

static void merge_never_replaces_working_rows_and_leaves_none_without_code(void **state) {
    (void)state;
    make_old("cpu", "s/\"time_us\": 10.0/\"time_us\": 1.0/; s/\"m\": 17/\"m\": 18/");
    expect(0, "", "rm -rf into onto && cp -r cpu into && cp -r old onto");
    expect(0, "1 rows were rebuilt", "rocke-tune merge old --out into");
    expect(0, "", "rocke-tune merge cpu --out onto && diff -r into/*-* onto/*-*");
    expect(0, "10.00 us", "rocke-tune explain --tables into --shape 16x64x256");
    assert_all_run("into", 3);
    expect(0, "", "ROCKE_CLANG=/none rocke-tune merge old --out alone && ! ls alone/*/objects");
}

static void write_shard(const char *folder, int first, int count, const char *dtype) {
    struct rk_table table = test_table_begin(folder, test_cpu_target());
    const struct rk_row model = *test_table_add(
        folder, &table, test_problem("gemm", "{'m': %d, 'n': 64, 'k': 256, 'dtype': '%s'}", first, dtype), 1);
    for (int m = first + 1; m < first + count; m++) {
        struct rk_row *row = rk_array_add(&table.rows);
        *row = model;
        row->problem = test_problem("gemm", "{'m': %d, 'n': 64, 'k': 256, 'dtype': '%s'}", m, dtype);
    }
    test_table_end(folder, &table);
}

enum { SHARDS = 4, SHARD_ROWS = 10000 };
static atomic_bool has_merged;

struct watch {
    const char *folder;
    bool saw_halfway; /* Neither the folder before the merge nor the one after. */
};

static void *open_until_merged(void *context) {
    struct watch *watch = context;
    const rocke_options options = {.size = sizeof options, .device = "cpu"};
    for (bool last = false; !last;) {
        last = has_merged;
        rocke_library *library;
        rocke_counters counters = {.size = sizeof counters};
        if (rocke_open(watch->folder, &options, &library, NULL) == ROCKE_OK)
            rocke_read_counters(library, &counters, NULL);
        rocke_close(library);
        if (counters.stale_rows || (counters.rows != SHARDS * SHARD_ROWS + 2 && (last || counters.rows != 2)))
            watch->saw_halfway = true;
    }
    return NULL;
}

static void a_large_merge_is_seen_whole_or_not_at_all_and_reads_each_object_once(void **state) {
    (void)state;
    for (int shard = 0; shard < SHARDS; shard++)
        write_shard(test_path("shard-%d", shard), 100 + shard * SHARD_ROWS, SHARD_ROWS, "fp32");
    expect(0, "",
           "cp -r cpu live && cp -r cpu odd && sed -i '1a \"provenance\": {\"device\": \"one\"},' odd/*/gemm.json "
           "live/*/gemm.json && "
           "cp -r odd unlike && sed -i s/one/other/ unlike/*/gemm.json");
    struct watch watch = {test_path("live"), false};
    pthread_t thread;
    assert_int_equal(pthread_create(&thread, NULL, open_until_merged, &watch), 0);
    struct test_run refused = test_run("cd %s && rocke-tune merge shard-0 unlike --out live", test_path("."));
    struct test_run run = test_run("cd %s && rocke-tune merge shard-* --out live", test_path("."));
    has_merged = true;
    pthread_join(thread, NULL);
    assert_exit(refused, 3);
    assert_exit(run, 0);
    assert_false(watch.saw_halfway);
    test_run_free(&refused);
    test_run_free(&run);
#ifndef __SANITIZE_ADDRESS__
    struct rusage usage; /* A code object for each row would take a gigabyte. */
    getrusage(RUSAGE_CHILDREN, &usage);
    assert_true(usage.ru_maxrss < 400L * 1024);
#endif
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(bundle_rebuilds_rows_and_marks_them_unchecked),
        cmocka_unit_test(the_same_bytes_from_another_source_need_no_check_and_stored_code_needs_no_build),
        cmocka_unit_test(parameters_that_no_longer_exist_become_the_nearest_and_are_named),
        cmocka_unit_test(bench_rebuilds_and_checks_and_changes_its_tables_only_when_told),
        cmocka_unit_test(a_tune_of_one_shape_leaves_every_row_of_every_family_usable),
        cmocka_unit_test(explain_says_what_librocke_does_with_a_folder_that_has_only_some_code),
        cmocka_unit_test(a_rebuilt_kernel_that_is_wrong_never_runs),
        cmocka_unit_test(a_users_other_rows_follow_an_edit_unless_it_breaks_the_kernel),
        cmocka_unit_test(a_users_table_of_format_1_keeps_its_rows_and_rebuilds_those_of_an_older_source),
        cmocka_unit_test(merge_never_replaces_working_rows_and_leaves_none_without_code),
        cmocka_unit_test(a_large_merge_is_seen_whole_or_not_at_all_and_reads_each_object_once),
    };
    return cmocka_run_group_tests(tests, make_tables, NULL);
}
