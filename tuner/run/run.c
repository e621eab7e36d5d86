/* One tune from start to end: opens the targets, runs a thread for each device, and finishes the tables. */
#include "core/base/array.h"
#include "core/base/embedded.h"
#include "core/base/hash.h"
#include "core/base/numbers.h"
#include "tuner/run/session.h"
#include "tuner/system/scratch.h"
#include "tuner/tables/refresh.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

struct run {
    struct session session;
    struct tune_target targets[RK_MAX_TARGETS];
    struct device_thread threads[RK_MAX_DEVICES];
    int thread_count;
    double start;
};

/* Covers the space and the way it is searched. A later run reuses a winner only if it has the same hash. */
static uint64_t hash_search(const struct rk_family *family, const struct rk_run_options *options) {
    const uint64_t method[] = {options->strategy,        options->seed,
                               options->evaluations > 0, options->budget > 0,
                               options->use_cache,       options->budget ? (uint64_t)options->evaluations : 0};
    uint64_t hash = rk_hash(method, sizeof method, 0);
    for (const struct rk_kernel *const *kernel = family->kernels; *kernel; kernel++)
        hash = rk_hash_string((*kernel)->space ? rk_embedded((*kernel)->space) : NULL, hash);
    json_t *space = json_copy((json_t *)family->definition);
    json_object_del(space, "files"); /* Each journal record has the hash of its own source. */
    char *text = json_dumps(space, JSON_COMPACT | JSON_SORT_KEYS);
    hash = rk_hash_string(text, hash);
    free(text);
    json_decref(space);
    for (size_t index = 0; index < options->setting_count; index++)
        hash += rk_hash_string(options->settings[index], 0);
    return hash;
}

static void set_effort(struct session *session, bool on_cpu) {
    const struct rk_run_options *options = session->options;
    session->limits = on_cpu ? &cpu_effort : &gpu_effort;
    session->brief_limits = on_cpu ? &cpu_brief_effort : &gpu_brief_effort;
    session->uses_default_effort = options->strategy == RK_GUIDED && !options->evaluations && !options->budget;
    bool is_unlimited = options->strategy == RK_EXHAUSTIVE || options->budget;
    session->most_picks = options->evaluations ? options->evaluations
                          : is_unlimited       ? INT64_MAX
                                               : session->limits->most_picks;
    session->effort =
        options->budget ? (int64_t)ceil(fmin(options->budget, 1e9) * 1000) : rk_max(options->evaluations, 1);
}

static bool list_results(const struct rk_jobs *jobs, struct rk_run_report *report, rocke_error *error) {
    for (int target = 0; target < jobs->target_count; target++)
        for (const struct rk_job *job = jobs->list.items; job < jobs->list.items + jobs->list.count; job++)
            if (job->targets >> target & 1 &&
                !rk_array_append(&report->results, error,
                                 (struct rk_result){.job = job, .target = &jobs->targets[target]}))
                return false;
    return true;
}

static bool open_target(struct run *run, int target_index, rocke_error *error) {
    struct session *session = &run->session;
    const struct rk_target *wanted = &session->jobs->targets[target_index];
    struct tune_target *target = &run->targets[target_index];
    struct device_thread *threads = &run->threads[run->thread_count];
    struct rk_result *results = session->report->results.items, *end = results + session->report->results.count;
    target->session = session;
    target->results = target->results_end = target_index ? target[-1].results_end : results;
    while (target->results_end < end && target->results_end->target == wanted)
        target->results_end++;
    for (int index = 0; index < session->devices->count; index++) {
        struct rk_tuning_device *device = &session->devices->items[index];
        if (device->worker && rk_same_target(device->info.target, *wanted))
            threads[target->threads++] = (struct device_thread){.target = target, .device = device};
    }
    run->thread_count += target->threads;
    if (target->threads == 0)
        return rk_fail(error, ROCKE_UNAVAILABLE, "no device here is a %s", wanted->arch->name);
    bool fine = target_open(target, &threads->device->info, error) && extras_plan(target, target_index, error);
    for (struct device_thread *thread = threads; fine && thread < threads + target->threads; thread++)
        fine = (thread->journal = rk_journal_open(session->options->folder, &target->identity, error)) &&
               ((thread->experience = rk_experience_create()) || rk_out_of_memory(error));
    return fine;
}

