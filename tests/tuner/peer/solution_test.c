/* The vendor's solutions under our check. The CPU is the device, with hipBLASLt's stand-in as its library. */
#include "tests/support/testing.h"
#include "tests/tuner/peer/hipblaslt.h"
#include "tuner/measure/measure.h"
#include "tuner/peer/peer.h"

#include <stdlib.h>

/* The linker sends the calls of rk_peer_open here. */
struct rk_peer *__wrap_rk_peer_open(const struct rk_device *device, rocke_error *error);
struct rk_peer *__wrap_rk_peer_open(const struct rk_device *device, rocke_error *error) {
    (void)device;
    setenv("ROCM_PATH", STAND_IN_ROCM, 1);
    return rk_blas_lt_open(RK_AMD, error);
}

static struct rk_device *device;
static struct rk_measurer *measurer;

static int open_measurer(void **state) {
    (void)state;
    device = rk_device_open("cpu", NULL, NULL);
    return !device || !(measurer = rk_measurer_open(device, &(struct rk_measure_options){0}, NULL));
}

static int close_measurer(void **state) {
    (void)state;
    rk_measurer_close(measurer);
    rk_device_close(device);
    return 0;
}

static void prepare(int m) {
    rocke_error error;
    struct rk_problem problem = test_problem("gemm", "{'m': %d, 'n': 24, 'k': 512, 'dtype': 'fp32', 'bias': 1}", m);
    assert_ok(rk_measure_prepare(measurer, &problem, &error), error);
}

static struct rk_outcome verify(struct rk_solution solution) {
    struct rk_outcome outcome;
    rocke_error error;
    const struct rk_candidate candidate = {RK_CANDIDATE_SOLUTION, .solution = solution};
    assert_ok(rk_measure_verify(measurer, &candidate, &outcome, &error), error);
    return outcome;
}

static void a_solution_gets_the_check_of_our_own_kernels(void **state) {
    (void)state;
    prepare(20);
    struct rk_outcome outcome = verify((struct rk_solution){SOUND, .split_k = 2});
    assert_true(outcome.verdict == RK_PASSED && outcome.workspace_bytes == 2 * STAND_IN_WORKSPACE);
    assert_string_equal(outcome.vendor_build.build, STAND_IN_BUILD);
    assert_contains(outcome.solution_name, "Cijk_MT101x16x32");
    assert_contains(outcome.solution_name, "00#");
    assert_int_equal(verify((struct rk_solution){.index = INEXACT}).verdict, RK_WRONG);
    outcome = verify((struct rk_solution){.index = NOT_REPEATABLE});
    assert_int_equal(outcome.verdict, RK_WRONG);
    assert_contains(outcome.detail, "other bits");
    assert_int_equal(verify((struct rk_solution){.index = FEW_ROWS_ONLY}).verdict, RK_DECLINED);
    assert_int_equal(verify((struct rk_solution){.index = SOLUTIONS_END}).verdict, RK_DECLINED);
    prepare(STAND_IN_FEW_ROWS);
    assert_int_equal(verify((struct rk_solution){.index = FEW_ROWS_ONLY}).verdict, RK_PASSED);
}

static void expect_listing(enum rk_listing listing, const char *expected) {
    struct rk_outcome outcome;
    rk_offers offers = {0};
    struct rk_text text = {0};
    rocke_error error;
    assert_ok(rk_measure_list(measurer, listing, &(struct rk_solution){.index = SOUND}, &offers, &outcome, &error),
              error);
    for (size_t index = 0; index < offers.count; index++) {
        const struct rk_solution *solution = &offers.items[index].solution;
        rk_text_printf(&text, listing == RK_VARIANTS ? "%d/%d/%d " : "%d ", solution->index, solution->split_k,
                       solution->wgm);
    }
    assert_string_equal(rk_text_string(&text), expected);
    rk_text_free(&text);
    free(offers.items);
}

static void the_listings_cover_what_can_run_the_problem(void **state) {
    (void)state;
    prepare(20);
    expect_listing(RK_FIRST_CHOICE, "101 ");
    expect_listing(RK_SUGGESTIONS, "101 102 ");
    expect_listing(RK_KERNELS, "100 101 102 103 104 106 ");
    expect_listing(RK_VARIANTS, "101/1/0 101/2/0 101/3/0 101/4/0 101/0/1 101/0/2 101/0/4 101/0/8 101/0/16 101/0/32 ");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_solution_gets_the_check_of_our_own_kernels),
        cmocka_unit_test(the_listings_cover_what_can_run_the_problem),
    };
    return cmocka_run_group_tests(tests, open_measurer, close_measurer);
}
