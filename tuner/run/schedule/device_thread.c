/* One device's thread: claims its target's jobs, switches between them, and hands them back if the device is lost. */
#include "core/base/numbers.h"
#include "tuner/run/session.h"

#include <math.h>
#include <stdlib.h>

enum { PUBLISH_SECONDS = 15, MOST_REMEMBERED_TIMES = 20000 };

/* Tells the search the times of problems that earlier runs finished, the latest first. An unfinished problem's times
 * are told when its own job resumes. */
static void learn_from_history(struct device_thread *thread) {
    const struct tune_target *target = thread->target;
    const struct rk_history *history = &target->history;
    size_t remembered = 0;
    for (size_t index = history->problems.count; index-- > 0 && remembered < MOST_REMEMBERED_TIMES;) {
        const struct rk_problem_history *past = &history->problems.items[index];
        for (size_t at = 0; past->decision && at < past->times.count; at++, remembered++) {
            const struct rk_config *config = &history->configs.items[past->times.items[at].config];
            double prior_us = rk_predict_config(&target->model, &past->problem, config, &target->identity.target);
            if (past->times.items[at].time_us > 0)
                rk_experience_add(thread->experience, &past->problem, config, prior_us, past->times.items[at].time_us);
        }
    }
}

/* With no job pending, it waits until the other threads finish, since a lost device's jobs become pending again.
 * Claiming `ahead` never waits, and leaves a job for each other thread. */
static struct rk_result *claim(struct tune_target *target, bool ahead) {
    struct session *session = target->session;
    struct rk_result *result = NULL;
    pthread_mutex_lock(&session->lock);
    while (!ahead && target->pending.count == 0 && target->claimed > 0 && !session_is_stopping(session))
        pthread_cond_wait(&session->changed, &session->lock);
    bool is_optional = target->is_extending ||
                       (target->pending.count && target->pending.items[target->pending.count - 1]->job->anchor);
    if (is_optional && target_seconds_left(target) <= 0)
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

/* Ends a task with its `ending` or, if that is NULL, makes its job pending again. */
static void release(struct task *task, const struct rk_result *ending) {
    struct tune_target *target = task->target;
    struct rk_result *result = task->result;
    bool took_its_share = !isinf(task->deadline);
    bool fine = true;
    rocke_error error;
    task_close(task);
    pthread_mutex_lock(&target->session->lock);
    if (ending) {
        *result = *ending;
        fine = target_add_follower(target, result, &error);
    } else {
        result->state = target->is_extending ? result->state : RK_UNSTARTED;
        target->pending.items[target->pending.count++] = result; /* There is room, since it came from there. */
        if (took_its_share)
            rk_budget_add(&target->budget, result->job);
    }
    target->claimed--;
    pthread_cond_broadcast(&target->session->changed);
    pthread_mutex_unlock(&target->session->lock);
    if (!fine)
        session_abort(target->session, &error);
}

/* False if the device no longer opens. Its jobs then go to the target's other devices, or else the run is aborted. */
static bool restart_worker(struct device_thread *thread) {
    struct session *session = thread->target->session;
    rocke_error error;
    pthread_mutex_lock(&session->lock);
    rk_effort_add(&session->report->effort, rk_device_take_effort(thread->device));
    pthread_mutex_unlock(&session->lock);
    if (rk_device_set_restart(session->devices, thread->device, &error))
        return true;
    rk_error_prefix(&error, "%s is lost", thread->device->info.id);
    pthread_mutex_lock(&session->lock);
    int others = --thread->target->threads;
    if (others > 0)
        rk_text_printf(&session->report->notes, "%s; its jobs go to the other devices\n", error.message);
    pthread_mutex_unlock(&session->lock);
    if (others == 0)
        session_abort(session, &error);
    return false;
}

/* False if the thread must end. */
static bool work_on(struct device_thread *thread, struct task *task) {
    struct rk_result result = {.job = task->result->job, .target = task->result->target};
    rocke_error error;
    thread->culprit = THE_RUN;
    thread->fraction = 0;
    thread->shown = result.job;
    bool fine = task_take_turn(task, &result, &error);
    thread->shown = NULL;
    if (!fine && thread->culprit == THE_WORKER && !restart_worker(thread))
        return false;
    if (!fine && thread->culprit == THE_RUN && error.status != ROCKE_REJECTED) {
        session_abort(task->session, &error);
        return false;
    }
    const struct rk_family *family = task->problem->family;
    if (!fine && family->definition && error.status == ROCKE_BAD_INPUT) /* The worker cannot name the space file. */
        rk_error_prefix(&error, "%s", family->kernels[0]->space);
    if (!fine) {
        result = (struct rk_result){result.job, result.target, RK_FAILED, .failure = malloc(sizeof error)};
        if (result.failure)
            *result.failure = error;
    }
    if (!task->parked_since || !fine)
        release(task, result.state == RK_UNSTARTED ? NULL : &result);
    return true;
}

static void publish_if_due(struct device_thread *thread) {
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

static bool has_all_compiles(const struct task *task) {
    const struct candidate_set *set = &task->candidates;
    for (size_t at = 0; at < set->waiting.count; at++)
        if (!candidate_is_compiled(set, &task->session->queue, set->waiting.items[at]))
            return false;
    return true;
}

/* The task that has been parked longest, or NULL. With `compiled`, only one whose compiles are all done. */
static struct task *first_parked(struct device_thread *thread, bool compiled) {
    struct task *first = NULL;
    for (struct task *task = thread->tasks; task < thread->tasks + MOST_TASKS; task++)
        if (task->parked_since && (!first || task->parked_since < first->parked_since) &&
            (!compiled || has_all_compiles(task)))
            first = task;
    return first;
}

bool thread_has_other_work(struct device_thread *thread) {
    return thread->ahead || first_parked(thread, true);
}

/* NULL if the thread has no free slot, or there is no job to claim. */
static struct task *start_task(struct device_thread *thread, bool ahead) {
    struct task *task = thread->tasks;
    while (task < thread->tasks + MOST_TASKS && task->result)
        task++;
    struct rk_result *result = task < thread->tasks + MOST_TASKS ? claim(thread->target, ahead) : NULL;
    if (result)
        task_open(thread, task, result, ahead);
    return result ? task : NULL;
}

/* After a signal, the only tasks still taken up are parked ones that have a candidate to declare the winner. */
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

void *thread_run(void *context) {
    struct device_thread *thread = context;
    struct session *session = thread->target->session;
    /* The thread and its worker never run at once, so they share a core that no compiler uses. */
    sched_setaffinity(0, sizeof thread->device->cpus, &thread->device->cpus);
    struct task *task = next_task(thread);
    if (task && thread->jobs_begun == 0)
        learn_from_history(thread);
    for (; task; task = next_task(thread)) {
        task->parked_since = 0;
        if (!thread->ahead && !session->queue.takes_turns)
            thread->ahead = start_task(thread, true);
        if (!work_on(thread, task))
            break;
        publish_if_due(thread);
    }
    for (task = thread->tasks; task < thread->tasks + MOST_TASKS; task++)
        if (task->result)
            release(task, NULL);
    pthread_mutex_lock(&session->lock);
    session->running_threads--;
    pthread_cond_broadcast(&session->changed);
    pthread_mutex_unlock(&session->lock);
    return NULL;
}
