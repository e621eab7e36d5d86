/* Shares --budget among the jobs. Each gets the time that it takes to verify one kernel, and the rest is divided by
 * weight, which grows with calls x time. */
#pragma once

#include "tuner/plan/jobs.h"

/* Empty when zeroed. */
struct rk_budget {
    double cost, weight;            /* Summed over the jobs that have not started. */
    double spent_cost, spent_least; /* Over finished jobs: their planned cost, and their unavoidable seconds. */
};

double rk_job_weight(const struct rk_job *job);

void rk_budget_add(struct rk_budget *budget, const struct rk_job *job);

struct rk_share {
    double seconds;
    double search_seconds; /* The part that is for searching on, once a candidate has passed. */
};

/* Gives a job its share as it starts. `seconds_left` remain on each of `devices`. */
struct rk_share rk_budget_take(struct rk_budget *budget, const struct rk_job *job, double seconds_left, int devices);

/* `least_seconds` is a finished job's time without its optional search. It improves the estimate for later jobs. */
void rk_budget_learn(struct rk_budget *budget, const struct rk_job *job, double least_seconds);