static bool open_run(struct run *run, rocke_error *error) {
    struct session *session = &run->session;
    const struct rk_run_options *options = session->options;
    struct rk_compile_options compiling = {
        .cpus = &session->devices->compile_cpus, .cache_only = options->use_cache, .executable = options->program};
    bool on_cpu = session->jobs->targets[0].arch->vendor == RK_CPU; /* The CPU never shares a run with GPUs. */
    set_effort(session, on_cpu);
    rk_scratch_sweep();
    bool fine = list_results(session->jobs, session->report, error) &&
                compile_queue_open(&session->queue, &compiling, on_cpu, error);
    for (int index = 0; fine && index < session->jobs->target_count; index++)
        fine = open_target(run, index, error);
    return fine;
}

/* The caller holds the lock. */
static struct rk_progress measure_progress(const struct run *run) {
    const struct rk_run_report *report = run->session.report;
    const struct rk_run_options *options = run->session.options;
    struct rk_progress progress = {.total = report->results.count};
    double work = 0, done = 0, now = rk_seconds();
    bool any_ended = false;
    for (size_t index = 0; index < progress.total; index++) {
        const struct rk_result *result = &report->results.items[index];
        progress.done += result->state >= RK_TUNED;
        work += result->state == RK_REUSED ? 0 : result->job->cost;
        bool has_ended = result->state == RK_TUNED || result->state == RK_FAILED;
        done += has_ended ? result->job->cost : 0;
        any_ended |= has_ended;
    }
    for (int target = 0; target < run->session.jobs->target_count; target++)
        for (size_t index = 0; index < run->targets[target].spans.list.count; index++) {
            const struct span *span = &run->targets[target].spans.list.items[index];
            work += span->anchor->span_cost;
            done += span->anchor->span_cost * span_share_served(span);
        }
    for (const struct device_thread *thread = run->threads; thread < run->threads + run->thread_count; thread++) {
        const struct rk_job *job = thread->shown;
        if (job) {
            done += thread->fraction * job->cost;
            progress.problem = &job->entry->problem;
        }
    }
    progress.fraction = work > 0 ? fmin(done / work, 1) : 1;
    /* The first 2% of the work says little about the rest, since it waits for the compilers to start. */
    bool is_known = progress.fraction > 0.02 || (any_ended && progress.fraction > 0 && now - run->start > 10);
    progress.seconds_left = is_known ? (now - run->start) * (1 / progress.fraction - 1) : -1;
    if (options->budget) {
        progress.fraction = fmin((now - options->started) / options->budget, 0.99);
        progress.seconds_left = fmax(options->started + options->budget - now, 0);
    }
    return progress;
}

/* Reports progress four times a second until all threads have ended. */
static void watch(struct run *run) {
    struct session *session = &run->session;
    const struct rk_run_options *options = session->options;
    pthread_mutex_lock(&session->lock);
    while (session->running_threads > 0) {
        double next = rk_seconds() + 0.25;
        const struct timespec until = {(time_t)next, (long)(fmod(next, 1) * 1e9)};
        pthread_cond_clockwait(&session->changed, &session->lock, CLOCK_MONOTONIC, &until);
        struct rk_progress progress = measure_progress(run);
        pthread_mutex_unlock(&session->lock);
        if (options->observe)
            options->observe(&progress, options->context);
        pthread_mutex_lock(&session->lock);
    }
    pthread_mutex_unlock(&session->lock);
}

