/* The plans that were already made. Any number of threads find and add without a lock: entries are only ever added,
 * and each is whole before it is published. */
#pragma once

#include "library/dispatch/dispatch.h"

#include <stdatomic.h>
#include <string.h>

/* About 40 MB when full. Further problems are planned anew each time. */
enum { RK_CACHED_PLANS = 1 << 16, RK_CACHE_SLOTS = 2 * RK_CACHED_PLANS };

struct rk_cached_plan {
    const void *kind;
    size_t workspace_limit;
    uint64_t request[RK_MAX_FIELDS];
    struct rk_plan plan;
};

struct rk_plan_cache {
    _Atomic uint32_t *slots; /* 0 if free; else the high bits of an entry's hash, and its index plus 1. */
    struct rk_cached_plan *entries;
    uint64_t multipliers[RK_MAX_FIELDS + 1]; /* Of the hash. */
    alignas(128) atomic_uint count;          /* In a cache line apart from what every hit reads. */
};

/* Open a zeroed cache. Closing accepts one too. */
bool rk_plan_cache_open(struct rk_plan_cache *cache, rocke_error *error);
void rk_plan_cache_close(struct rk_plan_cache *cache);

/* Finding is inline, so that a public call gets code for its own size of request. */
static inline uint64_t rk_plan_cache_hash(const struct rk_plan_cache *cache, const struct rk_plan_key *key) {
    uint64_t hash = key->workspace_limit * cache->multipliers[RK_MAX_FIELDS];
#pragma GCC unroll 32
    for (size_t index = 0; index < key->bytes / sizeof hash; index++) {
        uint64_t word;
        memcpy(&word, (const char *)key->request + index * sizeof word, sizeof word);
        hash += word * cache->multipliers[index];
    }
    return hash ^ hash >> 29;
}

static inline uint32_t rk_plan_cache_tag(uint64_t hash) {
    return (uint32_t)(hash >> 32) / RK_CACHE_SLOTS * RK_CACHE_SLOTS;
}

/* The plan that a taken slot leads to, if it is the one for this key. */
static inline const struct rk_plan *rk_plan_cache_match(const struct rk_plan_cache *cache, uint32_t slot, uint64_t hash,
                                                        const struct rk_plan_key *key) {
    const struct rk_cached_plan *entry = &cache->entries[slot % RK_CACHE_SLOTS - 1];
    bool same = (slot ^ rk_plan_cache_tag(hash)) < RK_CACHE_SLOTS && entry->kind == key->kind &&
                entry->workspace_limit == key->workspace_limit && memcmp(entry->request, key->request, key->bytes) == 0;
    return same ? &entry->plan : NULL;
}

/* NULL if there is none. */
static inline const struct rk_plan *rk_plan_cache_find(const struct rk_plan_cache *cache,
                                                       const struct rk_plan_key *key) {
    uint64_t hash = rk_plan_cache_hash(cache, key);
    for (uint64_t at = hash;; at++) {
        uint32_t slot = atomic_load_explicit(&cache->slots[at % RK_CACHE_SLOTS], memory_order_acquire);
        const struct rk_plan *plan = slot ? rk_plan_cache_match(cache, slot, hash, key) : NULL;
        if (plan || !slot)
            return plan;
    }
}

/* Returns the cache's copy, or NULL if it is full. `is_first` is false if another thread has added one meanwhile. */
const struct rk_plan *rk_plan_cache_add(struct rk_plan_cache *cache, const struct rk_plan_key *key,
                                        const struct rk_plan *plan, bool *is_first);
