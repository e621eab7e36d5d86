/* Spends what a budget has left once every job is decided, as when the weightiest ones ran out of candidates: jobs
 * whose search was cut short go on from their journals. */
#include "tuner/run/session.h"

#include <math.h>
#include <stdlib.h>

static int heaviest_first(const void *left, const void *right) {
    const struct rk_result *a = *(struct rk_result *const *)left, *b = *(struct rk_result *const *)right;
    double difference = rk_job_weight(b->job) - rk_job_weight(a->job);
    return difference != 0 ? (difference > 0 ? 1 : -1) : (a > b) - (a < b);
}

/* A job goes again only if its share of the time is well above what deciding it anew takes. The queue has room, since
 * these jobs came from there. */
static void fill_queue(struct tune_target *target, double seconds_left) {
    const double worthwhile = 1.5;
    struct rk_result **pending = target->pending.items;
    size_t count = 0;
    for (struct rk_result *result = target->results; result < target->results + target->result_count; result++)
        if (result->state == RK_TUNED && result->extension_seconds > 0)
            pending[count++] = result;
    if (count > 1)
        qsort((void *)pending, count, sizeof(struct rk_result *), heaviest_first);
    target->budget = (struct rk_budget){0};
    target->pending.count = 0;
    for (size_t index = 0; index < count; index++) {
        double weight = rk_job_weight(pending[index]->job);
        double share = seconds_left * fmin(target->threads * weight / (target->budget.weight + weight), 1);
        if (share > worthwhile * pending[index]->extension_seconds) {
            rk_budget_add(&target->budget, pending[index]->job);
            pending[target->pending.count++] = pending[index];
        }
    }
    /* The weightiest go first, from the end, so that what they cannot use passes on. */
    for (size_t low = 0, high = target->pending.count; low + 1 < high; low++, high--) {
        struct rk_result *swapped = pending[low];
        pending[low] = pending[high - 1];
        pending[high - 1] = swapped;
    }
}

bool target_plan_extension(struct tune_target *target, rocke_error *error) {
    const double negligible = 0.03;
    const struct rk_run_options *options = target->session->options;
    double left = target_seconds_left(target) - target->reading_seconds;
    if (target->threads == 0 || left < negligible * options->budget)
        return true;
    fill_queue(target, left);
    if (target->pending.count == 0)
        return true;
    target->is_extending = true;
    rk_history_free(&target->history);
    return publish_rows(target, error) && target_read_history(target, error);
}
