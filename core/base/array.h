/* Allocation, and arrays that grow. */
#pragma once

#include "core/base/error.h"

#include <stddef.h>

/* Zeroed memory, or NULL and an error. */
void *rk_allocate(size_t bytes, rocke_error *error);

/* Declares an array, empty when zeroed. Free `items` when done. */
#define RK_ARRAY(type)          \
    struct {                    \
        type *items;            \
        size_t count, capacity; \
    }

/* Adds a zeroed item and returns it, or NULL when memory runs out. Earlier items may move. */
#define rk_array_add(array)                                                                          \
    ((__typeof__((array)->items))rk_array_grow(&(array)->items, &(array)->count, &(array)->capacity, \
                                               sizeof(__typeof__(*(array)->items))))

/* Adds the item that follows `error`. False when memory runs out. */
#define rk_array_append(array, error, ...) \
    (rk_array_add(array) ? ((array)->items[(array)->count - 1] = (__VA_ARGS__), true) : rk_out_of_memory(error))

void *rk_array_grow(void *items_address, size_t *count, size_t *capacity, size_t item_bytes);
