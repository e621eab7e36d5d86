/* Turns configurations into code objects, through the content-addressed cache. Everything here is thread-safe.
 *
 * A failure is ROCKE_REJECTED if a working compiler refused the candidate, crashed on it twice or ran out of time;
 * rk_object.lasting then says whether that may be cached. Any other status concerns the whole run: ROCKE_UNAVAILABLE
 * means that there is no compiler, that it was killed twice, or that memory or disk ran out.
 * `problem` may be NULL for a kernel of no family. */
#pragma once

#include "core/base/files.h"
#include "core/family.h"

#include <sched.h>

enum { RK_COMPILER_TEXT = 96 };

/* In a compiler's identity, before the hash of a source's headers. */
#define RK_WITH_HEADERS " with headers "

/* The most that any function of a code object needs. All zero on the CPU. */
struct rk_resources {
    int registers; /* Of one lane, accumulators included. */
    int lds_bytes; /* Static only. */
    int scratch_bytes;
    int spills; /* Vector registers on AMD, bytes on NVIDIA. */
};

struct rk_object {
    char path[PATH_MAX];             /* In the cache. */
    uint64_t hash;                   /* rk_hash of the file's bytes, with seed 0. */
    char compiler[RK_COMPILER_TEXT]; /* As from rk_compiler_identity_for. */
    struct rk_resources resources;
    bool cached; /* No compiler ran. */

    /* Set after ROCKE_REJECTED too: the compiler found an error in the source itself, and always will. Otherwise the
     * machine may have had a part in it, so neither the cache nor a journal may remember the rejection. */
    bool lasting;
};

/* The identity of the compiler that serves the arch here; ROCKE_UNAVAILABLE says what to install. */
bool rk_compiler_identity(const struct rk_arch *arch, char identity[RK_COMPILER_TEXT], rocke_error *error);

/* The same for a family's candidates: if they include headers, it ends in their hash. So it covers everything but
 * the source that decides their code. */
bool rk_compiler_identity_for(const struct rk_family *family, const struct rk_arch *arch,
                              char identity[RK_COMPILER_TEXT], rocke_error *error);

/* Compiles in the calling process, without a time limit, unless the cache has the result. */
bool rk_compile(const struct rk_problem *problem, const struct rk_config *config, const struct rk_arch *arch,
                struct rk_object *object, rocke_error *error);

/* Finds the result that the cache last got from any compiler, and needs none. A miss is ROCKE_UNAVAILABLE. */
bool rk_compile_cached(const struct rk_problem *problem, const struct rk_config *config, const struct rk_arch *arch,
                       struct rk_object *object, rocke_error *error);

/* Appends the object's bytes to `image`, which the caller frees either way, and checks them against the hash. */
bool rk_object_read(const struct rk_object *object, struct rk_text *image, rocke_error *error);

/* Compiles in the background, in worker processes that start when first needed and die with this one. */
struct rk_compile_pool;

struct rk_compile_options {
    const cpu_set_t *cpus;  /* Where workers run; NULL for wherever the calling thread may. */
    int workers;            /* 0 for one on each of those CPUs. */
    double time_limit;      /* Seconds for one compile; 0 for 120. */
    bool is_background;     /* Its workers give way to other processes. */
    bool cache_only;        /* Answer as rk_compile_cached does. */
    const char *executable; /* The rocke-tune that workers run; NULL for the running program. */
};

enum rk_compile_state { RK_COMPILE_QUEUED, RK_COMPILE_RUNNING, RK_COMPILE_DONE, RK_COMPILE_DROPPED };

struct rk_compile_pool *rk_compile_pool_open(const struct rk_compile_options *options, rocke_error *error);

/* Stops compiles in flight at once. Accepts NULL. */
void rk_compile_pool_close(struct rk_compile_pool *pool);

/* Queues a request and returns its ticket, or -1. Tickets count up from 0, and requests for one code object share one:
 * submitting again costs a hash look-up, raises the priority if the new one is higher, and revives a dropped request.
 * The highest priority goes first, and the earliest among equals. */
int rk_compile_submit(struct rk_compile_pool *pool, const struct rk_problem *problem, const struct rk_config *config,
                      const struct rk_arch *arch, double priority, rocke_error *error);

/* The key is equal for the requests that one code object serves. Finding gives its ticket, or -1 if it has none yet. */
uint64_t rk_compile_key(const struct rk_problem *problem, const struct rk_config *config, const struct rk_arch *arch);
int rk_compile_find(struct rk_compile_pool *pool, uint64_t key);

/* Affects only a request that is still queued. */
void rk_compile_drop(struct rk_compile_pool *pool, int ticket);

enum rk_compile_state rk_compile_state(struct rk_compile_pool *pool, int ticket);

/* The requests that are queued or running. */
int rk_compile_pending(struct rk_compile_pool *pool);

/* Gives a request's result, as often as asked. One that is not done goes first, even if it was dropped or the pool is
 * paused, and is waited for. */
bool rk_compile_wait(struct rk_compile_pool *pool, int ticket, struct rk_object *object, rocke_error *error);

/* Pausing starts nothing more and returns when nothing runs. */
void rk_compile_pause(struct rk_compile_pool *pool);
void rk_compile_resume(struct rk_compile_pool *pool);
