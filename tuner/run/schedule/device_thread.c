/* One device's thread: takes jobs from its site's queue, turns between them, and hands them back if it is lost. */
#include "core/base/numbers.h"
#include "tuner/run/session.h"

#include <math.h>
#include <stdlib.h>

enum { PUBLISH_SECONDS = 15, MOST_REMEMBERED_TIMES = 20000 };

/* Lets the search learn from finished problems, the latest first. Unfinished ones tell it for themselves. */
static void remember(struct lane *lane) {
    const struct site *site = lane->site;
    const struct rk_history *history = &site->history;
    size_t remembered = 0;
    for (size_t index = history->problems.count; index-- > 0 && remembered < MOST_REMEMBERED_TIMES;) {
        const struct rk_past *past = &history->problems.items[index];
        for (size_t at = 0; past->decision && at < past->times.count; at++, remembered++) {
            const struct rk_config *config = &history->configs.items[past->times.items[at].config];
            double prior_us = rk_prior_us(&site->model, &past->problem, config, &site->identity.target);
            if (past->times.items[at].time_us > 0)
                rk_experience_add(lane->experience, &past->problem, config, prior_us, past->times.items[at].time_us);
        }
    }
}

/* A lane with nothing to do waits while others have jobs, which it inherits if their device is lost. It claims a job
 * ahead only if that leaves one for every other lane. */
static struct rk_result *claim(struct lane *lane, bool ahead) {
    struct site *site = lane->site;
    struct session *session = site->session;
    struct rk_result *result = NULL;
    pthread_mutex_lock(&session->lock);
    while (!ahead && site->queue.count == 0 && site->claimed > 0 && !session_is_stopping(session))
        pthread_cond_wait(&session->changed, &session->lock);
    if (site->goes_again && site_seconds_left(site) <= 0)
        site->queue.count = 0;
    if (site->queue.count >= (size_t)(ahead ? site->lanes : 1) && !session_is_stopping(session)) {
        result = site->queue.items[--site->queue.count];
        result->state = site->goes_again ? result->state : RK_UNDER_WAY;
        result->again_seconds = 0;
        site->claimed++;
    }
    pthread_mutex_unlock(&session->lock);
    return result;
}

/* The caller holds the lock, which this releases. */
static void end_claim(struct site *site) {
    site->claimed--;
    pthread_cond_broadcast(&site->session->changed);
    pthread_mutex_unlock(&site->session->lock);
}

static void finish(struct lane *lane, const struct rk_result *ending) {
    struct rk_result *result = lane->current->result;
    task_close(lane->current);
    pthread_mutex_lock(&lane->site->session->lock);
    *result = *ending;
    end_claim(lane->site);
}

/* The queue has room for the job, since it came from there. */
static void hand_back(struct lane *lane, struct task *task) {
    struct site *site = lane->site;
    struct rk_result *result = task->result;
    bool had_its_share = !isinf(task->deadline);
    task_close(task);
    pthread_mutex_lock(&site->session->lock);
    result->state = site->goes_again ? result->state : RK_UNSTARTED;
    site->queue.items[site->queue.count++] = result;
    if (had_its_share)
        rk_budget_add(&site->budget, result->job);
    end_claim(site);
}

static void add_effort(struct lane *lane) {
    pthread_mutex_lock(&lane->site->session->lock);
    rk_effort_add(&lane->site->session->report->effort, rk_worker_effort(lane->member->worker));
    pthread_mutex_unlock(&lane->site->session->lock);
}

/* A worker's error is the job's own, as when it is too large, unless the device no longer opens. */
static bool is_lost(struct lane *lane, rocke_error *error) {
    add_effort(lane);
    return !rk_crew_restart(lane->site->session->crew, lane->member, error);
}

static void retire(struct lane *lane, rocke_error *error) {
    struct session *session = lane->site->session;
    pthread_mutex_lock(&session->lock);
    int others = --lane->site->lanes;
    pthread_mutex_unlock(&session->lock);
    rk_error_prefix(error, "%s is lost", lane->member->info.id);
    if (others > 0)
        session_note(session, "%s; its jobs go to the other devices", error->message);
    else
        session_abort(session, error);
}

