/* rocke-tune bench, on tables made without tuning. */
#include "kernels/gemm/gemm.h"
#include "tests/support/planted.h"
#include "tests/support/shipping.h"
#include "tuner/bench/file.h"
#include "tuner/peer/peer.h"

#include <math.h>

#define TUNED "{'m': 16, 'n': 96, 'k': 512, 'dtype': 'fp32'}"

static const char *make_tables(const char *name) {
    const char *folder = test_path("%s", name);
    struct rk_table table = test_table_begin(folder, test_cpu_target());
    test_table_add(folder, &table, test_problem("gemm", TUNED), 1);
    test_table_end(folder, &table);
    return folder;
}

static double number(const json_t *json, const char *list, size_t index, const char *key) {
    return json_number_value(json_object_get(json_array_get(json_object_get(json, list), index), key));
}

static void times_the_tables_rows(void **state) {
    (void)state;
    const char *out = test_path("bench.json");
    struct test_run run =
        test_run("rocke-tune bench --device cpu --tables %s --rounds 2 --default --out %s", make_tables("rows"), out);
    assert_exit(run, 0);
    assert_contains(run.out.data, "gemm 16x96x512 fp32 rcr");
    assert_contains(run.out.data, "over default");
    struct rk_bench bench = {0};
    rocke_error error;
    assert_ok(rk_bench_read(&bench, out, &error), error);
    const struct rk_bench_row *row = bench.rows.items;
    assert_true(bench.rows.count == 1 && row->correct && row->object_hash);
    assert_true(row->times.rounds == 2 && row->default_times.rounds == 2 && row->peer_times.rounds == 0);
    assert_string_equal(row->source, "tuned");
    assert_int_equal(row->in_table, RK_IN_TABLE);
    assert_string_equal(bench.cache_mode, "cold");
    assert_contains(bench.compiler, "clang");
    rk_bench_free(&bench);
    test_run_free(&run);
}

static void compares_each_class_with_the_peer(void **state) {
    (void)state;
    struct rk_peer *peer = rk_openblas_open(1, NULL);
    test_need(peer != NULL, "OpenBLAS");
    rk_peer_close(peer);
    const char *workload = test_write("classes.csv", "class,m,n,k,dtype\nthin,16,96,512,fp32\nthin,3,96,512,fp32\n"
                                                     "odd,33,35,37,fp32\nodd,33,35,37,bf16\n");
    struct test_run run = test_run("rocke-tune bench --device cpu --tables %s --workload %s --rounds 1 --peer --json",
                                   make_tables("classes"), workload);
    assert_exit(run, 0);
    assert_contains(run.err.data, "No peer for gemm 33x35x37 bf16");
    assert_contains(run.out.data, "\"in_table\": false");
    double ratios[3];
    for (size_t row = 0; row < 3; row++)
        ratios[row] = number(run.json, "rows", row, "peer_us") / number(run.json, "rows", row, "time_us");
    const double means[] = {sqrt(ratios[0] * ratios[1]), ratios[2], cbrt(ratios[0] * ratios[1] * ratios[2])};
    for (size_t class = 0; class < 3; class++)
        assert_true(fabs(number(run.json, "classes", class, "peer_ratio") / means[class] - 1) < 1e-3);
    assert_true(number(run.json, "rows", 3, "time_us") > 0 && number(run.json, "rows", 3, "peer_us") == 0);
    test_run_free(&run);
}

