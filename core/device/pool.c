/* Pinned threads that spin briefly between launches and then sleep.
 *
 * A launch never waits for a thread to arrive, only for those that have entered it to leave. So a thread that is slow
 * to wake, or whose CPU is busy with something else, costs its share of the speed and no more. */
#include "core/device/pool.h"

#include "core/base/forks.h"
#include "core/base/numbers.h"
#include "core/device/openmp.h"

#include <errno.h>
#include <linux/futex.h>
#include <pthread.h>
#include <signal.h>
#include <stdalign.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

/* Longer than the gap between two launches in a row, and a few times the cost of sleeping and waking. */
#define SPIN_SECONDS 100e-6

enum { CACHE_LINE = 64, CHUNKS_PER_THREAD = 64 };
enum { IDLE, ASLEEP, WOKEN }; /* A worker's state. */
/* `entry_state` has two flags, and counts the workers that are inside the launch. */
enum { OPEN = 1 << 30, AWAITED = 1 << 29, INSIDE = AWAITED - 1 };

struct worker {
    alignas(CACHE_LINE) atomic_uint state;
    struct rk_thread_pool *pool;
    pthread_t thread;
    char *scratch;
};

struct rk_thread_pool {
    struct rk_mutex launch_lock;
    atomic_bool closing;
    int count, started;
    int fork_depth; /* Of the process that has the threads. */
    cpu_set_t cpus;
    struct rk_openmp openmp;
    short worker_on_cpu[CPU_SETSIZE];
    void *mapping;
    size_t mapping_bytes;

    /* The launch. The caller writes it before it sets OPEN, while no worker is inside. */
    alignas(CACHE_LINE) rk_cpu_kernel *kernel;
    const void *arguments;
    uint32_t grid[3];
    int64_t tasks, chunk;
    const struct worker *replaced; /* The calling thread takes this one's CPU and scratch. */

    alignas(CACHE_LINE) atomic_uint entry_state;
    _Atomic int64_t next_task;
    struct worker workers[];
};

static void futex(atomic_uint *word, int operation, unsigned value) {
    syscall(SYS_futex, word, operation, value, NULL, NULL, 0);
}

/* True if the bits of `mask` come to have `value` in time. */
static bool spin_until(atomic_uint *word, unsigned mask, unsigned value) {
    double deadline = 0;
    for (unsigned round = 1; (atomic_load(word) & mask) != value; round++) {
#ifdef __x86_64__
        __builtin_ia32_pause();
#endif
        if (round % 64 != 0)
            continue;
        if (deadline == 0)
            deadline = rk_seconds() + SPIN_SECONDS;
        else if (rk_seconds() > deadline)
            return false;
    }
    return true;
}

static void take_tasks(struct rk_thread_pool *pool, void *scratch) {
    const uint32_t *grid = pool->grid;
    struct cpu_task task = {.groups = {grid[0], grid[1], grid[2]}, .scratch = scratch};
    *(void **)scratch = NULL;
    for (int64_t first; (first = atomic_fetch_add(&pool->next_task, pool->chunk)) < pool->tasks;) {
        for (int64_t index = first, end = rk_min(first + pool->chunk, pool->tasks); index < end; index++) {
            int64_t row = index / grid[0];
            task.group[0] = (unsigned)(index % grid[0]);
            task.group[1] = (unsigned)(row % grid[1]);
            task.group[2] = (unsigned)(row / grid[1]);
            pool->kernel(pool->arguments, &task);
        }
    }
}

static void wait_for_launch(struct worker *worker) {
    unsigned idle = IDLE;
    if (!spin_until(&worker->state, ~0U, WOKEN) && atomic_compare_exchange_strong(&worker->state, &idle, ASLEEP))
        while (atomic_load(&worker->state) == ASLEEP)
            futex(&worker->state, FUTEX_WAIT_PRIVATE, ASLEEP);
    atomic_store(&worker->state, IDLE);
}

static void wake(struct worker *worker) {
    if (atomic_exchange(&worker->state, WOKEN) == ASLEEP)
        futex(&worker->state, FUTEX_WAKE_PRIVATE, 1);
}

static void *work(void *argument) {
    struct worker *worker = argument;
    struct rk_thread_pool *pool = worker->pool;
    for (wait_for_launch(worker); !atomic_load(&pool->closing); wait_for_launch(worker)) {
        if (atomic_fetch_add(&pool->entry_state, 1) & OPEN && pool->replaced != worker)
            take_tasks(pool, worker->scratch);
        if (atomic_fetch_sub(&pool->entry_state, 1) == (AWAITED | 1))
            futex(&pool->entry_state, FUTEX_WAKE_PRIVATE, 1);
    }
    return NULL;
}

static void finish_launch(struct rk_thread_pool *pool) {
    atomic_fetch_and(&pool->entry_state, ~(unsigned)OPEN);
    if (spin_until(&pool->entry_state, INSIDE, 0))
        return;
    atomic_fetch_or(&pool->entry_state, AWAITED);
    for (unsigned seen; (seen = atomic_load(&pool->entry_state)) & INSIDE;)
        futex(&pool->entry_state, FUTEX_WAIT_PRIVATE, seen);
    atomic_fetch_and(&pool->entry_state, ~(unsigned)AWAITED);
}

/* Returns an errno value. The application's signals never go to the thread; its own faults do. */
static int start_worker(struct worker *worker, int cpu) {
    static const int faults[] = {SIGSEGV, SIGBUS, SIGFPE, SIGILL, SIGTRAP};
    sigset_t blocked, previous;
    sigfillset(&blocked);
    for (int index = 0; index < RK_COUNT(faults); index++)
        sigdelset(&blocked, faults[index]);
    cpu_set_t only;
    CPU_ZERO(&only);
    CPU_SET(cpu, &only);
    pthread_attr_t attributes;
    pthread_attr_init(&attributes);
    pthread_sigmask(SIG_SETMASK, &blocked, &previous);
    int cause = pthread_attr_setaffinity_np(&attributes, sizeof only, &only);
    if (!cause)
        cause = pthread_create(&worker->thread, &attributes, work, worker);
    pthread_sigmask(SIG_SETMASK, &previous, NULL);
    pthread_attr_destroy(&attributes);
    return cause;
}

