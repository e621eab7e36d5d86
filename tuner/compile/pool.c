/* The background pool: a queue by priority, and a thread in front of each worker process. */
#include "core/base/array.h"
#include "core/base/hash.h"
#include "core/base/map.h"
#include "core/base/numbers.h"
#include "tuner/cache.h"
#include "tuner/compile/worker.h"

#include <errno.h>
#include <float.h>
#include <math.h>
#include <pthread.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/eventfd.h>
#include <unistd.h>

enum { DEFAULT_TIME_LIMIT = 120 };

struct request {
    struct rk_problem problem; /* Its family is NULL where there is none. */
    struct rk_config config;
    const struct rk_arch *arch;
    enum rk_compile_state state;
    double priority; /* Infinite while someone waits for it. */
    int next_done;
    struct rk_entry entry;
};

/* A place in the heap. It is void once its request has another priority or has left the queue. */
struct turn {
    double priority;
    int ticket;
};

struct lane {
    struct rk_compile_pool *pool;
    pthread_t thread;
    struct rk_compile_worker worker;
};

struct rk_compile_pool {
    pthread_mutex_t lock;
    pthread_cond_t work, progress;
    RK_ARRAY(struct request *) requests;
    RK_ARRAY(struct turn) heap;
    struct rk_map tickets; /* By request_key. */
    int queued, running, first_done, last_done;
    int done_signal, close_signal;
    bool paused, closing, cache_only;
    char cache[PATH_MAX], executable[PATH_MAX];
    int lane_count;
    struct lane lanes[];
};

static bool precedes(struct turn a, struct turn b) {
    return a.priority != b.priority ? a.priority > b.priority : a.ticket < b.ticket;
}

/* Puts the request in the queue, or moves it there. It stays as it was when memory runs out. */
static bool enqueue(struct rk_compile_pool *pool, int ticket, double priority) {
    struct request *request = pool->requests.items[ticket];
    if (!rk_array_add(&pool->heap))
        return false;
    struct turn turn = {priority, ticket}, *heap = pool->heap.items;
    size_t at = pool->heap.count - 1;
    for (; at && precedes(turn, heap[(at - 1) / 2]); at = (at - 1) / 2)
        heap[at] = heap[(at - 1) / 2];
    heap[at] = turn;
    pool->queued += request->state != RK_COMPILE_QUEUED;
    request->state = RK_COMPILE_QUEUED;
    request->priority = priority;
    pthread_cond_signal(&pool->work);
    return true;
}

static void remove_first_turn(struct rk_compile_pool *pool) {
    struct turn *heap = pool->heap.items, last = heap[--pool->heap.count];
    size_t at = 0;
    for (size_t child; (child = 2 * at + 1) < pool->heap.count; at = child) {
        child += child + 1 < pool->heap.count && precedes(heap[child + 1], heap[child]);
        if (!precedes(heap[child], last))
            break;
        heap[at] = heap[child];
    }
    heap[at] = last;
}

/* The ticket to compile next, or -1. */
static int dequeue(struct rk_compile_pool *pool) {
    while (pool->heap.count && (!pool->paused || pool->heap.items[0].priority == INFINITY)) {
        struct turn turn = pool->heap.items[0];
        remove_first_turn(pool);
        struct request *request = pool->requests.items[turn.ticket];
        if (request->state == RK_COMPILE_QUEUED && request->priority == turn.priority) {
            request->state = RK_COMPILE_RUNNING;
            pool->queued--;
            pool->running++;
            return turn.ticket;
        }
    }
    return -1;
}

static void finish(struct rk_compile_pool *pool, int ticket) {
    pool->requests.items[ticket]->state = RK_COMPILE_DONE;
    pool->running--;
    if (pool->first_done < 0) {
        pool->first_done = ticket;
        eventfd_write(pool->done_signal, 1);
    } else {
        pool->requests.items[pool->last_done]->next_done = ticket;
    }
    pool->last_done = ticket;
    pthread_cond_broadcast(&pool->progress);
}

static void *run_lane(void *context) {
    struct lane *lane = context;
    struct rk_compile_pool *pool = lane->pool;
    const struct rk_builder builder = {pool->cache_only ? NULL : rk_compile_worker_build, &lane->worker, pool->cache};
    pthread_mutex_lock(&pool->lock);
    while (!pool->closing) {
        int ticket = dequeue(pool);
        if (ticket < 0) {
            pthread_cond_wait(&pool->work, &pool->lock);
            continue;
        }
        struct request *request = pool->requests.items[ticket];
        pthread_mutex_unlock(&pool->lock);
        const struct rk_problem *problem = request->problem.family ? &request->problem : NULL;
        rk_entry_get(&builder, problem, &request->config, request->arch, &request->entry);
        pthread_mutex_lock(&pool->lock);
        finish(pool, ticket);
    }
    pthread_mutex_unlock(&pool->lock);
    rk_compile_worker_stop(&lane->worker);
    return NULL;
}

