/* Finds how far below its own size a job's winner serves. A kernel's time is a staircase in that size, whose shape the
 * cost model knows well even where it misjudges the height. So each time here is relative to that at the job's size. */
#include "core/base/numbers.h"
#include "core/record.h"
#include "core/series.h"
#include "library/tables/intervals.h"
#include "tuner/run/session.h"

#include <inttypes.h>
#include <math.h>
#include <string.h>

static const double tie = 1.01; /* Racers within this of the winner may take its place. */

enum {
    MOST_RIVALS = 32,
    MOST_CHECKED_SIZES = 128, /* Between two steps. Dispatch checks any others as it meets them. */
    ROUNDS = 3
};

struct reach {
    struct task *task;
    struct span *span;
    struct rk_problem brief; /* The job's, without defaults. */
    int64_t size, least;     /* The job's own, and the least that it may serve. */
    int rival_count;
    size_t rivals[MOST_RIVALS]; /* The job's fastest candidates. */
};

static struct reach begin_reach(struct task *task) {
    struct reach reach = {task, span_of(task->target, task->result->job), rk_problem_without_defaults(task->problem),
                          rk_first_size(task->problem), .least = task->result->job->span_from};
    reach.rival_count = candidates_fastest(&task->candidates, reach.rivals, MOST_RIVALS);
    return reach;
}

static bool resize(const struct reach *reach, int64_t size, struct rk_problem *problem, rocke_error *error) {
    *problem = reach->brief;
    problem->value[0] = size;
    return rk_problem_complete(problem, error);
}

/* The configuration's time at that size over its time at the job's; 0 if the model cannot say. */
static double scaling(const struct reach *reach, const struct rk_config *config, int64_t size) {
    const struct task *task = reach->task;
    struct rk_problem problem;
    double own_us = rk_predict_config(&task->target->model, task->problem, config, task->result->target);
    if (own_us <= 0 || !resize(reach, size, &problem, NULL))
        return 0;
    return rk_predict_config(&task->target->model, &problem, config, task->result->target) / own_us;
}

/* The best that any configuration is expected to do at the step, over the job's best time. */
static double best_scaling(const struct reach *reach, struct step *step) {
    const struct candidate_set *set = &reach->task->candidates;
    double here_us = survey_least_prior(set), there_us = survey_least_us(reach->task->target, reach->span, step);
    double best = here_us > 0 && there_us > 0 ? there_us / here_us : INFINITY;
    for (int at = 0; at < reach->rival_count; at++) {
        double rival = scaling(reach, candidate_config(set, reach->rivals[at]), step->size);
        best = rival > 0 ? fmin(best, rival * set->items[reach->rivals[at]].time_us / set->best_us) : best;
    }
    return best;
}

/* The least size, down to `bottom`, from which the configuration's code object runs all up to `top`. */
static int64_t valid_from(const struct reach *reach, const struct rk_config *config, int64_t bottom, int64_t top) {
    const struct task *task = reach->task;
    for (int64_t size = top; size >= bottom;
         size = top - size == MOST_CHECKED_SIZES && size > bottom ? bottom : size - 1) {
        struct rk_problem problem;
        if (!resize(reach, size, &problem, NULL) || rk_problem_class(&problem) != rk_problem_class(task->problem) ||
            !rk_space_admits(task->setup.space, &problem, task->result->target, config, NULL))
            return top - size > MOST_CHECKED_SIZES ? top - MOST_CHECKED_SIZES : size + 1;
    }
    return bottom;
}

/* An interval ends where another configuration is expected to be this many times faster. A follower costs in proportion
 * to its time, and saves in proportion to its calls, so slow and rare problems get longer intervals. */
static double most_lag(const struct reach *reach) {
    const struct task *task = reach->task;
    const double least = 1.03, most = 1.1, per_slow_job = 0.02;
    double rarity = (double)task->target->spans.most_calls / (double)reach->span->anchor->entry->calls;
    return fmin(least + per_slow_job * rarity * task->candidates.best_us / task->session->limits->slowest_anchor_us,
                most);
}

/* `lag` is the configuration's time over the winner's. The model is trusted for one doubling, or within
 * the narrowest tile. */
