/* Parses a table's rows, which are JSON objects that mostly repeat each other's values. Jansson parses each distinct
 * value once. That reads 10,000 rows in 40 ms, where Jansson alone takes 140 ms and opening them may take 100. */
#pragma once

#include "core/base/map.h"

#include <jansson.h>

/* The values parsed so far. Empty when zeroed. For one thread. */
struct rk_value_cache {
    json_t *values;
    struct rk_map index; /* From the hash of a value's text to its place in `values`. */
};

/* As json_loadb with JSON_REJECT_DUPLICATES, but the members' values are shared, so must not be changed. */
json_t *rk_members_parse(struct rk_value_cache *cache, const char *text, size_t length, json_error_t *syntax);

void rk_value_cache_free(struct rk_value_cache *cache);
