/* The background pool: a queue by priority, and a thread in front of each worker process. */
#include "core/base/array.h"
#include "core/base/hash.h"
#include "core/base/map.h"
#include "core/base/numbers.h"
#include "tuner/compile/worker.h"
#include "tuner/system/cache.h"

#include <errno.h>
#include <float.h>
#include <math.h>
#include <pthread.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/eventfd.h>
#include <sys/queue.h>
#include <sys/resource.h>
#include <unistd.h>

enum { DEFAULT_TIME_LIMIT = 120, BACKGROUND_NICENESS = 10 };

struct request {
    struct rk_problem problem; /* Its family is NULL where there is none. */
    struct rk_config config;
    const struct rk_arch *arch;
    enum rk_compile_state state;
    double priority; /* Infinite while someone waits for it. */
    int ticket;
    TAILQ_ENTRY(request) link; /* In the queue. */
    struct rk_cache_entry entry;
};

TAILQ_HEAD(request_list, request);

struct compile_thread {
    struct rk_compile_pool *pool;
    pthread_t id;
    struct rk_compile_worker worker;
};

struct rk_compile_pool {
    pthread_mutex_t lock;
    pthread_cond_t work, progress;
    RK_ARRAY(struct request *) requests;
    struct request_list queue; /* In the order that they will start in. */
    struct rk_map tickets;     /* By rk_compile_key. */
    int queued, running;
    int close_signal;
    bool paused, closing, cache_only, is_background;
    char cache[PATH_MAX], executable[PATH_MAX];
    int thread_count;
    struct compile_thread threads[];
};

static bool precedes(const struct request *a, const struct request *b) {
    return a->priority != b->priority ? a->priority > b->priority : a->ticket < b->ticket;
}

static void leave_queue(struct rk_compile_pool *pool, struct request *request, enum rk_compile_state state) {
    TAILQ_REMOVE(&pool->queue, request, link);
    pool->queued--;
    request->state = state;
}

/* Queues a dropped request, or raises a queued one's priority. Most go last, so the search starts there. */
static void enqueue(struct rk_compile_pool *pool, struct request *request, double priority) {
    if (request->state == RK_COMPILE_QUEUED && priority > request->priority)
        leave_queue(pool, request, RK_COMPILE_DROPPED);
    if (request->state != RK_COMPILE_DROPPED)
        return;
    request->state = RK_COMPILE_QUEUED;
    request->priority = priority;
    struct request *before = TAILQ_LAST(&pool->queue, request_list);
    while (before && precedes(request, before))
        before = TAILQ_PREV(before, request_list, link);
    if (before)
        TAILQ_INSERT_AFTER(&pool->queue, before, request, link);
    else
        TAILQ_INSERT_HEAD(&pool->queue, request, link);
    pool->queued++;
    pthread_cond_signal(&pool->work);
}

static void *run_thread(void *context) {
    struct compile_thread *thread = context;
    struct rk_compile_pool *pool = thread->pool;
    const struct rk_builder builder = {pool->cache_only ? NULL : rk_compile_worker_build, &thread->worker, pool->cache};
    if (pool->is_background) /* On Linux that is this thread's, and its worker inherits it. */
        setpriority(PRIO_PROCESS, (id_t)gettid(), BACKGROUND_NICENESS);
    pthread_mutex_lock(&pool->lock);
    while (!pool->closing) {
        struct request *request = TAILQ_FIRST(&pool->queue);
        if (!request || (pool->paused && request->priority != INFINITY)) {
            pthread_cond_wait(&pool->work, &pool->lock);
            continue;
        }
        leave_queue(pool, request, RK_COMPILE_RUNNING);
        pool->running++;
        pthread_mutex_unlock(&pool->lock);
        const struct rk_problem *problem = request->problem.family ? &request->problem : NULL;
        rk_cache_entry_get(&builder, problem, &request->config, request->arch, &request->entry);
        pthread_mutex_lock(&pool->lock);
        request->state = RK_COMPILE_DONE;
        pool->running--;
        pthread_cond_broadcast(&pool->progress);
    }
    pthread_mutex_unlock(&pool->lock);
    rk_compile_worker_stop(&thread->worker);
    return NULL;
}

