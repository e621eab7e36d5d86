/* Loads a file, and feeds its lines to libcsv. */
#include "tuner/text/csv_scan.h"

#include "core/base/files.h"

#include <csv.h>

enum { FILE_BYTES = 256 << 20 };

const char *rk_csv_load(const char *path, struct rk_text *text, rocke_error *error) {
    bool ok = rk_file_read(path, FILE_BYTES, text, error) &&
              (strlen(rk_text_string(text)) == text->length ||
               rk_fail(error, ROCKE_BAD_INPUT, "%s: it holds a zero byte, so is not UTF-8 text", path));
    return ok ? rk_skip_byte_order_mark(rk_text_string(text)) : NULL;
}

size_t rk_csv_scan(const char *text, char separator, const struct rk_csv_handlers *handlers, void *context,
                   rocke_error *error) {
    struct csv_parser parser;
    size_t lines = 0;
    csv_init(&parser, CSV_APPEND_NULL);
    csv_set_delim(&parser, (unsigned char)separator);
    csv_set_blk_size(&parser, 1 << 16);
    while (*text && !error->status && (!handlers->wants_more || handlers->wants_more(lines, context))) {
        size_t length = strcspn(text, "\r\n");
        length += strncmp(text + length, "\r\n", 2) == 0 ? 2 : text[length] != '\0';
        lines++;
        if (csv_parse(&parser, text, length, handlers->cell, handlers->row_end, context) != length)
            (void)rk_out_of_memory(error);
        text += length;
    }
    csv_fini(&parser, handlers->cell, handlers->row_end, context);
    csv_free(&parser);
    return lines;
}
