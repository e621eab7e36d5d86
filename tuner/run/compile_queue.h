/* The compile pool as a tune uses it: with priorities, and paused while the CPU device is being timed. */
#pragma once

#include "tuner/compile/compile.h"

/* Lowest first. Within one priority, the earliest request goes first. */
enum compile_priority { RK_NEEDED_LAST, RK_NEEDED_LATER, RK_NEEDED_SOON, RK_NEEDED_NOW };

struct compile_queue {
    struct rk_compile_pool *pool;
    int workers;
    bool cache_only;
    bool takes_turns; /* For the CPU device: compilers run only during compile_queue_wait. */
};

/* The caller closes its pool. */
bool compile_queue_open(struct compile_queue *queue, const struct rk_compile_options *options, bool takes_turns,
                        rocke_error *error);

/* The kernels that a problem needs besides its candidates: two to check them, and one to ship as the fallback. */
enum { RK_SUPPORT_CHECK, RK_SUPPORT_REFERENCE, RK_SUPPORT_GENERAL, RK_SUPPORT_COUNT };

/* NULL if the family has no such kernel. */
const struct rk_kernel *support_kernel(const struct rk_family *family, int which);

/* Queues them all. A kernel that the family lacks gets the ticket -1. */
bool compile_queue_add_support(struct compile_queue *queue, const struct rk_problem *problem,
                               const struct rk_arch *arch, enum compile_priority priority,
                               int tickets[RK_SUPPORT_COUNT], rocke_error *error);

/* Returns when these requests have succeeded or failed. Negative tickets are ignored. */
void compile_queue_wait(struct compile_queue *queue, const int *tickets, size_t count);
