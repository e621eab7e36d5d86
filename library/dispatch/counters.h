/* A library's counters. Each thread has its own stripe of them, so counting needs no atomic addition or shared line. */
#pragma once

#include <pthread.h>
#include <rocke/rocke.h>
#include <stdalign.h>
#include <stdatomic.h>

/* A plan is counted under its rocke_source. */
enum rk_counter { RK_REFUSED = ROCKE_FALLBACK + 1, RK_LOADED, RK_UNLOGGED, RK_VENDOR, RK_COUNTERS };

enum { RK_STRIPE_BITS = 8, RK_STRIPES = 1 << RK_STRIPE_BITS };

struct rk_stripe {
    alignas(128) _Atomic uint64_t count[RK_COUNTERS];
};

/* Zero to begin with. A stripe is never given up: a later thread that gets an ended one's ID inherits it. */
struct rk_counters {
    _Atomic uintptr_t owners[RK_STRIPES];
    struct rk_stripe stripes[RK_STRIPES + 1]; /* The last is for all threads that found none free. */
};

static inline void rk_count(struct rk_counters *counters, int counter) {
    enum { PROBES = 8 };
    uintptr_t self = (uintptr_t)pthread_self();
    size_t first = self * UINT64_C(0x9e3779b97f4a7c15) >> (64 - RK_STRIPE_BITS);
    for (size_t at = first; at < first + PROBES; at++) {
        _Atomic uintptr_t *claim = &counters->owners[at % RK_STRIPES];
        uintptr_t owner = atomic_load_explicit(claim, memory_order_relaxed);
        if (owner == self || (!owner && atomic_compare_exchange_strong(claim, &owner, self))) {
            _Atomic uint64_t *count = &counters->stripes[at % RK_STRIPES].count[counter];
            atomic_store_explicit(count, atomic_load_explicit(count, memory_order_relaxed) + 1, memory_order_relaxed);
            return;
        }
    }
    atomic_fetch_add_explicit(&counters->stripes[RK_STRIPES].count[counter], 1, memory_order_relaxed);
}

static inline uint64_t rk_counters_total(const struct rk_counters *counters, int counter) {
    uint64_t sum = 0;
    for (int stripe = 0; stripe <= RK_STRIPES; stripe++)
        sum += atomic_load_explicit(&counters->stripes[stripe].count[counter], memory_order_relaxed);
    return sum;
}
