/* One device's thread: takes jobs from its site's queue, turns between them, and hands them back if it is lost. */
#include "core/base/numbers.h"
#include "tuner/run/session.h"

#include <math.h>
#include <stdlib.h>

enum { PUBLISH_SECONDS = 15, MOST_REMEMBERED_TIMES = 20000 };

/* Lets the search learn from finished problems, the latest first. Unfinished ones tell it for themselves. */
static void remember(struct device_thread *thread) {
    const struct tune_target *target = thread->target;
    const struct rk_history *history = &target->history;
    size_t remembered = 0;
    for (size_t index = history->problems.count; index-- > 0 && remembered < MOST_REMEMBERED_TIMES;) {
        const struct rk_problem_history *past = &history->problems.items[index];
        for (size_t at = 0; past->decision && at < past->times.count; at++, remembered++) {
            const struct rk_config *config = &history->configs.items[past->times.items[at].config];
            double prior_us = rk_prior_us(&target->model, &past->problem, config, &target->identity.target);
            if (past->times.items[at].time_us > 0)
                rk_experience_add(thread->experience, &past->problem, config, prior_us, past->times.items[at].time_us);
        }
    }
}

/* A lane with nothing to do waits while others have jobs, which it inherits if their device is lost. It claims a job
 * ahead only if that leaves one for every other lane. */
static struct rk_result *claim(struct device_thread *thread, bool ahead) {
    struct tune_target *target = thread->target;
    struct session *session = target->session;
    struct rk_result *result = NULL;
    pthread_mutex_lock(&session->lock);
    while (!ahead && target->pending.count == 0 && target->claimed > 0 && !session_is_stopping(session))
        pthread_cond_wait(&session->changed, &session->lock);
    if (target->is_extending && target_seconds_left(target) <= 0)
        target->pending.count = 0;
    if (target->pending.count >= (size_t)(ahead ? target->threads : 1) && !session_is_stopping(session)) {
        result = target->pending.items[--target->pending.count];
        result->state = target->is_extending ? result->state : RK_UNDER_WAY;
        result->extension_seconds = 0;
        target->claimed++;
    }
    pthread_mutex_unlock(&session->lock);
    return result;
}

/* The caller holds the lock, which this releases. */
static void end_claim(struct tune_target *target) {
    target->claimed--;
    pthread_cond_broadcast(&target->session->changed);
    pthread_mutex_unlock(&target->session->lock);
}

static void finish(struct device_thread *thread, const struct rk_result *ending) {
    struct rk_result *result = thread->current->result;
    task_close(thread->current);
    pthread_mutex_lock(&thread->target->session->lock);
    *result = *ending;
    end_claim(thread->target);
}

/* The queue has room for the job, since it came from there. */
static void hand_back(struct device_thread *thread, struct task *task) {
    struct tune_target *target = thread->target;
    struct rk_result *result = task->result;
    bool had_its_share = !isinf(task->deadline);
    task_close(task);
    pthread_mutex_lock(&target->session->lock);
    result->state = target->is_extending ? result->state : RK_UNSTARTED;
    target->pending.items[target->pending.count++] = result;
    if (had_its_share)
        rk_budget_add(&target->budget, result->job);
    end_claim(target);
}

static void add_effort(struct device_thread *thread) {
    pthread_mutex_lock(&thread->target->session->lock);
    rk_effort_add(&thread->target->session->report->effort, rk_worker_effort(thread->device->worker));
    pthread_mutex_unlock(&thread->target->session->lock);
}

/* A worker's error is the job's own, as when it is too large, unless the device no longer opens. */
static bool is_lost(struct device_thread *thread, rocke_error *error) {
    add_effort(thread);
    return !rk_device_set_restart(thread->target->session->devices, thread->device, error);
}

static void retire(struct device_thread *thread, rocke_error *error) {
    struct session *session = thread->target->session;
    pthread_mutex_lock(&session->lock);
    int others = --thread->target->threads;
    pthread_mutex_unlock(&session->lock);
    rk_error_prefix(error, "%s is lost", thread->device->info.id);
    if (others > 0)
        session_note(session, "%s; its jobs go to the other devices", error->message);
    else
        session_abort(session, error);
}

