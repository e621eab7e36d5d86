/* Writes a command's document. */
#include "tools/output.h"

#include "library/base/files.h"

#include <errno.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>

bool output_spares(const char *path, const char *const *inputs, size_t count, rocke_error *error) {
    struct stat output, input;
    for (size_t index = 0; index < count && stat(path, &output) == 0; index++)
        if (stat(inputs[index], &input) == 0 && input.st_dev == output.st_dev && input.st_ino == output.st_ino)
            return rk_fail(error, ROCKE_BAD_INPUT, "%s: is also an input, and would be overwritten", path);
    return true;
}

static bool write_text(const char *path, const struct rk_text *text, const struct words *inputs, rocke_error *error) {
    struct stat output;
    if (!output_spares(path, inputs->items, inputs->count, error))
        return false;
    if (lstat(path, &output) != 0 || S_ISREG(output.st_mode))
        return rk_file_replace(path, text->data, text->length, false, error);
    FILE *file = fopen(path, "we");
    bool written = file && fwrite(text->data, 1, text->length, file) == text->length;
    if (file && fclose(file) != 0)
        written = false;
    return written || rk_fail(error, ROCKE_BAD_INPUT, "%s: cannot write: %s", path, strerror(errno));
}

bool output_write(const char *path, struct rk_text *text, const struct words *inputs, rocke_error *error) {
    bool written = text->failed ? rk_out_of_memory(error) : write_text(path, text, inputs, error);
    rk_text_free(text);
    return written;
}
