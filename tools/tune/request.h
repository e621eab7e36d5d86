/* From the command line of `tune` to its devices and its plan. */
#pragma once

#include "tools/command.h"
#include "tuner/run/run.h"

struct tune_settings {
    const char *family, *device, *targets, *out, *shard, *search, *vendor_search, *kernel;
    struct rk_workload_options defaults;
    struct words shapes, workloads, set;
    int64_t units, evaluations, seed;
    double budget;
    bool collect_only, build_only, use_cache, retune, no_base, no_peer, no_overlap;
};

/* What is tuned of one family. */
struct family_plan {
    struct rk_space *space;
    struct rk_jobs jobs;
};

struct request {
    const struct rk_family *family; /* That of --family; NULL for all in the workload. */
    struct words settings;          /* Those of --set, and --kernel as one more. */
    char kernel_setting[128];
    bool no_base;
    struct rk_device_set devices; /* Empty where nothing is to be timed. */
    struct rk_target targets[RK_MAX_TARGETS];
    int target_count;
    struct rk_workload workload;
    RK_ARRAY(struct family_plan) plans; /* One or more, in the order in which they run. */
    size_t foreign;                     /* Problems that --family leaves out. */
    struct rk_run_options options;      /* Without a space. */
};

/* NULL if the family is not tuned. */
const struct family_plan *request_plan_of(const struct request *request, const struct rk_family *family);

/* The options for one family's run, with its part of a budget. */
struct rk_run_options request_options(const struct request *request, const struct family_plan *plan);

/* Close the request either way. */
bool request_open(struct request *request, const struct tune_settings *settings, rocke_error *error);
void request_close(struct request *request);
