/* Finds a task's share, and deals jobs out: the costliest first, each to the lightest share. */
#include "tuner/plan/shard.h"

#include "core/base/numbers.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* The innermost launcher comes first: mpirun's ranks also inherit the variables of a Slurm step around them. */
static const struct launcher {
    const char *rank, *size;
} launchers[] = {
    {"OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_SIZE"},
    {"PMI_RANK", "PMI_SIZE"},
    {"SLURM_PROCID", "SLURM_STEP_NUM_TASKS"},
};

static bool read_number(const char *name, const char *text, int64_t least, int64_t most, int64_t *value,
                        rocke_error *error) {
    return rk_field_parse(&(struct rk_field){name, RK_INTEGER, 0, least, most, NULL}, text ? text : "", value, error);
}

static bool read_variable(const char *name, int64_t least, int64_t most, int64_t *value, rocke_error *error) {
    return read_number(name, getenv(name), least, most, value, error);
}

static bool read_array_task(int64_t *index, int64_t *count, rocke_error *error) {
    int64_t id, first = 0, last, step = 1;
    if (!read_variable("SLURM_ARRAY_TASK_ID", 0, INT32_MAX, &id, error) ||
        !read_variable("SLURM_ARRAY_TASK_COUNT", 1, RK_MAX_SHARDS, count, error) ||
        (getenv("SLURM_ARRAY_TASK_MIN") && !read_variable("SLURM_ARRAY_TASK_MIN", 0, id, &first, error)) ||
        (getenv("SLURM_ARRAY_TASK_STEP") && !read_variable("SLURM_ARRAY_TASK_STEP", 1, INT32_MAX, &step, error)))
        return false;
    last = first + (*count - 1) * step;
    if (getenv("SLURM_ARRAY_TASK_MAX") && !read_variable("SLURM_ARRAY_TASK_MAX", id, INT32_MAX, &last, error))
        return false;
    *index = (id - first) / step;
    return (last == first + (*count - 1) * step && (id - first) % step == 0 && *index < *count) ||
           rk_fail(error, ROCKE_BAD_INPUT, "the Slurm array's indices are no even range; use --shard I/N");
}

/* An array whose tasks each launch several ranks has a share for each rank of each task. */
static bool read_environment(struct rk_shard *shard, rocke_error *error) {
    const struct launcher *launcher = NULL;
    for (int index = RK_COUNT(launchers) - 1; index >= 0; index--)
        if (getenv(launchers[index].rank) && getenv(launchers[index].size))
            launcher = &launchers[index];
    bool in_array = getenv("SLURM_ARRAY_TASK_ID");
    if (!launcher && !in_array)
        return rk_fail(error, ROCKE_BAD_INPUT, "this is no task of a Slurm array, srun or mpirun; use --shard I/N");
    int64_t task = 0, tasks = 1, rank = 0, ranks = 1;
    if (in_array && !read_array_task(&task, &tasks, error))
        return false;
    if (launcher && (!read_variable(launcher->size, 1, RK_MAX_SHARDS / tasks, &ranks, error) ||
                     !read_variable(launcher->rank, 0, ranks - 1, &rank, error)))
        return false;
    *shard = (struct rk_shard){(int)(task * ranks + rank), (int)(tasks * ranks)};
    return true;
}

bool rk_shard_parse(const char *text, struct rk_shard *shard, rocke_error *error) {
    if (strcmp(text, "auto") == 0)
        return read_environment(shard, error) || rk_fail_in(error, "--shard auto");
    const char *slash = strchr(text, '/');
    if (!slash)
        return rk_fail(error, ROCKE_BAD_INPUT, "--shard is '%.64s', but must be I/N, as in 0/8, or auto", text);
    char before[32];
    snprintf(before, sizeof before, "%.*s", (int)(slash - text), text);
    int64_t index, count;
    if (!read_number("N", slash + 1, 1, RK_MAX_SHARDS, &count, error) ||
        !read_number("I", before, 0, count - 1, &index, error))
        return rk_fail_in(error, "--shard %.64s", text);
    *shard = (struct rk_shard){(int)index, (int)count};
    return true;
}

static double cost_of(const struct rk_job *job) {
    return job->cost + job->span_cost;
}

static int by_cost(const void *left, const void *right) {
    const struct rk_job *a = left, *b = right;
    if (cost_of(a) != cost_of(b))
        return cost_of(a) > cost_of(b) ? -1 : 1;
    return rk_problem_compare(&a->entry->problem, &b->entry->problem);
}

static int by_place_in_workload(const void *left, const void *right) {
    const struct rk_job *a = left, *b = right;
    return (a->entry > b->entry) - (a->entry < b->entry);
}

bool rk_jobs_keep_shard(struct rk_jobs *jobs, struct rk_shard shard, rocke_error *error) {
    jobs->shard = shard.index;
    jobs->shard_count = shard.count;
    if (jobs->list.count == 0)
        return true;
    double *loads = calloc((size_t)shard.count, sizeof *loads);
    if (!loads)
        return rk_out_of_memory(error);
    struct rk_job *list = jobs->list.items;
    qsort(list, jobs->list.count, sizeof *list, by_cost);
    size_t kept = 0;
    for (size_t index = 0; index < jobs->list.count; index++) {
        int lightest = 0;
        for (int other = 1; other < shard.count && loads[lightest] > 0; other++)
            if (loads[other] < loads[lightest])
                lightest = other;
        loads[lightest] += cost_of(&list[index]);
        if (lightest == shard.index)
            list[kept++] = list[index];
    }
    free(loads);
    jobs->list.count = kept;
    qsort(list, kept, sizeof *list, by_place_in_workload);
    return true;
}
