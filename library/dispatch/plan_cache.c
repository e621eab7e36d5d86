/* An open-addressed hash table that is at most half full, over an array of entries that never move. */
#include "library/dispatch/plan_cache.h"

#include "core/base/hash.h"

#include <stdlib.h>

enum { CACHE_LINE = 128 };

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

const struct rk_plan *rk_plan_cache_add(struct rk_plan_cache *cache, const struct rk_plan_key *key,
                                        const struct rk_plan *plan, bool *is_first) {
    *is_first = true;
    if (atomic_load_explicit(cache->count, memory_order_relaxed) >= RK_CACHED_PLANS)
        return NULL;
    uint32_t index = atomic_fetch_add_explicit(cache->count, 1, memory_order_relaxed);
    if (index >= RK_CACHED_PLANS)
        return NULL;
    cache->entries[index] = (struct rk_cached_plan){key->kind, key->workspace_limit, .plan = *plan};
    memcpy(cache->entries[index].request, key->request, key->bytes);
    uint64_t hash = rk_plan_cache_hash(cache, key);
    for (uint64_t at = hash; *is_first; at++) {
        uint32_t slot = 0;
        if (atomic_compare_exchange_strong(&cache->slots[at % RK_CACHE_SLOTS], &slot,
                                           rk_plan_cache_tag(hash) | (index + 1)))
            break;
        *is_first = !rk_plan_cache_match(cache, slot, hash, key);
    }
    return &cache->entries[index].plan;
}
