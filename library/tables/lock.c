/* Locks bytes of the file journals/.lock. */
#include "library/tables/lock.h"

#include "core/base/files.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <unistd.h>

/* Readers briefly lock GATE before TABLES. A writer holds it while it waits, so new readers cannot starve it. */
enum byte { WRITERS, GATE, TABLES, BYTES };

static bool set(int lock, short type, enum byte first, int count) {
    while (fcntl(lock, F_OFD_SETLKW, &(struct flock){.l_type = type, .l_start = first, .l_len = count}) != 0)
        if (errno != EINTR)
            return false;
    return true;
}

int rk_lock_for_writing(const char *folder, rocke_error *error) {
    char path[PATH_MAX];
    if (!rk_path(path, error, "%s/journals", folder) || !rk_folder_make(path, error) ||
        !rk_path(path, error, "%s/journals/.lock", folder))
        return -1;
    int lock = open(path, O_RDWR | O_CREAT | O_CLOEXEC, 0666);
    if (lock < 0) {
        rk_file_fail(path, "write", errno, error);
    } else if (!set(lock, F_WRLCK, WRITERS, 1)) {
        rk_error_set(error, ROCKE_UNAVAILABLE, "%s: cannot lock: %s; use a folder on a file system with locks", path,
                     strerror(errno));
        close(lock);
        lock = -1;
    }
    return lock;
}

void rk_lock_out_readers(int lock) {
    if (set(lock, F_WRLCK, GATE, 1))
        set(lock, F_WRLCK, TABLES, 1);
}

int rk_lock_for_reading(const char *folder) {
    char path[PATH_MAX];
    int lock = rk_path(path, NULL, "%s/journals/.lock", folder) ? open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK) : -1;
    if (lock < 0 || (set(lock, F_RDLCK, GATE, 2) && set(lock, F_UNLCK, GATE, 1)))
        return lock;
    close(lock);
    return -1;
}

/* Closing would not be enough where a forked child shares the descriptor. */
void rk_unlock(int lock) {
    if (lock < 0)
        return;
    set(lock, F_UNLCK, WRITERS, BYTES);
    close(lock);
}
