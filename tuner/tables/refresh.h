/* Brings a target's tables up to this release on its device: rebuilds the rows that lack code, and checks them. */
#pragma once

#include "tuner/journal/faults.h"
#include "tuner/measure/worker.h"
#include "tuner/tables/rebuild.h"

struct rk_refresh_options {
    struct rk_rebuilder *rebuilder;
    struct rk_target target;
    struct rk_worker *worker;       /* NULL to check nothing. */
    double deadline;                /* By rk_seconds, or INFINITY. Checks that are left by then stay pending. */
    const struct rk_faults *faults; /* Optional: known faults, to mark on the rebuilt rows. */
};

/* Gives one of the table's rows the thorough check, with the code object at `path`, and marks the result. A failure
 * that is not the code's fault, such as too little memory, leaves the check pending. */
void rk_check_row(struct rk_rebuilder *rebuilder, struct rk_worker *worker, struct rk_table *table, struct rk_row *row,
                  const char *path);

/* Sets *needed if one of the target's tables lacks code or, with a worker, has a check pending. */
bool rk_refresh_is_needed(const struct rk_refresh_options *refresh, struct rk_store *store, bool *needed,
                          rocke_error *error);

/* Refreshes a folder's tables in place. A row that fails its check is marked, and sets the rebuilder's failure. */
bool rk_refresh(const struct rk_refresh_options *refresh, const char *folder, rocke_error *error);

/* Copies the target's tables, code objects and model into a folder. */
bool rk_store_copy(struct rk_store *store, const struct rk_target *target, const char *folder, rocke_error *error);
