/* The kernels that journals show to give wrong results or to crash, so that tables can keep them from running. */
#ifndef RK_FAULTS_H
#define RK_FAULTS_H

#include "core/base/map.h"
#include "library/tables/table.h"
#include "tuner/journal/journal.h"

/* Empty when zeroed. */
struct rk_faults {
    struct rk_map keys;
};

/* Takes any record whose `run` is set, and passes over those that show no fault. False when memory runs out. */
bool rk_faults_add(struct rk_faults *faults, const struct rk_journal_record *record);

/* True if some kernel, as its source is now, has a fault on this problem. */
bool rk_faults_include(const struct rk_faults *faults, const struct rk_problem *problem);

/* Marks the rows whose very code has a fault, on their own problem or on another. */
void rk_faults_mark(const struct rk_faults *faults, struct rk_table *table);

void rk_faults_free(struct rk_faults *faults);

#endif
