/* What the public calls of all families share: structs that may grow, plans, and turning failure into a status. */
#pragma once

#include "library/dispatch/library.h"

#define RK_SIZE_UP_TO(type, member) (offsetof(type, member) + sizeof((type *)0)->member)

/* Public structs begin with their size, so that they can grow. This returns `given` if it has this release's size,
 * `bytes`; else it copies it into `copy`, with zeros for the members that an older caller lacks. `least` is its size in
 * its first release. NULL if it is malformed, or if a newer caller has set a member that this release lacks. */
const void *rk_public_struct(const char *type, const void *given, size_t least, void *copy, size_t bytes,
                             rocke_error *error);

/* The same, where `last` was the type's last member in its first release. */
#define RK_PUBLIC_STRUCT(type, last, given, copy, error) \
    rk_public_struct(#type, given, RK_SIZE_UP_TO(type, last), copy, sizeof(type), error)

/* ROCKE_OK if `done`; else it copies the cause to a caller whose `error` may be NULL. */
static inline rocke_status rk_public_status(bool done, const rocke_error *cause, rocke_error *error) {
    if (!done)
        rk_error_set(error, cause->status, "%s", cause->message);
    return done ? ROCKE_OK : cause->status;
}

/* Plans a problem, and caches the plan under `key`. A NULL `problem` means that `error` is already set: the plan is
 * then only cleared, so that it cannot be launched. */
bool rk_public_plan_problem(rocke_library *library, const struct rk_plan_key *key, const struct rk_problem *problem,
                            rocke_plan *plan, rocke_error *error);

/* Fills a public plan from a cached one, or from the one in its own opaque part. */
void rk_public_fill(rocke_plan *plan, const struct rk_plan *inner);

typedef bool rk_problem_maker(const void *request, struct rk_problem *problem, rocke_error *error);

/* Plans the key's request: a family's public struct, or NULL if `error` is already set. Only a call that misses the
 * cache converts it to a problem. Inline, so that each family gets code for its own size. */
static inline bool rk_public_plan(rocke_library *library, const struct rk_plan_key *key, rk_problem_maker *make_problem,
                                  rocke_plan *plan, rocke_error *error) {
    const struct rk_plan *cached = key->request && library && plan ? rk_plan_cache_find(&library->cache, key) : NULL;
    if (cached && !rk_library_refuses(library, cached)) {
        rk_library_count(library, cached);
        rk_public_fill(plan, cached);
        return true;
    }
    struct rk_problem problem;
    bool made = key->request && make_problem(key->request, &problem, error);
    return rk_public_plan_problem(library, key, made ? &problem : NULL, plan, error);
}

/* The plan inside a public one; NULL if it was not made, or for another family than `family`, unless that is NULL. */
const struct rk_plan *rk_public_plan_of(const rocke_plan *plan, const struct rk_family *family, rocke_error *error);