/* False if the lane cannot go on. */
static bool work_on_current(struct lane *lane) {
    struct session *session = lane->site->session;
    struct rk_result result = {.job = lane->current->result->job, .target = lane->current->result->target};
    rocke_error error, loss;
    lane->culprit = THE_RUN;
    lane->fraction = 0;
    lane->shown = result.job;
    bool fine = visit(lane, &result, &error);
    lane->shown = NULL;
    if (!fine && lane->culprit == THE_WORKER && is_lost(lane, &loss)) {
        retire(lane, &loss);
        return false;
    }
    if (!fine && lane->culprit == THE_RUN && error.status != ROCKE_REJECTED) {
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
        finish(lane, &result);
    else if (!lane->current->aside_since)
        hand_back(lane, lane->current);
    return true;
}

static void publish_now_and_then(struct lane *lane) {
    struct site *site = lane->site;
    double start = rk_seconds();
    pthread_mutex_lock(&site->session->lock);
    bool is_due = start - site->published_at > PUBLISH_SECONDS;
    pthread_mutex_unlock(&site->session->lock);
    rocke_error error;
    if (is_due && !site_publish(site, &error))
        session_abort(site->session, &error);
    lane->seconds[RK_WRITING] += rk_seconds() - start;
}

static bool is_compiled(struct lane *lane, const struct task *task) {
    const struct rk_study *study = &task->study;
    for (size_t at = 0; at < study->waiting.count; at++)
        if (rk_compile_state(lane->site->session->forge.pool,
                             rk_study_object(study, study->waiting.items[at])->ticket) < RK_COMPILE_DONE)
            return false;
    return true;
}

/* The task that was set aside first, of all or of those whose code objects have arrived; NULL if there is none. */
static struct task *first_aside(struct lane *lane, bool compiled) {
    struct task *first = NULL;
    for (struct task *task = lane->tasks; task < lane->tasks + MOST_TASKS; task++)
        if (task->aside_since && (!first || task->aside_since < first->aside_since) &&
            (!compiled || is_compiled(lane, task)))
            first = task;
    return first;
}

bool lane_has_other_work(struct lane *lane) {
    return lane->ahead || first_aside(lane, true);
}

/* NULL if the lane has no room, or the queue no job. */
static struct task *start_task(struct lane *lane, bool ahead) {
    struct task *task = lane->tasks;
    while (task < lane->tasks + MOST_TASKS && task->result)
        task++;
    struct rk_result *result = task < lane->tasks + MOST_TASKS ? claim(lane, ahead) : NULL;
    if (result)
        task_start(lane, task, result, ahead);
    return result ? task : NULL;
}

/* After a signal, only the jobs that have a best so far are still settled. */
static struct task *next_task(struct lane *lane) {
    struct session *session = lane->site->session;
    if (session_is_stopping(session)) {
        for (struct task *task = lane->tasks; !session->aborted && task < lane->tasks + MOST_TASKS; task++)
            if (task->aside_since && task->study.best_us > 0)
                return task;
        return NULL;
    }
    struct task *task = first_aside(lane, true);
    if (!task) {
        task = lane->ahead;
        lane->ahead = NULL;
    }
    task = task ? task : first_aside(lane, false);
    return task ? task : start_task(lane, false);
}

static void work(struct lane *lane) {
    for (bool first = true; (lane->current = next_task(lane)); first = false) {
        lane->current->aside_since = 0;
        if (first && lane->begun == 0)
            remember(lane);
        if (!lane->ahead && !lane->site->session->forge.takes_turns)
            lane->ahead = start_task(lane, true);
        if (!work_on_current(lane))
            return;
        publish_now_and_then(lane);
    }
}

void *lane_run(void *context) {
    struct lane *lane = context;
    struct session *session = lane->site->session;
    /* The thread and its worker take turns, so they share a core that no compiler uses. */
    sched_setaffinity(0, sizeof lane->member->cpus, &lane->member->cpus);
    work(lane);
    for (int index = 0; index < MOST_TASKS; index++)
        if (lane->tasks[index].result)
            hand_back(lane, &lane->tasks[index]);
    pthread_mutex_lock(&session->lock);
    session->running_lanes--;
    pthread_cond_broadcast(&session->changed);
    pthread_mutex_unlock(&session->lock);
    return NULL;
}
