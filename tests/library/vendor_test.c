/* When librocke runs the vendor's library. HIP's stand-in runs no kernel of ours, and hipBLASLt's multiplies on the
 * host, so C is right only if the library ran. */
#include "kernels/gemm/gemm.h"
#include "tests/support/shipping.h"
#include "tests/tuner/peer/hipblaslt.h"

#include <dlfcn.h>
#include <pthread.h>
#include <stdalign.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static const char *arch;
static struct stand_in *stand_in;

static struct rk_problem shape(int m, int n, const char *more) {
    return test_problem("gemm", "{'m': %d, 'n': %d, 'k': 256, 'dtype': 'fp32'%s}", m, n, more);
}

/* Our kernels take 10 us. */
static struct rk_vendor_row part(int index, double time_us) {
    return (struct rk_vendor_row){
        {"hipBLASLt", STAND_IN_BUILD}, {.index = index}, .time_us = time_us, .wins = time_us < 10, .first_us = time_us};
}

static rocke_library *open_table(const char *folder, struct rk_table *table, rocke_options options) {
    test_table_end(folder, table);
    rocke_library *library;
    rocke_error error;
    options.size = sizeof options;
    options.device = "hip:0";
    setenv("HIP_STAND_IN_DEVICES", arch, 1);
    assert_ok(rocke_open(folder, &options, &library, &error) == ROCKE_OK, error);
    return library;
}

/* A table with a row of 16 x 64, and one of 16 x 1024 that we lead by far. */
static rocke_library *open_with(struct rk_vendor_row vendor, rocke_options options) {
    static int count;
    const char *folder = test_path("%d", count++);
    struct rk_table table = test_table_begin(folder, (struct rk_target){rk_arch_find(arch), 304});
    test_table_add(folder, &table, shape(16, 64, ""), 1)->vendor = vendor;
    test_table_add(folder, &table, shape(16, 1024, ""), 1)->vendor = part(SOUND, 100);
    return open_table(folder, &table, options);
}

static rocke_plan plan_for(rocke_library *library, struct rk_problem problem, size_t limit, const char *described) {
    rocke_gemm gemm = test_gemm_public(&problem);
    rocke_plan plan;
    rocke_error error;
    char line[1024];
    assert_ok(rocke_gemm_plan(library, &gemm, limit, &plan, &error) == ROCKE_OK, error);
    rocke_plan_describe(&plan, line, sizeof line);
    assert_contains(line, described);
    assert_true(plan.workspace_bytes <= limit);
    return plan;
}

static bool launch(const rocke_plan *plan, const struct test_gemm *gemm, void *stream, rocke_error *error) {
    alignas(256) char workspace[16 * STAND_IN_WORKSPACE];
    void *const *buffer = gemm->operands.buffer;
    const double *scalar = gemm->operands.scalar;
    const rocke_gemm_operands operands = {sizeof operands,
                                          buffer[GEMM_A],
                                          buffer[GEMM_B],
                                          buffer[GEMM_C],
                                          gemm->problem.value[GEMM_BIAS] ? buffer[GEMM_BIAS_VECTOR] : NULL,
                                          workspace,
                                          .workspace_bytes = sizeof workspace};
    return rocke_gemm_launch(plan, &operands, scalar[GEMM_ALPHA_VALUE], scalar[GEMM_BETA_VALUE], stream, error) ==
           ROCKE_OK;
}

/* Expects that solution to compute the problem, or with an index of 0 our kernel to be launched. */
static rocke_plan expect_run(rocke_library *library, struct rk_problem problem, size_t limit, int index,
                             const char *described) {
    rocke_plan plan = plan_for(library, problem, limit, described);
    struct test_gemm gemm = test_gemm_make(&problem, 1);
    int before = stand_in ? stand_in->launches : 0;
    rocke_error error;
    assert_int_equal(plan.is_vendor, index != 0);
    if (index || !plan.workspace_bytes)
        assert_ok(launch(&plan, &gemm, NULL, &error), error);
    assert_true(!stand_in || stand_in->launches == before + (index != 0));
    if (index) {
        assert_int_equal(stand_in->last_index, index);
        test_gemm_check(&gemm);
    }
    test_gemm_free(&gemm);
    return plan;
}

