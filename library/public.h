/* What the public calls of all families share: structs that may grow, plans, and turning failure into a status. */
#ifndef RK_PUBLIC_H
#define RK_PUBLIC_H

#include "library/dispatch.h"

#define RK_SIZE_UP_TO(type, member) (offsetof(type, member) + sizeof((type *)0)->member)

/* Gives a caller's struct, which begins with its size, as this release's struct of `bytes`: `given` itself, or `copy`
 * filled with zeros after what an older caller knows. `least` is the size in the struct's first release. A newer
 * caller may not set what this release lacks. NULL after a failure. */
const void *rk_public_struct(const char *type, const void *given, size_t least, void *copy, size_t bytes,
                             rocke_error *error);

/* Hands a failure to a caller whose `error` may be NULL. */
rocke_status rk_public_failure(const rocke_error *cause, rocke_error *error);

/* Fills a public plan; one that failed cannot be launched. `problem` is NULL if `error` already says why not. */
bool rk_public_plan(rocke_library *library, const struct rk_problem *problem, size_t workspace_limit, rocke_plan *plan,
                    rocke_error *error);

/* The plan inside a public one; NULL if it was not made, or for another family than `family`, unless that is NULL. */
const struct rk_plan *rk_public_plan_of(const rocke_plan *plan, const struct rk_family *family, rocke_error *error);

#endif
