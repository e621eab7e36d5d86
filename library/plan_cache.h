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
    uint64_t multipliers[RK_MAX_FIELDS + 1]; /* Of the hash. */
    atomic_uint *count;                      /* Apart from the pointers, which every hit reads. */
};

bool rk_plan_cache_open(struct rk_plan_cache *cache, rocke_error *error);

/* Accepts a zeroed cache. */
void rk_plan_cache_close(struct rk_plan_cache *cache);

/* NULL if there is none. Values past the family's fields are never read. */
const struct rk_plan *rk_plan_cache_find(const struct rk_plan_cache *cache, const struct rk_problem *request,
                                         size_t workspace_limit);

/* Returns the cache's copy, or NULL if it is full. `is_first` is false if another thread has added one meanwhile. */
const struct rk_plan *rk_plan_cache_add(struct rk_plan_cache *cache, const struct rk_problem *request,
                                        size_t workspace_limit, const struct rk_plan *plan, bool *is_first);

#endif
