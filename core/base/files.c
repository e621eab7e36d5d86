/* Reads and replaces files. */
#include "core/base/files.h"

#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <string.h>
#include <sys/random.h>
#include <sys/stat.h>
#include <unistd.h>

bool rk_path(char path[PATH_MAX], rocke_error *error, const char *format, ...) {
    int length = rk_format_arguments(path, PATH_MAX, format);
    return (length >= 0 && length < PATH_MAX) || rk_fail(error, ROCKE_BAD_INPUT, "%.80s...: path too long", path);
}

bool rk_file_fail(const char *path, const char *action, int cause, rocke_error *error) {
    bool is_the_machines = cause == ENOSPC || cause == EDQUOT || cause == EFBIG || cause == ENOMEM || cause == EMFILE ||
                           cause == ENFILE || cause == EIO;
    return rk_fail(error, is_the_machines ? ROCKE_UNAVAILABLE : ROCKE_BAD_INPUT, "%s: cannot %s: %s", path, action,
                   strerror(cause));
}

bool rk_file_read(const char *path, size_t limit, struct rk_text *text, rocke_error *error) {
    FILE *file = fopen(path, "rbe");
    if (!file)
        return rk_file_fail(path, "read", errno, error);
    struct stat status;
    bool too_large = fstat(fileno(file), &status) == 0 && (size_t)status.st_size > limit;
    char block[32768];
    for (size_t total = 0, length = sizeof block; !too_large && length == sizeof block;) {
        length = fread(block, 1, sizeof block, file);
        rk_text_append(text, block, length);
        total += length;
        too_large = total > limit;
    }
    int cause = ferror(file) ? errno : 0;
    fclose(file);
    if (cause)
        return rk_file_fail(path, "read", cause, error);
    if (too_large)
        return rk_fail(error, ROCKE_BAD_INPUT, "%s: larger than the limit of %zu bytes", path, limit);
    return !text->failed || rk_out_of_memory(error);
}

bool rk_file_replace(const char *path, const void *bytes, size_t length, bool durable, rocke_error *error) {
    uint64_t unique = 0; /* A process ID would not do: hosts share folders. */
    char temporary[PATH_MAX];
    if (getrandom(&unique, sizeof unique, 0) < 0)
        return rk_fail(error, ROCKE_UNAVAILABLE, "%s: cannot name a temporary file: %s", path, strerror(errno));
    if (!rk_path(temporary, error, "%s.%016" PRIx64 ".tmp", path, unique))
        return false;
    FILE *file = fopen(temporary, "wbxe");
    if (!file)
        return rk_file_fail(path, "write", errno, error);
    bool written = (!length || fwrite(bytes, 1, length, file) == length) && fflush(file) == 0 &&
                   (!durable || fsync(fileno(file)) == 0);
    int cause = written ? 0 : errno;
    if ((fclose(file) != 0 || (written && rename(temporary, path) != 0)) && !cause)
        cause = errno;
    if (!cause)
        return true;
    unlink(temporary);
    return rk_file_fail(path, "write", cause, error);
}

bool rk_file_can_replace(const char *path, rocke_error *error) {
    const char *slash = strrchr(path, '/');
    char folder[PATH_MAX];
    struct stat status;
    if (!rk_path(folder, error, "%.*s.", slash ? (int)(slash - path) + 1 : 0, path))
        return false;
    int cause = access(folder, W_OK | X_OK) != 0 ? errno : !*path ? ENOENT : 0;
    if (!cause && stat(path, &status) == 0 && S_ISDIR(status.st_mode))
        cause = EISDIR;
    return !cause || rk_file_fail(path, "write", cause, error);
}

bool rk_is_same_file(const char *one, const char *other) {
    struct stat first, second;
    return stat(one, &first) == 0 && stat(other, &second) == 0 && first.st_dev == second.st_dev &&
           first.st_ino == second.st_ino;
}

bool rk_folder_make(const char *path, rocke_error *error) {
    char partial[PATH_MAX];
    if (!*path)
        return rk_fail(error, ROCKE_BAD_INPUT, "the folder's name is empty");
    if (!rk_path(partial, error, "%s/", path))
        return false;
    for (char *slash = strchr(partial + 1, '/'); slash; slash = strchr(slash + 1, '/')) {
        *slash = '\0';
        int cause = mkdir(partial, 0777) == 0 ? 0 : errno;
        struct stat status;
        if (cause && (stat(partial, &status) != 0 || !S_ISDIR(status.st_mode)))
            return rk_file_fail(path, "make the folder", cause == EEXIST ? ENOTDIR : cause, error);
        *slash = '/';
    }
    return true;
}
