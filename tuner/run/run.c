/* Sets up a run's sites and lanes, watches them, and closes the books. */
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

static uint64_t hash_text(const char *text, uint64_t seed) {
    return text ? rk_hash(text, strlen(text), seed) : seed;
}

/* A verdict answers a later command if that searches the same space in the same way, and no harder. */
static void identify_search(struct session *session) {
    const struct rk_run_options *options = session->options;
    const struct rk_family *family = session->jobs->family;
    const uint64_t method[] = {options->strategy,        options->seed,
                               options->evaluations > 0, options->budget > 0,
                               options->use_cache,       options->budget ? (uint64_t)options->evaluations : 0};
    uint64_t hash = rk_hash(method, sizeof method, 0);
    for (const struct rk_kernel *const *kernel = family->kernels; *kernel; kernel++)
        hash = hash_text((*kernel)->space ? rk_embedded((*kernel)->space) : NULL, hash);
    json_t *space = json_copy((json_t *)family->definition);
    json_object_del(space, "files"); /* Each record has the hash of its source. */
    char *text = json_dumps(space, JSON_COMPACT | JSON_SORT_KEYS);
    hash = hash_text(text, hash);
    free(text);
    json_decref(space);
    for (size_t index = 0; index < options->setting_count; index++)
        hash += hash_text(options->settings[index], 0);
    session->search = hash;
    session->effort =
        options->budget ? (int64_t)ceil(fmin(options->budget, 1e9) * 1000) : rk_max(options->evaluations, 1);
}

static bool list_results(struct run *run, rocke_error *error) {
    const struct rk_jobs *jobs = run->session.jobs;
    struct rk_run_report *report = run->session.report;
    for (int target = 0; target < jobs->target_count; target++) {
        for (size_t index = 0; index < jobs->list.count; index++) {
            if (!(jobs->list.items[index].targets >> target & 1))
                continue;
            struct rk_result *result = rk_array_add(&report->results);
            if (!result)
                return rk_out_of_memory(error);
            *result = (struct rk_result){&jobs->list.items[index], &jobs->targets[target], .unpublished = -1};
            run->targets[target].result_count++;
        }
    }
    for (size_t target = 0, first = 0; report->results.items && target < (size_t)jobs->target_count; target++) {
        run->targets[target].results = report->results.items + first;
        first += run->targets[target].result_count;
    }
    return true;
}

static bool open_target(struct run *run, int target_index, rocke_error *error) {
    struct session *session = &run->session;
    const struct rk_target *wanted = &session->jobs->targets[target_index];
    struct tune_target *target = &run->targets[target_index];
    struct device_thread *threads = &run->threads[run->thread_count];
    target->session = session;
    target->target_index = target_index;
    for (int index = 0; index < session->devices->count; index++) {
        struct rk_tuning_device *device = &session->devices->items[index];
        if (device->info.target.arch == wanted->arch && device->info.target.units == wanted->units)
            threads[target->threads++] = (struct device_thread){.target = target, .device = device};
    }
    run->thread_count += target->threads;
    if (target->threads == 0)
        return rk_fail(error, ROCKE_UNAVAILABLE, "no device here is a %s", wanted->arch->name);
    if (!target_open(target, &threads->device->info, error))
        return false;
    for (struct device_thread *thread = threads; thread < threads + target->threads; thread++) {
        thread->journal = rk_journal_open(session->options->folder, &target->identity, error);
        if (!thread->journal)
            return false;
        thread->experience = rk_experience_create();
        if (!thread->experience)
            return rk_out_of_memory(error);
    }
    return true;
}

