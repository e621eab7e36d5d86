/* Reads, changes and writes a table under a lock, so that no run loses another's rows. */
#include "tuner/tables/edit.h"

#include "library/tables/lock.h"

bool rk_revision_begin(struct rk_revision *revision, const char *folder, const struct rk_family *family,
                       const struct rk_target *target, rocke_error *error) {
    *revision = (struct rk_revision){.folder = folder, .lock = rk_lock_for_writing(folder, error)};
    if (revision->lock < 0)
        return false;
    if (!rk_folder_read_table(folder, family, target, &revision->table, error))
        return rk_revision_end(revision, false, error);
    revision->sorted_rows = revision->table.rows.count;
    return true;
}

struct rk_row *rk_revision_row(struct rk_revision *revision, const struct rk_problem *problem) {
    struct rk_table sorted = revision->table;
    sorted.rows.count = revision->sorted_rows;
    const struct rk_row *found = rk_table_find(&sorted, problem);
    if (found)
        return &revision->table.rows.items[found - sorted.rows.items];
    struct rk_row *added = rk_array_add(&revision->table.rows);
    if (added)
        added->problem = *problem;
    return added;
}

bool rk_spares_clash(const struct rk_row *one, const struct rk_row *other) {
    return rk_problem_compare(&one->problem, &other->problem) == 0 ||
           (one->config.kernel &&
            rk_build_hash(&one->problem, &one->config) == rk_build_hash(&other->problem, &other->config));
}

bool rk_revision_add_spare(struct rk_revision *revision, const struct rk_row *spare) {
    rk_rows *spares = &revision->table.spares;
    struct rk_row kept = *spare;
    for (size_t index = spares->count; index-- > 0;) {
        struct rk_row *other = &spares->items[index];
        if (!rk_spares_clash(other, spare))
            continue;
        if (rk_problem_compare(&other->problem, &spare->problem) < 0 && other->code.object == spare->code.object)
            kept = *other;
        json_decref(other->unknown);
        *other = spares->items[--spares->count];
    }
    struct rk_row *added = rk_array_add(spares);
    if (added)
        *added = kept;
    return added;
}

bool rk_revision_end(struct rk_revision *revision, bool keep, rocke_error *error) {
    if (keep)
        rk_lock_out_readers(revision->lock);
    bool written = keep && rk_folder_write_table(revision->folder, &revision->table, error);
    rk_table_free(&revision->table);
    rk_unlock(revision->lock);
    return written;
}
