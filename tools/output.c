/* Writes a command's document. */
#include "tools/output.h"

#include "library/tables/folder.h"

#include <errno.h>
#include <fnmatch.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

/* True if the path, which need not exist, is one where the folder keeps a table, model, code object or journal. */
static bool is_part_of(const char *path, const char *folder) {
    const char *slash = strrchr(path, '/');
    char parent[PATH_MAX], real_parent[PATH_MAX], real_folder[PATH_MAX], name[PATH_MAX];
    if (!rk_path(parent, NULL, "%.*s.", slash ? (int)(slash - path) + 1 : 0, path) || !realpath(parent, real_parent) ||
        !realpath(folder, real_folder))
        return false;
    size_t length = strlen(real_folder);
    struct rk_target target;
    return strncmp(real_parent, real_folder, length) == 0 && real_parent[length] == '/' &&
           rk_path(name, NULL, "%s/%s", real_parent + length + 1, slash ? slash + 1 : path) &&
           (rk_is_table_name(name, &target) || fnmatch("*-*/model.json", name, FNM_PATHNAME) == 0 ||
            fnmatch("*-*/objects/*.bin", name, FNM_PATHNAME) == 0 || fnmatch("journals/*", name, FNM_PATHNAME) == 0);
}

bool output_check_path(const char *path, const char *const *inputs, size_t count, rocke_error *error) {
    char target[PATH_MAX];
    for (size_t index = 0; index < count; index++)
        if (rk_is_same_file(path, inputs[index]) || is_part_of(path, inputs[index]) ||
            (realpath(path, target) && is_part_of(target, inputs[index])))
            return rk_fail(error, ROCKE_BAD_INPUT, "%s: is also an input, and would be overwritten", path);
    return true;
}

static bool write_text(const char *path, const struct rk_text *text, const struct words *inputs, rocke_error *error) {
    struct stat output;
    if (!output_check_path(path, inputs->items, inputs->count, error))
        return false;
    if (lstat(path, &output) != 0 || S_ISREG(output.st_mode))
        return rk_file_replace(path, text->data, text->length, false, error);
    FILE *file = fopen(path, "we");
    bool written = file && fwrite(text->data, 1, text->length, file) == text->length;
    if (file && fclose(file) != 0)
        written = false;
    return written || rk_file_fail(path, "write", errno, error);
}

bool output_write(const char *path, struct rk_text *text, const struct words *inputs, rocke_error *error) {
    bool written = text->failed ? rk_out_of_memory(error) : write_text(path, text, inputs, error);
    rk_text_free(text);
    return written;
}
