/* The CPU device's threads. */
#pragma once

#include "core/base/error.h"
#include "core/shared/cpu_task.h"

#include <sched.h>
#include <stdint.h>

enum { RK_HUGE_PAGE = 2 << 20 };

typedef void rk_cpu_kernel(const void *arguments, const struct cpu_task *task);

struct rk_thread_pool;

/* A pinned thread for each of `cpus`, each with `scratch_bytes` that take memory only once they are touched. */
struct rk_thread_pool *rk_thread_pool_open(const cpu_set_t *cpus, size_t scratch_bytes, rocke_error *error);
void rk_thread_pool_close(struct rk_thread_pool *pool);

/* From now on, the calling thread's launches run on the program's OpenMP threads where openmp.h allows it. */
void rk_thread_pool_borrow_openmp(struct rk_thread_pool *pool);

/* Runs a task for each point of the grid, and returns when all are done. The caller works too, in place of the thread
 * on its CPU, and keeps its affinity. It allocates nothing. Calls from several threads take turns. The first in a
 * forked child starts that process's threads. */
void rk_thread_pool_run(struct rk_thread_pool *pool, rk_cpu_kernel *kernel, const void *arguments,
                        const uint32_t grid[3]);
