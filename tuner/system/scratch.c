/* The lock is flock's on the folder itself, which the kernel releases when its holder dies. */
#include "tuner/system/scratch.h"

#include "core/base/files.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <fnmatch.h>
#include <ftw.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <unistd.h>

#define PREFIX "rocke-scratch-"

static const char *root(void) {
    const char *chosen = getenv("TMPDIR");
    return chosen && *chosen ? chosen : P_tmpdir;
}

static int open_folder(const char *path) {
    return open(path, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
}

/* Another run's sweep may remove the folder before it is locked, and then a new one is made. On a file system without
 * locks the folder is used unlocked, which is safe because a sweep removes only what it can lock. */
bool rk_scratch_make(struct rk_scratch *scratch, rocke_error *error) {
    while (rk_path(scratch->path, error, "%s/" PREFIX "XXXXXX", root())) {
        if (!mkdtemp(scratch->path) || ((scratch->lock = open_folder(scratch->path)) < 0 && errno != ENOENT))
            return rk_fail(error, ROCKE_UNAVAILABLE, "%s: cannot make a temporary folder: %s", root(), strerror(errno));
        if (scratch->lock < 0)
            continue;
        bool is_taken = flock(scratch->lock, LOCK_SH | LOCK_NB) != 0 && errno == EWOULDBLOCK;
        if (!is_taken && access(scratch->path, F_OK) == 0)
            return true;
        close(scratch->lock);
    }
    return false;
}

static int remove_entry(const char *path, const struct stat *status, int kind, struct FTW *walk) {
    (void)status, (void)kind, (void)walk;
    remove(path);
    return 0;
}

void rk_scratch_remove_path(const char *path) {
    nftw(path, remove_entry, 8, FTW_DEPTH | FTW_PHYS);
}

void rk_scratch_remove(struct rk_scratch *scratch) {
    rk_scratch_remove_path(scratch->path);
    close(scratch->lock);
}

void rk_scratch_sweep(void) {
    DIR *folder = opendir(root());
    if (!folder)
        return;
    for (const struct dirent *entry; (entry = readdir(folder));) {
        char path[PATH_MAX];
        if (fnmatch(PREFIX "??????", entry->d_name, 0) != 0 || !rk_path(path, NULL, "%s/%s", root(), entry->d_name))
            continue;
        struct stat status;
        int lock = open_folder(path);
        if (lock < 0)
            continue;
        if (fstat(lock, &status) == 0 && status.st_uid == geteuid() && flock(lock, LOCK_EX | LOCK_NB) == 0)
            rk_scratch_remove_path(path);
        close(lock);
    }
    closedir(folder);
}