/* The stand-in is not where librocke looks, so this is the copy that it must share. */
static void load_stand_in(void) {
    stand_in = dlsym(dlopen(STAND_IN_ROCM "/lib/libhipblaslt.so.1", RTLD_NOW), "hipblaslt_stand_in");
    assert_non_null(stand_in);
}

static void without_the_library_ours_runs(void **state) {
    (void)state;
    if (access("/opt/rocm", F_OK) == 0)
        test_skip("a real hipBLASLt may be found");
    rocke_library *library = open_with(part(SOUND, 5), (rocke_options){0});
    assert_int_equal(expect_run(library, shape(16, 64, ""), SIZE_MAX, 0, "did not load").source, ROCKE_TUNED);
    expect_run(library, shape(20, 64, ""), SIZE_MAX, 0, "did not load");
    rocke_close(library);
}

static void a_winning_solution_runs(void **state) {
    (void)state;
    load_stand_in();
    for (const char *const *each = test_archs; (arch = *each); each++) {
        struct rk_vendor_row vendor = part(ALSO_SOUND, 5);
        vendor.solution.split_k = 3;
        rocke_library *library = open_with(vendor, (rocke_options){0});
        expect_run(library, shape(16, 1024, ""), SIZE_MAX, 0, "tuned: tiled");
        rocke_plan plan = expect_run(library, shape(16, 64, ""), SIZE_MAX, ALSO_SOUND,
                                     "tuned: hipBLASLt " STAND_IN_BUILD " index=102 split_k=3");
        assert_true(plan.source == ROCKE_TUNED && plan.time_us == 5 && plan.split_k == 3 && !plan.vendor_is_faster);
        assert_int_equal(plan.workspace_bytes, 3 * STAND_IN_WORKSPACE);
        assert_true(stand_in->last_split_k == 3 && stand_in->objects == 0);
        plan_for(library, shape(16, 64, ""), SIZE_MAX, "hipBLASLt");
        rocke_counters counters = {.size = sizeof counters};
        rocke_read_counters(library, &counters, NULL);
        assert_true(counters.tuned == 3 && counters.vendor == 2 && counters.kernels_loaded == 1);
        rocke_close(library);
    }
    arch = test_archs[0];
}

static void ours_runs_for_another_build_another_kernel_or_a_caller_that_opts_out(void **state) {
    (void)state;
    load_stand_in();
    struct rk_vendor_row other_build = part(SOUND, 5), other_kernel = other_build;
    rk_copy_string(other_build.from.build, "1.2.1-def456");
    rk_copy_string(other_kernel.name, "Cijk_MT256x256x64");
    const struct {
        struct rk_vendor_row vendor;
        int no_vendor;
        const char *described;
    } cases[] = {{other_build, 0, "another build"},
                 {other_kernel, 0, "another kernel"},
                 {part(SOUND, 5), 1, "no_vendor"},
                 {part(SOUND, 11), 0, "tuned: tiled"}};
    for (int index = 0; index < RK_COUNT(cases); index++) {
        int handles = stand_in->handles;
        rocke_library *library = open_with(cases[index].vendor, (rocke_options){.no_vendor = cases[index].no_vendor});
        assert_true(expect_run(library, shape(16, 64, ""), SIZE_MAX, 0, cases[index].described).time_us == 10);
        if (cases[index].no_vendor)
            expect_run(library, shape(16, 64, ", 'layout': 'crr'"), SIZE_MAX, 0, "no_vendor");
        assert_true(!cases[index].no_vendor || stand_in->handles == handles);
        rocke_close(library);
    }
}

