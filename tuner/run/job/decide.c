/* Races a job's leaders with the default, the incumbent and the peer, and puts the winner through the last checks. */
#include "core/base/numbers.h"
#include "tuner/run/job/effort.h"
#include "tuner/run/job/race.h"
#include "tuner/run/session.h"

#include <math.h>
#include <stdlib.h>

enum { MOST_RACERS = 12, HURRIED_ROUNDS = 3, LEAST_ROUNDS = 7, MOST_ROUNDS = 21 };

struct final_race {
    struct device_thread *thread;
    struct candidate_set *set;
    int count; /* The peer follows them. */
    size_t indices[MOST_RACERS];
    struct rk_racer racers[MOST_RACERS];
    struct rk_candidate candidates[MOST_RACERS + 1];
    struct rk_outcome outcomes[MOST_RACERS + 1];
};

double decide_seconds(const struct device_thread *thread) {
    const double screenings = 12; /* A short race and two thorough checks take about as long as these. */
    return isinf(thread->current->deadline) ? 0 : screenings * thread->screen_seconds + 0.05;
}

static bool enter(struct final_race *final, size_t index, rocke_error *error) {
    const struct candidate_set *set = final->set;
    if (index == RK_NO_CANDIDATE || set->items[index].time_us == 0)
        return true;
    for (int at = 0; at < final->count; at++)
        if (final->indices[at] == index)
            return true;
    bool usable;
    if (!trial_load(final->thread, index, &final->candidates[final->count], &usable, error))
        return false;
    enum rk_racer_role role = index == set->incumbent_index ? RK_INCUMBENT
                              : index == set->default_index ? RK_DEFAULT
                                                            : RK_CHALLENGER;
    final->indices[final->count] = index;
    final->racers[final->count] = (struct rk_racer){candidate_config(set, index), &final->outcomes[final->count], role,
                                                    candidate_may_win(set, index)};
    final->count += usable;
    return true;
}

static bool line_up(struct final_race *final, rocke_error *error) {
    const struct candidate_set *set = final->set;
    const struct effort_limits *limits = effort_limits_of(set->setup.query.target.arch);
    size_t leaders[MOST_RACERS];
    int count = candidates_fastest(set, leaders, limits->racers);
    for (int place = 0; place < count; place++) {
        /* The second always races, since one lucky screening would otherwise decide alone. */
        bool is_close = place < 2 || set->items[leaders[place]].time_us < set->best_us * (1 + limits->within);
        if (is_close && !enter(final, leaders[place], error))
            return false;
    }
    bool fine = enter(final, set->default_index, error) && enter(final, set->incumbent_index, error);
    final->candidates[final->count] = (struct rk_candidate){.kind = RK_CANDIDATE_PEER};
    return fine;
}

static struct rk_race plan_race(const struct device_thread *thread) {
    const struct task *task = thread->current;
    double usual = effort_limits_of(task->result->target->arch)->race_seconds;
    double allowed = session_is_stopping(thread->target->session) ? 0 : (task->deadline - rk_seconds()) / 2;
    return (struct rk_race){isinf(allowed) || allowed > 2 * decide_seconds(thread) ? LEAST_ROUNDS : HURRIED_ROUNDS,
                            MOST_ROUNDS, fmax(fmin(usual, allowed), 0)};
}

static bool run_race(struct final_race *final, rocke_error *error) {
    struct device_thread *thread = final->thread;
    bool with_peer = thread->target->session->devices->worker_options.peer;
    final->outcomes[final->count].verdict = RK_DECLINED;
    if (!rk_worker_race(thread->device->worker, final->candidates, final->count + with_peer, plan_race(thread),
                        final->outcomes, error))
        return trial_worker_failed(thread);
    thread->measured += final->count;
    for (int at = 0; at < final->count; at++)
        if (!trial_record(thread, final->indices[at], &final->outcomes[at], RK_STAGE_RACE, error))
            return false;
    return true;
}

