/* An open-addressed hash table that is at most half full, over an array of entries that never move. */
#include "library/plan_cache.h"

#include "library/base/hash.h"

#include <stdlib.h>

enum { NUMBER_MASK = RK_CACHE_SLOTS - 1, CACHE_LINE = 128 };

bool rk_plan_cache_open(struct rk_plan_cache *cache, rocke_error *error) {
    /* The system backs these pages when they are first touched. */
    cache->slots = calloc(RK_CACHE_SLOTS, sizeof *cache->slots);
    cache->entries = malloc(RK_CACHED_PLANS * sizeof *cache->entries);
    cache->count = aligned_alloc(CACHE_LINE, CACHE_LINE);
    if (!cache->slots || !cache->entries || !cache->count)
        return rk_out_of_memory(error);
    atomic_init(cache->count, 0);
    for (int index = 0; index <= RK_MAX_FIELDS; index++)
        cache->multipliers[index] = rk_hash(&index, sizeof index, 0) | 1;
    return true;
}

void rk_plan_cache_close(struct rk_plan_cache *cache) {
    free(cache->slots);
    free(cache->entries);
    free(cache->count);
}

/* Word by word, as is the comparison: the request was just written so, and wider loads would stall on those stores. */
static uint64_t hash_key(const struct rk_plan_cache *cache, const struct rk_problem *request, size_t workspace_limit) {
    uint64_t hash = workspace_limit * cache->multipliers[RK_MAX_FIELDS];
#pragma GCC unroll 8
    for (int index = 0; index < request->family->field_count; index++)
        hash += (uint64_t)request->value[index] * cache->multipliers[index];
    return hash ^ hash >> 29;
}

static bool is_same(const struct rk_problem *left, const struct rk_problem *right) {
    if (left->family != right->family)
        return false;
#pragma GCC unroll 8
    for (int index = 0; index < left->family->field_count; index++)
        if (left->value[index] != right->value[index])
            return false;
    return true;
}

static uint32_t tag_of(uint64_t hash) {
    return (uint32_t)(hash >> 32) & ~(uint32_t)NUMBER_MASK;
}

/* The plan that a taken slot leads to, if it is the one for this key. */
static const struct rk_plan *match(const struct rk_plan_cache *cache, uint32_t slot, uint64_t hash,
                                   const struct rk_problem *request, size_t workspace_limit) {
    const struct rk_cached_plan *entry = &cache->entries[(slot & NUMBER_MASK) - 1];
    bool same = (slot & ~(uint32_t)NUMBER_MASK) == tag_of(hash) && entry->workspace_limit == workspace_limit &&
                is_same(&entry->request, request);
    return same ? &entry->plan : NULL;
}

const struct rk_plan *rk_plan_cache_find(const struct rk_plan_cache *cache, const struct rk_problem *request,
                                         size_t workspace_limit) {
    uint64_t hash = hash_key(cache, request, workspace_limit);
    for (uint64_t at = hash;; at++) {
        uint32_t slot = atomic_load_explicit(&cache->slots[at % RK_CACHE_SLOTS], memory_order_acquire);
        const struct rk_plan *plan = slot ? match(cache, slot, hash, request, workspace_limit) : NULL;
        if (plan || !slot)
            return plan;
    }
}

const struct rk_plan *rk_plan_cache_add(struct rk_plan_cache *cache, const struct rk_problem *request,
                                        size_t workspace_limit, const struct rk_plan *plan, bool *is_first) {
    *is_first = true;
    if (atomic_load_explicit(cache->count, memory_order_relaxed) >= RK_CACHED_PLANS)
        return NULL;
    uint32_t index = atomic_fetch_add_explicit(cache->count, 1, memory_order_relaxed);
    if (index >= RK_CACHED_PLANS)
        return NULL;
    cache->entries[index] = (struct rk_cached_plan){workspace_limit, *request, *plan};
    uint64_t hash = hash_key(cache, request, workspace_limit);
    for (uint64_t at = hash; *is_first; at++) {
        uint32_t slot = 0;
        if (atomic_compare_exchange_strong(&cache->slots[at % RK_CACHE_SLOTS], &slot, tag_of(hash) | (index + 1)))
            break;
        *is_first = !match(cache, slot, hash, request, workspace_limit);
    }
    return &cache->entries[index].plan;
}