static void no_handle_is_made_unless_memory_is_known_to_be_free(void **state) {
    (void)state;
    load_stand_in();
    int handles = stand_in->handles;
    setenv("HIP_STAND_IN_FAIL", "hipMemGetInfo:2", 1);
    rocke_library *library = open_with(part(SOUND, 5), (rocke_options){0});
    unsetenv("HIP_STAND_IN_FAIL");
    expect_run(library, shape(16, 64, ""), SIZE_MAX, 0, "did not load");
    assert_int_equal(stand_in->handles, handles);
    rocke_close(library);
}

static void a_solution_that_cannot_run_gives_way_to_the_first_choice_if_that_beat_ours(void **state) {
    (void)state;
    load_stand_in();
    struct rk_vendor_row vendor = part(NEEDS_WORKSPACE, 5);
    rocke_library *library = open_with(vendor, (rocke_options){0});
    expect_run(library, shape(16, 64, ""), STAND_IN_WORKSPACE, NEEDS_WORKSPACE, "index=106");
    expect_run(library, shape(16, 64, ""), STAND_IN_WORKSPACE - 1, SOUND, "its first choice");
    rocke_close(library);
    vendor.first_us = 12;
    library = open_with(vendor, (rocke_options){0});
    expect_run(library, shape(16, 64, ""), 0, 0, "tuned: tiled");
    rocke_close(library);
}

/* The heuristic's very first answer adds atomically, so it is the second that runs. */
static void untuned_problems_go_to_the_first_choice_unless_we_led_nearby(void **state) {
    (void)state;
    load_stand_in();
    rocke_library *library = open_with(part(ALSO_SOUND, 10.2), (rocke_options){0});
    assert_int_equal(expect_run(library, shape(20, 64, ""), SIZE_MAX, SOUND, "model: hipBLASLt").source, ROCKE_MODEL);
    expect_run(library, shape(20, 1024, ""), SIZE_MAX, 0, "model: tiled");
    expect_run(library, shape(20, 64, ", 'layout': 'crr', 'batch': 2, 'bias': 1, 'beta': 1, 'activation': 'relu'"), 0,
               SOUND, "its first choice");
    assert_false(plan_for(library, shape(20, 64, ", 'activation': 'gelu'"), SIZE_MAX, "").is_vendor);
    struct rk_problem lacking = test_problem("gemm", "{'m': 20, 'n': 64, 'k': 256, 'dtype': 'fp16'}");
    assert_false(plan_for(library, lacking, SIZE_MAX, "").is_vendor);
    rocke_close(library);

    struct rk_vendor_row first_failed = part(ALSO_SOUND, 5);
    first_failed.first_us = 0;
    library = open_with(first_failed, (rocke_options){0});
    expect_run(library, shape(20, 64, ""), SIZE_MAX, 0, "model: tiled");
    rocke_close(library);

    library = open_with(part(SOUND, 5), (rocke_options){.strict = 1});
    struct rk_problem untuned = shape(20, 64, "");
    rocke_gemm gemm = test_gemm_public(&untuned);
    assert_int_equal(rocke_gemm_plan(library, &gemm, SIZE_MAX, &(rocke_plan){0}, NULL), ROCKE_REJECTED);
    expect_run(library, shape(16, 64, ""), SIZE_MAX, SOUND, "tuned: hipBLASLt");
    rocke_close(library);
}

/* The vendor is slow on ragged rows, and our kernel for those may also serve aligned ones. */
static void a_lead_on_ragged_rows_keeps_no_aligned_problem_from_the_vendor(void **state) {
    (void)state;
    load_stand_in();
    const char *folder = test_path("ragged-%s", arch);
    struct rk_table table = test_table_begin(folder, (struct rk_target){rk_arch_find(arch), 304});
    test_table_add(folder, &table, shape(16, 1023, ""), 1)->vendor = part(SOUND, 100);
    rocke_library *library = open_table(folder, &table, (rocke_options){0});
    plan_for(library, shape(20, 1023, ""), SIZE_MAX, "model: tiled");
    plan_for(library, shape(20, 1024, ""), SIZE_MAX, "model: hipBLASLt");
    rocke_close(library);
}

