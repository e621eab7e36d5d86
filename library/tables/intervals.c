/* Sorts intervals, and searches them. */
#include "library/tables/intervals.h"

#include "core/base/hash.h"
#include "core/series.h"

#include <stdlib.h>

static uint64_t group_of(const struct rk_problem *problem) {
    size_t sizes = 1;
    while ((int)sizes < problem->family->field_count && (problem->family->fields[sizes].flags & RK_IN_SHAPE))
        sizes++;
    return rk_hash(problem->value + 1, (sizes - 1) * sizeof *problem->value, rk_problem_class(problem));
}

static int compare(const void *left, const void *right) {
    const struct rk_interval *a = left, *b = right;
    if (a->group != b->group)
        return a->group < b->group ? -1 : 1;
    return (a->most > b->most) - (a->most < b->most);
}

bool rk_intervals_open(struct rk_intervals *intervals, const struct rk_table *table, rocke_error *error) {
    for (size_t index = 0; index < table->rows.count; index++) {
        const struct rk_row *row = &table->rows.items[index];
        if (row->range_from && row->check != RK_CHECK_FAILED && !row->wrong_elsewhere &&
            !rk_array_append(&intervals->list, error,
                             (struct rk_interval){group_of(&row->problem), rk_series_key(&row->problem),
                                                  row->range_from, rk_first_size(&row->problem), row}))
            return false;
    }
    if (intervals->list.count > 1)
        qsort(intervals->list.items, intervals->list.count, sizeof *intervals->list.items, compare);
    return true;
}

void rk_intervals_close(struct rk_intervals *intervals) {
    free(intervals->list.items);
}

const struct rk_row *rk_intervals_find(const struct rk_intervals *intervals, const struct rk_problem *problem) {
    if (!intervals->list.count)
        return NULL;
    const struct rk_interval wanted = {group_of(problem), .most = rk_first_size(problem)};
    const struct rk_interval *at = intervals->list.items, *end = at + intervals->list.count;
    for (size_t left = intervals->list.count + 1; left > 1; left -= left / 2)
        at += compare(at + left / 2 - 1, &wanted) < 0 ? left / 2 : 0;
    uint64_t series = at < end && at->group == wanted.group ? rk_series_key(problem) : 0;
    for (; at < end && at->group == wanted.group; at++)
        if (at->least <= wanted.most && at->series == series)
            return at->row;
    return NULL;
}
