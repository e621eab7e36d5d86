/* From the command line of `tune` to its devices and its plan. */
#pragma once

#include "tools/command.h"
#include "tuner/run/run.h"

struct tune_settings {
    const char *family, *device, *targets, *out, *shard, *search, *kernel;
    struct rk_workload_options defaults;
    struct words shapes, workloads, set;
    int64_t units, evaluations, seed;
    double budget;
    bool collect_only, build_only, use_cache, retune, no_peer, no_overlap;
};

struct request {
    struct rk_space *space;
    struct words settings; /* Those of --set, and --kernel as one more. */
    char kernel_setting[128];
    struct rk_device_set devices; /* Empty where nothing is to be timed. */
    struct rk_workload workload;
    struct rk_jobs jobs;
    struct rk_run_options options;
};

/* Close the request either way. */
bool request_open(struct request *request, const struct tune_settings *settings, rocke_error *error);
void request_close(struct request *request);
