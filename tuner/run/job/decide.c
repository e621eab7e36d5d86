/* Decides a job. Its fastest candidates race against the default, the incumbent (the table's present row), the peer
 * (the vendor's first choice) and the vendor's best solutions. The winner then takes the thorough check, first directly
 * and then through librocke. */
#include "core/base/array.h"
#include "core/base/numbers.h"
#include "tuner/run/job/race.h"
#include "tuner/run/session.h"
#include "tuner/system/scratch.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

enum { MOST_RACERS = 12, HURRIED_ROUNDS = 3, LEAST_ROUNDS = 7, MOST_ROUNDS = 21 };
enum { MOST_ENTRANTS = MOST_RACERS + 1 + MOST_VENDOR_RACERS };

struct entrants {
    struct task *task;
    int count;                   /* Of our own. In the last two arrays the peer follows, and then the solutions. */
    size_t indices[MOST_RACERS]; /* Among the task's candidates. */
    struct rk_racer racers[MOST_RACERS];
    struct rk_candidate candidates[MOST_ENTRANTS];
    struct rk_outcome outcomes[MOST_ENTRANTS];
};

double task_decide_seconds(const struct task *task) {
    const double screenings = 12; /* A short race and two thorough checks take about as long as this many. */
    return isinf(task->deadline) ? 0 : screenings * task->thread->screen_seconds + 0.05;
}

/* Adds a candidate, unless it has failed or is entered already. */
static bool enter(struct entrants *entrants, size_t index, rocke_error *error) {
    const struct candidate_set *set = &entrants->task->candidates;
    if (index == RK_NO_CANDIDATE || set->items[index].time_us == 0)
        return true;
    int at = 0;
    for (; at < entrants->count; at++)
        if (entrants->indices[at] == index)
            return true;
    bool usable;
    if (!trial_load(entrants->task, index, &entrants->candidates[at], &usable, error))
        return false;
    enum rk_racer_role role = index == set->incumbent_index ? RK_INCUMBENT
                              : index == set->default_index ? RK_DEFAULT
                                                            : RK_CHALLENGER;
    if (entrants->task->is_brief && !(role == RK_INCUMBENT && entrants->task->has_row))
        role = RK_CHALLENGER; /* Its short race could seldom unseat the others. */
    entrants->indices[at] = index;
    entrants->racers[at] =
        (struct rk_racer){candidate_config(set, index), &entrants->outcomes[at], role, candidate_may_win(set, index)};
    entrants->count += usable;
    return true;
}

static bool line_up(struct entrants *entrants, rocke_error *error) {
    const struct candidate_set *set = &entrants->task->candidates;
    const struct effort_limits *limits = entrants->task->limits;
    size_t fastest[MOST_RACERS];
    int count = candidates_fastest(set, fastest, limits->racers);
    for (int place = 0; place < count; place++) {
        /* The second fastest always races, or one lucky screening would decide the job. */
        bool is_close = place < 2 || set->items[fastest[place]].time_us < set->best_us * (1 + limits->race_margin);
        if (is_close && !enter(entrants, fastest[place], error))
            return false;
    }
    bool fine = (entrants->task->result->job->anchor || enter(entrants, set->default_index, error)) &&
                (!entrants->task->has_row || enter(entrants, set->incumbent_index, error));
    entrants->candidates[entrants->count] = (struct rk_candidate){.kind = RK_CANDIDATE_PEER};
    entrants->outcomes[entrants->count].verdict = RK_DECLINED; /* Unless it races. */
    const struct vendor_search *vendor = &entrants->task->vendor;
    for (int at = 0; at < vendor->racer_count; at++)
        entrants->candidates[entrants->count + 1 + at] = (struct rk_candidate){
            .kind = RK_CANDIDATE_SOLUTION, .solution = vendor->trials.items[vendor->racers[at]].solution};
    return fine;
}

/* A race gets half of the time that the job has left, and fewer rounds if that is little. */
static struct rk_race plan_race(const struct task *task) {
    double allowed = session_is_stopping(task->session) ? 0 : (task->deadline - rk_seconds()) / 2;
    return (struct rk_race){allowed > 2 * task_decide_seconds(task) && !task->is_brief ? LEAST_ROUNDS : HURRIED_ROUNDS,
                            MOST_ROUNDS, fmax(fmin(task->limits->race_seconds, allowed), 0)};
}

