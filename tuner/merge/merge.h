/* Joins results folders, such as those of a job's shards. */
#ifndef RK_MERGE_H
#define RK_MERGE_H

#include "library/base/array.h"
#include "tuner/journal.h"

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
};

/* Adds the journals, rows and code objects of `folders` to `out`, which may be one of them. Where several have a row
 * for one problem, the one that was decided last stays, so the order of the folders does not matter. Missing shards are
 * no failure. Free the report's arrays either way. */
bool rk_merge(const char *const *folders, size_t count, const char *out, struct rk_merge_report *report,
              rocke_error *error);

#endif
