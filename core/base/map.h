/* A hash table from 64-bit keys, usually content hashes, to numbers, usually indices into an array. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* Empty when zeroed. */
struct rk_map {
    struct rk_map_slot *slots;
    size_t count, capacity;
};

/* The key's value, or -1. */
int64_t rk_map_get(const struct rk_map *map, uint64_t key);

/* Adds the key or replaces its value, which must not be negative. False when memory runs out. */
bool rk_map_set(struct rk_map *map, uint64_t key, int64_t value);

void rk_map_free(struct rk_map *map);
