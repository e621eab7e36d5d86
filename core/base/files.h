/* Whole files and folders. Every error names the path. */
#pragma once

#include "core/base/text.h"

#include <limits.h>

enum { RK_NAME_BYTES = 208 }; /* For the name of a file within a results folder or a bundle. */

/* Formats a path; one that does not fit is an error. */
RK_PRINTF(3) bool rk_path(char path[PATH_MAX], rocke_error *error, const char *format, ...);

/* Sets "PATH: cannot ACTION: CAUSE" from an errno, and returns false. A full disk and its like are ROCKE_UNAVAILABLE.
 */
bool rk_file_fail(const char *path, const char *action, int cause, rocke_error *error);

/* Appends the file to `text`, which the caller frees either way. A file past `limit` bytes is refused. */
bool rk_file_read(const char *path, size_t limit, struct rk_text *text, rocke_error *error);

/* Replaces the file atomically: readers, on a network file system too, see the old bytes or the new. With `durable`
 * that also holds after a power cut. */
bool rk_file_replace(const char *path, const void *bytes, size_t length, bool durable, rocke_error *error);

/* Finds out before long work whether rk_file_replace could write its result. It changes nothing. */
bool rk_file_can_replace(const char *path, rocke_error *error);

/* False if either does not exist. */
bool rk_is_same_file(const char *one, const char *other);

/* Makes the folder and its parents, where missing. */
bool rk_folder_make(const char *path, rocke_error *error);
