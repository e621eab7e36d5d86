/* What the public calls of all families share: structs that may grow, plans, and turning failure into a status. */
#ifndef RK_API_H
#define RK_API_H

#include "library/dispatch/library.h"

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

/* The same, but cached under `key`, which is ignored without a problem. */
bool rk_public_plan_as(rocke_library *library, const struct rk_plan_key *key, const struct rk_problem *problem,
                       rocke_plan *plan, rocke_error *error);

/* Fills a public plan from one of the library's, or from the one that it hides itself. */
void rk_public_fill(rocke_plan *plan, const struct rk_plan *inner);

/* The short way for a repeated call: true if rk_public_plan_as has cached a plan for the key, and it is now in `plan`.
 */
static inline bool rk_public_recall(rocke_library *library, const struct rk_plan_key *key, rocke_plan *plan) {
    const struct rk_plan *inner = library && plan ? rk_plan_cache_find(&library->cache, key) : NULL;
    if (!inner || rk_library_refuses(library, inner))
        return false;
    rk_count(&library->counters, (int)inner->source);
    rk_public_fill(plan, inner);
    return true;
}

/* The plan inside a public one; NULL if it was not made, or for another family than `family`, unless that is NULL. */
const struct rk_plan *rk_public_plan_of(const rocke_plan *plan, const struct rk_family *family, rocke_error *error);

#endif
