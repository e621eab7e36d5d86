/* Spends what a budget has left once every job is decided, as when the weightiest ones ran out of candidates: jobs
 * whose search was cut short go on from their journals. */
#include "tuner/run/session.h"

#include <math.h>
#include <stdlib.h>

static int weightiest_first(const void *left, const void *right) {
    const struct rk_result *a = *(struct rk_result *const *)left, *b = *(struct rk_result *const *)right;
    double difference = rk_job_weight(b->job) - rk_job_weight(a->job);
    return difference != 0 ? (difference > 0 ? 1 : -1) : (a > b) - (a < b);
}

/* A job goes again only if its share of the time is well above what deciding it anew takes. The queue has room, since
 * these jobs came from there. */
static void fill_queue(struct site *site, double seconds_left) {
    const double worthwhile = 1.5;
    struct rk_result **queue = site->queue.items;
    size_t count = 0;
    for (struct rk_result *result = site->results; result < site->results + site->result_count; result++)
        if (result->state == RK_TUNED && result->again_seconds > 0)
            queue[count++] = result;
    if (count > 1)
        qsort((void *)queue, count, sizeof(struct rk_result *), weightiest_first);
    site->budget = (struct rk_budget){0};
    site->queue.count = 0;
    for (size_t index = 0; index < count; index++) {
        double weight = rk_job_weight(queue[index]->job);
        double share = seconds_left * fmin(site->lanes * weight / (site->budget.weight + weight), 1);
        if (share > worthwhile * queue[index]->again_seconds) {
            rk_budget_add(&site->budget, queue[index]->job);
            queue[site->queue.count++] = queue[index];
        }
    }
    /* The weightiest go first, from the end, so that what they cannot use passes on. */
    for (size_t low = 0, high = site->queue.count; low + 1 < high; low++, high--) {
        struct rk_result *swapped = queue[low];
        queue[low] = queue[high - 1];
        queue[high - 1] = swapped;
    }
}

bool again_plan(struct site *site, rocke_error *error) {
    const double negligible = 0.03;
    const struct rk_run_options *options = site->session->options;
    double left = site_seconds_left(site) - site->reading_seconds;
    if (site->lanes == 0 || left < negligible * options->budget)
        return true;
    fill_queue(site, left);
    if (site->queue.count == 0)
        return true;
    site->goes_again = true;
    rk_history_free(&site->history);
    return site_publish(site, error) && site_read_history(site, error);
}
