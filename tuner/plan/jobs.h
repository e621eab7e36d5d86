/* The plan of a tune: which of a workload's problems run on which targets, and what each is expected to cost. */
#pragma once

#include "tuner/space/space.h"
#include "tuner/workload/workload.h"

enum { RK_MAX_TARGETS = 32 };

struct rk_job {
    const struct rk_workload_entry *entry;
    uint32_t targets; /* A bit for each target that runs it. */
    double time_us;   /* A rough time for one call. */
    double cost;      /* Rough seconds to tune it. Both are the same on every host, so that shards agree. */

    /* In a range, the job is to cover its series from this first size up; else 0. See tuner/run/range/span.h. */
    int64_t span_from;
    int64_t range_from; /* Where the range that the span is part of begins. */
    double span_cost;   /* Rough seconds for its followers. */
    /* Only a follower has these: the plan's job at the top of its span, and the winner of the interval above. */
    const struct rk_job *anchor;
    const struct rk_config *above;
};

/* A problem that one target does not run. */
struct rk_exclusion {
    const struct rk_workload_entry *entry;
    const struct rk_arch *arch;
    bool deselected; /* No other target runs it either. */
    char *reason;
};

struct rk_jobs {
    const struct rk_family *family;
    struct rk_target targets[RK_MAX_TARGETS];
    int target_count;
    RK_ARRAY(struct rk_job) list; /* In the workload's order. */
    RK_ARRAY(struct rk_exclusion) exclusions;
    size_t deselected; /* Problems that no target runs. */
    size_t idle_marks; /* "skip-" marks that name no arch. */
    rocke_error first_idle_mark;
    int shard, shard_count; /* The share that `list` holds. */
    uint64_t hash;          /* Of all shares together. */
};

/* Adds the family's built-in workload for a CPU or a GPU. */
bool rk_workload_add_default(struct rk_workload *workload, const struct rk_workload_options *options, bool on_cpu,
                             rocke_error *error);

/* Fills jobs whose family and targets are set and which are otherwise zero. They point into the workload. Release them
 * either way. */
bool rk_jobs_select(struct rk_jobs *jobs, const struct rk_workload *workload, const struct rk_space *space,
                    rocke_error *error);

/* The last step of rk_jobs_select: gives the jobs their spans. */
bool rk_jobs_divide_ranges(struct rk_jobs *jobs, rocke_error *error);

void rk_jobs_free(struct rk_jobs *jobs);