static bool open_run(struct run *run, rocke_error *error) {
    struct session *session = &run->session;
    const struct rk_run_options *options = session->options;
    struct rk_compile_options compiling = {
        .cpus = &session->devices->compile_cpus, .cache_only = options->use_cache, .executable = options->program};
    identify_search(session);
    rk_scratch_sweep();
    bool fine = list_results(run, error) && compile_queue_open(&session->queue, &compiling,
                                                               session->jobs->targets[0].arch->vendor == RK_CPU, error);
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
    for (const struct rk_result *result = report->results.items;
         progress.total && result < report->results.items + progress.total; result++) {
        progress.done += result->state >= RK_TUNED;
        work += result->state == RK_REUSED ? 0 : result->job->cost;
        bool has_ended = result->state == RK_TUNED || result->state == RK_FAILED;
        done += has_ended ? result->job->cost : 0;
        any_ended |= has_ended;
    }
    for (const struct device_thread *thread = run->threads; thread < run->threads + run->thread_count; thread++) {
        const struct rk_job *job = thread->shown;
        if (job) {
            done += thread->fraction * job->cost;
            progress.problem = &job->entry->problem;
        }
    }
    progress.fraction = work > 0 ? fmin(done / work, 1) : 1;
    /* The first candidates say little about the rest, since they wait for the compilers to start. */
    const double telling = 0.02;
    bool is_known = progress.fraction > telling || (any_ended && progress.fraction > 0 && now - run->start > 10);
    progress.seconds_left = is_known ? (now - run->start) * (1 / progress.fraction - 1) : -1;
    if (options->budget) {
        progress.fraction = fmin((now - options->started) / options->budget, 0.99);
        progress.seconds_left = fmax(options->started + options->budget - now, 0);
    }
    return progress;
}