static bool race_all(struct entrants *entrants, rocke_error *error) {
    struct task *task = entrants->task;
    bool with_peer = task->session->devices->worker_options.peer;
    int count = entrants->count + with_peer + task->vendor.racer_count;
    if (!rk_worker_race(task->thread->device->worker, entrants->candidates, count, plan_race(task), entrants->outcomes,
                        error))
        return task_blame(task, THE_WORKER);
    task->thread->has_measured = true;
    task->session->report->measured += entrants->count;
    for (int at = 0; at < entrants->count; at++)
        if (!trial_record(task, entrants->indices[at], &entrants->outcomes[at], RK_STAGE_RACE, error))
            return false;
    for (int at = entrants->count + 1; at < count; at++)
        if (entrants->outcomes[at].verdict != RK_PASSED &&
            !vendor_record_failure(task, &entrants->candidates[at].solution, &entrants->outcomes[at], error))
            return false;
    return true;
}

/* The fastest of several was partly lucky. So where the race leaves doubt about the default or the incumbent, that one
 * and the fastest run a longer race alone. */
static bool choose_winner(struct entrants *entrants, int *winner, rocke_error *error) {
    struct task *task = entrants->task;
    *winner = rk_race_winner(entrants->racers, entrants->count);
    const int pair[2] = {rk_race_doubt(entrants->racers, entrants->count),
                         rk_race_fastest(entrants->racers, entrants->count)};
    struct rk_race race = plan_race(task);
    if (pair[0] < 0 || race.least_rounds == HURRIED_ROUNDS)
        return true;
    struct rk_candidate candidates[2] = {entrants->candidates[pair[0]], entrants->candidates[pair[1]]};
    struct rk_racer racers[2] = {entrants->racers[pair[0]], entrants->racers[pair[1]]};
    struct rk_outcome outcomes[2];
    if (!rk_worker_race(task->thread->device->worker, candidates, 2,
                        (struct rk_race){2 * LEAST_ROUNDS + 1, RK_MAX_SAMPLES, race.seconds}, outcomes, error))
        return task_blame(task, THE_WORKER);
    for (int side = 0; side < 2; side++) {
        racers[side].outcome = &outcomes[side];
        if (outcomes[side].verdict != RK_PASSED)
            entrants->outcomes[pair[side]] = outcomes[side];
        if (!trial_record(task, entrants->indices[pair[side]], &outcomes[side], RK_STAGE_RACE, error))
            return false;
    }
    int side = rk_race_winner(racers, 2);
    *winner = side < 0 ? -1 : pair[side];
    return true;
}

/* The times are the race's; `checked` is the outcome of the winner's thorough check. */
static struct rk_decision make_decision(const struct entrants *entrants, int winner, const struct rk_outcome *checked) {
    struct task *task = entrants->task;
    const struct rk_outcome *outcome = &entrants->outcomes[winner], *peer = &entrants->outcomes[entrants->count];
    const struct rk_journal_candidate candidate = trial_describe(task, entrants->indices[winner]);
    struct rk_journal_record verdict = {
        .kind = RK_JOURNAL_VERDICT,
        .candidate = &candidate,
        .time_us = outcome->time_us,
        .spread = outcome->spread,
        .samples = outcome->sample_count,
        .is_default = entrants->indices[winner] == task->candidates.default_index,
        .count = task->candidates.tried,
        .error = checked->error,
        .workspace_bytes = checked->workspace_bytes,
        .calls = (double)task->result->job->entry->calls,
        .decided_ms = session_now_ms(),
        .search = session_search_hash(task->session, task->result->job),
        .effort = task->cut_short || task->skip_reason.status ? 0 : task->session->effort,
        .conditions = outcome->conditions,
        .disturbed = outcome->disturbed,
        .vendor = vendor_conclude(&task->vendor, peer + 1, outcome),
        .vendor_effort = session_is_stopping(task->session) ? 0 : target_vendor_effort(task->target)};
    for (int at = 0; at < entrants->count; at++) {
        const struct rk_outcome *other = &entrants->outcomes[at];
        if (other->verdict == RK_PASSED && entrants->indices[at] == task->candidates.default_index)
            verdict.default_us = other->time_us;
        if (other->verdict == RK_PASSED && at != winner &&
            (!verdict.runner_up_us || other->time_us < verdict.runner_up_us))
            verdict.runner_up_us = other->time_us;
    }
    if (peer->verdict == RK_PASSED) {
        verdict.peer_us = peer->time_us;
        verdict.peer = rk_worker_peer_name(task->thread->device->worker);
    }
    return rk_decision_of(&verdict);
}

