/* Reads a recorded space. Columns after the time are passed over, since they may hold results that reveal the time. */
#include "tuner/search/recorded.h"

#include "core/base/array.h"
#include "core/base/hash.h"
#include "tuner/text/csv_scan.h"

#include <ctype.h>
#include <gsl/gsl_sort.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

enum { MAX_COLUMNS = 256, MAX_TITLE_LINES = 16 };

struct reader {
    char separator;
    size_t line;
    rocke_error error;
    int parameters; /* The columns before the time; 0 until the header is found. */
    int column;
    bool has_content;
    double row[MAX_COLUMNS + 1]; /* A word is stored as its hash. */
    bool has_text[MAX_COLUMNS];
    int time_column;         /* Of a line that may be the header. */
    int empty_column;        /* The row's first empty one, from 1. */
    RK_ARRAY(double) values; /* Row after row. */
};

static bool parse_number(const struct reader *reader, char *text, double *value) {
    char *end, *comma = reader->separator == ',' ? NULL : strchr(text, ',');
    if (comma)
        *comma = '.';
    *value = strtod(text, &end);
    return end != text && !*end;
}

static void read_time(struct reader *reader, char *text) {
    double *time = &reader->row[reader->parameters];
    if (*text && (!parse_number(reader, text, time) || *time <= 0))
        rk_error_set(&reader->error, ROCKE_BAD_INPUT,
                     "the time is '%.64s', but must be a number above 0, or empty for a failure", text);
    *time = *text && isfinite(*time) ? *time : 0;
}

static void read_cell(void *bytes, size_t length, void *context) {
    struct reader *reader = context;
    char none[1] = "", *text = length ? bytes : none;
    int column = reader->column++;
    reader->has_content |= *text != '\0';
    if (reader->error.status)
        return;
    if (!reader->parameters) {
        bool is_time = strncasecmp(text, "time", 4) == 0 && !isalpha((unsigned char)text[4]) && column <= MAX_COLUMNS;
        reader->time_column = is_time ? column : reader->time_column;
    } else if (column == reader->parameters) {
        read_time(reader, text);
    } else if (column < reader->parameters && !*text) {
        reader->empty_column = reader->empty_column ? reader->empty_column : column + 1;
    } else if (column < reader->parameters &&
               !(parse_number(reader, text, &reader->row[column]) && isfinite(reader->row[column]))) {
        reader->row[column] = (double)(rk_hash(text, length, 0) >> 11);
        reader->has_text[column] = true;
    }
}

static void keep_row(struct reader *reader) {
    if (reader->empty_column || reader->column < reader->parameters)
        rk_error_set(&reader->error, ROCKE_BAD_INPUT, "column %d has no value",
                     reader->empty_column ? reader->empty_column : reader->column + 1);
    for (int column = 0; column <= reader->parameters && !reader->error.status; column++)
        (void)rk_array_append(&reader->values, &reader->error, column < reader->column ? reader->row[column] : 0);
}

static void end_row(int terminator, void *context) {
    (void)terminator;
    struct reader *reader = context;
    if (!reader->parameters)
        reader->parameters = reader->time_column;
    else if (reader->has_content && !reader->error.status)
        keep_row(reader);
    reader->column = reader->time_column = reader->empty_column = 0;
    reader->has_content = false;
}

/* Without a header near the top, reading stops with no error. */
static bool wants_more(size_t lines_read, void *context) {
    return ((struct reader *)context)->parameters || lines_read < MAX_TITLE_LINES;
}

/* Whole numbers stay as they are, since powers of two mean something. Anything else becomes an odd number above 1, in
 * the same order. */
static void add_parameter(struct rk_recorded *space, const struct reader *reader, int column, size_t *order) {
    size_t stride = (size_t)reader->parameters + 1;
    const double *values = reader->values.items + column;
    int parameter = space->kernel.parameter_count++;
    snprintf(space->names[parameter], RK_FIELD_TEXT, "%d", column);
    space->fields[parameter] =
        (struct rk_field){.name = space->names[parameter], .kind = reader->has_text[column] ? RK_CHOICE : RK_INTEGER};
    bool whole = true;
    for (size_t row = 0; row < space->count && whole; row++) {
        double value = values[row * stride];
        whole = fabs(value) <= INT32_MAX && value == floor(value);
        space->configs[row].value[parameter] = whole ? (int32_t)value : 0;
    }
    if (whole)
        return;
    gsl_sort_index(order, values, stride, space->count);
    int32_t code = 3;
    for (size_t rank = 0; rank < space->count; rank++) {
        code += rank > 0 && values[order[rank] * stride] != values[order[rank - 1] * stride] ? 2 : 0;
        space->configs[order[rank]].value[parameter] = code;
    }
}

static bool convert(const struct reader *reader, struct rk_recorded *space, rocke_error *error) {
    size_t stride = (size_t)reader->parameters + 1, count = reader->values.count / stride;
    const double *values = reader->values.items;
    if (count == 0)
        return rk_fail(error, ROCKE_BAD_INPUT, "it has a header but no rows");
    *space = (struct rk_recorded){count, calloc(count, sizeof *space->configs), calloc(count, sizeof *space->times),
                                  .kernel = {.name = "recorded", .parameters = space->fields}};
    size_t *order = calloc(count, sizeof *order);
    bool ok = (order && space->configs && space->times) || rk_out_of_memory(error);
    for (size_t row = 0; ok && row < count; row++) {
        space->configs[row].kernel = &space->kernel;
        space->times[row] = values[row * stride + stride - 1];
    }
    for (int column = 0; ok && column < reader->parameters; column++) {
        size_t row = 1;
        while (row < count && values[row * stride + column] == values[column])
            row++;
        if (row < count && space->kernel.parameter_count == RK_MAX_PARAMETERS)
            ok = rk_fail(error, ROCKE_BAD_INPUT, "more than %d parameters vary", RK_MAX_PARAMETERS);
        else if (row < count)
            add_parameter(space, reader, column, order);
    }
    free(order);
    return ok;
}

static bool read_text(const char *path, const char *text, struct rk_recorded *space, rocke_error *error) {
    struct reader reader = {0};
    for (const char *separator = ",;\t"; *separator && !reader.parameters && !reader.error.status; separator++) {
        reader = (struct reader){.separator = *separator};
        reader.line = rk_csv_scan(text, *separator, &(struct rk_csv_handlers){read_cell, end_row, wants_more}, &reader,
                                  &reader.error);
    }
    bool ok;
    if (reader.error.status)
        ok = rk_fail(error, reader.error.status, "%s:%zu: %s", path, reader.line, reader.error.message);
    else if (!reader.parameters)
        ok = rk_fail(error, ROCKE_BAD_INPUT, "%s: no header names the parameters and then a time, as in 'x,y,time_ms'",
                     path);
    else
        ok = convert(&reader, space, error) || rk_fail_in(error, "%s", path);
    free(reader.values.items);
    return ok;
}

bool rk_recorded_read(const char *path, struct rk_recorded *space, rocke_error *error) {
    struct rk_text text = {0};
    *space = (struct rk_recorded){0};
    const char *content = rk_csv_load(path, &text, error);
    bool ok = content && read_text(path, content, space, error);
    rk_text_free(&text);
    return ok;
}

void rk_recorded_free(struct rk_recorded *space) {
    free(space->configs);
    free(space->times);
    *space = (struct rk_recorded){0};
}
