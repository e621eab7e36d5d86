/* Lays out a target's spans, and makes the jobs that follow one another down each. */
#include "core/base/numbers.h"
#include "core/series.h"
#include "tuner/run/session.h"

#include <math.h>
#include <stdlib.h>

/* Tiles are multiples of 8 rows, and of more in larger problems. So steps are 8 apart at least, and there are 16 to a
 * doubling; or 32, once they are 128 apart. The smallest sizes have one to a doubling. */
static int64_t step_below(int64_t size) {
    int64_t power = INT64_C(1) << (63 - __builtin_clzll((uint64_t)(size - 1) | 1));
    int64_t gap = rk_min(rk_max(rk_min(power / 16, 128), rk_max(power / 32, NARROWEST_TILE)), power);
    return (size - 1) / gap * gap;
}

static bool add_span(struct spans *spans, const struct rk_job *anchor, rocke_error *error) {
    struct span *span = rk_array_add(&spans->list);
    if (!span || !rk_map_set(&spans->index, (uintptr_t)anchor, span - spans->list.items))
        return rk_out_of_memory(error);
    int64_t size = rk_first_size(&anchor->entry->problem);
    spans->most_calls = rk_max(spans->most_calls, anchor->entry->calls);
    span->anchor = anchor;
    span->served_from = size + 1;
    while ((size = step_below(size)) >= anchor->span_from)
        if (!rk_array_append(&span->steps, error, (struct step){size, .lock = PTHREAD_MUTEX_INITIALIZER}))
            return false;
    return true;
}

bool spans_open(struct tune_target *target, rocke_error *error) {
    for (const struct rk_result *result = target->results; result < target->results_end; result++)
        if (result->job->span_from && !add_span(&target->spans, result->job, error))
            return false;
    return true;
}

void spans_close(struct spans *spans) {
    survey_stop(spans);
    for (size_t index = 0; index < spans->list.count; index++)
        free(spans->list.items[index].steps.items);
    for (size_t index = 0; index < spans->followers.count; index++)
        rk_follower_free(spans->followers.items[index]);
    free(spans->list.items);
    free((void *)spans->followers.items);
    rk_map_free(&spans->index);
}

struct span *span_of(const struct tune_target *target, const struct rk_job *job) {
    int64_t index = rk_map_get(&target->spans.index, (uintptr_t)(job->anchor ? job->anchor : job));
    return index < 0 ? NULL : &target->spans.list.items[index];
}

double span_share_served(const struct span *span) {
    double above = (double)rk_first_size(&span->anchor->entry->problem) + 1;
    return log(above / (double)rk_max(span->served_from, span->anchor->span_from)) /
           log(above / (double)span->anchor->span_from);
}

static bool settles_vendor(const struct rk_journal_record *verdict) {
    const double alike = 1.03, within_reach = 1.1;
    const struct rk_vendor_row *vendor = &verdict->vendor;
    return vendor->first_us && vendor->first_us < alike * verdict->peer_us &&
           (vendor->first_us < alike * vendor->time_us || vendor->time_us > within_reach * verdict->time_us);
}

const struct rk_vendor_build *span_settled_vendor(const struct task *task) {
    return task->result->job->anchor ? span_of(task->target, task->result->job)->settled_vendor : NULL;
}

bool span_follow(struct tune_target *target, const struct rk_result *result, struct rk_result **next,
                 rocke_error *error) {
    struct span *span = span_of(target, result->job);
    *next = NULL;
    if (!span || !rk_result_is_decided(result))
        return true;
    const struct rk_job *anchor = span->anchor;
    if (result->job == anchor && settles_vendor(&result->decision.record))
        span->settled_vendor = &result->decision.record.vendor.from;
    span->served_from = result->decision.record.range_from;
    if (span->served_from <= anchor->span_from)
        return true;
    struct rk_follower *follower = rk_allocate(sizeof *follower, error);
    if (!follower || !rk_array_append(&target->spans.followers, error, follower)) {
        free(follower);
        return false;
    }
    *follower = (struct rk_follower){.entry = {.calls = 1,
                                               .marks = "",
                                               .label = anchor->entry->label,
                                               .origin = anchor->entry->origin,
                                               .is_uncalled = true},
                                     .job = {.entry = &follower->entry,
                                             .span_from = anchor->span_from,
                                             .range_from = anchor->range_from,
                                             .anchor = anchor,
                                             .above = &result->decision.winner.config},
                                     .result = {.job = &follower->job, .target = result->target}};
    *next = &follower->result;
    return rk_problem_resize(&anchor->entry->problem, span->served_from - 1, &follower->entry.problem, error);
}

bool spans_report(struct tune_target *target, rocke_error *error) {
    struct spans *spans = &target->spans;
    for (; spans->followers.count; spans->followers.count--)
        if (!rk_array_append(&target->session->report->followers, error,
                             spans->followers.items[spans->followers.count - 1]))
            return false;
    return true;
}

void rk_follower_free(struct rk_follower *follower) {
    free(follower->result.failure);
    free(follower);
}