/* Workers inherit their thread's CPUs. Signals are left to the caller's threads. */
static bool start_lanes(struct rk_compile_pool *pool, const struct rk_compile_options *options, const cpu_set_t *cpus,
                        int count, rocke_error *error) {
    pthread_attr_t attributes;
    sigset_t all;
    sigfillset(&all);
    pthread_attr_init(&attributes);
    pthread_attr_setsigmask_np(&attributes, &all);
    int cause = pthread_attr_setaffinity_np(&attributes, sizeof *cpus, cpus);
    while (!cause && pool->lane_count < count) {
        struct lane *lane = &pool->lanes[pool->lane_count];
        lane->pool = pool;
        lane->worker.executable = options->executable ? pool->executable : NULL;
        lane->worker.time_limit = options->time_limit > 0 ? options->time_limit : DEFAULT_TIME_LIMIT;
        lane->worker.cancel = pool->close_signal;
        cause = pthread_create(&lane->thread, &attributes, run_lane, lane);
        pool->lane_count += !cause;
    }
    pthread_attr_destroy(&attributes);
    return !cause || rk_fail(error, ROCKE_UNAVAILABLE, "cannot start a compile thread: %s", strerror(cause));
}

struct rk_compile_pool *rk_compile_pool_open(const struct rk_compile_options *options, rocke_error *error) {
    cpu_set_t cpus = {0};
    if (options->cpus && CPU_COUNT(options->cpus))
        cpus = *options->cpus;
    else
        sched_getaffinity(0, sizeof cpus, &cpus);
    int count = options->workers > 0 ? options->workers : (int)rk_max(CPU_COUNT(&cpus), 1);
    struct rk_compile_pool *pool = rk_allocate(sizeof *pool + (size_t)count * sizeof(struct lane), error);
    if (!pool)
        return NULL;
    pthread_mutex_init(&pool->lock, NULL);
    pthread_cond_init(&pool->work, NULL);
    pthread_cond_init(&pool->progress, NULL);
    pool->first_done = -1;
    pool->cache_only = options->cache_only;
    pool->done_signal = eventfd(0, EFD_CLOEXEC);
    pool->close_signal = eventfd(0, EFD_CLOEXEC);
    if (pool->done_signal < 0 || pool->close_signal < 0)
        rk_error_set(error, ROCKE_UNAVAILABLE, "cannot make an event descriptor: %s", strerror(errno));
    else if (rk_path(pool->executable, error, "%s", options->executable ? options->executable : "") &&
             rk_cache_folder(pool->cache, error) && start_lanes(pool, options, &cpus, count, error))
        return pool;
    rk_compile_pool_close(pool);
    return NULL;
}

void rk_compile_pool_close(struct rk_compile_pool *pool) {
    if (!pool)
        return;
    pthread_mutex_lock(&pool->lock);
    pool->closing = true;
    pthread_cond_broadcast(&pool->work);
    pthread_mutex_unlock(&pool->lock);
    eventfd_write(pool->close_signal, 1);
    for (int index = 0; index < pool->lane_count; index++)
        pthread_join(pool->lanes[index].thread, NULL);
    for (size_t index = 0; index < pool->requests.count; index++)
        free(pool->requests.items[index]);
    close(pool->done_signal);
    close(pool->close_signal);
    free(pool->requests.items);
    free(pool->heap.items);
    rk_map_free(&pool->tickets);
    free(pool);
}

/* Equal for the requests that one code object serves. */
static uint64_t request_key(const struct rk_problem *problem, const struct rk_config *config,
                            const struct rk_arch *arch) {
    const struct rk_kernel *kernel = config->kernel;
    bool specialised = problem && kernel != problem->family->general && !kernel->takes_any_problem;
    uint64_t words[3 + RK_MAX_PARAMETERS] = {(uintptr_t)kernel, (uintptr_t)arch,
                                             specialised ? rk_problem_class(problem) : 0};
    for (int index = 0; index < kernel->parameter_count; index++)
        if (kernel->parameters[index].flags & RK_COMPILED)
            words[3 + index] = (uint64_t)config->value[index];
    return rk_hash(words, sizeof words, 0);
}

