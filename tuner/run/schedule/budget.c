/* Each job's share is worked out when it starts, so that overruns and savings pass to the later ones. */
#include "tuner/run/schedule/budget.h"

#include <math.h>

/* The square root, because a search has diminishing returns. With shares in proportion to calls x time, one large shape
 * would leave all small ones with their defaults. */
double rk_job_weight(const struct rk_job *job) {
    return sqrt((double)job->entry->calls * job->time_us);
}

void rk_budget_add(struct rk_budget *budget, const struct rk_job *job) {
    budget->cost += job->cost;
    budget->weight += rk_job_weight(job);
}

struct rk_share rk_budget_take(struct rk_budget *budget, const struct rk_job *job, double seconds_left, int devices) {
    const double first_guess = 0.2; /* The unavoidable part of a job's planned cost, until one has finished. */
    double least = (budget->spent_least + first_guess * job->cost) / (budget->spent_cost + job->cost);
    double optional = fmax(seconds_left * devices - least * budget->cost, 0), weight = rk_job_weight(job);
    optional *= weight / fmax(budget->weight, weight);
    budget->cost -= job->cost;
    budget->weight -= weight;
    return (struct rk_share){fmin(least * job->cost + optional, seconds_left), optional};
}

void rk_budget_learn(struct rk_budget *budget, const struct rk_job *job, double least_seconds) {
    budget->spent_cost += job->cost;
    budget->spent_least += least_seconds;
}
