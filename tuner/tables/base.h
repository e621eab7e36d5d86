/* Builds a target's base kernels, for every built-in family, and puts them in its tables. */
#pragma once

#include "tuner/measure/worker.h"
#include "tuner/tables/rebuild.h"

struct rk_base_options {
    struct rk_rebuilder *rebuilder;
    struct rk_target target;
    const char *kernel;       /* NULL; or the name of the only kernel to take, where a family has it. */
    bool keeps_any;           /* A table's base kernels stay unless they are unfinished, even another release's. */
    struct rk_worker *worker; /* NULL to leave their checks pending. */
    double deadline;          /* By rk_seconds, or INFINITY. Those that are not built by then are left out. */
    void (*observe)(size_t done, size_t total, void *context); /* Optional; called before each is waited for. */
    void *context;
};

/* False if the user does without base kernels: by `--no-base`, which is passed here, or by ROCKE_NO_BASE=1. */
bool rk_base_is_wanted(bool no_base);

/* Starts the compiles that rk_base_install will wait for. */
bool rk_base_queue(const struct rk_base_options *options, const char *folder, rocke_error *error);

/* A kernel that fails its check, or cannot be built, is noted and is no error; `unbuilt` gets the first cause of the
 * latter. With no `folder` it only fills the compile cache. */
bool rk_base_install(const struct rk_base_options *options, const char *folder, rocke_error *unbuilt,
                     rocke_error *error);
