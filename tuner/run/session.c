/* Stopping a run, its clocks, and its helper threads. */
#include "tuner/run/session.h"

#include "core/base/numbers.h"

#include <math.h>

bool session_is_stopping(const struct session *session) {
    return session->aborted || (session->options->stop && *session->options->stop);
}

void session_abort(struct session *session, const rocke_error *error) {
    pthread_mutex_lock(&session->lock);
    if (!session->aborted)
        session->error = *error;
    session->aborted = true;
    pthread_cond_broadcast(&session->changed);
    pthread_mutex_unlock(&session->lock);
}

void session_fail_at_end(struct session *session, const rocke_error *error) {
    pthread_mutex_lock(&session->lock);
    if (session->report->failure.status == ROCKE_OK)
        session->report->failure = *error;
    pthread_mutex_unlock(&session->lock);
}

double session_deadline(const struct session *session) {
    const struct rk_run_options *options = session->options;
    return options->budget ? options->started + options->budget - options->held_back : INFINITY;
}

int64_t session_now_ms(void) {
    return (int64_t)(1e3 * rk_clock_seconds(CLOCK_REALTIME));
}

bool session_is_brief(const struct session *session, const struct rk_job *job) {
    return job->anchor ||
           (job->span_from && session->uses_default_effort && job->time_us > session->limits->slowest_anchor_us);
}

/* A brief search must not pass for a full one. */
uint64_t session_search_hash(const struct session *session, const struct rk_job *job) {
    return session->search_hash + session_is_brief(session, job);
}

bool session_start_helper(const struct session *session, pthread_t *id, void *(*work)(void *), void *context) {
    pthread_attr_t attributes;
    if (pthread_attr_init(&attributes) != 0)
        return false;
    pthread_attr_setaffinity_np(&attributes, sizeof(cpu_set_t), &session->devices->compile_cpus);
    bool started = pthread_create(id, &attributes, work, context) == 0;
    pthread_attr_destroy(&attributes);
    return started;
}
