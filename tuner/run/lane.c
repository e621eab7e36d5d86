/* One device's thread: takes jobs from its site's queue until none is left, and hands them back if the device is lost.
 */
#include "library/base/numbers.h"
#include "tuner/run/session.h"

#include <errno.h>
#include <ftw.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { PUBLISH_SECONDS = 15, MOST_REMEMBERED_TIMES = 20000 };

static int remove_entry(const char *path, const struct stat *status, int kind, struct FTW *walk) {
    (void)status, (void)kind, (void)walk;
    return remove(path);
}

static void remove_staging(struct lane *lane) {
    if (*lane->staging)
        nftw(lane->staging, remove_entry, 8, FTW_DEPTH | FTW_PHYS);
    *lane->staging = '\0';
}

bool lane_staging(struct lane *lane, char path[PATH_MAX], rocke_error *error) {
    remove_staging(lane);
    const char *scratch = getenv("TMPDIR");
    if (!rk_path(path, error, "%s/rocke-tune-XXXXXX", scratch && *scratch ? scratch : P_tmpdir))
        return false;
    if (!mkdtemp(path))
        return rk_fail(error, ROCKE_UNAVAILABLE, "%s: cannot make the folder: %s", path, strerror(errno));
    memcpy(lane->staging, path, PATH_MAX);
    return true;
}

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
    if (site->queue.count >= (size_t)(ahead ? site->lanes : 1) && !session_is_stopping(session)) {
        result = site->queue.items[--site->queue.count];
        result->state = RK_UNDER_WAY;
        site->claimed++;
    }
    pthread_mutex_unlock(&session->lock);
    return result;
}

/* Ends a claim. An unstarted job goes back to the queue, which has room since it came from there. */
static void release(struct lane *lane, struct task *task, const struct rk_result *ending) {
    struct site *site = lane->site;
    struct rk_result *result = task->result;
    if (!result)
        return;
    bool had_its_share = !isinf(task->deadline);
    task_close(task);
    pthread_mutex_lock(&site->session->lock);
    if (ending) {
        *result = *ending;
    } else {
        result->state = RK_UNSTARTED;
        site->queue.items[site->queue.count++] = result;
        if (had_its_share)
            rk_budget_add(&site->budget, result->job);
    }
    site->claimed--;
    pthread_cond_broadcast(&site->session->changed);
    pthread_mutex_unlock(&site->session->lock);
}

static void set_deadline(struct lane *lane) {
    struct site *site = lane->site;
    const struct rk_run_options *options = site->session->options;
    if (!options->budget)
        return;
    /* The spares, the last table and the fit come after the jobs, and the fit reads the journals again. */
    double closing = fmin(0.07 * options->budget, 0.5) + site->reading_seconds;
    double now = rk_seconds(), left = options->started + options->budget - closing - now;
    pthread_mutex_lock(&site->session->lock);
    lane->current->deadline = now + rk_budget_take(&site->budget, lane->current->result->job, left, site->lanes);
    pthread_mutex_unlock(&site->session->lock);
}

static bool record_rejections(struct lane *lane, rocke_error *error) {
    const struct rk_study *study = &lane->current->study;
    for (size_t index = 0; !lane->current->settled && index < study->expansion.rejected.count; index++) {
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
    trial_await(lane, task->support, needed);
    struct rk_object object;
    for (size_t index = 0; index < needed; index++)
        if (task->support[index] >= 0 && !rk_compile_wait(forge->pool, task->support[index], &object, error))
            return false;
    return (rk_worker_prepare(lane->member->worker, task->setup.query.problem, error) || trial_worker_failed(lane)) &&
           record_rejections(lane, error);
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

/* Leaves the result as it was if the run stops before anything has passed. */
static bool tune(struct lane *lane, struct rk_result *result, rocke_error *error) {
    struct task *task = lane->current;
    struct site *site = lane->site;
    double start = rk_seconds(), optional_seconds = 0;
    set_deadline(lane);
    if (!may_fit(lane, error) || !prepare(lane, error))
        return false;
    for (bool decided = false; !decided;) {
        if (!explore(lane, &optional_seconds, error))
            return false;
        task->cut_short = session_is_stopping(site->session) && !task->settled;
        if (task->study.best_us == 0 && session_is_stopping(site->session))
            return true;
        if (task->study.best_us == 0 && site->session->options->use_cache && lane->measured == 0)
            return rk_fail(error, ROCKE_UNAVAILABLE, "the cache has no candidate; run with --build-only first");
        if (task->study.best_us == 0)
            return rk_fail(error, ROCKE_REJECTED, "no candidate passed; the journal says why each failed");
        if (!decide(lane, result, &decided, error))
            return false;
    }
    pthread_mutex_lock(&site->session->lock);
    rk_budget_learn(&site->budget, result->job, rk_seconds() - start - optional_seconds);
    pthread_mutex_unlock(&site->session->lock);
    return record_verdict(lane, result, error) && task_learn(lane, error);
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
    bool fine = tune(lane, &result, &error);
    lane->shown = NULL;
    remove_staging(lane);
    if (!fine && lane->culprit == THE_WORKER && is_lost(lane, &loss)) {
        retire(lane, &loss);
        return false;
    }
    if (!fine && lane->culprit == THE_RUN && error.status != ROCKE_REJECTED) {
        session_abort(session, &error);
        return false;
    }
    if (!fine) {
        result = (struct rk_result){result.job, result.target, RK_FAILED, .failure = malloc(sizeof error), -1};
        if (result.failure)
            *result.failure = error;
    }
    release(lane, lane->current, result.state == RK_UNSTARTED ? NULL : &result);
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

static void work(struct lane *lane) {
    const struct session *session = lane->site->session;
    for (bool first = true; !session_is_stopping(session); first = false) {
        struct task *next = lane->ahead;
        lane->ahead = lane->current;
        lane->current = next;
        struct rk_result *result = next->result ? next->result : claim(lane, false);
        if (!result)
            return;
        if (!next->result)
            task_start(lane, next, result, false);
        if (first)
            remember(lane);
        if (!session->forge.takes_turns && (result = claim(lane, true)))
            task_start(lane, lane->ahead, result, true);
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
    lane->current = &lane->tasks[0];
    lane->ahead = &lane->tasks[1];
    work(lane);
    release(lane, lane->ahead, NULL);
    release(lane, lane->current, NULL);
    if (lane->member->worker)
        add_effort(lane);
    pthread_mutex_lock(&session->lock);
    session->running_lanes--;
    pthread_cond_broadcast(&session->changed);
    pthread_mutex_unlock(&session->lock);
    return NULL;
}
