/* Divides each series' ranges among its jobs, so that no size is in two spans, and none that has a job is in any. */
#include "core/base/numbers.h"
#include "core/series.h"
#include "tuner/plan/jobs.h"

#include <math.h>
#include <stdlib.h>

struct member {
    uint64_t series;
    int64_t size;
    struct rk_job *job;
};

/* Each series from its largest size down. */
static int by_series(const void *left, const void *right) {
    const struct member *a = left, *b = right;
    if (a->series != b->series)
        return a->series < b->series ? -1 : 1;
    return (a->size < b->size) - (a->size > b->size);
}

static void set_spans(const struct member *members, size_t count) {
    int64_t least = INT64_MAX; /* Of the ranges that reach down from the series' larger jobs. */
    for (const struct member *member = members; member < members + count; member++) {
        struct rk_job *job = member->job;
        bool is_last = member + 1 == members + count || member[1].series != member->series;
        least = job->entry->range_from ? rk_min(least, job->entry->range_from) : least;
        int64_t from = rk_max(least, is_last ? 1 : member[1].size + 1);
        if (from < member->size) {
            job->span_from = from;
            job->range_from = least;
            job->span_cost = job->cost * log2((double)member->size / (double)from); /* A doubling takes about a job. */
        }
        least = is_last ? INT64_MAX : least;
    }
}

bool rk_jobs_divide_ranges(struct rk_jobs *jobs, rocke_error *error) {
    bool has_range = false;
    for (size_t index = 0; index < jobs->list.count; index++)
        has_range |= jobs->list.items[index].entry->range_from > 0;
    if (!has_range)
        return true;
    if (jobs->family->fields[0].flags & RK_COMPILED)
        return rk_fail(error, ROCKE_BAD_INPUT, "family %s compiles %s into its kernels, so none can serve a range",
                       jobs->family->name, jobs->family->fields[0].name);
    struct member *members = rk_allocate(jobs->list.count * sizeof *members, error);
    if (!members)
        return false;
    for (size_t index = 0; index < jobs->list.count; index++) {
        const struct rk_problem *problem = &jobs->list.items[index].entry->problem;
        members[index] = (struct member){rk_series_key(problem), rk_first_size(problem), &jobs->list.items[index]};
    }
    qsort(members, jobs->list.count, sizeof *members, by_series);
    set_spans(members, jobs->list.count);
    free(members);
    return true;
}
