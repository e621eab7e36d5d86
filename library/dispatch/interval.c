/* Serves a problem from the interval that holds it. */
#include "library/dispatch/interval.h"

bool rk_choose_interval(const struct rk_selector *selector, const struct rk_problem *problem, size_t workspace_limit,
                        struct rk_choice *choice, const char **why_not) {
    const struct rk_row *row = rk_intervals_find(&selector->intervals, problem);
    if (!row)
        return false;
    const struct rk_entry *entry = &selector->entries[row - selector->table.rows.items];
    struct rk_schedule schedule;
    if (entry->unusable)
        *why_not = entry->unusable;
    else if (!rk_describe(problem, &row->config, &selector->table.target, NULL, &schedule, NULL))
        *why_not = "its interval's kernel cannot run this size";
    else if (schedule.workspace_bytes > workspace_limit)
        *why_not = "its interval's kernel needs more workspace than the limit";
    if (*why_not)
        return false;
    *choice = (struct rk_choice){entry, row->config, schedule.workspace_bytes, row->evidence.time_us, false};
    if (entry->predicted_us > 0)
        choice->time_us *= rk_predict(&selector->model, row->config.kernel, &schedule.tiling, &selector->table.target) /
                           entry->predicted_us;
    return true;
}
