/* Finds embedded files. */
#include "core/base/embedded.h"

#include <string.h>

const char *rk_embedded(const char *path) {
    for (const struct rk_embedded_file *file = rk_embedded_files; file->path; file++)
        if (strcmp(file->path, path) == 0)
            return file->text;
    return NULL;
}
