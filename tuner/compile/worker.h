/* Both ends of a compile worker. It is a process: COMGR holds a global lock, and any compiler can abort or hang. */
#pragma once

#include "tuner/compile/entries.h"
#include "tuner/system/process.h"
#include "tuner/system/scratch.h"

#define RK_COMPILE_WORKER_COMMAND "compile-worker"

/* The first three members are the caller's to set; the rest start zeroed. */
struct rk_compile_worker {
    const char *executable;
    double time_limit;
    int cancel; /* A descriptor that ends a compile when it becomes readable. */
    struct rk_process process;
    int log;
    struct rk_scratch scratch;
};

/* An rk_builder's `build`, with the worker as its context. It starts the process if that is not running. */
void rk_compile_worker_build(void *context, const struct rk_compiler *compiler, const char *source,
                             struct rk_build *build, rocke_error *error);

/* Returns the process's wait status. */
int rk_compile_worker_stop(struct rk_compile_worker *worker);

/* The hidden subcommand. Compilers put their temporary files in `scratch`. */
bool rk_compile_worker_serve(const char *scratch, rocke_error *error);
