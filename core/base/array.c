/* Grows arrays by doubling. */
#include "core/base/array.h"

#include <stdlib.h>
#include <string.h>

void *rk_allocate(size_t bytes, rocke_error *error) {
    void *memory = calloc(1, bytes);
    return memory || rk_out_of_memory(error) ? memory : NULL;
}

void *rk_array_grow(void *items_address, size_t *count, size_t *capacity, size_t item_bytes) {
    char *items;
    memcpy(&items, items_address, sizeof items);
    if (*count == *capacity) {
        size_t larger = *capacity ? 2 * *capacity : 8;
        items = reallocarray(items, larger, item_bytes);
        if (!items)
            return NULL;
        memcpy(items_address, &items, sizeof items);
        *capacity = larger;
    }
    return memset(items + (*count)++ * item_bytes, 0, item_bytes);
}
