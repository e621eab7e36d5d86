/* Puts data, checks and timing together, and tells a candidate's failures from the measurer's own. */
#include "tuner/measure/measure.h"

#include "core/base/numbers.h"
#include "tuner/measure/timing.h"
#include "tuner/measure/verify.h"

#include <stdlib.h>

struct rk_measurer {
    struct rk_harness harness;
    struct rk_data data;
    struct rk_libraries libraries;
    struct rk_timer timer;
    uint32_t peers_checked; /* A bit for each of the peer's choices that has passed on this problem. */
};

struct rk_measurer *rk_measurer_open(struct rk_device *device, const struct rk_measure_options *options,
                                     rocke_error *error) {
    struct rk_measurer *measurer = rk_allocate(sizeof *measurer, error);
    if (!measurer)
        return NULL;
    measurer->data.harness = &measurer->harness;
    measurer->timer.data = &measurer->data;
    if (rk_harness_open(&measurer->harness, device, options, error))
        return measurer;
    rk_measurer_close(measurer);
    return NULL;
}

void rk_measurer_close(struct rk_measurer *measurer) {
    if (!measurer)
        return;
    rk_data_free(&measurer->data);
    rk_monitor_close(measurer->timer.monitor);
    rk_arena_release(&measurer->harness, &measurer->libraries.scales);
    rk_libraries_close(&measurer->libraries);
    rk_harness_close(&measurer->harness);
    free(measurer);
}

const char *rk_measure_peer_name(const struct rk_measurer *measurer) {
    return measurer->libraries.peer ? measurer->libraries.peer->name : "";
}

struct rk_effort rk_measure_effort(const struct rk_measurer *measurer) {
    return measurer->harness.effort;
}

/* Ends a call, passing its result through. */
static bool leave(struct rk_measurer *measurer, bool result) {
    rk_harness_enter(&measurer->harness, RK_PHASE_COUNT);
    return result;
}

bool rk_measure_prepare(struct rk_measurer *measurer, const struct rk_problem *problem, rocke_error *error) {
    struct rk_harness *harness = &measurer->harness;
    const double slowest_flops = harness->on_cpu ? 2e8 : 1e11, slowest_bytes = harness->on_cpu ? 5e7 : 1e8;
    rk_harness_enter(harness, RK_PHASE_PREPARE);
    harness->call_seconds = problem->family->flops(problem) / slowest_flops + rk_problem_bytes(problem) / slowest_bytes;
    measurer->peers_checked = 0;
    rk_libraries_forget_problem(&measurer->libraries);
    return leave(measurer, rk_data_prepare(&measurer->data, problem, error));
}

static bool begin(struct rk_measurer *measurer, enum rk_phase phase, rocke_error *error) {
    if (!measurer->data.problem.family)
        return rk_fail(error, ROCKE_BAD_INPUT, "no problem is prepared for measuring");
    rk_harness_enter(&measurer->harness, phase);
    rk_harness_trim(&measurer->harness);
    return true;
}

static bool load(struct rk_measurer *measurer, struct rk_runner *runner, rocke_error *cause) {
    *runner->outcome = (struct rk_outcome){.conditions = rk_monitor_read(NULL)};
    runner->data = &measurer->data;
    rk_harness_announce(&measurer->harness, runner->index);
    return rk_runner_load(runner, &measurer->libraries, cause);
}

/* For a candidate that could not be loaded or launched. ROCKE_UNAVAILABLE means that the machine is at fault, except
 * from a peer that lacks the problem or from tables that have no kernel for it. */
static enum rk_verdict refusal_of(const struct rk_runner *runner, const rocke_error *cause) {
    bool is_refused = rk_is_vendors(runner->candidate) || runner->has_no_plan;
    return !is_refused && cause->status >= ROCKE_UNAVAILABLE ? RK_UNTRIED : RK_DECLINED;
}

/* Call it after a step has failed. If the runner caused that, it gets a verdict; if not, this returns the error. */
static bool blame(struct rk_measurer *measurer, const struct rk_runner *runner, const rocke_error *cause,
                  rocke_error *error) {
    struct rk_outcome *outcome = runner->outcome;
    /* It may have written anywhere, or stopped half-way. */
    rk_data_discard(&measurer->data);
    if (measurer->harness.candidate == RK_OWN_WORK)
        return rk_fail(error, cause->status == ROCKE_REJECTED ? ROCKE_BAD_INPUT : cause->status, "%s", cause->message);
    /* A launch that was merely refused leaves the device usable. */
    bool usable = cause->status != ROCKE_DEVICE_FAULT && rk_harness_wait(&measurer->harness, NULL);
    if (outcome->verdict == RK_PASSED)
        rk_outcome_fail(outcome, usable ? refusal_of(runner, cause) : RK_FAULTED, "%s", cause->message);
    return true;
}

/* For a candidate that did not load. It has touched no data, so they are kept. */
static bool decline(const struct rk_runner *runner, const rocke_error *cause) {
    rk_outcome_fail(runner->outcome, refusal_of(runner, cause), "%s", cause->message);
    return true;
}

