/* What an open library holds. Only librocke's own files include this. */
#pragma once

#include "core/base/forks.h"
#include "library/dispatch/counters.h"
#include "library/dispatch/plan_cache.h"
#include "library/dispatch/selector.h"
#include "library/dispatch/vendor_plans.h"

struct rocke_library {
    struct rk_store *store;
    struct rk_device *device; /* NULL for planning alone. */
    bool owns_device, strict, serial;
    int miss_log;                  /* A descriptor, or -1. */
    struct rk_target target;       /* Of its tables. */
    struct rk_selector *selectors; /* One for each of the target's tables. */
    size_t selector_count;
    struct rk_vendor_plans vendor;
    struct rk_plan_cache cache;
    struct rk_mutex loading;
    struct rk_counters counters;
};

static inline bool rk_library_refuses(const rocke_library *library, const struct rk_plan *plan) {
    return !plan->shipped || (library->strict && plan->source != ROCKE_TUNED);
}

/* For a plan that is not refused. */
static inline void rk_library_count(rocke_library *library, const struct rk_plan *plan) {
    rk_count(&library->counters, (int)plan->source);
    if (plan->vendor)
        rk_count(&library->counters, RK_VENDOR);
}

/* Takes over the store, even if it fails. A NULL store, as from a failed opening, gives NULL. */
rocke_library *rk_library_create(struct rk_store *store, struct rk_device *device, const struct rk_target *target,
                                 const rocke_options *options, rocke_error *error);

/* NULL if the library has no table for the family. */
const struct rk_selector *rk_library_selector(const rocke_library *library, const struct rk_family *family);