/* A new request starts as dropped. Returns -1 when memory runs out. */
static int find_or_add(struct rk_compile_pool *pool, const struct rk_problem *problem, const struct rk_config *config,
                       const struct rk_arch *arch) {
    uint64_t key = request_key(problem, config, arch);
    int ticket = (int)rk_map_get(&pool->tickets, key);
    if (ticket >= 0)
        return ticket;
    ticket = (int)pool->requests.count;
    struct request **item = rk_array_add(&pool->requests);
    if (!item || !(*item = malloc(sizeof **item)))
        return -1;
    **item = (struct request){.config = *config, .arch = arch, .state = RK_COMPILE_DROPPED, .next_done = -1};
    if (problem)
        (*item)->problem = *problem;
    return rk_map_set(&pool->tickets, key, ticket) ? ticket : -1;
}

static bool raise_priority(struct rk_compile_pool *pool, int ticket, double priority) {
    const struct request *request = pool->requests.items[ticket];
    bool moves =
        request->state == RK_COMPILE_DROPPED || (request->state == RK_COMPILE_QUEUED && priority > request->priority);
    return !moves || enqueue(pool, ticket, priority);
}

/* Infinity is kept for requests that are waited for. */
static double bounded(double priority) {
    return fmin(fmax(priority, -DBL_MAX), DBL_MAX);
}

int rk_compile_submit(struct rk_compile_pool *pool, const struct rk_problem *problem, const struct rk_config *config,
                      const struct rk_arch *arch, double priority, rocke_error *error) {
    pthread_mutex_lock(&pool->lock);
    int ticket = find_or_add(pool, problem, config, arch);
    bool queued = ticket >= 0 && raise_priority(pool, ticket, bounded(priority));
    pthread_mutex_unlock(&pool->lock);
    return queued || rk_out_of_memory(error) ? ticket : -1;
}

void rk_compile_drop(struct rk_compile_pool *pool, int ticket) {
    pthread_mutex_lock(&pool->lock);
    struct request *request = pool->requests.items[ticket];
    if (request->state == RK_COMPILE_QUEUED && request->priority != INFINITY) {
        request->state = RK_COMPILE_DROPPED;
        pool->queued--;
    }
    pthread_mutex_unlock(&pool->lock);
}

enum rk_compile_state rk_compile_state(struct rk_compile_pool *pool, int ticket) {
    pthread_mutex_lock(&pool->lock);
    enum rk_compile_state state = pool->requests.items[ticket]->state;
    pthread_mutex_unlock(&pool->lock);
    return state;
}

int rk_compile_pending(struct rk_compile_pool *pool) {
    pthread_mutex_lock(&pool->lock);
    int pending = pool->queued + pool->running;
    pthread_mutex_unlock(&pool->lock);
    return pending;
}

bool rk_compile_wait(struct rk_compile_pool *pool, int ticket, struct rk_object *object, rocke_error *error) {
    pthread_mutex_lock(&pool->lock);
    const struct request *request = pool->requests.items[ticket];
    bool coming = raise_priority(pool, ticket, INFINITY);
    while (coming && request->state != RK_COMPILE_DONE)
        pthread_cond_wait(&pool->progress, &pool->lock);
    pthread_mutex_unlock(&pool->lock);
    return coming ? rk_entry_result(&request->entry, pool->cache, request->arch, object, error)
                  : rk_out_of_memory(error);
}

int rk_compile_next_done(struct rk_compile_pool *pool) {
    pthread_mutex_lock(&pool->lock);
    int ticket = pool->first_done;
    if (ticket >= 0 && (pool->first_done = pool->requests.items[ticket]->next_done) < 0)
        eventfd_read(pool->done_signal, &(eventfd_t){0});
    pthread_mutex_unlock(&pool->lock);
    return ticket;
}

int rk_compile_descriptor(const struct rk_compile_pool *pool) {
    return pool->done_signal;
}

void rk_compile_pause(struct rk_compile_pool *pool) {
    pthread_mutex_lock(&pool->lock);
    pool->paused = true;
    while (pool->running)
        pthread_cond_wait(&pool->progress, &pool->lock);
    pthread_mutex_unlock(&pool->lock);
}

void rk_compile_resume(struct rk_compile_pool *pool) {
    pthread_mutex_lock(&pool->lock);
    pool->paused = false;
    pthread_cond_broadcast(&pool->work);
    pthread_mutex_unlock(&pool->lock);
}
