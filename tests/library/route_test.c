/* Which problems go to the vendor's first choice, going by the rows nearby. Nothing is compiled or launched. */
#include "kernels/gemm/gemm.h"
#include "library/dispatch/dispatch.h"
#include "tests/support/plans.h"
#include "tests/support/shipping.h"
#include "tuner/plan/base.h"
#include "tuner/space/space.h"

static struct rk_target target;

/* A row on which our kernel took `our_us`, and the first choice `lead` times that; with 0, it failed the check. */
struct tuned {
    const char *members;
    double lead;
    bool is_unsearched, has_no_time;
};

static const double our_us = 1000;

static struct rk_problem problem_of(const char *members) {
    return test_problem("gemm", "{%s}", members);
}

static rocke_library *open_with(const struct tuned *tuned, int count, bool has_base) {
    static int serial;
    const char *folder = test_path("%d", serial++);
    rocke_error error;
    struct rk_table table = {.family = &rk_gemm, .target = target};
    struct rk_space *space = rk_space_open(&rk_gemm, &error);
    assert_ok(space && (!has_base || rk_base_list(&rk_gemm, &target, NULL, &table.base, &error)), error);
    for (const struct tuned *each = tuned; each < tuned + count; each++) {
        struct rk_row *row = rk_array_add(&table.rows);
        row->problem = problem_of(each->members);
        assert_ok(rk_space_default(space, &row->problem, &target, &row->config, &error), error);
        row->evidence.time_us = each->has_no_time ? 0 : our_us;
        row->evidence.peer_us = each->lead * our_us;
        if (!each->is_unsearched)
            row->vendor = (struct rk_vendor_row){{"hipBLASLt", "1.2.1"}, .first_us = each->lead * our_us};
    }
    rk_space_close(space);
    test_table_end(folder, &table);
    return test_open_target(folder, target, NULL);
}

static void expect_route(struct tuned tuned, bool has_base, const char *members, bool is_vendor) {
    for (const char *const *arch = test_archs; *arch; arch++) {
        target = (struct rk_target){rk_arch_find(*arch), 304};
        rocke_library *library = open_with(&tuned, tuned.members != NULL, has_base);
        if ((test_plan(library, problem_of(members)).vendor != NULL) != is_vendor)
            test_fail("on %s, with a lead of %g, %s goes to %s", *arch, tuned.lead, members,
                      is_vendor ? "our kernel" : "the vendor");
        rocke_close(library);
    }
}

#define LAYER "'n': 4096, 'k': 4096, 'dtype': 'bf16', "

static void base_kernels_alone_leave_to_the_vendor_what_may_go_unchecked(void **state) {
    (void)state;
    const struct tuned none = {0};
#define SIZES "'m': 64, 'n': 4096, 'k': 4096, "
    expect_route(none, true, SIZES "'dtype': 'fp16', 'bias': 1", true);
    expect_route(none, true, SIZES "'dtype': 'fp8', 'scale_a': 'row', 'scale_b': 'row'", true);
    expect_route(none, true, SIZES "'dtype': 'fp8', 'scale_a': 'row', 'scale_b': 'tensor'", false);
    expect_route(none, true, SIZES "'dtype': 'int8'", false);
    expect_route(none, true, SIZES "'dtype': 'fp32', 'activation': 'gelu'", false);
}

static void a_base_kernel_needs_a_wider_lead_than_a_tuned_one(void **state) {
    (void)state;
    const char *other_variant = LAYER "'m': 2048, 'layout': 'crr'";
    expect_route((struct tuned){LAYER "'m': 2048", .lead = 1.3}, false, LAYER "'m': 2040", false);
    expect_route((struct tuned){LAYER "'m': 2048", .lead = 1.3}, true, other_variant, true);
    expect_route((struct tuned){LAYER "'m': 2048", .lead = 3}, true, other_variant, false);
    expect_route((struct tuned){LAYER "'m': 1", .lead = 1.3}, true, LAYER "'m': 128", true);
}

