/* Checks and times what librocke dispatches for a list of problems. */
#pragma once

#include "tuner/bench/file.h"
#include "tuner/measure/worker.h"
#include "tuner/workload/workload.h"

struct rk_bench_options {
    const char *tables;
    rocke_library *planner; /* The same, opened for planning alone. */
    struct rk_worker_options worker;
    int rounds;
    int peer_choices; /* The peer's time is that of the best of its first so many choices; 0 for no peer. */
    bool defaults;    /* Also time each space's default configuration, which takes a compiler. */
    FILE *notes;      /* For progress and warnings. */
};

struct rk_bench_result {
    struct rk_bench bench;              /* A row for each entry of the workload, in its order. */
    struct rk_bench_times *first_peers; /* With several peer choices, a row's times for the first one; else NULL. */
    struct rk_effort effort;
};

/* `worker` was started with the options' own; it is used, and stopped. A wrong row is no error. Release the result
 * either way. */
bool rk_bench_run(const struct rk_bench_options *options, struct rk_worker *worker, const struct rk_workload *workload,
                  struct rk_bench_result *result, rocke_error *error);
void rk_bench_result_free(struct rk_bench_result *result);
