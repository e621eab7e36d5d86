/* Shares of one plan for the tasks of a cluster job, which never talk to each other. */
#pragma once

#include "tuner/plan/jobs.h"

enum { RK_MAX_SHARDS = 65536 };

struct rk_shard {
    int index, count;
};

/* "I/N", or "auto" for the task's place in a Slurm array, an srun step or an mpirun job. */
bool rk_shard_parse(const char *text, struct rk_shard *shard, rocke_error *error);

/* Keeps one share of the jobs. The shares are disjoint, complete, and balanced by cost. */
bool rk_jobs_keep_shard(struct rk_jobs *jobs, struct rk_shard shard, rocke_error *error);
