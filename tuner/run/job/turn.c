/* One stay of a job on its device: until it is decided, or until it is set aside to wait for compilers. */
#include "core/base/numbers.h"
#include "tuner/run/session.h"

#include <math.h>

static void set_deadline(struct device_thread *thread) {
    struct tune_target *target = thread->target;
    const struct rk_run_options *options = target->session->options;
    if (!options->budget)
        return;
    double now = rk_seconds(), left = target_seconds_left(target);
    pthread_mutex_lock(&target->session->lock);
    struct rk_share share = rk_budget_take(&target->budget, thread->current->result->job, left, target->threads);
    pthread_mutex_unlock(&target->session->lock);
    thread->current->deadline = now + share.seconds;
    thread->current->search_seconds = share.search_seconds;
}

static bool record_rejections(struct device_thread *thread, rocke_error *error) {
    const struct candidate_set *set = &thread->current->candidates;
    bool are_news = !thread->current->searched && thread->current->turns == 1 && !thread->target->is_extending;
    for (size_t index = 0; are_news && index < set->expansion.rejected.count; index++) {
        const struct rk_rejection *rejection = &set->expansion.rejected.items[index];
        struct rk_journal_record record = {.kind = RK_JOURNAL_REJECTED,
                                           .problem = set->setup.query.problem,
                                           .reason = rejection->rule,
                                           .detail = rejection->kernel->name,
                                           .count = (int64_t)rejection->count};
        if (rejection->count && !rk_journal_append(thread->journal, &record, error))
            return false;
    }
    return true;
}

/* The worker knows better what fits, but this spares a hopeless job its compiles. */
static bool may_fit(struct device_thread *thread, rocke_error *error) {
    const struct rk_problem *problem = thread->current->setup.query.problem;
    const struct rk_device_info *device = &thread->device->info;
    struct rk_buffer buffers[RK_MAX_BUFFERS];
    problem->family->buffers(problem, buffers);
    double bytes = 0;
    for (int index = 0; index < problem->family->buffer_count; index++)
        bytes += (double)rk_buffer_span(&buffers[index]);
    if (device->memory_bytes <= 0 || bytes <= (double)device->memory_bytes)
        return true;
    thread->culprit = THE_JOB;
    return rk_fail(error, ROCKE_UNAVAILABLE, "its operands take %.1f GB, but %s has %.1f GB of memory", bytes * 1e-9,
                   device->id, (double)device->memory_bytes * 1e-9);
}

static bool prepare(struct device_thread *thread, rocke_error *error) {
    struct task *task = thread->current;
    struct compile_queue *queue = &thread->target->session->queue;
    double start = rk_seconds();
    bool begun = task_begin(thread, task, RK_NEEDED_NOW, error) && task_queue_first_picks(thread, error);
    thread->seconds[RK_SEARCHING] += rk_seconds() - start;
    if (!begun)
        return false;
    /* The general kernel is not needed before the end, but where compiling takes turns it may as well go now. */
    size_t needed = queue->takes_turns ? RK_SUPPORT_COUNT : RK_SUPPORT_GENERAL;
    double waited = trial_await(thread, task->support, needed);
    task->idle_seconds += waited;
    /* Until a candidate has been waited for, this is all there is to go by. */
    if (!thread->compile_seconds && queue->takes_turns)
        thread->compile_seconds = waited / ceil((RK_SUPPORT_COUNT + 1.0) / queue->workers);
    struct rk_object object;
    for (size_t index = 0; index < needed; index++)
        if (task->support[index] >= 0 && !rk_compile_wait(queue->pool, task->support[index], &object, error))
            return false;
    start = rk_seconds();
    if (!rk_worker_prepare(thread->device->worker, task->setup.query.problem, error))
        return trial_worker_failed(thread);
    task->prepare_seconds = rk_seconds() - start;
    return record_rejections(thread, error);
}

static bool record_verdict(struct device_thread *thread, struct rk_result *result, rocke_error *error) {
    struct rk_journal_record verdict = result->decision.record;
    verdict.problem = &result->job->entry->problem;
    verdict.label = result->job->entry->label;
    verdict.candidate = &result->decision.winner;
    verdict.peer = result->decision.peer;
    result->state = RK_TUNED;
    return rk_journal_append(thread->journal, &verdict, error);
}

bool task_take_turn(struct device_thread *thread, struct rk_result *result, rocke_error *error) {
    struct task *task = thread->current;
    struct tune_target *target = thread->target;
    double start = rk_seconds(), optional_seconds = 0;
    task->turns++;
    set_deadline(thread);
    if (!may_fit(thread, error) || !prepare(thread, error))
        return false;
    double deciding_seconds = 0;
    for (bool decided = false; !decided;) {
        if (!task_search(thread, &optional_seconds, error))
            return false;
        if (task->parked_since)
            return true;
        task->cut_short = session_is_stopping(target->session) && !task->searched;
        if (task->candidates.best_us == 0 && session_is_stopping(target->session))
            return true;
        if (task->candidates.best_us == 0 && task->shortage.status) {
            thread->culprit = THE_JOB;
            return rk_fail(error, task->shortage.status, "%s", task->shortage.message);
        }
        if (task->candidates.best_us == 0 && target->session->options->use_cache && thread->measured == 0)
            return rk_fail(error, ROCKE_UNAVAILABLE, "the cache has no candidate; run with --build-only first");
        if (task->candidates.best_us == 0)
            return rk_fail(error, ROCKE_REJECTED, "no candidate passed; the journal says why each failed");
        double deciding = rk_seconds();
        if (!decide(thread, result, &decided, error))
            return false;
        deciding_seconds = rk_seconds() - deciding;
    }
    bool was_in_vain = target->is_extending && task->candidates.tried == task->recalled;
    if (task->has_more && !was_in_vain)
        result->extension_seconds = task->prepare_seconds + thread->screen_seconds +
                                    fmin(deciding_seconds, decide_seconds(thread)) +
                                    (task->is_starved ? thread->compile_seconds : 0);
    pthread_mutex_lock(&target->session->lock);
    rk_budget_learn(&target->budget, result->job, rk_seconds() - start - optional_seconds);
    pthread_mutex_unlock(&target->session->lock);
    return record_verdict(thread, result, error) && task_learn(thread, error) && runners_up_note(thread, error);
}