enum { THREADS = 6 };

struct caller {
    rocke_library *library;
    struct test_gemm gemm;
    bool launched;
};

static void *call_often(void *context) {
    struct caller *caller = context;
    rocke_gemm gemm = test_gemm_public(&caller->gemm.problem);
    rocke_plan plan;
    caller->launched = rocke_gemm_plan(caller->library, &gemm, SIZE_MAX, &plan, NULL) == ROCKE_OK;
    for (int call = 0; call < 20; call++)
        caller->launched = caller->launched && launch(&plan, &caller->gemm, caller, NULL);
    return NULL;
}

static void threads_keep_their_own_bias(void **state) {
    (void)state;
    load_stand_in();
    rocke_library *library = open_with(part(SOUND, 5), (rocke_options){0});
    const struct rk_problem problem = shape(20, 64, ", 'bias': 1");
    struct caller callers[THREADS];
    pthread_t threads[THREADS];
    for (int index = 0; index < THREADS; index++)
        callers[index] = (struct caller){library, test_gemm_make(&problem, (uint64_t)index + 1), false};
    for (int index = 0; index < THREADS; index++)
        assert_int_equal(pthread_create(&threads[index], NULL, call_often, &callers[index]), 0);
    for (int index = 0; index < THREADS; index++)
        pthread_join(threads[index], NULL);
    for (int index = 0; index < THREADS; index++) {
        assert_true(callers[index].launched);
        test_gemm_check(&callers[index].gemm);
        test_gemm_free(&callers[index].gemm);
    }
    rocke_close(library);
}

/* The stand-in ends the process if a handle is made during a capture. */
static void a_split_solution_takes_a_handle_for_each_stream_until_none_is_left(void **state) {
    (void)state;
    enum { HANDLES = 4 };
    load_stand_in();
    rocke_error error;
    const struct rk_problem problem = shape(16, 64, "");
    struct test_gemm gemm = test_gemm_make(&problem, 1);
    rocke_library *library = open_with(part(NEEDS_WORKSPACE, 5), (rocke_options){0});
    int launches = stand_in->launches;
    const void *handles[HANDLES];
    stand_in->captures = true;
    rocke_plan split = plan_for(library, problem, SIZE_MAX, "index=106"),
               whole = plan_for(library, problem, 0, "first");
    for (int index = 0; index < HANDLES; index++) {
        assert_ok(launch(&split, &gemm, &handles[index], &error), error);
        handles[index] = stand_in->last_handle;
        for (int earlier = 0; earlier < index; earlier++)
            assert_ptr_not_equal(handles[earlier], handles[index]);
    }
    assert_ok(launch(&split, &gemm, NULL, &error), error); /* Ours. */
    assert_int_equal(stand_in->launches - launches, HANDLES);
    assert_ok(launch(&whole, &gemm, NULL, &error) && launch(&split, &gemm, &handles[1], &error), error);
    assert_true(stand_in->launches - launches == HANDLES + 2 && stand_in->last_handle == handles[1]);
    stand_in->captures = false;
    test_gemm_free(&gemm);
    rocke_close(library);
}

static void *launch_on_own_stream(void *context) {
    struct caller *caller = context;
    rocke_plan plan = plan_for(caller->library, caller->gemm.problem, SIZE_MAX, "index=106");
    return launch(&plan, &caller->gemm, (void *)2 /* hipStreamPerThread */, NULL) ? (void *)stand_in->last_handle
                                                                                  : NULL;
}

