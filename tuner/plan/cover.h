/* Chooses extra kernels among the runners-up: the few that best serve the untuned shapes around a table's rows. */
#pragma once

#include "library/tables/table.h"
#include "models/predict.h"
#include "tuner/plan/extras.h"

/* A candidate that passed on a problem, a little behind the winner. */
struct rk_runner_up {
    const struct rk_problem *problem;
    struct rk_config config;
    float lag; /* Its time over the winner's. */
};

typedef RK_ARRAY(struct rk_runner_up) rk_runners_up;

/* Appends up to `most` runners-up of one class of problems to `extras`, the most useful first. Each has a code object
 * that the table lacks, and a problem that no other extra kernel has. Only tiled kernels are considered. */
bool rk_cover_plan(const struct rk_table *table, const struct rk_model *model, uint64_t class,
                   const rk_runners_up *runners_up, int most, rk_extras *extras, rocke_error *error);
