/* Planted kernels against the quick and the thorough check. They run on the CPU, since they must really run. */
#include "library/tables/folder.h"
#include "tests/support/planted.h"
#include "tests/support/shipping.h"
#include "tuner/measure/measure.h"

#define PADDED "{'m': 9, 'n': 21, 'k': 70, 'lda': 72, 'ldc': 24, 'dtype': '%s'}"

static struct rk_device *device;
static struct rk_measurer *measurer;
static struct rk_problem problem;

static int open_all(void **state) {
    (void)state;
    device = rk_device_open("cpu", NULL, NULL);
    measurer = device ? rk_measurer_open(device, &(struct rk_measure_options){0}, NULL) : NULL;
    return measurer ? 0 : -1;
}

static int close_all(void **state) {
    (void)state;
    rk_measurer_close(measurer);
    rk_device_close(device);
    return 0;
}

static void prepare(struct rk_problem next) {
    rocke_error error;
    problem = next;
    assert_ok(rk_measure_prepare(measurer, &problem, &error), error);
}

enum level { QUICK, THOROUGH };

static struct rk_outcome check(enum level level, enum fault fault) {
    struct rk_candidate candidate = test_planted(&problem, fault);
    struct rk_outcome outcome;
    rocke_error error;
    assert_ok(level == QUICK ? rk_measure_screen(measurer, &candidate, 0, &outcome, &error)
                             : rk_measure_verify(measurer, &candidate, &outcome, &error),
              error);
    return outcome;
}

static void assert_passes(enum level level, enum fault fault) {
    struct rk_outcome outcome = check(level, fault);
    if (outcome.verdict != RK_PASSED)
        test_fail("fault %d: %s", fault, outcome.detail);
    assert_true(outcome.error >= 0 && outcome.error <= 1);
    assert_true(level == THOROUGH || outcome.time_us > 0);
}

static void assert_caught(enum level level, enum fault fault, const char *reason) {
    struct rk_outcome outcome = check(level, fault);
    if (outcome.verdict != RK_WRONG)
        test_fail("fault %d is %s", fault, rk_verdict_names[outcome.verdict]);
    assert_contains(outcome.detail, reason);
    assert_true(outcome.time_us == 0 && outcome.sample_count == 0);
}

/* A right kernel follows each wrong one, which must leave no trace. */
static void the_quick_check_names_each_fault(void **state) {
    (void)state;
    static const struct {
        enum fault fault;
        const char *reason;
    } cases[] = {
        {DOES_NOTHING, "189 of 189 elements miss"},
        {SUMS_HALF_OF_K, "c[0, 0, 0] is"},
        {SKIPS_LAST_ELEMENT, "c[0, 8, 20] is"},
        {SKIPS_LAST_ELEMENT, "; 1 of 189 elements miss"},
        {WRITES_PAST_END, "wrote outside c"},
        {ADDS_PAST_END, "wrote outside c"},
        {WRITES_BEFORE_START, "wrote outside c, at byte -"},
        {WRITES_PADDING, "wrote to the padding of c"},
        {OVERRUNS_WORKSPACE, "wrote outside the workspace, at byte 256 of 256"},
        {CHANGES_INPUT, "changed the input b"},
        {READS_PADDING, "computed from poison"},
        {READS_OUTPUT, "computed from poison"},
        {NEEDS_CLEAN_WORKSPACE, "computed from poison"},
    };
    for (int type = 0; type < 2; type++) {
        prepare(test_problem("gemm", PADDED, type ? "bf16" : "fp32"));
        for (int index = 0; index < RK_COUNT(cases); index++) {
            assert_caught(QUICK, cases[index].fault, cases[index].reason);
            assert_passes(THOROUGH, NO_FAULT);
        }
        assert_passes(QUICK, NO_FAULT);
    }
    assert_caught(QUICK, TRUNCATES_OUTPUT, "elements miss");
}

static void the_thorough_check_finds_what_one_call_hides(void **state) {
    (void)state;
    prepare(test_problem("gemm", PADDED, "fp32"));
    assert_passes(QUICK, CHANGES_ITS_ORDER);
    assert_caught(THOROUGH, CHANGES_ITS_ORDER, "the same inputs gave other bits");
    assert_passes(QUICK, ASSUMES_ALIGNMENT);
    assert_caught(THOROUGH, ASSUMES_ALIGNMENT, "elements miss");

    prepare(test_problem("gemm", "{'m': 9, 'n': 21, 'k': 70, 'align': 4, 'dtype': 'fp32'}"));
    assert_caught(QUICK, ASSUMES_ALIGNMENT, "elements miss");
    assert_passes(THOROUGH, NO_FAULT);
}

static void one_dropped_term_of_half_a_million_fails(void **state) {
    (void)state;
    prepare(test_problem("gemm", "{'m': 2, 'n': 4, 'k': 500000, 'dtype': 'bf16'}"));
    assert_passes(QUICK, DROPS_ONE_TERM);
    assert_caught(THOROUGH, DROPS_ONE_TERM, "on small integers");
    assert_caught(THOROUGH, KEEPS_BF16_PARTIALS, "on small integers");
    prepare(test_problem("gemm", "{'m': 1, 'n': 1, 'k': 500000, 'dtype': 'bf16'}"));
    assert_caught(THOROUGH, DROPS_ONE_TERM, "on small integers");
    assert_passes(THOROUGH, NO_FAULT);
}

