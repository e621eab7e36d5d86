/* The worker process: what a crash or a hang costs, and what outlives its parent. */
#include "kernels/custom/custom.h"
#include "tests/support/planted.h"
#include "tuner/compile/compile.h"
#include "tuner/measure/worker.h"
#include "tuner/space/space.h"

#include <errno.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#define SMALL "{'m': 5, 'n': 6, 'k': 7, 'dtype': 'fp32'}"

static struct rk_worker *start(const struct rk_problem *problem, double hang_seconds) {
    const struct rk_worker_options options = {
        .device = "cpu", .program = TEST_BUILD_DIR "/bin/rocke-tune", .hang_seconds = hang_seconds};
    rocke_error error;
    struct rk_worker *worker = rk_worker_start(&options, &error);
    assert_ok(worker && rk_worker_prepare(worker, problem, &error), error);
    return worker;
}

static struct rk_outcome screen(struct rk_worker *worker, const struct rk_problem *problem, enum fault fault) {
    struct rk_candidate candidate = test_planted_general(problem, fault);
    struct rk_outcome outcome;
    rocke_error error;
    assert_ok(rk_worker_screen(worker, &candidate, 0, &outcome, &error), error);
    return outcome;
}

static void assert_no_children(void) {
    assert_true(waitpid(-1, NULL, WNOHANG) < 0 && errno == ECHILD);
}

static void a_crash_or_a_hang_costs_only_its_candidate(void **state) {
    (void)state;
    struct rk_problem problem = test_problem("gemm", SMALL);
    struct rk_worker *worker = start(&problem, 2);
    struct rk_outcome outcome = screen(worker, &problem, CRASHES);
    assert_int_equal(outcome.verdict, RK_CRASHED);
    assert_true(outcome.detail[0]);
    assert_int_equal(screen(worker, &problem, TRUNCATES).verdict, RK_PASSED);
    outcome = screen(worker, &problem, HANGS);
    assert_int_equal(outcome.verdict, RK_HUNG);
    assert_contains(outcome.detail, "no answer in 2 s");
    assert_int_equal(screen(worker, &problem, SUMS_HALF_OF_K).verdict, RK_WRONG);
    assert_true(screen(worker, &problem, TRUNCATES).time_us > 0);
    struct rk_effort effort = rk_worker_effort(worker);
    assert_true(effort.respawns == 4 && effort.seconds[RK_PHASE_CHECK] > 0 && effort.seconds[RK_PHASE_SCREEN] > 0);
    rk_worker_stop(worker);
    assert_no_children();
}

static void a_race_goes_on_without_those_that_fail(void **state) {
    (void)state;
    struct rk_problem problem = test_problem("gemm", SMALL);
    struct rk_worker *worker = start(&problem, 0);
    struct rk_candidate racers[] = {
        test_planted_general(&problem, TRUNCATES), test_planted_general(&problem, CRASHES_LATER),
        test_planted_general(&problem, TRUNCATES), test_planted_general(&problem, TRUNCATES)};
    snprintf(racers[2].path, sizeof racers[2].path, "%s", test_write("damaged.so", "no code object"));
    struct rk_outcome outcomes[RK_COUNT(racers)];
    rocke_error error;
    assert_ok(rk_worker_race(worker, racers, RK_COUNT(racers), (struct rk_race){3, 3, 0}, outcomes, &error), error);
    static const enum rk_verdict verdicts[] = {RK_PASSED, RK_CRASHED, RK_DECLINED, RK_PASSED};
    for (int index = 0; index < RK_COUNT(racers); index++) {
        assert_int_equal(outcomes[index].verdict, verdicts[index]);
        assert_int_equal(outcomes[index].sample_count, verdicts[index] == RK_PASSED ? 3 : 0);
    }
    rk_worker_stop(worker);
}

static void *start_small(void *problem) {
    return start(problem, 0);
}

static void a_worker_outlives_the_thread_that_started_it(void **state) {
    (void)state;
    struct rk_problem problem = test_problem("gemm", SMALL);
    pthread_t thread;
    void *worker;
    assert_int_equal(pthread_create(&thread, NULL, start_small, &problem), 0);
    assert_int_equal(pthread_join(thread, &worker), 0);
    assert_int_equal(screen(worker, &problem, TRUNCATES).verdict, RK_PASSED);
    assert_int_equal(rk_worker_effort(worker).respawns, 0);
    rk_worker_stop(worker);
}

