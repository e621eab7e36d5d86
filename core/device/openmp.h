/* The program's own OpenMP threads, such as PyTorch's. They spin for milliseconds after each of its parallel regions,
 * so other threads on the same CPUs would have to wait for them. Launches therefore borrow them. */
#pragma once

#include <pthread.h>
#include <sched.h>
#include <stdbool.h>

/* Has no runtime when zeroed. */
struct rk_openmp {
    void (*run)(void (*function)(void *), void *argument, unsigned threads, unsigned flags);
    int (*thread_number)(void), (*most_threads)(void), (*level)(void);
    pthread_t owner;
    int fork_depth;
    double avoided_until; /* On the clock of rk_seconds. */
};

/* Finds a runtime among the process's global symbols, and loads none. */
struct rk_openmp rk_openmp_find(void);

/* Under OMP_PROC_BIND and the like, a runtime pins the main thread to one of its places. This adds the CPUs of all. */
void rk_openmp_add_places(cpu_set_t *cpus);

/* How many threads the caller can run on now, or 0. Only the thread that found the runtime can, since each other
 * would start threads of its own; and only if that uses at least half of the `cpus`, as one thread for each core does.
 */
int rk_openmp_threads(const struct rk_openmp *openmp, int cpus);

/* Calls `function` on that many threads, the caller's among them, with each one's number. */
void rk_openmp_run(struct rk_openmp *openmp, int threads, void (*function)(void *argument, int thread), void *argument);
