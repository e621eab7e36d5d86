/* Reads, changes and writes a table under a lock, so that no run loses another's rows. */
#include "tuner/revise.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <unistd.h>

/* This kind of lock also holds between threads and on NFS, and the kernel releases it when its holder dies. */
static int lock_folder(const char *folder, rocke_error *error) {
    char path[PATH_MAX];
    if (!rk_path(path, error, "%s/journals", folder) || !rk_folder_make(path, error) ||
        !rk_path(path, error, "%s/journals/.lock", folder))
        return -1;
    int lock = open(path, O_RDWR | O_CREAT | O_CLOEXEC, 0666);
    if (lock < 0) {
        rk_error_set(error, ROCKE_BAD_INPUT, "%s: cannot write: %s", path, strerror(errno));
        return -1;
    }
    while (fcntl(lock, F_OFD_SETLKW, &(struct flock){.l_type = F_WRLCK}) != 0) {
        if (errno == EINTR)
            continue;
        rk_error_set(error, ROCKE_UNAVAILABLE, "%s: cannot lock: %s; use a folder on a file system with locks", path,
                     strerror(errno));
        close(lock);
        return -1;
    }
    return lock;
}

bool rk_revision_begin(struct rk_revision *revision, const char *folder, const struct rk_family *family,
                       const struct rk_target *target, rocke_error *error) {
    *revision = (struct rk_revision){.folder = folder, .lock = lock_folder(folder, error)};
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

bool rk_revision_add_spare(struct rk_revision *revision, const struct rk_row *spare) {
    rk_rows *spares = &revision->table.spares;
    struct rk_row kept = *spare;
    uint64_t build = rk_build_hash(&spare->problem, &spare->config);
    for (size_t index = spares->count; index-- > 0;) {
        struct rk_row *other = &spares->items[index];
        int order = rk_problem_compare(&other->problem, &spare->problem);
        if (order != 0 && (!other->config.kernel || rk_build_hash(&other->problem, &other->config) != build))
            continue;
        if (order < 0 && other->code.object == spare->code.object)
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
    bool written = keep && rk_folder_write_table(revision->folder, &revision->table, error);
    rk_table_free(&revision->table);
    close(revision->lock);
    return written;
}
