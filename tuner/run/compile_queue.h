/* The compile pool as a tune uses it: it knows which code objects were asked for, and keeps compilers away from the
 * CPU device's timings. Thread-safe. */
#ifndef RK_FORGE_H
#define RK_FORGE_H

#include "core/base/map.h"
#include "tuner/compile/compile.h"

#include <pthread.h>

/* Priorities. Within one, the earliest request goes first. */
enum rk_urgency { RK_NEEDED_LAST, RK_NEEDED_LATER, RK_NEEDED_SOON, RK_NEEDED_NOW };

struct rk_forge {
    struct rk_compile_pool *pool;
    int workers;
    bool cache_only;
    bool takes_turns; /* It compiles only within rk_forge_finish. */
    pthread_mutex_t lock;
    struct rk_map tickets;
};

bool rk_forge_open(struct rk_forge *forge, const struct rk_compile_options *options, bool takes_turns,
                   rocke_error *error);

/* Accepts a zeroed forge. */
void rk_forge_close(struct rk_forge *forge);

/* Equal for the requests that one code object serves. `problem` may be NULL for a kernel of no family. */
uint64_t rk_forge_key(const struct rk_problem *problem, const struct rk_config *config, const struct rk_arch *arch);

/* The ticket of an earlier request, or -1. */
int rk_forge_find(struct rk_forge *forge, uint64_t key);

/* As rk_compile_submit. */
int rk_forge_order(struct rk_forge *forge, const struct rk_problem *problem, const struct rk_config *config,
                   const struct rk_arch *arch, enum rk_urgency urgency, rocke_error *error);

enum { RK_SUPPORT_CHECK, RK_SUPPORT_REFERENCE, RK_SUPPORT_GENERAL, RK_SUPPORT_COUNT };

/* Orders what measuring and shipping the problem need besides candidates. A family without a general kernel gets -1. */
bool rk_forge_order_support(struct rk_forge *forge, const struct rk_problem *problem, const struct rk_arch *arch,
                            enum rk_urgency urgency, int tickets[RK_SUPPORT_COUNT], rocke_error *error);

/* Returns when these requests are done, well or not. It passes over negative tickets. */
void rk_forge_finish(struct rk_forge *forge, const int *tickets, size_t count);

#endif
