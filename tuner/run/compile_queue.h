/* A tune's front end to the compile pool. It can say whether a code object has been queued already, and it keeps
 * compilers from running while the CPU device is being timed. Thread-safe. */
#ifndef RK_COMPILE_QUEUE_H
#define RK_COMPILE_QUEUE_H

#include "core/base/map.h"
#include "tuner/compile/compile.h"

#include <pthread.h>

/* Lowest first. Within one priority, the earliest request goes first. */
enum compile_priority { RK_NEEDED_LAST, RK_NEEDED_LATER, RK_NEEDED_SOON, RK_NEEDED_NOW };

struct compile_queue {
    struct rk_compile_pool *pool;
    int workers;
    bool cache_only;
    bool takes_turns; /* For the CPU device: compilers run only during compile_queue_wait. */
    pthread_mutex_t lock;
    struct rk_map tickets;
};

bool compile_queue_open(struct compile_queue *queue, const struct rk_compile_options *options, bool takes_turns,
                        rocke_error *error);

/* Accepts a zeroed queue. */
void compile_queue_close(struct compile_queue *queue);

/* Equal for the requests that one code object serves. `problem` may be NULL for a kernel of no family. */
uint64_t compile_key(const struct rk_problem *problem, const struct rk_config *config, const struct rk_arch *arch);

/* The ticket of an earlier request, or -1. */
int compile_queue_find(struct compile_queue *queue, uint64_t key);

/* As rk_compile_submit. */
int compile_queue_add(struct compile_queue *queue, const struct rk_problem *problem, const struct rk_config *config,
                      const struct rk_arch *arch, enum compile_priority priority, rocke_error *error);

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

#endif
