/* The bench file: what `bench` measured, and what `compare` and `report` read. */
#pragma once

#include "core/base/array.h"
#include "core/family.h"

#include <jansson.h>

enum { RK_BENCH_MAX_ROUNDS = 64 };

/* A round is one pass over all rows, in a new process with new allocations, so that rounds differ from one another as
 * runs do. Each time is the median of that round's samples, in microseconds, finite and above 0. */
struct rk_bench_times {
    int rounds; /* 0 if it was not timed. */
    double us[RK_BENCH_MAX_ROUNDS];
};

/* Whether the tables hold a row for the problem. Files of 0.1.1 do not say. */
enum rk_in_table { RK_TABLE_UNKNOWN, RK_NOT_IN_TABLE, RK_IN_TABLE };

struct rk_bench_row {
    /* An object with "family", the problem's fields, and "params" and "split_k" unless there was nothing to run. It
     * stays JSON so that rows of users' families and of other releases' kernels open whole. The file owns it. */
    json_t *record;
    char name[256];      /* The family and the problem, for people: "gemm 16x4096x4096 bf16 rcr". */
    char label[64];      /* The workload's class; may be empty. */
    char source[16];     /* "tuned", "model" or "fallback". */
    int64_t calls;       /* 1 or more. */
    double flops, bytes; /* Of one call. */
    uint64_t object_hash;
    enum rk_in_table in_table;
    bool correct;
    char failure[512]; /* Why it is not correct: wrong elements, a fault, a time-out. */
    struct rk_bench_times times, peer_times, default_times; /* The last is of the space's default configuration. */
    struct rk_bench_times
        vendor_times; /* Of librocke's plan, if the vendor's library runs that. `times` are always ours. */
};

/* Empty when zeroed. Release it with rk_bench_free, even after a failure. */
struct rk_bench {
    /* Runs are comparable only if these four are the same. */
    char device_name[256]; /* The marketing name, which tells an H100 from an H200. */
    char arch[32];
    int units;
    char cache_mode[16]; /* "cold" where operands rotate past the last-level cache, or "warm". */

    /* These are shown where they differ, and may be empty. */
    char target_id[256];
    char version[32]; /* Of rocke-tune. */
    char runtime[64], compiler[256];
    char peer[128];      /* The vendor's library and its version. */
    char date[32];       /* As in "2026-01-31T12:00:00Z". */
    char disturbed[256]; /* What the monitor saw, such as throttling or another user; empty if nothing. */

    RK_ARRAY(struct rk_bench_row) rows;
};

/* Adds a row with its record, name, flops and bytes filled in, and one call. `config` may be NULL. Earlier rows may
 * move. */
struct rk_bench_row *rk_bench_add(struct rk_bench *bench, const struct rk_problem *problem,
                                  const struct rk_config *config, rocke_error *error);

/* The median over rounds; 0 if there are none. */
double rk_bench_median(const struct rk_bench_times *times);

/* The time of what librocke runs for a row, be that our kernel or the vendor's. */
double rk_bench_served_us(const struct rk_bench_row *row);

/* The file's content, which is also the output of `bench --json`; NULL when memory runs out. Each row has its record's
 * members, "time_us" and "peer_us" among others. */
json_t *rk_bench_to_json(const struct rk_bench *bench);

/* Writes a row a line, atomically. */
bool rk_bench_write(const struct rk_bench *bench, const char *path, rocke_error *error);
bool rk_bench_read(struct rk_bench *bench, const char *path, rocke_error *error);

void rk_bench_free(struct rk_bench *bench);