/* Also in a forked child, which may have been made in the middle of a launch. */
static bool start_workers(struct rk_thread_pool *pool, rocke_error *error) {
    pool->fork_depth = rk_fork_depth;
    pool->started = 0;
    pool->entry_state = 0;
    for (int cpu = 0; cpu < CPU_SETSIZE; cpu++) {
        if (!CPU_ISSET(cpu, &pool->cpus))
            continue;
        pool->workers[pool->started].state = IDLE;
        int cause = start_worker(&pool->workers[pool->started], cpu);
        if (cause)
            return rk_fail(error, ROCKE_UNAVAILABLE, "cpu: cannot start a thread on CPU %d: %s", cpu, strerror(cause));
        pool->worker_on_cpu[cpu] = (short)pool->started++;
    }
    return true;
}

static void run_on_own_threads(struct rk_thread_pool *pool) {
    if (pool->fork_depth != rk_fork_depth)
        (void)start_workers(pool, NULL); /* A launch does without those that fail to start. */
    int cpu = sched_getcpu(), own = cpu >= 0 && cpu < CPU_SETSIZE ? pool->worker_on_cpu[cpu] : 0;
    pool->replaced = &pool->workers[own];
    int helpers = (int)rk_min(pool->tasks, pool->count) - 1;
    if (helpers > 0)
        atomic_fetch_or(&pool->entry_state, OPEN);
    for (int index = 1; index <= helpers; index++)
        wake(&pool->workers[(own + index) % pool->count]);
    take_tasks(pool, pool->replaced->scratch);
    if (helpers > 0)
        finish_launch(pool);
}

static void work_for_openmp(void *argument, int thread) {
    struct rk_thread_pool *pool = argument;
    take_tasks(pool, pool->workers[thread].scratch);
}

void rk_thread_pool_borrow_openmp(struct rk_thread_pool *pool) {
    pool->openmp = rk_openmp_find();
}

void rk_thread_pool_run(struct rk_thread_pool *pool, rk_cpu_kernel *kernel, const void *arguments,
                        const uint32_t grid[3]) {
    rk_mutex_lock(&pool->launch_lock);
    pool->kernel = kernel;
    pool->arguments = arguments;
    memcpy(pool->grid, grid, sizeof pool->grid);
    pool->tasks = (int64_t)grid[0] * grid[1] * grid[2];
    pool->chunk = rk_max(1, pool->tasks / pool->count / CHUNKS_PER_THREAD);
    atomic_store_explicit(&pool->next_task, 0, memory_order_relaxed);
    int borrowed = pool->tasks > 1 ? rk_openmp_threads(&pool->openmp, pool->count) : 0;
    if (borrowed)
        rk_openmp_run(&pool->openmp, borrowed, work_for_openmp, pool);
    else
        run_on_own_threads(pool);
    rk_mutex_unlock(&pool->launch_lock);
}

/* Each thread's scratch starts on a huge page and is followed by pages that fault. */
static bool map_scratch(struct rk_thread_pool *pool, size_t scratch_bytes) {
    size_t stride = (size_t)rk_round_up((int64_t)scratch_bytes, RK_HUGE_PAGE) + RK_HUGE_PAGE;
    pool->mapping_bytes = stride * (size_t)pool->count + RK_HUGE_PAGE;
    pool->mapping = mmap(NULL, pool->mapping_bytes, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    if (pool->mapping == MAP_FAILED)
        return false;
    char *scratch = (char *)pool->mapping + -(uintptr_t)pool->mapping % RK_HUGE_PAGE;
    for (int index = 0; index < pool->count; index++, scratch += stride) {
        if (mprotect(scratch, scratch_bytes, PROT_READ | PROT_WRITE) != 0)
            return false;
        madvise(scratch, scratch_bytes, MADV_HUGEPAGE);
        pool->workers[index] = (struct worker){.pool = pool, .scratch = scratch};
    }
    return true;
}

struct rk_thread_pool *rk_thread_pool_open(const cpu_set_t *cpus, size_t scratch_bytes, rocke_error *error) {
    int count = CPU_COUNT(cpus);
    struct rk_thread_pool *pool = aligned_alloc(CACHE_LINE, sizeof *pool + (size_t)count * sizeof(struct worker));
    if (!pool) {
        (void)rk_out_of_memory(error);
        return NULL;
    }
    *pool = (struct rk_thread_pool){.count = count, .cpus = *cpus};
    if (!map_scratch(pool, scratch_bytes > CACHE_LINE ? scratch_bytes : CACHE_LINE))
        rk_error_set(error, ROCKE_UNAVAILABLE, "cpu: cannot map scratch memory: %s", strerror(errno));
    else if (start_workers(pool, error))
        return pool;
    rk_thread_pool_close(pool);
    return NULL;
}

void rk_thread_pool_close(struct rk_thread_pool *pool) {
    if (pool->fork_depth != rk_fork_depth)
        pool->started = 0;
    atomic_store(&pool->closing, true);
    for (int index = 0; index < pool->started; index++)
        wake(&pool->workers[index]);
    for (int index = 0; index < pool->started; index++)
        pthread_join(pool->workers[index].thread, NULL);
    if (pool->mapping != MAP_FAILED)
        munmap(pool->mapping, pool->mapping_bytes);
    free(pool);
}
