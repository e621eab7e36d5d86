/* The clock, and a compile pool in which every compile takes the same while. */
#include "core/base/array.h"
#include "core/base/hash.h"
#include "core/base/map.h"
#include "library/tables/folder.h"
#include "tests/support/testing.h"
#include "tests/tuner/run/simulator.h"
#include "tuner/compile/compile.h"

#include <inttypes.h>
#include <math.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static _Atomic int64_t skipped_ns;

void simulated_wait(double seconds) {
    skipped_ns += (int64_t)ceil(fmax(seconds, 0) * 1e9);
}

int __wrap_clock_gettime(int clock, struct timespec *now) {
    int result = __real_clock_gettime(clock, now);
    int64_t nanoseconds = now->tv_nsec + skipped_ns;
    now->tv_sec += nanoseconds / 1000000000;
    now->tv_nsec = nanoseconds % 1000000000;
    return result;
}

int __wrap_usleep(unsigned microseconds) {
    simulated_wait(1e-6 * microseconds);
    return 0;
}

struct request {
    uint64_t key;
    double priority, queued_at, done_at;
    enum rk_compile_state state; /* It stays running once it has started; `done_at` tells the rest. */
    bool spills;
};

static struct rk_compile_pool {
    pthread_mutex_t lock;
    RK_ARRAY(struct request) requests;
    RK_ARRAY(int) queued;
    struct rk_map tickets;
    double free_at[SIMULATED_COMPILERS];
    bool paused;
    char folder[PATH_MAX];
} the_pool;

static void start(struct rk_compile_pool *pool, size_t place, double *free_at) {
    struct request *request = &pool->requests.items[pool->queued.items[place]];
    request->state = RK_COMPILE_RUNNING;
    *free_at = request->done_at = fmax(*free_at, request->queued_at) + simulation.compile_seconds;
    memmove(&pool->queued.items[place], &pool->queued.items[place + 1], (--pool->queued.count - place) * sizeof(int));
}

static double *first_free(struct rk_compile_pool *pool) {
    double *first = pool->free_at;
    for (int index = 1; index < SIMULATED_COMPILERS; index++)
        first = pool->free_at[index] < *first ? &pool->free_at[index] : first;
    return first;
}

/* Takes the lock, and starts what would have started by now. */
static void enter(struct rk_compile_pool *pool) {
    pthread_mutex_lock(&pool->lock);
    while (!pool->paused && pool->queued.count && *first_free(pool) <= rk_seconds()) {
        size_t best = 0;
        for (size_t place = 1; place < pool->queued.count; place++)
            if (pool->requests.items[pool->queued.items[place]].priority >
                pool->requests.items[pool->queued.items[best]].priority)
                best = place;
        start(pool, best, first_free(pool));
    }
}

static int leave(struct rk_compile_pool *pool, int result) {
    pthread_mutex_unlock(&pool->lock);
    return result;
}

static size_t place_of(const struct rk_compile_pool *pool, int ticket) {
    size_t place = 0;
    while (pool->queued.items[place] != ticket)
        place++;
    return place;
}

static void enqueue(struct rk_compile_pool *pool, int ticket) {
    pool->requests.items[ticket].state = RK_COMPILE_QUEUED;
    pool->requests.items[ticket].queued_at = rk_seconds();
    *rk_array_add(&pool->queued) = ticket;
}

bool rk_compiler_identity(const struct rk_arch *arch, char identity[RK_COMPILER_TEXT], rocke_error *error) {
    (void)arch, (void)error;
    return snprintf(identity, RK_COMPILER_TEXT, "%s", simulation.compiler ? simulation.compiler : "simulated 1") > 0;
}

bool rk_compiler_identity_for(const struct rk_family *family, const struct rk_arch *arch,
                              char identity[RK_COMPILER_TEXT], rocke_error *error) {
    (void)family;
    return rk_compiler_identity(arch, identity, error);
}

struct rk_compile_pool *rk_compile_pool_open(const struct rk_compile_options *options, rocke_error *error) {
    (void)options;
    the_pool = (struct rk_compile_pool){.lock = PTHREAD_MUTEX_INITIALIZER};
    return rk_path(the_pool.folder, error, "%s", test_path("cache")) && rk_folder_make(the_pool.folder, error)
               ? &the_pool
               : NULL;
}

void rk_compile_pool_close(struct rk_compile_pool *pool) {
    if (!pool)
        return;
    free(pool->requests.items);
    free(pool->queued.items);
    rk_map_free(&pool->tickets);
}

