/* Changes a table in a results folder that other runs may be writing to. */
#ifndef RK_REVISE_H
#define RK_REVISE_H

#include "library/tables/folder.h"

struct rk_revision {
    const char *folder;
    struct rk_table table;
    size_t sorted_rows; /* Those that it had when it was read. */
    int lock;
};

/* Waits for the folder's lock and reads the table. After success, call rk_revision_end. */
bool rk_revision_begin(struct rk_revision *revision, const char *folder, const struct rk_family *family,
                       const struct rk_target *target, rocke_error *error);

/* The problem's row, which is added, empty, if the table had none; NULL when memory runs out. Ask once for a problem.
 */
struct rk_row *rk_revision_row(struct rk_revision *revision, const struct rk_problem *problem);

/* True if a table cannot hold both: they are for one problem, or of one build. `other`'s kernel must be known. */
bool rk_spares_clash(const struct rk_row *one, const struct rk_row *other);

/* Keeps one spare for each code object: the one with the first problem, so that the order of calls does not matter. The
 * spare's kernel must be known. False when memory runs out. */
bool rk_revision_add_spare(struct rk_revision *revision, const struct rk_row *spare);

/* Writes the table if `keep`, and unlocks the folder either way. True if it was written. */
bool rk_revision_end(struct rk_revision *revision, bool keep, rocke_error *error);

#endif
