/* Races a job's leaders with the default, the incumbent and the peer, and puts the winner through the last checks. */
#include "core/base/numbers.h"
#include "tuner/run/job/effort.h"
#include "tuner/run/job/race.h"
#include "tuner/run/session.h"

#include <math.h>
#include <stdlib.h>

enum { MOST_RACERS = 12, HURRIED_ROUNDS = 3, LEAST_ROUNDS = 7, MOST_ROUNDS = 21 };

struct contest {
    struct lane *lane;
    struct rk_study *study;
    int count; /* The peer follows them. */
    size_t indices[MOST_RACERS];
    struct rk_racer racers[MOST_RACERS];
    struct rk_candidate candidates[MOST_RACERS + 1];
    struct rk_outcome outcomes[MOST_RACERS + 1];
};

double decide_seconds(const struct lane *lane) {
    const double screenings = 12; /* A short race and two thorough checks take about as long as these. */
    return isinf(lane->current->deadline) ? 0 : screenings * lane->screen_seconds + 0.05;
}

static bool enter(struct contest *contest, size_t index, rocke_error *error) {
    const struct rk_study *study = contest->study;
    if (index == RK_NO_CANDIDATE || study->candidates[index].time_us == 0)
        return true;
    for (int at = 0; at < contest->count; at++)
        if (contest->indices[at] == index)
            return true;
    bool usable;
    if (!trial_load(contest->lane, index, &contest->candidates[contest->count], &usable, error))
        return false;
    enum rk_standing standing = index == study->incumbent_index ? RK_INCUMBENT
                                : index == study->default_index ? RK_DEFAULT
                                                                : RK_CHALLENGER;
    contest->indices[contest->count] = index;
    contest->racers[contest->count] = (struct rk_racer){
        rk_study_config(study, index), &contest->outcomes[contest->count], standing, rk_study_may_win(study, index)};
    contest->count += usable;
    return true;
}

static bool line_up(struct contest *contest, rocke_error *error) {
    const struct rk_study *study = contest->study;
    const struct rk_habit *habit = rk_habit_of(study->setup.query.target.arch);
    size_t leaders[MOST_RACERS];
    int count = rk_study_leaders(study, leaders, habit->racers);
    for (int place = 0; place < count; place++) {
        /* The second always races, since one lucky screening would otherwise decide alone. */
        bool is_close = place < 2 || study->candidates[leaders[place]].time_us < study->best_us * (1 + habit->within);
        if (is_close && !enter(contest, leaders[place], error))
            return false;
    }
    bool fine = enter(contest, study->default_index, error) && enter(contest, study->incumbent_index, error);
    contest->candidates[contest->count] = (struct rk_candidate){.kind = RK_CANDIDATE_PEER};
    return fine;
}

static struct rk_race plan_race(const struct lane *lane) {
    const struct task *task = lane->current;
    double usual = rk_habit_of(task->result->target->arch)->race_seconds;
    double allowed = session_is_stopping(lane->site->session) ? 0 : (task->deadline - rk_seconds()) / 2;
    return (struct rk_race){isinf(allowed) || allowed > 2 * decide_seconds(lane) ? LEAST_ROUNDS : HURRIED_ROUNDS,
                            MOST_ROUNDS, fmax(fmin(usual, allowed), 0)};
}

static bool run_race(struct contest *contest, rocke_error *error) {
    struct lane *lane = contest->lane;
    bool with_peer = lane->site->session->crew->worker_options.peer;
    contest->outcomes[contest->count].verdict = RK_DECLINED;
    if (!rk_worker_race(lane->member->worker, contest->candidates, contest->count + with_peer, plan_race(lane),
                        contest->outcomes, error))
        return trial_worker_failed(lane);
    lane->measured += contest->count;
    for (int at = 0; at < contest->count; at++)
        if (!trial_record(lane, contest->indices[at], &contest->outcomes[at], RK_STAGE_RACE, error))
            return false;
    return true;
}

