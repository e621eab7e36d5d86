/* Joins results folders, such as those of a job's shards. */
#pragma once

#include "core/base/array.h"
#include "tuner/journal/journal.h"
#include "tuner/tables/rebuild.h"

struct rk_merged_table {
    const struct rk_family *family;
    struct rk_target target;
    char device[RK_JOURNAL_TEXT]; /* Empty where the table does not say. */
    size_t rows;
};

/* A shard that no journal shows to have finished. */
struct rk_missing_shard {
    int index, count;
    bool was_started;
};

struct rk_merge_report {
    RK_ARRAY(struct rk_merged_table) tables;
    RK_ARRAY(struct rk_missing_shard) missing;
    struct rk_rebuilder rebuilder; /* For its notes and its failure. */
};

/* Adds the journals, rows and code objects of `folders` to `out`, which may be one of them. Where several have a row
 * for one problem, one with working code stays, and of those the one that was decided last, so the order of the folders
 * does not matter. Readers of `out` see all of the merge or none. Missing shards are no failure. Release the report
 * either way. */
bool rk_merge(const char *const *folders, size_t count, const char *out, struct rk_merge_report *report,
              rocke_error *error);

void rk_merge_report_free(struct rk_merge_report *report);
