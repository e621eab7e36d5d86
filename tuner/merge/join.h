/* Joins one table into another, row by row. */
#pragma once

#include "tuner/merge/journal_summary.h"
#include "tuner/tables/edit.h"
#include "tuner/tables/rebuild.h"

/* A table of the folder that is merged into, held in memory until all are ready. */
struct joined {
    struct rk_table_edit edit;       /* It has no lock of its own. */
    struct rk_store *store;          /* Of that folder. It also gets the code objects of the rows that come in. */
    char compiler[RK_COMPILER_TEXT]; /* The one that would rebuild a row here; empty if there is none. */
    size_t passed_over;              /* Newer rows that lost to an older one, because only that has checked code. */
};

/* `table` is from `store`, and has the joined table's name. A user's family may differ in its sources' comments. */
bool join_table(struct joined *joined, const struct journal_summary *summary, struct rk_store *store,
                struct rk_table *table, rocke_error *error);