static void run_threads(struct run *run) {
    struct session *session = &run->session;
    pthread_t ids[RK_MAX_DEVICES];
    int started = 0;
    bool fine = true;
    pthread_mutex_lock(&session->lock);
    for (struct device_thread *thread = run->threads; fine && thread < run->threads + run->thread_count; thread++)
        if (thread->device->worker && (fine = pthread_create(&ids[started], NULL, thread_run, thread) == 0))
            session->running_threads = ++started;
    pthread_mutex_unlock(&session->lock);
    if (!fine)
        session_abort(session, &(rocke_error){ROCKE_UNAVAILABLE, "cannot start a thread for each device"});
    watch(run);
    for (int index = 0; index < started; index++)
        pthread_join(ids[index], NULL);
}

/* True if some jobs are pending again, to use up the budget. */
static bool plan_extension(struct run *run) {
    struct session *session = &run->session;
    size_t pending = 0;
    for (int index = 0; index < session->jobs->target_count && !session_is_stopping(session); index++) {
        rocke_error error;
        if (!target_plan_extension(&run->targets[index], &error))
            session_abort(session, &error);
        pending += run->targets[index].pending.count;
    }
    return pending > 0 && !session_is_stopping(session);
}

static void run_jobs(struct run *run) {
    struct rk_run_report *report = run->session.report;
    run->start = rk_seconds();
    report->seconds[RK_STARTING] = run->start - run->session.started;
    for (int index = 0; index < run->session.jobs->target_count; index++)
        survey_start(&run->targets[index]);
    do
        run_threads(run);
    while (run->session.options->budget && plan_extension(run));
    for (const struct device_thread *thread = run->threads; thread < run->threads + run->thread_count; thread++)
        rk_effort_add(&report->effort, rk_device_take_effort(thread->device));
}

/* Writes the "end" record if every job got its full search. `merge` takes it as proof that a shard is complete. */
static bool record_end(const struct tune_target *target, struct rk_journal *journal, rocke_error *error) {
    bool has_news = target->session->jobs->shard_count > 1;
    for (size_t index = 0; index < target_result_count(target); index++) {
        const struct rk_result *result = target_result_at(target, index);
        if (!rk_result_is_decided(result) || result->decision.record.effort == 0)
            return true;
        has_news |= result->state == RK_TUNED;
    }
    return !has_news || rk_journal_append(journal, &(struct rk_journal_record){.kind = RK_JOURNAL_END}, error);
}

/* Rebuilds and checks the folder's rows that lack code, in every family; the first shard does it for all. It needs a
 * winner first, so that a broken edit of a user's source does not cost the table its working code. */
static bool refresh_tables(struct tune_target *target, struct rk_worker *worker, rocke_error *error) {
    struct session *session = target->session;
    bool any_decided = false;
    for (const struct rk_result *result = target->results; result < target->results_end; result++)
        any_decided |= rk_result_is_decided(result);
    if (!any_decided || session->jobs->shard > 0 || session->aborted)
        return true;
    struct rk_rebuilder rebuilder = {.pool = session->queue.pool, .stop = session->options->stop};
    const struct rk_refresh_options refresh = {&rebuilder, target->identity.target, worker, session_deadline(session),
                                               &target->history.faults};
    rk_compile_resume(rebuilder.pool);
    bool fine = rk_refresh(&refresh, session->options->folder, error);
    rk_text_append(&session->report->notes, rebuilder.notes.data, rebuilder.notes.length);
    session_fail_at_end(session, &rebuilder.failure);
    rk_rebuilder_close(&rebuilder);
    return fine;
}

static void finish_targets(struct run *run) {
    struct session *session = &run->session;
    double start = rk_seconds();
    const struct device_thread *thread = run->threads, *end = thread + run->thread_count;
    while (thread < end) { /* A target's threads are adjacent. */
        struct tune_target *target = thread->target;
        struct rk_journal *journal = thread->journal;
        struct rk_worker *worker = NULL;
        for (; thread < end && thread->target == target; thread++)
            worker = worker ? worker : thread->device->worker;
        rocke_error error;
        survey_stop(&target->spans);
        if (!publish_rows(target, &error) || (worker && !extras_ship(target, worker, &error)) ||
            !refresh_tables(target, worker, &error) || (!session->aborted && !record_end(target, journal, &error)))
            session_abort(session, &error);
        if (!spans_report(target, &error))
            session_abort(session, &error);
    }
    session->report->seconds[RK_WRITING] += rk_seconds() - start;
}