static void watch(struct run *run) {
    struct session *session = &run->session;
    const struct rk_run_options *options = session->options;
    pthread_mutex_lock(&session->lock);
    while (session->running_threads > 0) {
        struct timespec until;
        clock_gettime(CLOCK_MONOTONIC, &until);
        until.tv_nsec += 250000000;
        until.tv_sec += until.tv_nsec / 1000000000;
        until.tv_nsec %= 1000000000;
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
    pthread_t threads[RK_MAX_DEVICES];
    int started = 0;
    bool fine = true;
    pthread_mutex_lock(&session->lock);
    for (struct device_thread *thread = run->threads; fine && thread < run->threads + run->thread_count; thread++)
        if (thread->device->worker && (fine = pthread_create(&threads[started], NULL, thread_run, thread) == 0))
            session->running_threads = ++started;
    pthread_mutex_unlock(&session->lock);
    if (!fine)
        session_abort(session, &(rocke_error){ROCKE_UNAVAILABLE, "cannot start a thread for each device"});
    watch(run);
    for (int index = 0; index < started; index++)
        pthread_join(threads[index], NULL);
}

static bool plan_extension(struct run *run) {
    struct session *session = &run->session;
    size_t queued = 0;
    for (int index = 0;
         session->options->budget && index < session->jobs->target_count && !session_is_stopping(session); index++) {
        rocke_error error;
        if (!target_plan_extension(&run->targets[index], &error))
            session_abort(session, &error);
        queued += run->targets[index].pending.count;
    }
    return queued > 0 && !session_is_stopping(session);
}

static void run_jobs(struct run *run) {
    struct rk_run_report *report = run->session.report;
    run->start = rk_seconds();
    report->seconds[RK_STARTING] = run->start - run->session.options->started;
    do
        run_threads(run);
    while (plan_extension(run));
    for (const struct device_thread *thread = run->threads; thread < run->threads + run->thread_count; thread++)
        if (thread->device->worker)
            rk_effort_add(&report->effort, rk_worker_effort(thread->device->worker));
}

/* `merge` takes the closing record as proof that a shard is whole. */
static bool record_end(const struct run *run, const struct tune_target *target, rocke_error *error) {
    bool has_news = run->session.jobs->shard_count > 1;
    for (size_t index = 0; index < target->result_count; index++) {
        const struct rk_result *result = &target->results[index];
        if ((result->state != RK_TUNED && result->state != RK_REUSED) || result->decision.record.effort == 0)
            return true;
        has_news |= result->state == RK_TUNED;
    }
    const struct device_thread *thread = run->threads;
    while (thread->target != target)
        thread++;
    return !has_news || rk_journal_append(thread->journal, &(struct rk_journal_record){.kind = RK_JOURNAL_END}, error);
}

/* Gives the folder's other rows their code, in every family. One shard does so for all. A user's table whose source has
 * been edited is left as it is until some candidate of the new source has passed. */
static bool refresh_tables(struct tune_target *target, struct rk_worker *worker, rocke_error *error) {
    struct session *session = target->session;
    const struct rk_run_options *options = session->options;
    bool any_decided = false;
    for (size_t index = 0; index < target->result_count; index++)
        any_decided |= target->results[index].state == RK_TUNED || target->results[index].state == RK_REUSED;
    if (!any_decided || session->jobs->shard > 0 || session->aborted)
        return true;
    struct rk_rebuilder rebuilder = {.pool = session->queue.pool, .stop = options->stop};
    const struct rk_refresh_options refresh = {&rebuilder, target->identity.target, worker,
                                               options->budget ? options->started + options->budget : 0,
                                               &target->history.faults};
    rk_compile_resume(rebuilder.pool);
    bool fine = rk_refresh(&refresh, options->folder, error);
    rk_text_append(&session->report->notes, rebuilder.notes.data, rebuilder.notes.length);
    session_fail_at_end(session, &rebuilder.failure);
    rk_rebuilder_close(&rebuilder);
    return fine;
}

static bool finish_target(struct run *run, struct tune_target *target, rocke_error *error) {
    struct rk_worker *worker = NULL;
    for (const struct device_thread *thread = run->threads; !worker && thread < run->threads + run->thread_count;
         thread++)
        worker = thread->target == target ? thread->device->worker : NULL;
    return publish_rows(target, error) &&
           (!worker || (extra_defaults_ship(target, worker, error) && runners_up_ship(target, worker, error))) &&
           refresh_tables(target, worker, error) && (run->session.aborted || record_end(run, target, error));
}

static void publish(struct run *run) {
    double start = rk_seconds();
    for (int index = 0; index < run->session.jobs->target_count; index++) {
        rocke_error error;
        if (!finish_target(run, &run->targets[index], &error))
            session_abort(&run->session, &error);
    }
    run->session.report->seconds[RK_WRITING] += rk_seconds() - start;
}

static void close_run(struct run *run) {
    struct rk_run_report *report = run->session.report;
    for (struct device_thread *thread = run->threads; thread < run->threads + run->thread_count; thread++) {
        report->measured += thread->measured;
        report->reused += thread->reused;
        report->failed += thread->failed;
        report->compiled += thread->compiled;
        report->samples += thread->samples;
        report->disturbed += thread->disturbed;
        for (int activity = 0; activity < RK_ACTIVITY_COUNT; activity++)
            report->seconds[activity] += thread->seconds[activity];
        rk_journal_close(thread->journal);
        if (thread->experience)
            rk_experience_free(thread->experience);
        rk_map_free(&thread->class_counts);
        rk_map_free(&thread->counted);
        rk_map_free(&thread->losing_streaks);
    }
    static const enum rk_activity activities[RK_PHASE_COUNT] = {
        [RK_PHASE_PREPARE] = RK_CHECKING, [RK_PHASE_LOAD] = RK_CHECKING, [RK_PHASE_PEER] = RK_TIMING,
        [RK_PHASE_CHECK] = RK_CHECKING,   [RK_PHASE_SCREEN] = RK_TIMING, [RK_PHASE_VERIFY] = RK_CHECKING,
        [RK_PHASE_RACE] = RK_TIMING};
    for (int phase = RK_PHASE_PREPARE; phase < RK_PHASE_COUNT; phase++)
        report->seconds[activities[phase]] += report->effort.seconds[phase];
    for (int index = 0; index < run->session.jobs->target_count; index++)
        target_close(&run->targets[index]);
    compile_queue_close(&run->session.queue);
}

bool rk_run(const struct rk_jobs *jobs, struct rk_device_set *devices, const struct rk_run_options *options,
            struct rk_run_report *report, rocke_error *error) {
    *report = (struct rk_run_report){0};
    struct run *run = calloc(1, sizeof *run);
    if (!run)
        return rk_out_of_memory(error);
    run->session = (struct session){.jobs = jobs,
                                    .options = options,
                                    .devices = devices,
                                    .lock = PTHREAD_MUTEX_INITIALIZER,
                                    .changed = PTHREAD_COND_INITIALIZER,
                                    .report = report};
    bool fine = open_run(run, error);
    if (fine) {
        run_jobs(run);
        publish(run);
        fine = !run->session.aborted || rk_fail(error, run->session.error.status, "%s", run->session.error.message);
    }
    close_run(run);
    free(run);
    return fine;
}

void rk_run_report_free(struct rk_run_report *report) {
    for (size_t index = 0; index < report->results.count; index++)
        free(report->results.items[index].failure);
    free(report->results.items);
    rk_text_free(&report->notes);
    *report = (struct rk_run_report){0};
}