/* False if the lane cannot go on. */
static bool work_on_current(struct device_thread *thread) {
    struct session *session = thread->target->session;
    struct rk_result result = {.job = thread->current->result->job, .target = thread->current->result->target};
    rocke_error error, loss;
    thread->culprit = THE_RUN;
    thread->fraction = 0;
    thread->shown = result.job;
    bool fine = task_take_turn(thread, &result, &error);
    thread->shown = NULL;
    if (!fine && thread->culprit == THE_WORKER && is_lost(thread, &loss)) {
        retire(thread, &loss);
        return false;
    }
    if (!fine && thread->culprit == THE_RUN && error.status != ROCKE_REJECTED) {
        session_abort(session, &error);
        return false;
    }
    const struct rk_family *family = session->jobs->family;
    if (!fine && family->definition && error.status == ROCKE_BAD_INPUT) /* The worker never saw the space file. */
        rk_error_prefix(&error, "%s", family->kernels[0]->space);
    if (!fine) {
        result = (struct rk_result){result.job, result.target, RK_FAILED, .failure = malloc(sizeof error),
                                    .unpublished = -1};
        if (result.failure)
            *result.failure = error;
    }
    if (result.state != RK_UNSTARTED)
        finish(thread, &result);
    else if (!thread->current->parked_since)
        hand_back(thread, thread->current);
    return true;
}

static void publish_now_and_then(struct device_thread *thread) {
    struct tune_target *target = thread->target;
    double start = rk_seconds();
    pthread_mutex_lock(&target->session->lock);
    bool is_due = start - target->published_at > PUBLISH_SECONDS;
    pthread_mutex_unlock(&target->session->lock);
    rocke_error error;
    if (is_due && !publish_rows(target, &error))
        session_abort(target->session, &error);
    thread->seconds[RK_WRITING] += rk_seconds() - start;
}

static bool is_compiled(struct device_thread *thread, const struct task *task) {
    const struct candidate_set *set = &task->candidates;
    for (size_t at = 0; at < set->waiting.count; at++)
        if (rk_compile_state(thread->target->session->queue.pool,
                             candidate_object(set, set->waiting.items[at])->ticket) < RK_COMPILE_DONE)
            return false;
    return true;
}

/* The task that was set aside first, of all or of those whose code objects have arrived; NULL if there is none. */
static struct task *first_parked(struct device_thread *thread, bool compiled) {
    struct task *first = NULL;
    for (struct task *task = thread->tasks; task < thread->tasks + MOST_TASKS; task++)
        if (task->parked_since && (!first || task->parked_since < first->parked_since) &&
            (!compiled || is_compiled(thread, task)))
            first = task;
    return first;
}

bool thread_has_other_work(struct device_thread *thread) {
    return thread->ahead || first_parked(thread, true);
}

/* NULL if the lane has no room, or the queue no job. */
static struct task *start_task(struct device_thread *thread, bool ahead) {
    struct task *task = thread->tasks;
    while (task < thread->tasks + MOST_TASKS && task->result)
        task++;
    struct rk_result *result = task < thread->tasks + MOST_TASKS ? claim(thread, ahead) : NULL;
    if (result)
        task_start(thread, task, result, ahead);
    return result ? task : NULL;
}

/* After a signal, only the jobs that have a best so far are still settled. */
static struct task *next_task(struct device_thread *thread) {
    struct session *session = thread->target->session;
    if (session_is_stopping(session)) {
        for (struct task *task = thread->tasks; !session->aborted && task < thread->tasks + MOST_TASKS; task++)
            if (task->parked_since && task->candidates.best_us > 0)
                return task;
        return NULL;
    }
    struct task *task = first_parked(thread, true);
    if (!task) {
        task = thread->ahead;
        thread->ahead = NULL;
    }
    task = task ? task : first_parked(thread, false);
    return task ? task : start_task(thread, false);
}

static void work(struct device_thread *thread) {
    for (bool first = true; (thread->current = next_task(thread)); first = false) {
        thread->current->parked_since = 0;
        if (first && thread->begun == 0)
            remember(thread);
        if (!thread->ahead && !thread->target->session->queue.takes_turns)
            thread->ahead = start_task(thread, true);
        if (!work_on_current(thread))
            return;
        publish_now_and_then(thread);
    }
}

void *thread_run(void *context) {
    struct device_thread *thread = context;
    struct session *session = thread->target->session;
    /* The thread and its worker take turns, so they share a core that no compiler uses. */
    sched_setaffinity(0, sizeof thread->device->cpus, &thread->device->cpus);
    work(thread);
    for (int index = 0; index < MOST_TASKS; index++)
        if (thread->tasks[index].result)
            hand_back(thread, &thread->tasks[index]);
    pthread_mutex_lock(&session->lock);
    session->running_threads--;
    pthread_cond_broadcast(&session->changed);
    pthread_mutex_unlock(&session->lock);
    return NULL;
}
