/* The defaults that a tune ships beside its winners, so that a problem unlike any row need not run the general kernel.
 */
#ifndef RK_EXTRAS_H
#define RK_EXTRAS_H

#include "tuner/plan/jobs.h"

struct rk_extra {
    struct rk_problem problem; /* Whose default it is. */
    struct rk_config config;
    struct rk_problem checked_on; /* A cheaper problem of the class, where it runs one. */
};

typedef RK_ARRAY(struct rk_extra) rk_extras;

/* For each class of the target's jobs, the defaults of its least and its greatest problem; and the same for a class
 * that differs only in whether a size is round, as a ragged N does. Each code object is listed once. Free the list,
 * which starts zeroed, either way. */
bool rk_extras_plan_defaults(const struct rk_jobs *jobs, int target, const struct rk_space *space, rk_extras *extras,
                             rocke_error *error);

#endif