static void close_run(struct run *run) {
    struct rk_run_report *report = run->session.report;
    for (struct device_thread *thread = run->threads; thread < run->threads + run->thread_count; thread++) {
        for (int activity = 0; activity < RK_ACTIVITY_COUNT; activity++)
            report->seconds[activity] += thread->seconds[activity];
        rk_journal_close(thread->journal);
        rk_experience_free(thread->experience);
        rk_map_free(&thread->class_counts);
        rk_map_free(&thread->counted);
        rk_map_free(&thread->losing_streaks);
    }
    for (int phase = RK_PHASE_PREPARE; phase < RK_PHASE_COUNT; phase++) {
        bool is_timing = phase == RK_PHASE_PEER || phase == RK_PHASE_SCREEN || phase == RK_PHASE_RACE;
        report->seconds[is_timing ? RK_TIMING : RK_CHECKING] += report->effort.seconds[phase];
    }
    for (int index = 0; index < run->session.jobs->target_count; index++)
        target_close(&run->targets[index]);
    rk_compile_pool_close(run->session.queue.pool);
}

bool rk_run(const struct rk_jobs *jobs, struct rk_device_set *devices, const struct rk_run_options *options,
            struct rk_run_report *report, rocke_error *error) {
    *report = (struct rk_run_report){0};
    struct run *run = rk_allocate(sizeof *run, error);
    if (!run)
        return false;
    run->session = (struct session){.jobs = jobs,
                                    .options = options,
                                    .devices = devices,
                                    .search_hash = hash_search(jobs->family, options),
                                    .started = rk_seconds(),
                                    .lock = PTHREAD_MUTEX_INITIALIZER,
                                    .changed = PTHREAD_COND_INITIALIZER,
                                    .report = report};
    bool fine = open_run(run, error);
    if (fine) {
        run_jobs(run);
        finish_targets(run);
        fine = !run->session.aborted || rk_fail_as(error, &run->session.error);
    }
    close_run(run);
    free(run);
    return fine;
}

bool rk_run_report_add(struct rk_run_report *total, struct rk_run_report *later, rocke_error *error) {
    total->measured += later->measured;
    total->reused += later->reused;
    total->failed += later->failed;
    total->compiled += later->compiled;
    total->solutions += later->solutions;
    total->solutions_failed += later->solutions_failed;
    total->vendor_microseconds += later->vendor_microseconds;
    total->samples += later->samples;
    total->disturbed += later->disturbed;
    total->failure = total->failure.status ? total->failure : later->failure;
    for (int activity = 0; activity < RK_ACTIVITY_COUNT; activity++)
        total->seconds[activity] += later->seconds[activity];
    rk_effort_add(&total->effort, later->effort);
    for (size_t index = 0; index < later->results.count; index++) {
        if (!rk_array_append(&total->results, error, later->results.items[index]))
            return false;
        later->results.items[index].failure = NULL;
    }
    for (; later->followers.count; later->followers.count--)
        if (!rk_array_append(&total->followers, error, later->followers.items[later->followers.count - 1]))
            return false;
    return true;
}

void rk_run_report_free(struct rk_run_report *report) {
    for (size_t index = 0; index < report->results.count; index++)
        free(report->results.items[index].failure);
    free(report->results.items);
    for (size_t index = 0; index < report->followers.count; index++)
        rk_follower_free(report->followers.items[index]);
    free((void *)report->followers.items);
    rk_text_free(&report->notes);
    *report = (struct rk_run_report){0};
}
