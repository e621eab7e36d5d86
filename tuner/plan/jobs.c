/* Selects jobs by marks and by what each arch can run, before anything is queued. */
#include "tuner/plan/jobs.h"

#include "core/base/hash.h"
#include "tuner/text/marks.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* Rough speeds of a typical CPU and GPU. They only weigh jobs against each other, and are never shown. */
static const struct pace {
    double launch_us, flops_per_us, bytes_per_us;
    double job_seconds, calls_per_job;
} cpu_pace = {5, 1e5, 2e4, 3, 200}, gpu_pace = {3, 6e8, 3e6, 0.7, 300};

static void estimate(struct rk_job *job, const struct pace *pace) {
    const struct rk_problem *problem = &job->entry->problem;
    job->time_us = pace->launch_us + fmax(problem->family->flops(problem) / pace->flops_per_us,
                                          rk_problem_bytes(problem) / pace->bytes_per_us);
    job->cost = __builtin_popcount(job->targets) * (pace->job_seconds + pace->calls_per_job * job->time_us * 1e-6);
}

/* The mark after this one, or the end of the text. */
static const char *next_mark(const char *mark) {
    mark += strcspn(mark, " ");
    return mark + (*mark == ' ');
}

static void count_idle_marks(struct rk_jobs *jobs, const struct rk_workload_entry *entry) {
    rocke_error cause;
    for (const char *mark = entry->marks; *mark; mark = next_mark(mark))
        if (!rk_mark_check(mark, &cause) && jobs->idle_marks++ == 0)
            rk_error_set(&jobs->first_idle_mark, cause.status, "%s: %s", entry->origin, cause.message);
}

static bool runs(const struct rk_workload_entry *entry, const struct rk_arch *arch, const struct rk_space *space,
                 rocke_error *reason) {
    for (const char *mark = entry->marks; *mark; mark = next_mark(mark))
        if (rk_mark_skips(mark, arch))
            return rk_fail(reason, ROCKE_UNAVAILABLE, "marked %.*s", (int)strcspn(mark, " "), mark);
    return rk_space_applies(space, &entry->problem, arch, reason);
}

static bool select_entry(struct rk_jobs *jobs, const struct rk_workload_entry *entry, const struct rk_space *space,
                         rocke_error *error) {
    struct rk_job job = {.entry = entry};
    size_t first_exclusion = jobs->exclusions.count;
    count_idle_marks(jobs, entry);
    for (int index = 0; index < jobs->target_count; index++) {
        const struct rk_arch *arch = jobs->targets[index].arch;
        rocke_error reason;
        if (entry->not_for_kinds & rk_fp8_kind_of_arch(arch))
            continue;
        if (runs(entry, arch, space, &reason)) {
            job.targets |= UINT32_C(1) << index;
            continue;
        }
        if (reason.status != ROCKE_UNAVAILABLE)
            return rk_fail_as(error, &reason);
        struct rk_exclusion *exclusion = rk_array_add(&jobs->exclusions);
        if (exclusion)
            *exclusion = (struct rk_exclusion){entry, arch, false, strdup(reason.message)};
        if (!exclusion || !exclusion->reason)
            return rk_out_of_memory(error);
    }
    if (!job.targets) {
        for (size_t index = first_exclusion; index < jobs->exclusions.count; index++)
            jobs->exclusions.items[index].deselected = true;
        jobs->deselected++;
        return true;
    }
    estimate(&job, jobs->targets[0].arch->vendor == RK_CPU ? &cpu_pace : &gpu_pace);
    if (!rk_array_append(&jobs->list, error, job))
        return false;
    /* A sum, so that the workload's order does not matter. */
    jobs->hash += rk_hash(entry->problem.value, (size_t)jobs->family->field_count * sizeof *entry->problem.value,
                          (uint64_t)entry->range_from);
    return true;
}

bool rk_jobs_select(struct rk_jobs *jobs, const struct rk_workload *workload, const struct rk_space *space,
                    rocke_error *error) {
    jobs->shard_count = 1;
    jobs->hash = rk_hash_string(jobs->family->name, 0);
    for (size_t index = 0; index < workload->entries.count; index++) {
        const struct rk_workload_entry *entry = &workload->entries.items[index];
        if (entry->problem.family == jobs->family && !select_entry(jobs, entry, space, error))
            return false;
    }
    return rk_jobs_divide_ranges(jobs, error);
}

void rk_jobs_free(struct rk_jobs *jobs) {
    for (size_t index = 0; index < jobs->exclusions.count; index++)
        free(jobs->exclusions.items[index].reason);
    free(jobs->exclusions.items);
    free(jobs->list.items);
    *jobs = (struct rk_jobs){0};
}
