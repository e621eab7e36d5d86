/* Serves a problem from the interval that holds it. */
#include "library/dispatch/interval.h"

bool rk_choose_interval(const struct rk_selector *selector, const struct rk_problem *problem, size_t workspace_limit,
                        struct rk_choice *choice) {
    const struct rk_row *row = rk_intervals_find(&selector->intervals, problem);
    const struct rk_entry *entry = row ? &selector->entries[row - selector->table.rows.items] : NULL;
    struct rk_schedule schedule;
    if (!entry || entry->unusable ||
        !rk_describe(problem, &row->config, &selector->table.target, NULL, &schedule, NULL) ||
        schedule.workspace_bytes > workspace_limit)
        return false;
    *choice = (struct rk_choice){entry, row->config, schedule.workspace_bytes, row->evidence.time_us, false};
    if (entry->predicted_us > 0)
        choice->time_us *= rk_predict(&selector->model, row->config.kernel, &schedule.tiling, &selector->table.target) /
                           entry->predicted_us;
    return true;
}