static bool screen(struct rk_measurer *measurer, struct rk_runner *runner, double cutoff_us, rocke_error *cause) {
    bool passed = rk_verify_quickly(runner, cause);
    rk_harness_enter(&measurer->harness, RK_PHASE_SCREEN);
    return passed && rk_time_screen(&measurer->timer, runner, cutoff_us, cause);
}

static bool verify(struct rk_runner *runner, rocke_error *cause) {
    if (runner->candidate->kind == RK_CANDIDATE_LIBRARY)
        rk_data_reseed(runner->data, RK_NORMAL_DATA);
    /* A peer promises neither repeatable bits nor sums in fp32. */
    return runner->peer ? rk_verify_quickly(runner, cause) : rk_verify_thoroughly(runner, cause);
}

static bool measure_one(struct rk_measurer *measurer, struct rk_runner runner, enum rk_phase phase, double cutoff_us,
                        rocke_error *error) {
    rocke_error cause = {0};
    if (!begin(measurer, phase, error))
        return false;
    if (!load(measurer, &runner, &cause))
        return leave(measurer, decline(&runner, &cause));
    bool passed = phase == RK_PHASE_VERIFY ? verify(&runner, &cause) : screen(measurer, &runner, cutoff_us, &cause);
    return leave(measurer, passed || blame(measurer, &runner, &cause, error));
}

bool rk_measure_screen(struct rk_measurer *measurer, const struct rk_candidate *candidate, double cutoff_us,
                       struct rk_outcome *outcome, rocke_error *error) {
    return measure_one(measurer, (struct rk_runner){candidate, .outcome = outcome}, RK_PHASE_CHECK, cutoff_us, error);
}

bool rk_measure_verify(struct rk_measurer *measurer, const struct rk_candidate *candidate, struct rk_outcome *outcome,
                       rocke_error *error) {
    return measure_one(measurer, (struct rk_runner){candidate, .outcome = outcome}, RK_PHASE_VERIFY, 0, error);
}

bool rk_measure_list(struct rk_measurer *measurer, enum rk_listing listing, const struct rk_solution *leader,
                     rk_offers *offers, struct rk_outcome *outcome, rocke_error *error) {
    rocke_error cause = {0};
    if (!begin(measurer, RK_PHASE_PEER, error))
        return false;
    *outcome = (struct rk_outcome){0};
    rk_harness_announce(&measurer->harness, 0);
    if (rk_libraries_describe(&measurer->libraries, &measurer->data, outcome, &cause))
        return leave(measurer, rk_vendor_list(measurer->libraries.gemm, listing, leader, offers, error));
    rk_outcome_fail(outcome, RK_DECLINED, "%s", cause.message);
    return leave(measurer, true);
}

/* Loads a racer, and checks it if it is a peer. Its verdict then says whether it can race. */
static bool enter_racer(struct rk_measurer *measurer, struct rk_runner *runner, rocke_error *error) {
    rocke_error cause = {0};
    if (!load(measurer, runner, &cause))
        return decline(runner, &cause);
    uint32_t bit = UINT32_C(1) << runner->candidate->peer_choice % RK_MAX_PEER_CHOICES;
    if (!runner->peer || runner->candidate->checked || measurer->peers_checked & bit)
        return true;
    rk_harness_enter(&measurer->harness, RK_PHASE_PEER);
    bool passed = rk_verify_quickly(runner, &cause);
    rk_harness_enter(&measurer->harness, RK_PHASE_RACE);
    measurer->peers_checked |= passed ? bit : 0;
    return passed || blame(measurer, runner, &cause, error);
}

bool rk_measure_race(struct rk_measurer *measurer, const struct rk_candidate *candidates, int count,
                     struct rk_race race, struct rk_outcome *outcomes, rocke_error *error) {
    struct rk_runner runners[RK_MAX_RACERS], *field[RK_MAX_RACERS];
    if (count > RK_MAX_RACERS)
        return rk_fail(error, ROCKE_BAD_INPUT, "a race has %d candidates at most", RK_MAX_RACERS);
    if (!begin(measurer, RK_PHASE_RACE, error))
        return false;
    for (int index = 0; index < count; index++) {
        outcomes[index] = (struct rk_outcome){0};
        runners[index] =
            (struct rk_runner){.candidate = &candidates[index], .outcome = &outcomes[index], .index = index};
    }
    for (int index = 0; index < count; index++) {
        bool entered = enter_racer(measurer, &runners[index], error);
        if (!entered || outcomes[index].verdict == RK_FAULTED)
            return leave(measurer, entered);
    }
    for (;;) {
        int size = 0;
        for (int index = 0; index < count; index++)
            if (outcomes[index].verdict == RK_PASSED)
                field[size++] = &runners[index];
        rocke_error cause = {0};
        if (size == 0)
            return leave(measurer, true);
        rk_harness_announce(&measurer->harness, field[0]->index);
        if (rk_time_race(&measurer->timer, field, size, race, &cause))
            return leave(measurer, true);
        struct rk_runner *culprit = &runners[rk_max(measurer->harness.candidate, 0)];
        bool blamed = blame(measurer, culprit, &cause, error);
        if (!blamed || culprit->outcome->verdict == RK_FAULTED)
            return leave(measurer, blamed);
    }
}
