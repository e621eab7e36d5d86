/* Changes a table in a results folder that other runs may be writing to. */
#ifndef RK_TABLE_EDIT_H
#define RK_TABLE_EDIT_H

#include "library/tables/folder.h"

struct rk_table_edit {
    const char *folder;
    struct rk_table table;
    size_t sorted_rows; /* Those that it had when it was read. */
    int lock;
};

/* Waits for the folder's lock and reads the table. After success, call rk_edit_end. */
bool rk_edit_begin(struct rk_table_edit *edit, const char *folder, const struct rk_family *family,
                   const struct rk_target *target, rocke_error *error);

/* The problem's row, which is added, empty, if the table had none; NULL when memory runs out. Ask once for a problem.
 */
struct rk_row *rk_edit_row(struct rk_table_edit *edit, const struct rk_problem *problem);

/* True if a table cannot hold both: they are for one problem, or of one build. `other`'s kernel must be known. */
bool rk_extras_clash(const struct rk_row *one, const struct rk_row *other);

/* Keeps one spare for each code object: the one with the first problem, so that the order of calls does not matter. The
 * spare's kernel must be known. False when memory runs out. */
bool rk_edit_add_extra(struct rk_table_edit *edit, const struct rk_row *extra);

/* Writes the table if `keep`, and unlocks the folder either way. True if it was written. */
bool rk_edit_end(struct rk_table_edit *edit, bool keep, rocke_error *error);

#endif
