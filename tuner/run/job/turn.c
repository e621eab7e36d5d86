/* One turn of a job on its device: sets up the problem, then searches and decides, unless the job is parked first. */
#include "core/base/numbers.h"
#include "tuner/run/session.h"

#include <math.h>

static void set_deadline(struct task *task) {
    struct tune_target *target = task->target;
    double now = rk_seconds(), left = target_seconds_left(target);
    if (target->spans.list.count && !target->is_extending) /* Half of the time is kept for followers. */
        left -= (session_deadline(task->session) - task->session->started) / 2;
    pthread_mutex_lock(&task->session->lock);
    struct rk_share share = rk_budget_take(&target->budget, task->result->job, left, target->threads);
    pthread_mutex_unlock(&task->session->lock);
    task->deadline = now + share.seconds;
    task->search_seconds = share.search_seconds;
}

/* Journals how many candidates each rule of the space rejected, once for a job. */
static bool record_rejections(struct task *task, rocke_error *error) {
    const struct rk_expansion *expansion = &task->candidates.expansion;
    bool are_new = !task->searched && task->turns == 1 && !task->target->is_extending && !task->result->job->anchor;
    for (size_t index = 0; are_new && index < expansion->rejected.count; index++) {
        const struct rk_rejection *rejection = &expansion->rejected.items[index];
        struct rk_journal_record record = {.kind = RK_JOURNAL_REJECTED,
                                           .problem = task->problem,
                                           .reason = rejection->rule,
                                           .detail = rejection->kernel->name,
                                           .count = (int64_t)rejection->count};
        if (rejection->count && !rk_journal_append(task->thread->journal, &record, error))
            return false;
    }
    return true;
}

/* A rough test, to save compiling for a problem that is plainly too large. The worker makes the exact one. */
static bool may_fit(struct task *task, rocke_error *error) {
    const struct rk_problem *problem = task->problem;
    const struct rk_device_info *device = &task->thread->device->info;
    struct rk_buffer buffers[RK_MAX_BUFFERS];
    problem->family->buffers(problem, buffers);
    double bytes = 0;
    for (int index = 0; index < problem->family->buffer_count; index++)
        bytes += (double)rk_buffer_span(&buffers[index]);
    if (device->memory_bytes <= 0 || bytes <= (double)device->memory_bytes)
        return true;
    rk_error_set(error, ROCKE_UNAVAILABLE, "its operands take %.1f GB, but %s has %.1f GB of memory", bytes * 1e-9,
                 device->id, (double)device->memory_bytes * 1e-9);
    return task_blame(task, THE_JOB);
}

static bool prepare(struct task *task, rocke_error *error) {
    struct device_thread *thread = task->thread;
    struct compile_queue *queue = &task->session->queue;
    double start = rk_seconds();
    bool begun = task_begin(task, RK_NEEDED_NOW, error) && task_queue_first_picks(task, error);
    thread->seconds[RK_SEARCHING] += rk_seconds() - start;
    if (!begun)
        return false;
    /* The general kernel is needed only at the end. But where timing pauses for compiles, one pause serves all. */
    size_t needed = queue->takes_turns ? RK_SUPPORT_COUNT : RK_SUPPORT_GENERAL;
    double waited = task_await(task, task->support, needed);
    task->idle_seconds += waited;
    if (!thread->compile_seconds && queue->takes_turns) /* A first estimate, until a candidate's compile is timed. */
        thread->compile_seconds = waited / ceil((RK_SUPPORT_COUNT + 1.0) / queue->workers);
    struct rk_object object;
    for (size_t index = 0; index < needed; index++)
        if (task->support[index] >= 0 && !rk_compile_wait(queue->pool, task->support[index], &object, error))
            return false;
    start = rk_seconds();
    if (!rk_worker_prepare(thread->device->worker, task->problem, error))
        return task_blame(task, THE_WORKER);
    task->prepare_seconds = rk_seconds() - start;
    return record_rejections(task, error);
}

/* Says why no candidate passed. */
static bool fail_without_winner(struct task *task, rocke_error *error) {
    if (task->skip_reason.status) {
        *error = task->skip_reason;
        return task_blame(task, THE_JOB);
    }
    if (task->session->options->use_cache && !task->thread->has_measured)
        return rk_fail(error, ROCKE_UNAVAILABLE, "the cache has no candidate; run with --build-only first");
    return rk_fail(error, ROCKE_REJECTED, "no candidate passed; the journal says why each failed");
}

/* True if candidates are left to try, and the job is not in an extension that tried none. */
static bool can_extend(const struct task *task) {
    const struct candidate_set *set = &task->candidates;
    if (task->searched || set->tried >= task->most_picks ||
        (task->target->is_extending && set->tried == task->recalled))
        return false;
    for (size_t index = 0; index < set->listed_count; index++)
        if (!set->items[index].tried && candidate_object(set, index)->state != RK_UNUSABLE)
            return true;
    return false;
}

static bool record_verdict(struct task *task, struct rk_result *result, rocke_error *error) {
    struct rk_journal_record verdict = result->decision.record;
    verdict.problem = task->problem;
    verdict.label = result->job->entry->label;
    verdict.candidate = &result->decision.winner;
    verdict.peer = result->decision.peer;
    result->state = RK_TUNED;
    return rk_journal_append(task->thread->journal, &verdict, error);
}

bool task_take_turn(struct task *task, struct rk_result *result, rocke_error *error) {
    struct session *session = task->session;
    double start = rk_seconds(), deciding_seconds = 0;
    double optional_seconds = 0; /* Spent on searching after a candidate had passed. */
    task->turns++;
    if (session->options->budget && !task->result->job->anchor)
        set_deadline(task);
    if (!may_fit(task, error) || !prepare(task, error))
        return false;
    for (bool decided = false; !decided;) {
        if (!task_search(task, error))
            return false;
        if (task->parked_since)
            return true;
        if (task->candidates.best_us == 0)
            return session_is_stopping(session) || fail_without_winner(task, error);
        task->cut_short = session_is_stopping(session) && !task->searched;
        double searched_at = rk_seconds();
        optional_seconds += task->first_pass ? searched_at - task->first_pass : 0;
        if (!task_decide(task, result, &decided, error) || (decided && !interval_settle(task, result, &decided, error)))
            return false;
        deciding_seconds = rk_seconds() - searched_at;
    }
    if (task->result->job->anchor)
        return record_verdict(task, result, error);
    if (can_extend(task))
        result->extension_seconds = task->prepare_seconds + task->thread->screen_seconds +
                                    fmin(deciding_seconds, task_decide_seconds(task)) +
                                    (task->ended_early ? task->thread->compile_seconds : 0);
    pthread_mutex_lock(&session->lock);
    rk_budget_learn(&task->target->budget, result->job, rk_seconds() - start - optional_seconds);
    pthread_mutex_unlock(&session->lock);
    return record_verdict(task, result, error) && task_update_streaks(task, error) &&
           extras_note_runners_up(task, error);
}