/* Workers inherit their thread's CPUs. Signals are left to the caller's threads. */
static bool start_threads(struct rk_compile_pool *pool, const struct rk_compile_options *options, const cpu_set_t *cpus,
                          int count, rocke_error *error) {
    pthread_attr_t attributes;
    sigset_t all;
    sigfillset(&all);
    pthread_attr_init(&attributes);
    pthread_attr_setsigmask_np(&attributes, &all);
    int cause = pthread_attr_setaffinity_np(&attributes, sizeof *cpus, cpus);
    while (!cause && pool->thread_count < count) {
        struct compile_thread *thread = &pool->threads[pool->thread_count];
        thread->pool = pool;
        thread->worker.executable = options->executable ? pool->executable : NULL;
        thread->worker.time_limit = options->time_limit > 0 ? options->time_limit : DEFAULT_TIME_LIMIT;
        thread->worker.cancel = pool->close_signal;
        cause = pthread_create(&thread->id, &attributes, run_thread, thread);
        pool->thread_count += !cause;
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
    struct rk_compile_pool *pool = rk_allocate(sizeof *pool + (size_t)count * sizeof(struct compile_thread), error);
    if (!pool)
        return NULL;
    pthread_mutex_init(&pool->lock, NULL);
    pthread_cond_init(&pool->work, NULL);
    pthread_cond_init(&pool->progress, NULL);
    TAILQ_INIT(&pool->queue);
    pool->cache_only = options->cache_only;
    pool->is_background = options->is_background;
    pool->close_signal = eventfd(0, EFD_CLOEXEC);
    if (pool->close_signal < 0)
        rk_error_set(error, ROCKE_UNAVAILABLE, "cannot make an event descriptor: %s", strerror(errno));
    else if (rk_path(pool->executable, error, "%s", options->executable ? options->executable : "") &&
             rk_cache_folder(pool->cache, error) && start_threads(pool, options, &cpus, count, error))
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
    for (int index = 0; index < pool->thread_count; index++)
        pthread_join(pool->threads[index].id, NULL);
    for (size_t index = 0; index < pool->requests.count; index++)
        free(pool->requests.items[index]);
    close(pool->close_signal);
    free(pool->requests.items);
    rk_map_free(&pool->tickets);
    free(pool);
}

uint64_t rk_compile_key(const struct rk_problem *problem, const struct rk_config *config, const struct rk_arch *arch) {
    const struct rk_kernel *kernel = config->kernel;
    uint64_t words[3 + RK_MAX_PARAMETERS] = {(uintptr_t)kernel, (uintptr_t)arch, rk_code_class(problem, config)};
    for (int index = 0; index < kernel->parameter_count; index++)
        if (kernel->parameters[index].flags & RK_COMPILED)
            words[3 + index] = (uint64_t)config->value[index];
    return rk_hash(words, sizeof words, 0);
}

/* A new request starts as dropped. Returns -1 when memory runs out. */
static int find_or_add(struct rk_compile_pool *pool, const struct rk_problem *problem, const struct rk_config *config,
                       const struct rk_arch *arch) {
    uint64_t key = rk_compile_key(problem, config, arch);
    int ticket = (int)rk_map_get(&pool->tickets, key);
    if (ticket >= 0)
        return ticket;
    ticket = (int)pool->requests.count;
    struct request **item = rk_array_add(&pool->requests);
    if (!item || !(*item = malloc(sizeof **item)))
        return -1;
    **item = (struct request){.config = *config, .arch = arch, .state = RK_COMPILE_DROPPED, .ticket = ticket};
    if (problem)
        (*item)->problem = *problem;
    return rk_map_set(&pool->tickets, key, ticket) ? ticket : -1;
}

int rk_compile_submit(struct rk_compile_pool *pool, const struct rk_problem *problem, const struct rk_config *config,
                      const struct rk_arch *arch, double priority, rocke_error *error) {
    pthread_mutex_lock(&pool->lock);
    int ticket = find_or_add(pool, problem, config, arch);
    if (ticket >= 0) /* Infinity is kept for requests that are waited for. */
        enqueue(pool, pool->requests.items[ticket], fmin(fmax(priority, -DBL_MAX), DBL_MAX));
    pthread_mutex_unlock(&pool->lock);
    return ticket >= 0 || rk_out_of_memory(error) ? ticket : -1;
}

int rk_compile_find(struct rk_compile_pool *pool, uint64_t key) {
    pthread_mutex_lock(&pool->lock);
    int ticket = (int)rk_map_get(&pool->tickets, key);
    pthread_mutex_unlock(&pool->lock);
    return ticket;
}

void rk_compile_drop(struct rk_compile_pool *pool, int ticket) {
    pthread_mutex_lock(&pool->lock);
    struct request *request = pool->requests.items[ticket];
    if (request->state == RK_COMPILE_QUEUED && request->priority != INFINITY)
        leave_queue(pool, request, RK_COMPILE_DROPPED);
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
    struct request *request = pool->requests.items[ticket];
    enqueue(pool, request, INFINITY);
    while (request->state != RK_COMPILE_DONE)
        pthread_cond_wait(&pool->progress, &pool->lock);
    pthread_mutex_unlock(&pool->lock);
    return rk_cache_entry_result(&request->entry, pool->cache, request->arch, object, error);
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