/* The fastest of several was partly lucky, and a short race proves little: a longer one of two settles it. */
static bool choose_winner(struct final_race *final, int *winner, rocke_error *error) {
    struct device_thread *thread = final->thread;
    *winner = rk_race_winner(final->racers, final->count);
    const int pair[2] = {rk_race_doubt(final->racers, final->count), rk_race_fastest(final->racers, final->count)};
    struct rk_race race = plan_race(thread);
    if (pair[0] < 0 || race.least_rounds == HURRIED_ROUNDS)
        return true;
    struct rk_candidate candidates[2];
    struct rk_outcome outcomes[2];
    struct rk_racer racers[2];
    for (int side = 0; side < 2; side++) {
        candidates[side] = final->candidates[pair[side]];
        racers[side] = final->racers[pair[side]];
        racers[side].outcome = &outcomes[side];
    }
    if (!rk_worker_race(thread->device->worker, candidates, 2,
                        (struct rk_race){2 * LEAST_ROUNDS + 1, RK_MAX_SAMPLES, race.seconds}, outcomes, error))
        return trial_worker_failed(thread);
    for (int side = 0; side < 2; side++) {
        if (outcomes[side].verdict != RK_PASSED)
            final->outcomes[pair[side]] = outcomes[side];
        if (!trial_record(thread, final->indices[pair[side]], &outcomes[side], RK_STAGE_RACE, error))
            return false;
    }
    int side = rk_race_winner(racers, 2);
    *winner = side < 0 ? -1 : pair[side];
    return true;
}

static void write_decision(const struct final_race *final, int winner, struct rk_result *result) {
    struct device_thread *thread = final->thread;
    const struct session *session = thread->target->session;
    const struct rk_outcome *outcome = &final->outcomes[winner], *peer = &final->outcomes[final->count];
    struct rk_journal_candidate candidate;
    struct rk_journal_record verdict = {
        .kind = RK_JOURNAL_VERDICT,
        .candidate = &candidate,
        .time_us = outcome->time_us,
        .spread = outcome->spread,
        .samples = outcome->sample_count,
        .is_default = final->indices[winner] == final->set->default_index,
        .count = final->set->tried,
        .calls = (double)result->job->entry->calls,
        .decided_ms = session_now_ms(),
        .search = session->search,
        .effort = thread->current->cut_short || thread->current->shortage.status ? 0 : session->effort,
        .conditions = outcome->conditions,
        .disturbed = outcome->disturbed};
    for (int at = 0; at < final->count; at++) {
        const struct rk_outcome *other = &final->outcomes[at];
        if (other->verdict == RK_PASSED && final->indices[at] == final->set->default_index)
            verdict.default_us = other->time_us;
        if (other->verdict == RK_PASSED && at != winner &&
            (!verdict.runner_up_us || other->time_us < verdict.runner_up_us))
            verdict.runner_up_us = other->time_us;
    }
    if (peer->verdict == RK_PASSED) {
        verdict.peer_us = peer->time_us;
        verdict.peer = rk_worker_peer_name(thread->device->worker);
    }
    trial_describe(thread, final->indices[winner], &candidate);
    result->decision = rk_decision_of(&verdict);
    result->unpublished = candidate_object(final->set, final->indices[winner])->ticket;
}

/* The outcome of the race stays, unless a check fails. */
static bool check_winner(struct final_race *final, int winner, struct rk_result *result, rocke_error *error) {
    struct device_thread *thread = final->thread;
    struct rk_outcome outcome;
    if (!rk_worker_verify(thread->device->worker, &final->candidates[winner], &outcome, error))
        return trial_worker_failed(thread);
    if (outcome.verdict == RK_PASSED) {
        write_decision(final, winner, result);
        result->decision.record.error = outcome.error;
        result->decision.record.workspace_bytes = outcome.workspace_bytes;
        if (!check_dispatch(thread, result, &outcome, error))
            return false;
    }
    if (outcome.verdict == RK_PASSED)
        return true;
    final->outcomes[winner] = outcome;
    return trial_record(thread, final->indices[winner], &outcome, RK_STAGE_RACE, error);
}

static bool hold(struct final_race *final, struct rk_result *result, bool *decided, rocke_error *error) {
    int winner = -1;
    if (!line_up(final, error) ||
        (final->count > 0 && !(run_race(final, error) && choose_winner(final, &winner, error))) ||
        (winner >= 0 && !check_winner(final, winner, result, error)))
        return false;
    *decided = winner >= 0 && final->outcomes[winner].verdict == RK_PASSED;
    return true;
}

bool decide(struct device_thread *thread, struct rk_result *result, bool *decided, rocke_error *error) {
    struct final_race *final = calloc(1, sizeof *final);
    if (!final)
        return rk_out_of_memory(error);
    final->thread = thread;
    final->set = &thread->current->candidates;
    *decided = false;
    bool fine = hold(final, result, decided, error);
    free(final);
    return fine;
}
