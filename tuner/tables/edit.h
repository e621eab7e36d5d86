/* Changes a table in a results folder that other runs may be writing to. */
#pragma once

#include "library/tables/folder.h"

struct rk_table_edit {
    const char *folder;
    struct rk_table table;
    size_t sorted_rows; /* Rows up to here are sorted, and those added since follow them. */
    int lock;
};

/* Waits for the folder's lock and reads the table. After success, call rk_edit_end. */
bool rk_edit_begin(struct rk_table_edit *edit, const char *folder, const struct rk_family *family,
                   const struct rk_target *target, rocke_error *error);

/* Both look for the problem among the sorted rows. If it is not there, the first returns NULL. The second adds an empty
 * row, or returns NULL when memory runs out; do not ask it for that problem again before rk_edit_sort. */
struct rk_row *rk_edit_find(struct rk_table_edit *edit, const struct rk_problem *problem);
struct rk_row *rk_edit_row(struct rk_table_edit *edit, const struct rk_problem *problem);

bool rk_edit_sort(struct rk_table_edit *edit, rocke_error *error);

/* True if two extra kernels have the same problem or the same build hash, so that a table cannot hold both. `other`
 * must have a kernel that this release knows. */
bool rk_extras_clash(const struct rk_row *one, const struct rk_row *other);

/* Replaces the extra kernels that clash with it. Of two with the same code the one whose problem sorts first stays, so
 * the order of calls does not matter. False when memory runs out. */
bool rk_edit_add_extra(struct rk_table_edit *edit, const struct rk_row *extra);

/* Writes the table if `keep`, and unlocks the folder either way. True if it was written. */
bool rk_edit_end(struct rk_table_edit *edit, bool keep, rocke_error *error);
