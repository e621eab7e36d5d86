/* One stay of a job on its device: until it is decided, or until it is set aside to wait for compilers. */
#include "core/base/numbers.h"
#include "tuner/run/session.h"

#include <math.h>

static void set_deadline(struct lane *lane) {
    struct site *site = lane->site;
    const struct rk_run_options *options = site->session->options;
    if (!options->budget)
        return;
    double now = rk_seconds(), left = site_seconds_left(site);
    pthread_mutex_lock(&site->session->lock);
    struct rk_share share = rk_budget_take(&site->budget, lane->current->result->job, left, site->lanes);
    pthread_mutex_unlock(&site->session->lock);
    lane->current->deadline = now + share.seconds;
    lane->current->spare_seconds = share.spare_seconds;
}

static bool record_rejections(struct lane *lane, rocke_error *error) {
    const struct rk_study *study = &lane->current->study;
    bool are_news = !lane->current->settled && lane->current->visits == 1 && !lane->site->goes_again;
    for (size_t index = 0; are_news && index < study->expansion.rejected.count; index++) {
        const struct rk_rejection *rejection = &study->expansion.rejected.items[index];
        struct rk_journal_record record = {.kind = RK_JOURNAL_REJECTED,
                                           .problem = study->setup.query.problem,
                                           .reason = rejection->rule,
                                           .detail = rejection->kernel->name,
                                           .count = (int64_t)rejection->count};
        if (rejection->count && !rk_journal_append(lane->journal, &record, error))
            return false;
    }
    return true;
}

/* The worker knows better what fits, but this spares a hopeless job its compiles. */
static bool may_fit(struct lane *lane, rocke_error *error) {
    const struct rk_problem *problem = lane->current->setup.query.problem;
    const struct rk_device_info *device = &lane->member->info;
    struct rk_buffer buffers[RK_MAX_BUFFERS];
    problem->family->buffers(problem, buffers);
    double bytes = 0;
    for (int index = 0; index < problem->family->buffer_count; index++)
        bytes += (double)rk_buffer_span(&buffers[index]);
    if (device->memory_bytes <= 0 || bytes <= (double)device->memory_bytes)
        return true;
    lane->culprit = THE_JOB;
    return rk_fail(error, ROCKE_UNAVAILABLE, "its operands take %.1f GB, but %s has %.1f GB of memory", bytes * 1e-9,
                   device->id, (double)device->memory_bytes * 1e-9);
}

static bool prepare(struct lane *lane, rocke_error *error) {
    struct task *task = lane->current;
    struct rk_forge *forge = &lane->site->session->forge;
    double start = rk_seconds();
    bool begun = task_begin(lane, task, RK_NEEDED_NOW, error) && explore_order_first(lane, error);
    lane->seconds[RK_SEARCHING] += rk_seconds() - start;
    if (!begun)
        return false;
    /* The general kernel is not needed before the end, but where compiling takes turns it may as well go now. */
    size_t needed = forge->takes_turns ? RK_SUPPORT_COUNT : RK_SUPPORT_GENERAL;
    double waited = trial_await(lane, task->support, needed);
    task->idle_seconds += waited;
    /* Until a candidate has been waited for, this is all there is to go by. */
    if (!lane->compile_seconds && forge->takes_turns)
        lane->compile_seconds = waited / ceil((RK_SUPPORT_COUNT + 1.0) / forge->workers);
    struct rk_object object;
    for (size_t index = 0; index < needed; index++)
        if (task->support[index] >= 0 && !rk_compile_wait(forge->pool, task->support[index], &object, error))
            return false;
    start = rk_seconds();
    if (!rk_worker_prepare(lane->member->worker, task->setup.query.problem, error))
        return trial_worker_failed(lane);
    task->prepare_seconds = rk_seconds() - start;
    return record_rejections(lane, error);
}

static bool record_verdict(struct lane *lane, struct rk_result *result, rocke_error *error) {
    struct rk_journal_record verdict = result->decision.record;
    verdict.problem = &result->job->entry->problem;
    verdict.label = result->job->entry->label;
    verdict.candidate = &result->decision.winner;
    verdict.peer = result->decision.peer;
    result->state = RK_TUNED;
    return rk_journal_append(lane->journal, &verdict, error);
}

bool visit(struct lane *lane, struct rk_result *result, rocke_error *error) {
    struct task *task = lane->current;
    struct site *site = lane->site;
    double start = rk_seconds(), optional_seconds = 0;
    task->visits++;
    set_deadline(lane);
    if (!may_fit(lane, error) || !prepare(lane, error))
        return false;
    double deciding_seconds = 0;
    for (bool decided = false; !decided;) {
        if (!explore(lane, &optional_seconds, error))
            return false;
        if (task->aside_since)
            return true;
        task->cut_short = session_is_stopping(site->session) && !task->settled;
        if (task->study.best_us == 0 && session_is_stopping(site->session))
            return true;
        if (task->study.best_us == 0 && task->shortage.status) {
            lane->culprit = THE_JOB;
            return rk_fail(error, task->shortage.status, "%s", task->shortage.message);
        }
        if (task->study.best_us == 0 && site->session->options->use_cache && lane->measured == 0)
            return rk_fail(error, ROCKE_UNAVAILABLE, "the cache has no candidate; run with --build-only first");
        if (task->study.best_us == 0)
            return rk_fail(error, ROCKE_REJECTED, "no candidate passed; the journal says why each failed");
        double deciding = rk_seconds();
        if (!decide(lane, result, &decided, error))
            return false;
        deciding_seconds = rk_seconds() - deciding;
    }
    bool was_in_vain = site->goes_again && task->study.tried == task->recalled;
    if (task->has_more && !was_in_vain)
        result->again_seconds = task->prepare_seconds + lane->screen_seconds +
                                fmin(deciding_seconds, decide_seconds(lane)) +
                                (task->is_starved ? lane->compile_seconds : 0);
    pthread_mutex_lock(&site->session->lock);
    rk_budget_learn(&site->budget, result->job, rk_seconds() - start - optional_seconds);
    pthread_mutex_unlock(&site->session->lock);
    return record_verdict(lane, result, error) && task_learn(lane, error) && reserve_note(lane, error);
}