/* Checks what librocke runs from the tables at `library` when it may use the vendor's. If that is not the row's
 * solution or fails, the row keeps nothing of the vendor's but the build. */
static bool check_vendor_dispatch(struct task *task, struct rk_candidate *library, struct rk_vendor_row *vendor,
                                  rocke_error *error) {
    struct rk_outcome outcome;
    library->with_vendor = true;
    if (!rk_worker_verify(task->thread->device->worker, library, &outcome, error))
        return task_blame(task, THE_WORKER);
    if (outcome.verdict == RK_PASSED && outcome.is_vendor)
        return true;
    if (outcome.verdict == RK_PASSED)
        outcome = (struct rk_outcome){.verdict = RK_WRONG, .detail = "librocke does not dispatch it"};
    const struct rk_solution solution = vendor->solution;
    *vendor = (struct rk_vendor_row){.from = vendor->from};
    return vendor_record_failure(task, &solution, &outcome, error);
}

/* Writes the winner's row to a scratch folder, and checks what librocke runs from there. */
static bool check_dispatch(struct task *task, struct rk_result *result, struct rk_outcome *outcome,
                           rocke_error *error) {
    const struct rk_journal_candidate *winner = &result->decision.winner;
    struct rk_candidate library = {.kind = RK_CANDIDATE_LIBRARY};
    double start = rk_seconds();
    struct rk_scratch scratch;
    if (!rk_scratch_make(&scratch, error))
        return false;
    rk_copy_string(library.path, scratch.path);
    bool fine = publish_row_to(task->target, library.path, result, error);
    task->thread->seconds[RK_WRITING] += rk_seconds() - start;
    fine = fine &&
           (rk_worker_verify(task->thread->device->worker, &library, outcome, error) || task_blame(task, THE_WORKER));
    if (fine && outcome->verdict == RK_PASSED && result->decision.record.vendor.wins)
        fine = check_vendor_dispatch(task, &library, &result->decision.record.vendor, error);
    rk_scratch_remove(&scratch);
    if (fine && outcome->verdict == RK_PASSED &&
        (outcome->source != ROCKE_TUNED || outcome->object_hash != winner->object_hash ||
         memcmp(&outcome->config, &winner->config, sizeof winner->config) != 0))
        *outcome = (struct rk_outcome){.verdict = RK_WRONG, .detail = "librocke does not dispatch its row"};
    return fine;
}

static bool check_winner(struct entrants *entrants, int winner, struct rk_result *result, bool *passed,
                         rocke_error *error) {
    struct task *task = entrants->task;
    struct rk_outcome outcome;
    if (!rk_worker_verify(task->thread->device->worker, &entrants->candidates[winner], &outcome, error))
        return task_blame(task, THE_WORKER);
    if (outcome.verdict == RK_PASSED) {
        result->decision = make_decision(entrants, winner, &outcome);
        result->is_unpublished = true;
        if (!task->is_brief && !check_dispatch(task, result, &outcome, error))
            return false;
    }
    *passed = outcome.verdict == RK_PASSED;
    return *passed || trial_record(task, entrants->indices[winner], &outcome, RK_STAGE_RACE, error);
}

bool task_decide(struct task *task, struct rk_result *result, bool *decided, rocke_error *error) {
    struct entrants *entrants = rk_allocate(sizeof *entrants, error);
    if (!entrants)
        return false;
    entrants->task = task;
    int winner = -1;
    *decided = false;
    bool fine = vendor_search_run(task, error) && line_up(entrants, error) &&
                (entrants->count == 0 || (race_all(entrants, error) && choose_winner(entrants, &winner, error)));
    winner = fine ? interval_prefer(task, entrants->racers, entrants->count, winner) : -1;
    fine = fine && (winner < 0 || check_winner(entrants, winner, result, decided, error));
    free(entrants);
    return fine;
}
