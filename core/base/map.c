/* Open addressing with linear probing. */
#include "core/base/map.h"

#include <stdlib.h>

struct rk_map_slot {
    uint64_t key;
    int64_t successor; /* The value plus one, so that a zeroed slot is empty. */
};

static struct rk_map_slot *find(const struct rk_map *map, uint64_t key) {
    /* The multiplication spreads keys that are small counters. */
    size_t index = (key * UINT64_C(0x9e3779b97f4a7c15)) >> (64 - __builtin_ctzll(map->capacity));
    while (map->slots[index].successor && map->slots[index].key != key)
        index = (index + 1) & (map->capacity - 1);
    return &map->slots[index];
}

int64_t rk_map_get(const struct rk_map *map, uint64_t key) {
    return map->capacity ? find(map, key)->successor - 1 : -1;
}

static bool grow(struct rk_map *map) {
    struct rk_map larger = {.count = map->count, .capacity = map->capacity ? 2 * map->capacity : 16};
    larger.slots = calloc(larger.capacity, sizeof *larger.slots);
    if (!larger.slots)
        return false;
    for (size_t index = 0; index < map->capacity; index++)
        if (map->slots[index].successor)
            *find(&larger, map->slots[index].key) = map->slots[index];
    free(map->slots);
    *map = larger;
    return true;
}

bool rk_map_set(struct rk_map *map, uint64_t key, int64_t value) {
    if (2 * map->count >= map->capacity && !grow(map))
        return false;
    struct rk_map_slot *slot = find(map, key);
    map->count += !slot->successor;
    *slot = (struct rk_map_slot){key, value + 1};
    return true;
}

void rk_map_free(struct rk_map *map) {
    free(map->slots);
    *map = (struct rk_map){0};
}