static void a_shipped_kernel_that_is_wrong_or_crashes_fails_its_row(void **state) {
    (void)state;
    static const enum fault faults[] = {SKIPS_LAST_ELEMENT, CRASHES};
    static const char *const reasons[] = {"5x6x7 fp64 rcr: wrong: c[0, ", "5x6x7 fp64 rcr: crashed"};
    struct rk_problem problem = test_problem("gemm", TUNED);
    for (int index = 0; index < RK_COUNT(faults); index++) {
        const char *folder = test_path("planted-%d", index);
        struct rk_table table = test_table_begin(folder, test_cpu_target());
        struct rk_candidate planted = test_planted_general(&problem, faults[index]);
        test_table_add(folder, &table, problem, 1);
        test_table_plant_general(folder, &table, planted.path);
        test_table_end(folder, &table);
        const char *workload = test_write("two.csv", "m,n,k,dtype\n5,6,7,fp64\n16,96,512,fp32\n");
        struct test_run run =
            test_run("rocke-tune bench --device cpu --tables %s --workload %s --rounds 1 --json", folder, workload);
        assert_exit(run, 1);
        assert_contains(run.err.data, reasons[index]);
        assert_true(number(run.json, "rows", 0, "time_us") == 0 && number(run.json, "rows", 1, "time_us") > 0);
        test_run_free(&run);
    }
}

static void no_input_is_overwritten(void **state) {
    (void)state;
    static const char *const commands[] = {"bench --device cpu --tables k --workload w --out ./w",
                                           "bench --device cpu --tables k --out k",
                                           "report --tables k --out k",
                                           "bundle --tables k --out ./k",
                                           "bundle --tables . --out */gemm.json",
                                           "bundle --tables $PWD --out $(echo *-*)/model.json",
                                           "bundle --tables . --out link",
                                           "bench --device cpu --tables . --out $(ls */objects/* | head -n 1)"};
    const char *tables = make_tables("inputs");
    for (int index = 0; index < RK_COUNT(commands); index++) {
        struct test_run run = test_run("cd %s && rocke-tune bundle --tables . --out k && echo 16x96x512 >w && ln -sf "
                                       "*/gemm.json link && rocke-tune %s",
                                       tables, commands[index]);
        assert_exit(run, 2);
        assert_contains(run.err.data, "is also an input");
        test_run_free(&run);
    }
}

static void a_table_for_fewer_threads_is_timed_on_that_many(void **state) {
    (void)state;
    const char *folder = test_path("one-thread");
    struct rk_table table = test_table_begin(folder, (struct rk_target){test_cpu_target().arch, 1});
    test_table_add(folder, &table, test_problem("gemm", TUNED), 1);
    test_table_end(folder, &table);
    struct test_run run = test_run("rocke-tune bench --device cpu --units 1 --tables %s --rounds 2 --json", folder);
    assert_exit(run, 0);
    assert_int_equal(json_integer_value(json_object_get(run.json, "units")), 1);
    test_run_free(&run);
}

static void bad_requests_get_one_line(void **state) {
    (void)state;
    static const struct {
        const char *words;
        int code;
        const char *message;
    } cases[] = {
        {"--device cpu --rounds 65", 2, "--rounds takes 64 at most"},
        {"--device cpu --peer-top 33", 2, "--peer-top takes 32 at most"},
        {"--device cpu --out /no/such/folder/bench.json", 2, "/no/such/folder/bench.json: cannot write"},
        {"--device cpu --family gem", 2, "unknown family"},
        {"--device cpu --shape 4000000x4000000x8", 3, "is too large to check"},
        {"--device cpu --units 9999", 3, "--units is 9999"},
        {"--device cuda:99", 3, "cuda:99"},
    };
    const char *tables = make_tables("bad");
    for (int index = 0; index < RK_COUNT(cases); index++) {
        struct test_run run = test_run("rocke-tune bench --tables %s %s", tables, cases[index].words);
        assert_exit(run, cases[index].code);
        assert_contains(run.err.data, cases[index].message);
        assert_int_equal(run.out.length, 0);
        test_run_free(&run);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(times_the_tables_rows),
        cmocka_unit_test(compares_each_class_with_the_peer),
        cmocka_unit_test(a_shipped_kernel_that_is_wrong_or_crashes_fails_its_row),
        cmocka_unit_test(no_input_is_overwritten),
        cmocka_unit_test(a_table_for_fewer_threads_is_timed_on_that_many),
        cmocka_unit_test(bad_requests_get_one_line),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
