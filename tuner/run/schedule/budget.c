/* Each job's share is worked out when it starts, so that overruns and savings pass to the later ones. */
#include "tuner/run/schedule/budget.h"

#include <math.h>

/* A search's gains diminish, so the best shares grow as the root of what is at stake. In proportion to it, one large
 * shape would leave all small ones with their defaults. */
double rk_job_weight(const struct rk_job *job) {
    return sqrt((double)job->entry->calls * job->time_us);
}

void rk_budget_add(struct rk_budget *budget, const struct rk_job *job) {
    budget->cost += job->cost;
    budget->weight += rk_job_weight(job);
}

struct rk_share rk_budget_take(struct rk_budget *budget, const struct rk_job *job, double seconds_left, int devices) {
    const double first_guess = 0.2; /* The part of a job's planned cost that cannot be saved. */
    double least = (budget->spent_least + first_guess * job->cost) / (budget->spent_cost + job->cost);
    double spare = fmax(seconds_left * devices - least * budget->cost, 0), weight = rk_job_weight(job);
    spare *= weight / fmax(budget->weight, weight);
    budget->cost -= job->cost;
    budget->weight -= weight;
    return (struct rk_share){fmin(least * job->cost + spare, seconds_left), spare};
}

void rk_budget_learn(struct rk_budget *budget, const struct rk_job *job, double least_seconds) {
    budget->spent_cost += job->cost;
    budget->spent_least += least_seconds;
}
