/* librocke through its public calls, on the CPU device. */
#include "kernels/gemm/gemm.h"
#include "library/dispatch/library.h"
#include "tests/support/shipping.h"

#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#define FP32(m, n, k) test_problem("gemm", "{'m': %d, 'n': %d, 'k': %d, 'dtype': 'fp32'}", (int)(m), (int)(n), (int)(k))

static const char *folder;

static int make_tables(void **state) {
    (void)state;
    folder = test_path("tables with a space");
    struct rk_table table = test_table_begin(folder, test_cpu_target());
    test_table_add(folder, &table, FP32(16, 64, 256), 1)->evidence.peer_us = 8;
    test_table_add(folder, &table, FP32(128, 64, 256), 1)->evidence.peer_us = 12;
    test_table_add(folder, &table, FP32(8, 16, 4096), 4);
    test_table_end(folder, &table);
    return 0;
}

static rocke_library *open_with(rocke_options options) {
    options.size = sizeof options;
    options.device = "cpu";
    rocke_library *library;
    rocke_error error;
    assert_ok(rocke_open(folder, &options, &library, &error) == ROCKE_OK, error);
    return library;
}

static rocke_plan plan_for(rocke_library *library, struct rk_problem problem, size_t limit) {
    rocke_gemm gemm = test_gemm_public(&problem);
    rocke_plan plan;
    rocke_error error;
    assert_ok(rocke_gemm_plan(library, &gemm, limit, &plan, &error) == ROCKE_OK, error);
    return plan;
}

static rocke_counters counters_of(const rocke_library *library) {
    rocke_counters counters = {.size = sizeof counters};
    assert_int_equal(rocke_read_counters(library, &counters, NULL), ROCKE_OK);
    return counters;
}

static rocke_gemm_operands operands_of(const struct test_gemm *gemm) {
    void *const *buffer = gemm->operands.buffer;
    return (rocke_gemm_operands){
        .size = sizeof(rocke_gemm_operands), buffer[0], buffer[1], buffer[2], buffer[3], NULL, 0};
}

/* Plans, launches with a dirty workspace and checks. */
static rocke_plan run(rocke_library *library, struct rk_problem problem, size_t limit) {
    rocke_plan plan = plan_for(library, problem, limit);
    struct test_gemm gemm = test_gemm_make(&problem, 7);
    rocke_gemm_operands operands = operands_of(&gemm);
    if (plan.workspace_bytes) {
        operands.workspace = memset(aligned_alloc(256, plan.workspace_bytes), 0xff, plan.workspace_bytes);
        operands.workspace_bytes = plan.workspace_bytes;
    }
    rocke_error error;
    const double *scalar = gemm.operands.scalar;
    assert_ok(rocke_gemm_launch(&plan, &operands, scalar[0], scalar[1], NULL, &error) == ROCKE_OK, error);
    test_gemm_check(&gemm);
    free(operands.workspace);
    test_gemm_free(&gemm);
    return plan;
}

static void test_each_source_is_right_and_counted(void **state) {
    (void)state;
    rocke_library *library = open_with((rocke_options){0});
    assert_int_equal(counters_of(library).kernels_loaded, 0);
    rocke_plan plan = run(library, FP32(16, 64, 256), ROCKE_ANY_WORKSPACE);
    assert_true(plan.source == ROCKE_TUNED && plan.time_us == 10 && plan.vendor_us == 8 && plan.vendor_is_faster);
    plan = run(library, FP32(128, 64, 256), ROCKE_ANY_WORKSPACE);
    assert_true(plan.source == ROCKE_TUNED && !plan.vendor_is_faster);
    assert_int_equal(counters_of(library).kernels_loaded, 1);
    assert_int_equal(run(library, FP32(17, 64, 256), ROCKE_ANY_WORKSPACE).source, ROCKE_MODEL);
    assert_int_equal(run(library, FP32(17, 64, 256), ROCKE_ANY_WORKSPACE).source, ROCKE_MODEL);
    plan = run(library, test_problem("gemm", "{'m': 16, 'n': 64, 'k': 256, 'dtype': 'fp16'}"), 0);
    assert_int_equal(plan.source, ROCKE_FALLBACK);
    char line[200];
    size_t length = rocke_plan_describe(&plan, line, sizeof line);
    assert_string_equal(line, "16x64x256 fp16 rcr: fallback: general (the table has no row for it)");
    assert_int_equal(rocke_plan_describe(&plan, NULL, 0), length);
    rocke_counters counters = counters_of(library);
    assert_true(counters.tuned == 2 && counters.model == 2 && counters.fallback == 1 && counters.refused == 0);
    assert_true(counters.rows == 3 && counters.stale_rows == 0 && counters.kernels_loaded == 2);
    rocke_close(library);
}

