/* The plans that were already made. Any number of threads find and add without a lock: entries are only ever added,
 * and each is whole before it is published. */
#ifndef RK_PLAN_CACHE_H
#define RK_PLAN_CACHE_H

#include "library/dispatch.h"

#include <stdatomic.h>

/* About 40 MB when full. Further problems are planned anew each time. */
enum { RK_CACHED_PLANS = 1 << 16, RK_CACHE_SLOTS = 2 * RK_CACHED_PLANS };

struct rk_cached_plan {
    size_t workspace_limit;
    struct rk_problem request; /* As the caller gave it, so that a hit need not complete it. */
    struct rk_plan plan;
};

struct rk_plan_cache {
    _Atomic uint32_t *slots; /* 0 if free; else an entry's number from 1, under the high bits of its hash. */
    struct rk_cached_plan *entries;
    atomic_uint *count; /* Apart from the pointers, which every hit reads. */
};

bool rk_plan_cache_open(struct rk_plan_cache *cache, rocke_error *error);

/* Accepts a zeroed cache. */
void rk_plan_cache_close(struct rk_plan_cache *cache);

/* NULL if there is none. */
const struct rk_plan *rk_plan_cache_find(const struct rk_plan_cache *cache, const struct rk_problem *request,
                                         size_t workspace_limit);

/* False if another thread has added it meanwhile. */
bool rk_plan_cache_add(struct rk_plan_cache *cache, const struct rk_problem *request, size_t workspace_limit,
                       const struct rk_plan *plan);

#endif