static void a_far_neighbour_needs_a_wider_lead(void **state) {
    (void)state;
    const char *far = "'m': 2048, 'n': 16384, 'k': 16384, 'dtype': 'bf16'";
    expect_route((struct tuned){LAYER "'m': 2048", .lead = 1.4}, false, far, true);
    expect_route((struct tuned){LAYER "'m': 2048", .lead = 3}, false, far, false);
}

/* The libraries are slow on rows that are not aligned, and fast on the others. */
static void a_lead_on_unaligned_rows_says_nothing_of_aligned_ones(void **state) {
    (void)state;
    const struct tuned odd_a = {LAYER "'m': 2048, 'lda': 4097", .lead = 5};
    const struct tuned odd_c = {LAYER "'m': 2048, 'ldc': 4097", .lead = 5};
    expect_route(odd_a, false, LAYER "'m': 2040, 'lda': 4097", false);
    expect_route(odd_a, false, LAYER "'m': 2040", true);
    expect_route(odd_c, false, LAYER "'m': 2040, 'ldc': 4097", false);
    expect_route(odd_c, false, LAYER "'m': 2040", true);
}

static void a_row_that_lost_to_the_peer_goes_to_the_first_choice(void **state) {
    (void)state;
    const char *shape = LAYER "'m': 2048";
    expect_route((struct tuned){shape, 0.8, .is_unsearched = true}, false, shape, true);
    expect_route((struct tuned){shape, 0.995, .is_unsearched = true}, false, shape, false);
}

static void a_failed_first_choice_stays_out_after_a_rebuild_drops_our_time(void **state) {
    (void)state;
    expect_route((struct tuned){LAYER "'m': 2048", 0, .has_no_time = true}, false, LAYER "'m': 2040", false);
}

static void the_vendors_calls_are_bounded_as_the_plan_cache_is(void **state) {
    (void)state;
    enum { MOST = 65536 };
    rocke_library *library = open_with(NULL, 0, true);
    for (int m = 1; m <= MOST + 1; m++) {
        const struct rk_problem problem = {&rk_gemm,
                                           {[GEMM_M] = m, [GEMM_N] = 8, [GEMM_K] = 8, [GEMM_DTYPE] = ROCKE_BF16}};
        assert_int_equal(test_plan(library, problem).vendor != NULL, m <= MOST);
    }
    rocke_close(library);
}

static void a_follower_keeps_the_solution_of_the_row_that_it_replaces(void **state) {
    (void)state;
    const struct rk_row searched = {.evidence.time_us = 10,
                                    .vendor = {{"hipBLASLt", "1.2.1"}, {.index = 7}, .time_us = 8, .first_us = 12}};
    struct rk_row follower = {.evidence.time_us = 11, .vendor = {{"hipBLASLt", "1.2.1"}, .first_us = 12}};
    struct rk_row upgraded = {.evidence.time_us = 11, .vendor = {{"hipBLASLt", "1.3.0"}, .first_us = 12}};
    rk_row_inherit_vendor(&follower, &searched);
    rk_row_inherit_vendor(&upgraded, &searched);
    assert_true(follower.vendor.solution.index == 7 && follower.vendor.wins && !upgraded.vendor.time_us);
}

int main(void) {
    target = (struct rk_target){rk_arch_find(test_archs[0]), 304};
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(base_kernels_alone_leave_to_the_vendor_what_may_go_unchecked),
        cmocka_unit_test(a_base_kernel_needs_a_wider_lead_than_a_tuned_one),
        cmocka_unit_test(a_far_neighbour_needs_a_wider_lead),
        cmocka_unit_test(a_lead_on_unaligned_rows_says_nothing_of_aligned_ones),
        cmocka_unit_test(a_row_that_lost_to_the_peer_goes_to_the_first_choice),
        cmocka_unit_test(a_failed_first_choice_stays_out_after_a_rebuild_drops_our_time),
        cmocka_unit_test(the_vendors_calls_are_bounded_as_the_plan_cache_is),
        cmocka_unit_test(a_follower_keeps_the_solution_of_the_row_that_it_replaces),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