uint64_t rk_compile_key(const struct rk_problem *problem, const struct rk_config *config, const struct rk_arch *arch) {
    const void *const owners[] = {config->kernel, arch};
    return rk_hash(owners, sizeof owners, problem ? rk_build_hash(problem, config) : 0);
}

int rk_compile_find(struct rk_compile_pool *pool, uint64_t key) {
    enter(pool);
    return leave(pool, (int)rk_map_get(&pool->tickets, key));
}

int rk_compile_submit(struct rk_compile_pool *pool, const struct rk_problem *problem, const struct rk_config *config,
                      const struct rk_arch *arch, double priority, rocke_error *error) {
    (void)error;
    uint64_t key = rk_compile_key(problem, config, arch);
    enter(pool);
    int ticket = (int)rk_map_get(&pool->tickets, key);
    if (ticket < 0) {
        ticket = (int)pool->requests.count;
        rk_map_set(&pool->tickets, key, ticket);
        bool spills = simulation.spills && config->kernel->space && simulation.spills(config);
        *rk_array_add(&pool->requests) = (struct request){key, .state = RK_COMPILE_DROPPED, .spills = spills};
    }
    pool->requests.items[ticket].priority = fmax(pool->requests.items[ticket].priority, priority);
    if (pool->requests.items[ticket].state == RK_COMPILE_DROPPED)
        enqueue(pool, ticket);
    return leave(pool, ticket);
}

static void drop(struct rk_compile_pool *pool, int ticket) {
    if (pool->requests.items[ticket].state != RK_COMPILE_QUEUED)
        return;
    size_t place = place_of(pool, ticket);
    pool->requests.items[ticket].state = RK_COMPILE_DROPPED;
    memmove(&pool->queued.items[place], &pool->queued.items[place + 1], (--pool->queued.count - place) * sizeof(int));
}

void rk_compile_drop(struct rk_compile_pool *pool, int ticket) {
    enter(pool);
    drop(pool, ticket);
    leave(pool, 0);
}

enum rk_compile_state rk_compile_state(struct rk_compile_pool *pool, int ticket) {
    enter(pool);
    const struct request *request = &pool->requests.items[ticket];
    bool is_done = request->state == RK_COMPILE_RUNNING && request->done_at <= rk_seconds();
    return (enum rk_compile_state)leave(pool, (int)(is_done ? RK_COMPILE_DONE : request->state));
}

static int running(const struct rk_compile_pool *pool) {
    int count = 0;
    double now = rk_seconds();
    for (int index = 0; index < SIMULATED_COMPILERS; index++)
        count += pool->free_at[index] > now;
    return count;
}

int rk_compile_pending(struct rk_compile_pool *pool) {
    enter(pool);
    return leave(pool, (int)pool->queued.count + running(pool));
}

bool simulated_compilers_are_busy(void) {
    enter(&the_pool);
    return leave(&the_pool, running(&the_pool));
}

bool rk_compile_wait(struct rk_compile_pool *pool, int ticket, struct rk_object *object, rocke_error *error) {
    enter(pool);
    struct request *request = &pool->requests.items[ticket];
    if (request->state == RK_COMPILE_DROPPED)
        enqueue(pool, ticket);
    if (request->state == RK_COMPILE_QUEUED) {
        request->queued_at = rk_seconds();
        start(pool, place_of(pool, ticket), first_free(pool));
    }
    simulated_wait(request->done_at - rk_seconds());
    rk_compiler_identity(NULL, object->compiler, error);
    uint64_t bytes = rk_hash(object->compiler, strlen(object->compiler), request->key);
    object->hash = rk_hash(&bytes, sizeof bytes, 0);
    object->resources = (struct rk_resources){.spills = request->spills};
    object->cached = false;
    return leave(pool, rk_path(object->path, error, "%s/%016" PRIx64, pool->folder, bytes) &&
                           (access(object->path, F_OK) == 0 ||
                            rk_file_replace(object->path, &bytes, sizeof bytes, false, error)));
}

bool rk_object_read(const struct rk_object *object, struct rk_text *image, rocke_error *error) {
    return rk_file_read(object->path, sizeof(uint64_t), image, error);
}

void rk_compile_pause(struct rk_compile_pool *pool) {
    enter(pool);
    pool->paused = true;
    for (int index = 0; index < SIMULATED_COMPILERS; index++)
        simulated_wait(pool->free_at[index] - rk_seconds());
    leave(pool, 0);
}

void rk_compile_resume(struct rk_compile_pool *pool) {
    enter(pool);
    pool->paused = false;
    for (size_t place = 0; place < pool->queued.count; place++)
        pool->requests.items[pool->queued.items[place]].queued_at = rk_seconds();
    leave(pool, 0);
}
