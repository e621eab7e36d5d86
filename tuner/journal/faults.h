/* The kernels that are known to give wrong results or to crash, so that tables can keep them from running. */
#pragma once

#include "core/base/map.h"
#include "library/tables/table.h"
#include "tuner/journal/journal.h"

/* Empty when zeroed. */
struct rk_faults {
    struct rk_map keys;
    rk_rows failed_rows; /* One, without code, for each problem on which a kernel of today's source has a fault. */
};

/* Takes any record whose `run` is set, and ignores those that show no fault. False when memory runs out. */
bool rk_faults_add(struct rk_faults *faults, const struct rk_journal_record *record);

/* Adds the faults that a table's rows are marked with, since the journals that showed them may be gone. Add the
 * journals' records first. False when memory runs out. */
bool rk_faults_add_table(struct rk_faults *faults, const struct rk_table *table);

/* Marks each row whose code has a fault: as failed if that is on its own problem, and otherwise as wrong elsewhere. */
void rk_faults_mark(const struct rk_faults *faults, struct rk_table *table);

void rk_faults_free(struct rk_faults *faults);