static int64_t expected_from(const struct reach *reach, const struct rk_config *config, double lag) {
    int64_t top = reach->size;
    for (size_t index = 0; index < reach->span->steps.count; index++) {
        struct step *step = &reach->span->steps.items[index];
        if (step->size >= reach->size)
            continue;
        int64_t from = valid_from(reach, config, step->size + 1, top);
        double own = lag * scaling(reach, config, step->size);
        bool is_trusted = 2 * step->size > reach->size || (own > 0 && reach->size <= NARROWEST_TILE);
        if (from > step->size + 1 || !is_trusted || own > most_lag(reach) * best_scaling(reach, step))
            return from;
        top = step->size;
    }
    return valid_from(reach, config, reach->least, top);
}

/* The row's present interval, if it is to stay: where the row's kernel wins again, so that retuning changes nothing,
 * and where the job has no range, so that the interval is not lost. Else 0. */
static int64_t stored_from(const struct task *task, const struct rk_config *winner) {
    const struct rk_row *row = rk_table_find(&task->target->table, task->problem);
    bool stays = row && (!task->result->job->span_from || memcmp(&row->config, winner, sizeof *winner) == 0);
    return stays ? row->range_from : 0;
}

int interval_prefer(struct task *task, const struct rk_racer *racers, int count, int winner) {
    if (winner < 0 || !task->result->job->span_from || racers[winner].role == RK_INCUMBENT)
        return winner;
    const struct reach reach = begin_reach(task);
    int64_t furthest = expected_from(&reach, racers[winner].config, 1);
    int preferred = winner;
    for (int at = 0; at < count; at++) {
        double lag = racers[at].outcome->time_us / racers[winner].outcome->time_us;
        if (at == winner || !racers[at].may_win || racers[at].outcome->verdict != RK_PASSED || lag > tie)
            continue;
        int64_t from = expected_from(&reach, racers[at].config, lag);
        preferred = from < furthest ? at : preferred;
        furthest = rk_min(from, furthest);
    }
    return preferred;
}

static bool prepare_size(const struct reach *reach, int64_t size, rocke_error *error) {
    struct rk_problem problem;
    return resize(reach, size, &problem, error) &&
           (rk_worker_prepare(reach->task->thread->device->worker, &problem, error) ||
            task_blame(reach->task, THE_WORKER));
}

/* Where the configuration is predicted to take longest for each row: at the lower end, or just above a step. */
static int64_t weakest_size(const struct reach *reach, const struct rk_config *config, int64_t from) {
    int64_t weakest = from;
    for (size_t index = 0; reach->span && index < reach->span->steps.count; index++) {
        int64_t size = reach->span->steps.items[index].size + 1;
        if (size > from && size < reach->size &&
            scaling(reach, config, size) * (double)weakest > scaling(reach, config, weakest) * (double)size)
            weakest = size;
    }
    return weakest;
}

/* The winner, and its latest trial at another size than the job's. */
struct probe {
    struct rk_candidate winner;
    int64_t size;
    struct rk_outcome outcome;
};

/* Times the winner at the interval's weakest size. It races the peer there; and the vendor's solution, if that would
 * serve better than the library's first choice. */
static bool race_weakest(const struct reach *reach, struct probe *probe, struct rk_journal_record *verdict,
                         rocke_error *error) {
    const struct rk_vendor_row *vendor = &verdict->vendor;
    const struct rk_candidate racers[] = {probe->winner,
                                          {.kind = RK_CANDIDATE_PEER, .checked = true},
                                          {.kind = RK_CANDIDATE_SOLUTION, .solution = vendor->solution}};
    struct rk_outcome outcomes[RK_COUNT(racers)] = {0};
    bool has_solution = vendor->wins && (!vendor->first_us || rk_leads_in_range(vendor->time_us / vendor->first_us));
    int count = verdict->peer_us ? 2 + has_solution : 1;
    probe->size = weakest_size(reach, &probe->winner.config, verdict->range_from);
    if (!prepare_size(reach, probe->size, error))
        return false;
    if (!rk_worker_race(reach->task->thread->device->worker, racers, count, (struct rk_race){ROUNDS, ROUNDS, 0},
                        outcomes, error))
        return task_blame(reach->task, THE_WORKER);
    probe->outcome = outcomes[0];
    if (probe->outcome.verdict != RK_PASSED)
        return true;
    double time_us = probe->outcome.time_us;
    verdict->range_peer_ratio = fmin(outcomes[1].time_us / time_us, verdict->peer_us / verdict->time_us);
    verdict->range_solution_ratio = outcomes[2].time_us / time_us;
    return true;
}

