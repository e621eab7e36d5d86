/* What an open library holds. Only librocke's own files include this. */
#ifndef RK_LIBRARY_H
#define RK_LIBRARY_H

#include "library/plan_cache.h"
#include "library/shelf.h"

#include <pthread.h>

/* A plan is counted under its rocke_source. */
enum rk_counter { RK_REFUSED = ROCKE_FALLBACK + 1, RK_LOADED, RK_UNLOGGED, RK_COUNTERS };

/* Threads count in different stripes, so that they do not fight over a cache line. */
enum { RK_STRIPES = 64 };
struct rk_stripe {
    alignas(128) _Atomic uint64_t count[RK_COUNTERS];
};

struct rocke_library {
    struct rk_store *store;
    struct rk_device *device; /* NULL for planning alone. */
    bool owns_device, strict, serial;
    int miss_log;            /* A descriptor, or -1. */
    struct rk_target target; /* Of its tables. */
    struct rk_model model;
    RK_ARRAY(struct rk_shelf) shelves;
    struct rk_plan_cache cache;
    pthread_mutex_t loading;
    struct rk_stripe stripes[RK_STRIPES];
};

/* Takes the store, which may be NULL after a failure, and closes it if it fails itself. */
rocke_library *rk_library_create(struct rk_store *store, struct rk_device *device, const struct rk_target *target,
                                 const rocke_options *options, rocke_error *error);

/* NULL if the library has no table for the family. */
const struct rk_shelf *rk_library_shelf(const rocke_library *library, const struct rk_family *family);

#endif
