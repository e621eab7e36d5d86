/* Extra kernels are shipped beside the winners, so that an untuned problem need not run the slow general kernel. This
 * chooses the first kind: default configurations. cover.h chooses the second. */
#pragma once

#include "tuner/plan/jobs.h"

struct rk_extra {
    struct rk_problem problem; /* The one that it was chosen for. */
    struct rk_config config;
    struct rk_problem checked_on; /* That one or, to save time, a smaller one that the same code runs. */
};

typedef RK_ARRAY(struct rk_extra) rk_extras;

/* Lists the defaults of the smallest and the largest problem in each class of the target's jobs. It does the same for
 * each class that differs only in whether a size is a multiple of 16. Each code object is listed once. Free the list,
 * which starts zeroed, either way. */
bool rk_extras_plan_defaults(const struct rk_jobs *jobs, int target, const struct rk_space *space, rk_extras *extras,
                             rocke_error *error);