static void test_any_valid_problem_runs(void **state) {
    (void)state;
    rocke_library *library = open_with((rocke_options){0});
    uint64_t seed = 1;
    for (int round = 0; round < (test_is_full() ? 2000 : 120); round++) {
        run(library, test_gemm_random(&seed, 100), ROCKE_ANY_WORKSPACE);
        struct rk_problem plain =
            FP32(test_random_in(&seed, 1, 40), 4 * test_random_in(&seed, 1, 12), test_random_in(&seed, 1, 1500));
        assert_int_equal(run(library, plain, ROCKE_ANY_WORKSPACE).source, ROCKE_MODEL);
    }
    rocke_close(library);
}

static void test_offsets_past_32_bits(void **state) {
    (void)state;
    const int64_t ld = 1500000000;
    const size_t bytes = (size_t)(3 * ld + 8) * sizeof(float);
    float *memory = mmap(NULL, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    if (memory == MAP_FAILED)
        test_fail("cannot reserve %zu bytes of addresses", bytes);
    for (int row = 0; row < 4; row++)
        memory[row * ld] = (float)row + 1;
    rocke_library *library = open_with((rocke_options){0});
    rocke_gemm gemm = {sizeof gemm, 4, 4, 1, ROCKE_FP32, .activation = ROCKE_RELU, .lda = ld, .ldb = ld, .ldc = ld};
    rocke_gemm_operands operands = {.size = sizeof operands, .a = memory, .b = memory, .c = memory + 4};
    rocke_plan plan;
    assert_int_equal(rocke_gemm_plan(library, &gemm, 0, &plan, NULL), ROCKE_OK);
    assert_int_equal(rocke_gemm_launch(&plan, &operands, 1, 0, NULL, NULL), ROCKE_OK);
    for (int row = 0; row < 4; row++)
        for (int column = 0; column < 4; column++)
            assert_true(memory[row * ld + 4 + column] == (float)((row + 1) * (column + 1)));
    rocke_close(library);
    munmap(memory, bytes);
}

static void test_workspace_limit(void **state) {
    (void)state;
    rocke_library *library = open_with((rocke_options){0});
    const size_t slice = sizeof(float) * 8 * 16;
    rocke_plan plan = run(library, FP32(8, 16, 4096), 4 * slice);
    assert_true(plan.source == ROCKE_TUNED && plan.split_k == 4 && plan.workspace_bytes == 4 * slice);
    for (size_t limit = 0; limit < 4 * slice; limit += slice - 1) {
        plan = run(library, FP32(8, 16, 4096), limit);
        assert_true(plan.source == ROCKE_MODEL && plan.workspace_bytes <= limit);
    }
    rocke_close(library);
}

static void refuse_launch(const rocke_plan *plan, rocke_gemm_operands operands, double beta, const char *reason) {
    rocke_error error;
    assert_int_equal(rocke_gemm_launch(plan, &operands, 1, beta, NULL, &error), ROCKE_BAD_INPUT);
    assert_contains(error.message, reason);
}

static void test_launch_checks_its_operands(void **state) {
    (void)state;
    rocke_library *library = open_with((rocke_options){0});
    rocke_plan plan = plan_for(library, FP32(8, 16, 4096), ROCKE_ANY_WORKSPACE);
    static alignas(256) char memory[512], c[512];
    const size_t size = sizeof(rocke_gemm_operands), enough = plan.workspace_bytes;
    refuse_launch(&plan, (rocke_gemm_operands){.size = size, memory, memory + 4, c, NULL, memory, enough}, 0,
                  "b is at");
    refuse_launch(&plan, (rocke_gemm_operands){.size = size, memory, memory, NULL, NULL, memory, enough}, 0,
                  "c is NULL");
    refuse_launch(&plan, (rocke_gemm_operands){.size = size, memory, memory, c, NULL, memory, enough - 1}, 0,
                  "needs 2048");
    refuse_launch(&plan, (rocke_gemm_operands){.size = size, memory, memory, c, NULL, memory + 16, enough}, 0,
                  "to 256");
    refuse_launch(&plan, (rocke_gemm_operands){.size = size, memory, memory, c, memory, memory, enough}, 0, "bias");
    refuse_launch(&plan, (rocke_gemm_operands){.size = size, memory, memory, c, NULL, memory, enough}, 1, "beta");
    refuse_launch(&plan, (rocke_gemm_operands){.size = size, memory, c, c, NULL, memory, enough}, 0, "in place");
    refuse_launch(&plan, (rocke_gemm_operands){0}, 0, "sizeof");
    rocke_gemm bad = {sizeof bad, 8, 0, 8, .dtype = ROCKE_FP32};
    rocke_error error;
    assert_int_equal(rocke_gemm_plan(library, &bad, 0, &plan, &error), ROCKE_BAD_INPUT);
    assert_contains(error.message, "n is '0'");
    refuse_launch(&plan, (rocke_gemm_operands){.size = size, memory, memory, c, NULL, memory, enough}, 0,
                  "not been made");
    bad = (rocke_gemm){sizeof bad, 8, 8, 8, .dtype = ROCKE_TF32};
    assert_int_equal(rocke_gemm_plan(library, &bad, 0, &plan, NULL), ROCKE_UNAVAILABLE);
    assert_int_equal(rocke_gemm_plan(library, NULL, 0, &plan, NULL), ROCKE_BAD_INPUT);
    assert_int_equal(rocke_gemm_plan(NULL, &bad, 0, &plan, NULL), ROCKE_BAD_INPUT);
    rocke_close(library);
}

static void test_a_newer_callers_struct(void **state) {
    (void)state;
    rocke_library *library = open_with((rocke_options){0});
    struct {
        rocke_gemm gemm;
        int64_t later;
    } newer = {{sizeof newer, 16, 64, 256, .dtype = ROCKE_FP32}, 0};
    rocke_plan plan;
    assert_int_equal(rocke_gemm_plan(library, &newer.gemm, 0, &plan, NULL), ROCKE_OK);
    assert_int_equal(plan.source, ROCKE_TUNED);
    newer.gemm.reserved = 1;
    assert_int_equal(rocke_gemm_plan(library, &newer.gemm, 0, &plan, NULL), ROCKE_UNAVAILABLE);
    newer.gemm.reserved = 0;
    newer.later = 1;
    assert_int_equal(rocke_gemm_plan(library, &newer.gemm, 0, &plan, NULL), ROCKE_UNAVAILABLE);
    rocke_close(library);
}

static void test_strict_mode_and_the_miss_log(void **state) {
    (void)state;
    const char *log = test_path("misses.jsonl");
    rocke_library *library = open_with((rocke_options){.strict = 1, .miss_log = log});
    plan_for(library, FP32(16, 64, 256), 0);
    rocke_gemm gemm = {sizeof gemm, 5, 64, 256, ROCKE_FP32, .bias = 1};
    rocke_plan plan;
    rocke_error error;
    for (int round = 0; round < 3; round++) {
        assert_int_equal(rocke_gemm_plan(library, &gemm, 0, &plan, &error), ROCKE_REJECTED);
        assert_contains(error.message, "5x64x256 fp32 rcr bias=1: refused in strict mode");
    }
    assert_int_equal(counters_of(library).refused, 3);
    rocke_close(library);
    struct test_run read = test_run("cat '%s'", log);
    assert_string_equal(read.out.data, "{\"family\": \"gemm\", \"m\": 5, \"n\": 64, \"k\": 256, \"dtype\": \"fp32\", "
                                       "\"layout\": \"rcr\", \"bias\": 1}\n");
    test_run_free(&read);
    read = test_run("rocke-tune explain --tables '%s' --workload '%s' --json", folder, log);
    assert_exit(read, 0);
    assert_int_equal(json_integer_value(json_object_get(json_array_get(json_object_get(read.json, "rows"), 0), "bias")),
                     1);
    test_run_free(&read);
}

enum { THREADS = 16, SHAPES = 500 };

/* Returns its library if every plan was for the shape that was asked for. */
static void *plan_many(void *library) {
    for (int m = 1; m <= SHAPES; m++) {
        rocke_gemm gemm = {sizeof gemm, m, 64, 256, .dtype = ROCKE_FP32};
        rocke_plan plan;
        char line[16];
        if (rocke_gemm_plan(library, &gemm, ROCKE_ANY_WORKSPACE, &plan, NULL) != ROCKE_OK)
            return NULL;
        rocke_plan_describe(&plan, line, sizeof line);
        if (strtol(line, NULL, 10) != m)
            return NULL;
    }
    return library;
}

static void test_threads_plan_at_once(void **state) {
    (void)state;
    const char *log = test_path("threads.jsonl");
    rocke_library *library = open_with((rocke_options){.miss_log = log});
    pthread_t threads[THREADS];
    for (int index = 0; index < THREADS; index++)
        assert_int_equal(pthread_create(&threads[index], NULL, plan_many, library), 0);
    for (int index = 0; index < THREADS; index++) {
        void *result;
        pthread_join(threads[index], &result);
        assert_ptr_equal(result, library);
    }
    rocke_counters counters = counters_of(library);
    assert_true(counters.tuned == UINT64_C(2) * THREADS && counters.model == (uint64_t)(SHAPES - 2) * THREADS);
    assert_int_equal(counters.kernels_loaded, 1);
    rocke_close(library);
    struct test_run lines = test_run("wc -l < '%s'", log);
    assert_int_equal(strtol(lines.out.data, NULL, 10), SHAPES - 2);
    test_run_free(&lines);
}

static pthread_barrier_t crowd;

static void *count_often(void *counters) {
    pthread_barrier_wait(&crowd);
    for (int index = 0; index < 10000; index++)
        rk_count(counters, ROCKE_MODEL);
    return NULL;
}

static void test_counts_are_exact_with_more_threads_than_stripes(void **state) {
    (void)state;
    static struct rk_counters counters;
    pthread_t threads[RK_STRIPES + 44];
    pthread_barrier_init(&crowd, NULL, RK_COUNT(threads));
    for (int index = 0; index < RK_COUNT(threads); index++)
        assert_int_equal(pthread_create(&threads[index], NULL, count_often, &counters), 0);
    for (int index = 0; index < RK_COUNT(threads); index++)
        pthread_join(threads[index], NULL);
    pthread_barrier_destroy(&crowd);
    assert_int_equal(rk_counters_total(&counters, ROCKE_MODEL), 10000 * RK_COUNT(threads));
}

static void test_planning_goes_on_when_the_cache_is_full(void **state) {
    (void)state;
    rocke_library *library = open_with((rocke_options){0});
    rocke_plan plan;
    for (int m = 1; m < RK_CACHED_PLANS + 100; m++)
        assert_int_equal(
            rocke_gemm_plan(library, &(rocke_gemm){sizeof(rocke_gemm), m, 8, 8, .dtype = ROCKE_FP16}, 0, &plan, NULL),
            ROCKE_OK);
    assert_int_equal(run(library, FP32(16, 64, 256), 0).source, ROCKE_TUNED);
    rocke_close(library);
}

static void test_crossing_unit_counts_is_explicit(void **state) {
    (void)state;
    const char *other = test_path("other");
    struct rk_target target = test_cpu_target();
    target.units += 3;
    struct rk_table table = test_table_begin(other, target);
    test_table_add(other, &table, FP32(16, 64, 256), 1);
    test_table_end(other, &table);
    rocke_options options = {.size = sizeof options, .device = "cpu"};
    rocke_library *library;
    rocke_error error;
    assert_int_equal(rocke_open(other, &options, &library, &error), ROCKE_UNAVAILABLE);
    assert_contains(error.message, "the tables are for");
    options.table_units = target.units;
    assert_ok(rocke_open(other, &options, &library, &error) == ROCKE_OK, error);
    assert_int_equal(run(library, FP32(16, 64, 256), 0).source, ROCKE_TUNED);
    rocke_close(library);
}

static const struct rk_device_operations *real_operations;
static int launches, overlapping;

static bool watch_launch(struct rk_device *device, void *function, struct rk_step *step, void *stream,
                         rocke_error *error) {
    launches++;
    overlapping += step->overlaps;
    return real_operations->launch(device, function, step, stream, error);
}

static void test_overlap_can_be_turned_off(void **state) {
    (void)state;
    rocke_error error;
    struct rk_device *device = rk_device_open("cpu", NULL, &error);
    assert_ok(device, error);
    real_operations = device->operations;
    struct rk_device_operations watched = *real_operations;
    watched.launch = watch_launch;
    device->operations = &watched;
    for (int off = 0; off <= 1; off++) {
        rocke_library *library =
            rk_dispatch_open(folder, device, &(rocke_options){.no_overlap = off, .no_vendor = 1}, &error);
        assert_ok(library, error);
        launches = overlapping = 0;
        run(library, FP32(8, 16, 4096), ROCKE_ANY_WORKSPACE);
        assert_true(launches == 2 && (overlapping == 0) == off);
        rocke_close(library);
    }
    rk_device_close(device);
}

static void capture_on_hip(const char *tables, int ordinal) {
    char id[16];
    snprintf(id, sizeof id, "hip:%d", ordinal);
    rocke_error error;
    rocke_library *library;
    struct rk_device *device = rk_device_open(id, NULL, &error);
    assert_ok(device && !rocke_open(tables, &(rocke_options){sizeof(rocke_options), .device = id, .no_vendor = 1},
                                    &library, &error),
              error);
    rocke_plan plans[] = {
        plan_for(library, test_problem("gemm", "{'m': 16, 'n': 64, 'k': 4096, 'dtype': 'bf16'}"), 1 << 20),
        plan_for(library, FP32(5, 5, 5), 0)};
    void *memory, *stream, *graph;
    assert_ok(rk_device_call(device, allocate, 3 << 20, &memory, &error) &&
                  rk_device_call(device, stream_create, &stream, &error) &&
                  rk_device_call(device, capture_begin, stream, &error),
              error);
    rocke_gemm_operands operands = {
        .size = sizeof operands, memory, memory, (char *)memory + (1 << 20), NULL, (char *)memory + (2 << 20), 1 << 20};
    for (int index = 0; index < RK_COUNT(plans); index++)
        assert_ok(rocke_gemm_launch(&plans[index], &operands, 1, 0, stream, &error) == ROCKE_OK, error);
    assert_ok(rk_device_call(device, capture_end, stream, &graph, &error), error);
    rk_device_call(device, graph_destroy, graph);
    rk_device_call(device, stream_destroy, stream);
    rk_device_call(device, release, memory);
    rocke_close(library);
    rk_device_close(device);
}

/* The stand-in runs no kernel. It checks each launch against its code object, and that a capture neither loads,
 * allocates nor waits. */
static void test_amd_launches_can_be_captured(void **state) {
    (void)state;
    const char *tables = test_path("amd"), *log = test_path("hip.log");
    struct rk_text devices = {0};
    for (int index = 0; test_archs[index]; index++)
        rk_text_printf(&devices, "%s%s:xnack-,38,1,Renamed VF", index ? ";" : "", test_archs[index]);
    setenv("ROCM_PATH", TEST_BUILD_DIR "/tests/hip-stand-in", 1);
    setenv("HIP_STAND_IN_DEVICES", devices.data ? devices.data : "", 1);
    setenv("HIP_STAND_IN_LOG", log, 1);
    rk_text_free(&devices);
    int index = 0;
    for (; test_archs[index]; index++) {
        struct rk_table table = test_table_begin(tables, (struct rk_target){rk_arch_find(test_archs[index]), 38});
        test_table_add(tables, &table, test_problem("gemm", "{'m': 16, 'n': 64, 'k': 4096, 'dtype': 'bf16'}"), 4);
        test_table_end(tables, &table);
        capture_on_hip(tables, index);
    }
    struct test_run lines =
        test_run("grep -c '^launch . gemm_fold' '%s'; grep -c '^launch . gemm_general' '%s'; grep violation '%s'", log,
                 log, log);
    char expected[32];
    snprintf(expected, sizeof expected, "%d\n%d\n", index, index);
    assert_string_equal(lines.out.data, expected);
    test_run_free(&lines);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_each_source_is_right_and_counted),
        cmocka_unit_test(test_any_valid_problem_runs),
        cmocka_unit_test(test_offsets_past_32_bits),
        cmocka_unit_test(test_workspace_limit),
        cmocka_unit_test(test_launch_checks_its_operands),
        cmocka_unit_test(test_a_newer_callers_struct),
        cmocka_unit_test(test_strict_mode_and_the_miss_log),
        cmocka_unit_test(test_threads_plan_at_once),
        cmocka_unit_test(test_counts_are_exact_with_more_threads_than_stripes),
        cmocka_unit_test(test_planning_goes_on_when_the_cache_is_full),
        cmocka_unit_test(test_crossing_unit_counts_is_explicit),
        cmocka_unit_test(test_overlap_can_be_turned_off),
        cmocka_unit_test(test_amd_launches_can_be_captured),
    };
    return cmocka_run_group_tests(tests, make_tables, NULL);
}
