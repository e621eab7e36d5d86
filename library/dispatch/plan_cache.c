/* An open-addressed hash table that is at most half full, over an array of entries that never move. */
#include "library/dispatch/plan_cache.h"

#include "core/base/hash.h"

#include <stdlib.h>

bool rk_plan_cache_open(struct rk_plan_cache *cache, rocke_error *error) {
    /* The system backs these pages when they are first touched. */
    cache->slots = calloc(RK_CACHE_SLOTS, sizeof *cache->slots);
    cache->entries = malloc(RK_CACHED_PLANS * sizeof *cache->entries);
    if (!cache->slots || !cache->entries)
        return rk_out_of_memory(error);
    for (int index = 0; index <= RK_MAX_FIELDS; index++)
        cache->multipliers[index] = rk_hash(&index, sizeof index, 0) | 1;
    return true;
}

void rk_plan_cache_close(struct rk_plan_cache *cache) {
    free(cache->slots);
    free(cache->entries);
}

const struct rk_plan *rk_plan_cache_add(struct rk_plan_cache *cache, const struct rk_plan_key *key,
                                        const struct rk_plan *plan, bool *is_first) {
    *is_first = true;
    uint32_t index = atomic_load_explicit(&cache->count, memory_order_relaxed); /* So that it never wraps around. */
    index = index < RK_CACHED_PLANS ? atomic_fetch_add_explicit(&cache->count, 1, memory_order_relaxed) : index;
    if (index >= RK_CACHED_PLANS)
        return NULL;
    struct rk_cached_plan *entry = &cache->entries[index];
    entry->kind = key->kind;
    entry->workspace_limit = key->workspace_limit;
    entry->plan = *plan;
    memcpy(entry->request, key->request, key->bytes);
    uint64_t hash = rk_plan_cache_hash(cache, key);
    for (uint64_t at = hash; *is_first; at++) {
        uint32_t slot = 0;
        if (atomic_compare_exchange_strong(&cache->slots[at % RK_CACHE_SLOTS], &slot,
                                           rk_plan_cache_tag(hash) | (index + 1)))
            break;
        *is_first = !rk_plan_cache_match(cache, slot, hash, key);
    }
    return &entry->plan;
}
