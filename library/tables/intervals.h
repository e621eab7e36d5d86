/* An index of a table's intervals: rows that also serve smaller problems of their series, down to `range_from`. */
#pragma once

#include "library/tables/table.h"

struct rk_interval {
    uint64_t group;  /* A hash of its class and its other sizes, which is quick to work out. */
    uint64_t series; /* Tells apart those of a group whose strides differ. */
    int64_t least, most;
    const struct rk_row *row;
};

struct rk_intervals {
    RK_ARRAY(struct rk_interval) list; /* By group, and then by `most`. */
};

/* Fills a zeroed index, which points into the table. It leaves out rows whose kernel has failed any check. */
bool rk_intervals_open(struct rk_intervals *intervals, const struct rk_table *table, rocke_error *error);
void rk_intervals_close(struct rk_intervals *intervals);

/* Of the intervals that hold the problem, the row of the one that ends first; NULL if there is none. */
const struct rk_row *rk_intervals_find(const struct rk_intervals *intervals, const struct rk_problem *problem);

/* For a rival's time over another's: true if it is ahead by more than the noise of the short races in a range. */
static inline bool rk_leads_in_range(double ratio) {
    return ratio > 0 && ratio < 0.985;
}

/* True for a row that was tuned only to serve an interval, and for no problem of a workload. */
static inline bool rk_row_is_follower(const struct rk_row *row) {
    return row->range_from && !row->workload;
}
