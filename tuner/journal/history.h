/* What a folder's journals say about one family on one device, for resuming. Records of another source or compiler are
 * left out. */
#pragma once

#include "core/base/array.h"
#include "core/base/map.h"
#include "tuner/journal/faults.h"

struct rk_history_time {
    uint32_t config; /* An index into the history's `configs`. */
    float time_us;   /* 0 for a failure. */
};

/* A verdict record that owns its data, and so outlives the reader. The record's own pointers are NULL. */
struct rk_decision {
    struct rk_journal_record record;
    struct rk_journal_candidate winner;
    char peer[64];
};

struct rk_problem_history {
    struct rk_problem problem;
    RK_ARRAY(struct rk_history_time) times; /* Screenings and failures, oldest first. */
    struct rk_decision *decision;           /* NULL if there is none, or if a kernel that it tried has changed. */
    int64_t outdated_run;                   /* When the last run with an outdated record started. */
};

/* Empty when zeroed. */
struct rk_history {
    RK_ARRAY(struct rk_problem_history) problems;
    RK_ARRAY(struct rk_config) configs;
    struct rk_map problem_index, config_index;
    struct rk_map failed_solutions;
    struct rk_faults faults; /* A run adds its own, under its lock. */
};

/* `compiler` is the identity that records must have, or "" for any. Release the history either way. */
bool rk_history_read(struct rk_history *history, const char *folder, const struct rk_family *family,
                     const struct rk_journal_run *device, const char *compiler, rocke_error *error);

/* NULL if the journals have nothing on the problem. */
const struct rk_problem_history *rk_history_find(const struct rk_history *history, const struct rk_problem *problem);

/* True if that solution of the vendor's library was wrong on the problem, crashed or hung. */
bool rk_history_has_failed(const struct rk_history *history, const struct rk_problem *problem,
                           const struct rk_vendor_build *from, const struct rk_solution *solution);

void rk_history_free(struct rk_history *history);

struct rk_decision rk_decision_of(const struct rk_journal_record *verdict);
