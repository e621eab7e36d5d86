/* Shares a run's time among its jobs: each gets what a verified kernel takes, and the rest goes by calls x time. */
#ifndef RK_BUDGET_H
#define RK_BUDGET_H

#include "tuner/plan/jobs.h"

/* Empty when zeroed. */
struct rk_budget {
    double cost, weight;            /* Of the jobs that have not started. */
    double spent_cost, spent_least; /* Of finished ones: the planned cost, and the seconds that could not be saved. */
};

double rk_job_weight(const struct rk_job *job);

void rk_budget_add(struct rk_budget *budget, const struct rk_job *job);

struct rk_share {
    double seconds;
    double search_seconds; /* The part that is for searching on, once a candidate has passed. */
};

/* Starts a job, where `seconds_left` remain on each of `devices`. */
struct rk_share rk_budget_take(struct rk_budget *budget, const struct rk_job *job, double seconds_left, int devices);

/* Learns how much of a finished job's time went to what every job needs. */
void rk_budget_learn(struct rk_budget *budget, const struct rk_job *job, double least_seconds);

#endif
