/* Runs a plan's jobs on a set of devices, and writes the journals and tables of a results folder. */
#pragma once

#include "library/tables/table.h"
#include "tuner/journal/history.h"
#include "tuner/plan/jobs.h"
#include "tuner/run/schedule/devices.h"
#include "tuner/search/search.h"

#include <stdatomic.h>

struct rk_progress {
    size_t done, total;               /* Jobs, counted once for each target. */
    double fraction;                  /* Of the work. */
    double seconds_left;              /* Negative while unknown. */
    const struct rk_problem *problem; /* One that is being tuned, or NULL. */
};

/* How the vendor's library is searched, where the devices time it at all. */
enum rk_vendor_search { RK_VENDOR_GUIDED, RK_VENDOR_EXHAUSTIVE, RK_VENDOR_OFF };

struct rk_run_options {
    const char *folder;
    const struct rk_space *space;
    const char *const *settings; /* As in a space's query. */
    size_t setting_count;
    enum rk_strategy strategy;
    enum rk_vendor_search vendor_search;
    uint64_t seed;
    int64_t evaluations; /* For each job; 0 lets the search decide. */
    double started;      /* By rk_seconds: when the command began. */
    double budget;       /* Seconds from then; 0 for none. */
    double held_back;    /* The last seconds of the budget, which are for the command's later runs. */
    bool retune, use_cache;
    const char *program;    /* The rocke-tune that compiles; NULL for the running one. */
    const atomic_int *stop; /* Optional. Once it is set, jobs end with their best candidate so far. */
    void (*observe)(const struct rk_progress *progress, void *context); /* Optional; called on the caller's thread. */
    void *context;
};

enum rk_result_state { RK_UNSTARTED, RK_UNDER_WAY, RK_TUNED, RK_REUSED, RK_FAILED };

/* What became of one job on one target. */
struct rk_result {
    const struct rk_job *job;
    const struct rk_target *target;
    enum rk_result_state state;
    struct rk_decision decision; /* If it is tuned or reused. */
    rocke_error *failure;        /* If it failed; NULL when memory ran out. */
    bool is_unpublished;         /* It has a winner that the table lacks. */
    double extension_seconds;    /* The least that searching on and deciding again would take; 0 if nothing is left. */
};

static inline bool rk_result_is_decided(const struct rk_result *result) {
    return result->state == RK_TUNED || result->state == RK_REUSED;
}

/* A job that the run has added, to serve a part of a range. */
struct rk_follower {
    struct rk_result result;
    struct rk_job job;
    struct rk_workload_entry entry;
};

void rk_follower_free(struct rk_follower *follower);

/* Where the devices' time went, summed over them. */
enum rk_activity {
    RK_STARTING,
    RK_WAITING_FOR_COMPILERS,
    RK_SEARCHING,
    RK_CHECKING,
    RK_TIMING,
    RK_WRITING,
    RK_FITTING,
    RK_BASE_KERNELS,
    RK_ACTIVITY_COUNT
};

struct rk_run_report {
    RK_ARRAY(struct rk_result) results; /* By target, then in the plan's order. */
    RK_ARRAY(struct rk_follower *) followers;
    _Atomic int64_t measured, reused, failed; /* Candidates. */
    _Atomic int64_t compiled;                 /* Code objects that the cache lacked. */
    _Atomic int64_t samples, disturbed; /* The races' samples, and those that throttling or other processes spoilt. */
    _Atomic int64_t solutions, solutions_failed, vendor_microseconds; /* Of the search of the vendor's library. */
    rocke_error failure; /* An error that failed no job, but must still fail the command. */
    double seconds[RK_ACTIVITY_COUNT];
    struct rk_effort effort; /* The measuring workers' own totals. */
    struct rk_text notes;    /* For the user: failed candidates and lost devices, a line each. */
};

/* The plan's results and then the followers', as one list. */
static inline size_t rk_run_report_size(const struct rk_run_report *report) {
    return report->results.count + report->followers.count;
}

static inline const struct rk_result *rk_run_report_at(const struct rk_run_report *report, size_t index) {
    size_t planned = report->results.count;
    return index < planned ? &report->results.items[index] : &report->followers.items[index - planned]->result;
}

/* Each of the jobs' targets needs a device. A job that fails does not stop the others. False means that the run could
 * not go on; the winners until then are still written. Release the report either way. */
bool rk_run(const struct rk_jobs *jobs, struct rk_device_set *devices, const struct rk_run_options *options,
            struct rk_run_report *report, rocke_error *error);

/* Adds a later run's results and counts to `total`. Its notes are left out. */
bool rk_run_report_add(struct rk_run_report *total, struct rk_run_report *later, rocke_error *error);

void rk_run_report_free(struct rk_run_report *report);

struct rk_built {
    const struct rk_arch *arch;
    const struct rk_kernel *kernel;
    char *path;
};

struct rk_build_report {
    RK_ARRAY(struct rk_built) objects;
    int64_t compiled, spilled, failed;
    rocke_error first_failure;
    rocke_error unserved; /* Set if some job has no candidate whose code object a tune could use. */
};

/* Compiles what a run of the jobs would try first, and needs no device. It adds to the report, which starts
 * zeroed; release that either way. */
bool rk_build(const struct rk_jobs *jobs, const struct rk_run_options *options, struct rk_build_report *report,
              rocke_error *error);

void rk_build_report_free(struct rk_build_report *report);