static void the_stream_of_each_thread_has_its_own_handle(void **state) {
    (void)state;
    load_stand_in();
    const struct rk_problem problem = shape(16, 64, "");
    struct caller caller = {open_with(part(NEEDS_WORKSPACE, 5), (rocke_options){0}), test_gemm_make(&problem, 1),
                            false};
    void *own = launch_on_own_stream(&caller), *other = NULL;
    pthread_t thread;
    assert_true(!pthread_create(&thread, NULL, launch_on_own_stream, &caller) && !pthread_join(thread, &other));
    assert_true(own && other && own != other);
    test_gemm_free(&caller.gemm);
    rocke_close(caller.library);
}

static void explain_names_the_solution_and_our_kernel_beside_it(void **state) {
    (void)state;
    struct rk_table table = test_table_begin(test_path("explained"), (struct rk_target){rk_arch_find(arch), 304});
    test_table_add(test_path("explained"), &table, shape(16, 64, ""), 1)->vendor = part(SOUND, 5);
    test_table_end(test_path("explained"), &table);
    expect(0, "", "rocke-tune bundle --tables explained --out explained.rocke");
#define EXPLAIN "rocke-tune explain --tables explained.rocke --dtype fp32 --shape "
    expect(0, "hipBLASLt " STAND_IN_BUILD " index=101\nwithout it  tiled", EXPLAIN "16x64x256");
    expect(0, "\"is_vendor\": false", EXPLAIN "16x64x256 --no-vendor --json");
    expect(0, "hipBLASLt, its first choice", EXPLAIN "16x64x256 --shape 20x64x256");
}

/* Of two equal rows of ours, the second folder's alone has the vendor's part. */
static void merging_keeps_the_vendors_part_and_the_report_shows_it_apart(void **state) {
    (void)state;
    for (int searched = 0; searched < 2; searched++) {
        const char *folder = test_path("input%d", searched);
        struct rk_table table = test_table_begin(folder, (struct rk_target){rk_arch_find(arch), 304});
        struct rk_row *row = test_table_add(folder, &table, shape(16, 64, ""), 1);
        row->evidence.peer_us = 6;
        row->vendor = searched ? part(SOUND, 5) : row->vendor;
        test_table_end(folder, &table);
    }
    expect(0, "", "rocke-tune merge input0 input1 --out one && rocke-tune merge input1 input0 --out other");
    expect(0, "\"wins\": true, \"index\": 101", "diff -r one/gfx* other/gfx* && cat one/gfx*/gemm.json");
    expect(0, "0.60&times;</b>over the vendor, geo", "rocke-tune report --tables one --out page.html && cat page.html");
    expect(0, "1.20&times;</b>over the vendor as served", "cat page.html");
}

int main(void) {
    arch = test_archs[0];
    setenv("ROCM_PATH", TEST_BUILD_DIR "/tests/hip-stand-in", 1);
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(without_the_library_ours_runs), /* Before any test loads it. */
        cmocka_unit_test(a_winning_solution_runs),
        cmocka_unit_test(ours_runs_for_another_build_another_kernel_or_a_caller_that_opts_out),
        cmocka_unit_test(no_handle_is_made_unless_memory_is_known_to_be_free),
        cmocka_unit_test(a_solution_that_cannot_run_gives_way_to_the_first_choice_if_that_beat_ours),
        cmocka_unit_test(untuned_problems_go_to_the_first_choice_unless_we_led_nearby),
        cmocka_unit_test(a_lead_on_ragged_rows_keeps_no_aligned_problem_from_the_vendor),
        cmocka_unit_test(threads_keep_their_own_bias),
        cmocka_unit_test(a_split_solution_takes_a_handle_for_each_stream_until_none_is_left),
        cmocka_unit_test(the_stream_of_each_thread_has_its_own_handle),
        cmocka_unit_test(explain_names_the_solution_and_our_kernel_beside_it),
        cmocka_unit_test(merging_keeps_the_vendors_part_and_the_report_shows_it_apart),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
