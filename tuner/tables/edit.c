/* Reads, changes and writes a table under a lock, so that no run loses another's rows. */
#include "tuner/tables/edit.h"

#include "library/tables/lock.h"

bool rk_edit_begin(struct rk_table_edit *edit, const char *folder, const struct rk_family *family,
                   const struct rk_target *target, rocke_error *error) {
    *edit = (struct rk_table_edit){.folder = folder, .lock = rk_lock_for_writing(folder, error)};
    if (edit->lock < 0)
        return false;
    if (!rk_folder_read_table(folder, family, target, &edit->table, error))
        return rk_edit_end(edit, false, error);
    edit->sorted_rows = edit->table.rows.count;
    return true;
}

struct rk_row *rk_edit_find(struct rk_table_edit *edit, const struct rk_problem *problem) {
    struct rk_table sorted = edit->table;
    sorted.rows.count = edit->sorted_rows;
    return (struct rk_row *)rk_table_find(&sorted, problem);
}

struct rk_row *rk_edit_row(struct rk_table_edit *edit, const struct rk_problem *problem) {
    struct rk_row *row = rk_edit_find(edit, problem);
    if (!row && (row = rk_array_add(&edit->table.rows)))
        row->problem = *problem;
    return row;
}

bool rk_edit_sort(struct rk_table_edit *edit, rocke_error *error) {
    edit->sorted_rows = edit->table.rows.count;
    return rk_table_sort(&edit->table, error);
}

bool rk_extras_clash(const struct rk_row *one, const struct rk_row *other) {
    return rk_problem_compare(&one->problem, &other->problem) == 0 ||
           (one->config.kernel &&
            rk_build_hash(&one->problem, &one->config) == rk_build_hash(&other->problem, &other->config));
}

bool rk_edit_add_extra(struct rk_table_edit *edit, const struct rk_row *extra) {
    rk_rows *extras = &edit->table.extras;
    struct rk_row kept = *extra;
    for (size_t index = extras->count; index-- > 0;) {
        struct rk_row *other = &extras->items[index];
        if (!rk_extras_clash(other, extra))
            continue;
        if (rk_problem_compare(&other->problem, &extra->problem) < 0 && other->code.object == extra->code.object)
            kept = *other;
        json_decref(other->unknown);
        *other = extras->items[--extras->count];
    }
    return rk_array_append(extras, NULL, kept);
}

bool rk_edit_end(struct rk_table_edit *edit, bool keep, rocke_error *error) {
    if (keep)
        rk_lock_out_readers(edit->lock);
    bool written = keep && rk_folder_write_table(edit->folder, &edit->table, error);
    rk_table_free(&edit->table);
    rk_unlock(edit->lock);
    return written;
}