/* The fastest of several was partly lucky, and a short race proves little: a longer one of two settles it. */
static bool choose_winner(struct contest *contest, int *winner, rocke_error *error) {
    struct lane *lane = contest->lane;
    *winner = rk_race_winner(contest->racers, contest->count);
    const int pair[2] = {rk_race_doubt(contest->racers, contest->count),
                         rk_race_fastest(contest->racers, contest->count)};
    struct rk_race race = plan_race(lane);
    if (pair[0] < 0 || race.least_rounds == HURRIED_ROUNDS)
        return true;
    struct rk_candidate candidates[2];
    struct rk_outcome outcomes[2];
    struct rk_racer racers[2];
    for (int side = 0; side < 2; side++) {
        candidates[side] = contest->candidates[pair[side]];
        racers[side] = contest->racers[pair[side]];
        racers[side].outcome = &outcomes[side];
    }
    if (!rk_worker_race(lane->member->worker, candidates, 2,
                        (struct rk_race){2 * LEAST_ROUNDS + 1, RK_MAX_SAMPLES, race.seconds}, outcomes, error))
        return trial_worker_failed(lane);
    for (int side = 0; side < 2; side++) {
        if (outcomes[side].verdict != RK_PASSED)
            contest->outcomes[pair[side]] = outcomes[side];
        if (!trial_record(lane, contest->indices[pair[side]], &outcomes[side], RK_STAGE_RACE, error))
            return false;
    }
    int side = rk_race_winner(racers, 2);
    *winner = side < 0 ? -1 : pair[side];
    return true;
}

static void write_decision(const struct contest *contest, int winner, struct rk_result *result) {
    struct lane *lane = contest->lane;
    const struct session *session = lane->site->session;
    const struct rk_outcome *outcome = &contest->outcomes[winner], *peer = &contest->outcomes[contest->count];
    struct rk_journal_candidate candidate;
    struct rk_journal_record verdict = {
        .kind = RK_JOURNAL_VERDICT,
        .candidate = &candidate,
        .time_us = outcome->time_us,
        .spread = outcome->spread,
        .samples = outcome->sample_count,
        .is_default = contest->indices[winner] == contest->study->default_index,
        .count = contest->study->tried,
        .calls = (double)result->job->entry->calls,
        .decided_ms = session_now_ms(),
        .search = session->search,
        .effort = lane->current->cut_short || lane->current->shortage.status ? 0 : session->effort,
        .conditions = outcome->conditions,
        .disturbed = outcome->disturbed};
    for (int at = 0; at < contest->count; at++) {
        const struct rk_outcome *other = &contest->outcomes[at];
        if (other->verdict == RK_PASSED && contest->indices[at] == contest->study->default_index)
            verdict.default_us = other->time_us;
        if (other->verdict == RK_PASSED && at != winner &&
            (!verdict.runner_up_us || other->time_us < verdict.runner_up_us))
            verdict.runner_up_us = other->time_us;
    }
    if (peer->verdict == RK_PASSED) {
        verdict.peer_us = peer->time_us;
        verdict.peer = rk_worker_peer_name(lane->member->worker);
    }
    trial_describe(lane, contest->indices[winner], &candidate);
    result->decision = rk_decision_of(&verdict);
    result->unpublished = rk_study_object(contest->study, contest->indices[winner])->ticket;
}

/* The outcome of the race stays, unless a check fails. */
static bool check_winner(struct contest *contest, int winner, struct rk_result *result, rocke_error *error) {
    struct lane *lane = contest->lane;
    struct rk_outcome outcome;
    if (!rk_worker_verify(lane->member->worker, &contest->candidates[winner], &outcome, error))
        return trial_worker_failed(lane);
    if (outcome.verdict == RK_PASSED) {
        write_decision(contest, winner, result);
        result->decision.record.error = outcome.error;
        result->decision.record.workspace_bytes = outcome.workspace_bytes;
        if (!staging_verify(lane, result, &outcome, error))
            return false;
    }
    if (outcome.verdict == RK_PASSED)
        return true;
    contest->outcomes[winner] = outcome;
    return trial_record(lane, contest->indices[winner], &outcome, RK_STAGE_RACE, error);
}

static bool hold(struct contest *contest, struct rk_result *result, bool *decided, rocke_error *error) {
    int winner = -1;
    if (!line_up(contest, error) ||
        (contest->count > 0 && !(run_race(contest, error) && choose_winner(contest, &winner, error))) ||
        (winner >= 0 && !check_winner(contest, winner, result, error)))
        return false;
    *decided = winner >= 0 && contest->outcomes[winner].verdict == RK_PASSED;
    return true;
}

bool decide(struct lane *lane, struct rk_result *result, bool *decided, rocke_error *error) {
    struct contest *contest = calloc(1, sizeof *contest);
    if (!contest)
        return rk_out_of_memory(error);
    contest->lane = lane;
    contest->study = &lane->current->study;
    *decided = false;
    bool fine = hold(contest, result, decided, error);
    free(contest);
    return fine;
}