static void a_hung_worker_dies_with_its_killed_parent(void **state) {
    (void)state;
    struct rk_problem problem = test_problem("gemm", SMALL);
    struct rk_candidate fine = test_planted_general(&problem, TRUNCATES), hangs = test_planted_general(&problem, HANGS);
    assert_int_equal(prctl(PR_SET_CHILD_SUBREAPER, 1), 0); /* The orphan becomes ours to wait for. */
    pid_t parent = fork();
    if (parent == 0) {
        struct rk_worker *worker = start(&problem, 300);
        struct rk_outcome outcome;
        rk_worker_verify(worker, &fine, &outcome, NULL);
        signal(SIGALRM, SIG_DFL);
        ualarm(300000, 0);
        rk_worker_verify(worker, &hangs, &outcome, NULL);
        _exit(0);
    }
    int status;
    assert_int_equal(waitpid(parent, &status, 0), parent);
    assert_true(WIFSIGNALED(status) && WTERMSIG(status) == SIGALRM);
    pid_t orphan = 0;
    for (double deadline = rk_seconds() + 30; orphan == 0 && rk_seconds() < deadline; usleep(5000))
        orphan = waitpid(-1, NULL, WNOHANG);
    assert_true(orphan > 0);
    assert_no_children();
}

static void a_users_family_crosses_to_the_worker(void **state) {
    (void)state;
    rocke_error error;
    struct rk_problem problem = {.family = rk_family_open(TEST_SOURCE_DIR "/examples/own-kernel/filter.json", &error)};
    assert_ok(problem.family && rk_problem_parse_shape(&problem, "24x72", &error) &&
                  rk_problem_complete(&problem, &error),
              error);
    struct rk_worker *worker = start(&problem, 0);
    const struct rk_target *target = &rk_worker_info(worker, &error)->device.target;
    struct rk_space *space = rk_space_open(problem.family, &error);
    struct rk_candidate candidate = {.kind = RK_CANDIDATE_KERNEL};
    struct rk_object object;
    struct rk_outcome outcome;
    assert_ok(space && rk_space_default(space, &problem, target, &candidate.config, &error) &&
                  rk_compile(&problem, &candidate.config, target->arch, &object, &error),
              error);
    memcpy(candidate.path, object.path, sizeof candidate.path);
    assert_ok(rk_worker_screen(worker, &candidate, 0, &outcome, &error), error);
    assert_int_equal(outcome.verdict, RK_PASSED);
    assert_ok(rk_worker_verify(worker, &candidate, &outcome, &error), error);
    assert_int_equal(outcome.verdict, RK_PASSED);

    /* The same code object, on a problem that it was not compiled for. */
    problem.value[rk_field_find(problem.family->fields, problem.family->field_count, "radius")] = 3;
    assert_ok(rk_worker_prepare(worker, &problem, &error) && rk_worker_screen(worker, &candidate, 0, &outcome, &error),
              error);
    assert_int_equal(outcome.verdict, RK_WRONG);
    assert_contains(outcome.detail, "out[0, 0, 0]");
    rk_space_close(space);
    rk_worker_stop(worker);
}

static void a_missing_device_is_an_error(void **state) {
    (void)state;
    const struct rk_worker_options options = {.device = "hip:99", .program = TEST_BUILD_DIR "/bin/rocke-tune"};
    rocke_error error;
    struct rk_worker *worker = rk_worker_start(&options, &error);
    assert_ok(worker, error);
    assert_null(rk_worker_info(worker, &error));
    assert_int_equal(error.status, ROCKE_UNAVAILABLE);
    assert_contains(error.message, "hip:99");
    rk_worker_stop(worker);
    assert_no_children();
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_crash_or_a_hang_costs_only_its_candidate),
        cmocka_unit_test(a_race_goes_on_without_those_that_fail),
        cmocka_unit_test(a_worker_outlives_the_thread_that_started_it),
        cmocka_unit_test(a_hung_worker_dies_with_its_killed_parent),
        cmocka_unit_test(a_users_family_crosses_to_the_worker),
        cmocka_unit_test(a_missing_device_is_an_error),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