static void truncating_sums_pass_and_bf16_partials_fail(void **state) {
    (void)state;
    prepare(test_problem("gemm", "{'m': 8, 'n': 16, 'k': 14336, 'dtype': 'bf16'}"));
    assert_caught(QUICK, KEEPS_BF16_PARTIALS, "elements miss");
    assert_passes(THOROUGH, TRUNCATES);
    prepare(test_problem("gemm", "{'m': 8, 'n': 8, 'k': %d, 'dtype': 'bf16'}", test_is_full() ? 8000000 : 1000000));
    assert_passes(QUICK, TRUNCATES);
    assert_caught(QUICK, SUMS_HALF_OF_K, "elements miss");
}

/* Timing runs a candidate many times over its own output. */
static void an_output_that_is_read_is_restored(void **state) {
    (void)state;
    prepare(test_problem("gemm", "{'m': 9, 'n': 21, 'k': 70, 'ldc': 23, 'beta': 1, 'dtype': 'fp32'}"));
    for (int turn = 0; turn < 2; turn++) {
        assert_passes(QUICK, NO_FAULT);
        assert_passes(THOROUGH, NO_FAULT);
        assert_caught(QUICK, DOES_NOTHING, "elements miss");
        assert_caught(QUICK, WRITES_PADDING, "padding of c");
    }
}

/* The first wrong element's value tells which data a check used. */
static void shipped_kernels_get_fresh_data(void **state) {
    (void)state;
    prepare(test_problem("gemm", PADDED, "fp32"));
    struct rk_candidate kernel = test_planted_general(&problem, SUMS_HALF_OF_K),
                        shipped = {.kind = RK_CANDIDATE_LIBRARY};
    struct rk_table table = {.family = problem.family, .target = device->info.target};
    struct rk_outcome outcomes[4];
    rocke_error error;
    assert_ok(rk_path(shipped.path, &error, "%s", test_path("tables")), error);
    test_table_plant_general(shipped.path, &table, kernel.path);
    test_table_end(shipped.path, &table);
    for (int index = 0; index < RK_COUNT(outcomes); index++) {
        assert_ok(rk_measure_verify(measurer, index < 2 ? &kernel : &shipped, &outcomes[index], &error), error);
        assert_int_equal(outcomes[index].verdict, RK_WRONG);
    }
    assert_int_equal(outcomes[2].source, ROCKE_FALLBACK);
    assert_string_equal(outcomes[0].detail, outcomes[1].detail);
    assert_string_not_equal(outcomes[1].detail, outcomes[2].detail);
    assert_string_not_equal(outcomes[2].detail, outcomes[3].detail);
    rk_table_free(&table);
}

static void a_problem_beyond_memory_is_one_error(void **state) {
    (void)state;
    struct rk_problem huge = test_problem("gemm", "{'m': 4000000, 'n': 4000000, 'k': 8, 'dtype': 'fp32'}");
    rocke_error error;
    assert_false(rk_measure_prepare(measurer, &huge, &error));
    assert_int_equal(error.status, ROCKE_UNAVAILABLE);
    assert_contains(error.message, "gemm 4000000x4000000x8 fp32 rcr is too large");
    prepare(test_problem("gemm", PADDED, "fp32"));
    assert_passes(QUICK, NO_FAULT);
}

static void tables_that_cannot_be_opened_here_say_nothing_of_their_kernel(void **state) {
    (void)state;
    prepare(test_problem("gemm", PADDED, "fp32"));
    struct rk_candidate shipped = {.kind = RK_CANDIDATE_LIBRARY};
    struct rk_table table = {.family = problem.family, .target = device->info.target};
    struct rk_outcome outcome;
    rocke_error error;
    /* Without the general kernel's code, opening fails with the status that too little memory gives. */
    assert_ok(rk_path(shipped.path, &error, "%s", test_path("unopened")), error);
    test_table_end(shipped.path, &table);
    assert_ok(rk_measure_verify(measurer, &shipped, &outcome, &error), error);
    assert_int_equal(outcome.verdict, RK_UNTRIED);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_quick_check_names_each_fault),
        cmocka_unit_test(the_thorough_check_finds_what_one_call_hides),
        cmocka_unit_test(one_dropped_term_of_half_a_million_fails),
        cmocka_unit_test(truncating_sums_pass_and_bf16_partials_fail),
        cmocka_unit_test(an_output_that_is_read_is_restored),
        cmocka_unit_test(shipped_kernels_get_fresh_data),
        cmocka_unit_test(a_problem_beyond_memory_is_one_error),
        cmocka_unit_test(tables_that_cannot_be_opened_here_say_nothing_of_their_kernel),
    };
    return cmocka_run_group_tests(tests, open_all, close_all);
}
