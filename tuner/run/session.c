/* Stopping a run, and its clocks. */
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
