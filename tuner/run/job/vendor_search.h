/* One job's search of the vendor's library, and its part in the race. docs/vendor.md describes both. */
#pragma once

#include "core/base/map.h"
#include "tuner/measure/outcome.h"

struct task;

struct vendor_trial {
    struct rk_solution solution;
    double time_us;   /* From screening; 0 if it failed that or the thorough check. */
    bool is_verified; /* It has taken the thorough check. */
    int64_t workspace_bytes;
    char name[RK_SOLUTION_NAME];
};

enum { MOST_VENDOR_RACERS = 8 };

/* Empty when zeroed. */
struct vendor_search {
    bool is_done;
    struct rk_vendor_build from; /* Empty if the library is absent. */
    RK_ARRAY(struct vendor_trial) trials;
    struct rk_map tried; /* From a solution's hash to its trial. */
    double best_us;
    double deadline; /* By rk_seconds. */

    /* Indices of trials, or -1: the first choice, and the row's two solutions if they are this build's. */
    int64_t first, incumbent, plain_incumbent;
    const struct rk_vendor_row *stored; /* NULL unless the table's row has a part for this build. */

    int racer_count; /* These trials passed the thorough check, and race. */
    int64_t racers[MOST_VENDOR_RACERS];
};

/* Only hipBLASLt's solutions can be plain: an index without options. */
static inline bool vendor_has_plain(const struct rk_vendor_build *from) {
    return strcmp(from->library, "hipBLASLt") == 0;
}

static inline bool vendor_is_plain(const struct rk_solution *solution) {
    return !solution->split_k && !solution->wgm;
}

/* Searches, once for a task, and picks the racers. Without the library, or for another family, there are none. */
bool vendor_search_run(struct task *task, rocke_error *error);
void vendor_search_free(struct vendor_search *search);

/* Journals a solution's failure, unless it only declined the problem, and tells the user of a crash or a hang. */
bool vendor_record_failure(struct task *task, const struct rk_solution *solution, const struct rk_outcome *outcome,
                           rocke_error *error);

/* The row's part, from a race: `outcomes` are the racers', and `ours` is that of our winner. */
struct rk_vendor_row vendor_conclude(const struct vendor_search *search, const struct rk_outcome *outcomes,
                                     const struct rk_outcome *ours);
