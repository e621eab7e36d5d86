/* What the readers of all formats share. Each turns its entries into raw entries, which become problems by field name.
 */
#pragma once

#include "tuner/workload/workload.h"

#include <jansson.h>

#define RK_MAX_CALLS INT64_C(1000000000000000)
enum { RK_MAX_PAIRS = 128, RK_ORIGIN_TEXT = 1024, RK_MAX_MODEL_SIZE = 1 << 24 };

extern const struct rk_field rk_calls_field, rk_tokens_field;

/* One file being read. After a failure, which fills `error`, the functions below do nothing. */
struct rk_reader {
    struct rk_workload *workload;
    struct rk_workload_options options;
    struct rk_workload_source *source;
    int64_t line; /* From 1; 0 in a format without lines. */
    bool failed, is_model;
    rocke_error error;
    unsigned noted_options; /* A bit for each option that was not applied to some entry. */

    /* Where the latest entry went, so that a repeat of its line need not be parsed. */
    struct rk_placement {
        int64_t calls;
        uint32_t index; /* Into the workload's entries, or its skips. */
        bool skipped;
    } latest;
};

/* An entry as names and texts, which it borrows. Beside a family's fields, the names may be "family", "shape", "calls",
 * "marks", "class", "range_from" and "fp8_kind". Letter case is ignored. */
struct rk_raw_entry {
    bool is_handwritten; /* Then a wrong value is an error and an unknown name a note. In a log, both skip it. */
    bool column_major;   /* It was converted from a column-major call. */
    int64_t tokens;      /* Of the forward pass that it is part of, if it is a model's. */
    int count;
    struct rk_pair {
        const char *name, *text;
    } pairs[RK_MAX_PAIRS];
};

/* Sets or replaces a pair; NULL or empty text does nothing. */
void rk_raw_set(struct rk_raw_entry *raw, const char *name, const char *text);

/* NULL if there is no such pair. */
const char *rk_raw_get(const struct rk_raw_entry *raw, const char *name);

/* The family that the raw entry names, or that its names fit; NULL if there is neither. This build may lack it. */
const char *rk_raw_family(const struct rk_reader *reader, const struct rk_raw_entry *raw);

/* True if the raw entry gives a problem that can be tuned. It adds no entry. */
bool rk_raw_is_tunable(struct rk_reader *reader, const struct rk_raw_entry *raw);

/* Each of these two counts one entry of `format`. The first adds or skips it; the second skips it. */
void rk_reader_submit(struct rk_reader *reader, const char *format, const struct rk_raw_entry *raw);
RK_PRINTF(4) void rk_reader_skip(struct rk_reader *reader, const char *format, const char *calls, const char *why, ...);

/* Skips an entry that could not be parsed. `why` must last for ever. */
void rk_reader_skip_unreadable(struct rk_reader *reader, const char *format, const char *calls, const char *why);

/* Counts an entry that went to the same place as an earlier one. */
void rk_reader_repeat(struct rk_reader *reader, struct rk_placement placement);

/* A note begins with the file's name, and a failure with its name and line. */
RK_PRINTF(2) void rk_reader_note(struct rk_reader *reader, const char *format, ...);
RK_PRINTF(2) void rk_reader_fail(struct rk_reader *reader, const char *format, ...);
void rk_reader_out_of_memory(struct rk_reader *reader);

struct rk_token_count {
    int64_t tokens;
    int64_t above; /* In a range, it stands for all counts above this one too; else 0. */
};

typedef RK_ARRAY(struct rk_token_count) rk_token_counts;

/* Reads --tokens. Release the counts either way. The second accepts NULL. */
bool rk_tokens_parse(const char *text, rk_token_counts *counts, rocke_error *error);
bool rk_tokens_have_range(const char *text);

/* Gives the problem's OCP types that `kind`; false if it has none. */
bool rk_fp8_convert(struct rk_problem *problem, unsigned kind);

/* True for a name of FP8 that does not tell its kind, such as "f8_r"; false for NULL. */
bool rk_spelling_omits_fp8_kind(const char *text);

/* True for "true", "1" and the like; false for NULL. */
bool rk_spelling_is_true(const char *text);

/* The digits of a whole number as spreadsheets write it ("4,096", "16.0", "True"); else `text` itself. */
const char *rk_spelling_integer(const char *text, char buffer[RK_FIELD_TEXT]);

/* Our name for a column, such as "calls" for "call_count"; else `name` itself. */
const char *rk_spelling_column(const char *name);

/* The formats of one entry a line. Each returns false, with the line unchanged, if it is not of its format. */
bool rk_read_bench_line(struct rk_reader *reader, char *line);
bool rk_read_trace_line(struct rk_reader *reader, char *line);
bool rk_read_tunable_line(struct rk_reader *reader, char *line);
bool rk_read_aiter_line(struct rk_reader *reader, char *line);
bool rk_read_aiter_moe_line(struct rk_reader *reader, char *line);
bool rk_read_json_line(struct rk_reader *reader, char *line);

/* One item of a YAML list, of one line or more; false if it is no BLAS call. */
bool rk_read_yaml_item(struct rk_reader *reader, const char *item);

/* Whether a file's first line opens JSON that is not JSON Lines, and the reading of such a file. */
bool rk_opens_json_document(const char *line);
void rk_read_json_document(struct rk_reader *reader, char *text);

/* Does nothing if the object is no Hugging Face configuration. */
void rk_read_model(struct rk_reader *reader, const json_t *config);

/* A CSV table: NULL unless the line is its header. It takes all further lines. Closing accepts NULL. */
struct rk_csv *rk_csv_open(struct rk_reader *reader, const char *line);
void rk_csv_read_line(struct rk_csv *table, const char *line);
void rk_csv_close(struct rk_csv *table);

/* Whether a table with these columns is AITER's, and the reading of such a row. */
bool rk_is_aiter_table(const struct rk_reader *reader, const struct rk_raw_entry *header);
void rk_read_aiter_row(struct rk_reader *reader, const struct rk_raw_entry *row);

/* The workload's own lists. Those that allocate give NULL or false when memory runs out. */
struct rk_workload_entry *rk_workload_find(const struct rk_workload *workload, const struct rk_workload_entry *entry);
struct rk_workload_skip *rk_workload_skip_for(struct rk_workload *workload, const char *reason, const char *name,
                                              int64_t line);
bool rk_workload_note(struct rk_workload *workload, const char *note);
char *rk_workload_origin(const char *name, int64_t line, char origin[RK_ORIGIN_TEXT]);

/* A printable copy that lasts as long as the workload. It is empty for NULL, and when memory runs out: see `failed`. */
const char *rk_workload_copy_text(struct rk_workload *workload, const char *text);