/* The size just above the middle one of the interval's steps; `from` if it holds none. */
static int64_t halve(const struct reach *reach, int64_t from) {
    const struct step *steps = reach->span->steps.items;
    size_t first = 0, end = 0;
    for (; end < reach->span->steps.count && steps[end].size >= from; end++)
        first += steps[end].size >= reach->size;
    return first < end ? steps[(first + end) / 2].size + 1 : from;
}

/* The interval is halved for as long as the winner is slower at its weakest size than at the top, as a tile that lies
 * mostly past the edge can be; or is behind the peer there, though well ahead at the top. */
static bool try_weakest(const struct reach *reach, struct probe *probe, bool may_shorten,
                        struct rk_journal_record *verdict, rocke_error *error) {
    const double noise = reach->task->session->limits->race_margin, clear_lead = 1.03;
    while (race_weakest(reach, probe, verdict, error)) {
        bool falls_behind =
            verdict->peer_us > clear_lead * verdict->time_us && rk_leads_in_range(verdict->range_peer_ratio);
        bool slows_down = probe->outcome.time_us > (1 + 1.5 * noise) * verdict->time_us;
        bool is_too_long = probe->outcome.verdict == RK_PASSED && (falls_behind || slows_down);
        int64_t from = may_shorten && is_too_long ? halve(reach, verdict->range_from) : verdict->range_from;
        if (from == verdict->range_from)
            return true;
        verdict->range_from = from;
    }
    return false;
}

/* The quick check of every element. The thorough one was made at the upper end. */
static bool check_lower_end(const struct reach *reach, struct probe *probe, int64_t from, rocke_error *error) {
    struct task *task = reach->task;
    double cutoff_us = task->candidates.best_us / 4; /* No time is wanted, and this allows one sample at most. */
    probe->size = from;
    return prepare_size(reach, from, error) &&
           (rk_worker_screen(task->thread->device->worker, &probe->winner, cutoff_us, &probe->outcome, error) ||
            task_blame(task, THE_WORKER));
}

/* Journals the failure as that of candidate `index`, and prepares the job's own problem again. */
static bool reject(const struct reach *reach, size_t index, struct probe *probe, rocke_error *error) {
    rocke_error cause;
    rk_error_set(&cause, ROCKE_REJECTED, "with %s = %" PRId64 ", %s", reach->task->problem->family->fields[0].name,
                 probe->size, probe->outcome.detail);
    rk_copy_string(probe->outcome.detail, cause.message);
    return trial_record(reach->task, index, &probe->outcome, RK_STAGE_RACE, error) &&
           prepare_size(reach, reach->size, error);
}

bool interval_settle(struct task *task, struct rk_result *result, bool *decided, rocke_error *error) {
    const struct rk_config *config = &result->decision.winner.config;
    struct rk_journal_record *verdict = &result->decision.record;
    if (span_settled_vendor(task) && target_vendor_effort(task->target))
        verdict->vendor = (struct rk_vendor_row){*span_settled_vendor(task), .first_us = verdict->peer_us};
    int64_t stored = stored_from(task, config);
    if (!stored && !task->result->job->span_from)
        return true;
    const struct reach reach = begin_reach(task);
    verdict->range_from = stored ? valid_from(&reach, config, stored, reach.size) : expected_from(&reach, config, 1);
    if (verdict->range_from == reach.size)
        return true;
    size_t index = candidates_find(&task->candidates, config);
    struct probe probe = {0};
    if (!trial_load(task, index, &probe.winner, decided, error))
        return false;
    if (!*decided)
        return true;
    if (!try_weakest(&reach, &probe, !stored, verdict, error) ||
        (probe.outcome.verdict == RK_PASSED && !check_lower_end(&reach, &probe, verdict->range_from, error)))
        return false;
    *decided = probe.outcome.verdict == RK_PASSED;
    return *decided || reject(&reach, index, &probe, error);
}
