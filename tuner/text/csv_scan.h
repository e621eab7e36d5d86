/* Runs libcsv over a whole file, a line at a time, so that an error can name its line. */
#pragma once

#include "core/base/text.h"

/* Reads a file of up to 256 MiB into `text`, which the caller frees either way. Returns what follows any byte order
 * mark; NULL after a failure. */
const char *rk_csv_load(const char *path, struct rk_text *text, rocke_error *error);

struct rk_csv_handlers {
    void (*cell)(void *bytes, size_t length, void *context); /* One that is not empty ends with a zero byte. */
    void (*row_end)(int terminator, void *context);
    bool (*wants_more)(size_t lines_read, void *context); /* Optional. */
};

/* Also stops once `error` is set, by a handler or for want of memory. Returns the lines read. */
size_t rk_csv_scan(const char *text, char separator, const struct rk_csv_handlers *handlers, void *context,
                   rocke_error *error);
