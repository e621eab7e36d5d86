/* What `merge` needs from journals: when each row was decided, which kernels have faults, and which shards finished. */
#pragma once

#include "core/base/map.h"
#include "tuner/journal/faults.h"
#include "tuner/merge/merge.h"

/* One command's jobs, split into `count` shards. */
struct sharding {
    uint64_t plan;
    int count;
    unsigned char *progress; /* For each shard. */
};

/* Empty when zeroed. */
struct journal_summary {
    struct rk_map decided_ms;
    struct rk_faults faults;
    RK_ARRAY(struct sharding) shardings;
    bool adds_plans; /* In the folder that is being read. */
};

/* Without `adds_plans`, the folder's shards count only towards plans that were read before. */
bool summary_read(struct journal_summary *summary, const char *folder, bool adds_plans, rocke_error *error);

/* Negative if no journal has the row's verdict. */
int64_t summary_decided_ms(const struct journal_summary *summary, const struct rk_target *target,
                           const struct rk_row *row);

/* Lists the unfinished shards, except those of a plan that was also run, and finished, with another number of them. */
bool summary_list_missing(const struct journal_summary *summary, struct rk_merge_report *report, rocke_error *error);

void summary_free(struct journal_summary *summary);
