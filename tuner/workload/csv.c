/* CSV tables, as programs and spreadsheets save them: any order and case of columns, and any usual separator. */
#include "tuner/workload/reader.h"

#include <csv.h>
#include <ctype.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

enum { MAX_ROW_BYTES = 1 << 20 };

struct rk_csv {
    struct rk_reader *reader;
    struct csv_parser parser;
    struct rk_text cells, names; /* Of this row and of the header, each ended by a zero byte. */
    int cell_count, name_count;
    bool aiter;
    int64_t row_start; /* The line on which an unfinished row began, or 0. */
    size_t row_bytes;
};

/* The bytes of white space that start `text`, which has `length` bytes. */
static size_t space_at(const char *text, size_t length) {
    if (length >= 2 && memcmp(text, "\u00a0", 2) == 0)
        return 2;
    return length && isspace((unsigned char)*text);
}

static void add_cell(void *bytes, size_t length, void *context) {
    struct rk_csv *table = context;
    const char *text = bytes;
    for (size_t space; (space = space_at(text, length)); length -= space)
        text += space;
    while (length && (space_at(text + length - 1, 1) || (length >= 2 && space_at(text + length - 2, 2) == 2)))
        length -= space_at(text + length - 1, 1) ? 1 : 2;
    rk_text_append(&table->cells, text, length);
    rk_text_append(&table->cells, "", 1);
    table->cell_count++;
}

static void end_row(int terminator, void *context) {
    (void)terminator;
    ((struct rk_csv *)context)->row_start = 0;
}

static const char *next_cell(const char *cell) {
    return cell + strlen(cell) + 1;
}

/* Parses a line; true once the row is whole, since a quoted cell may go on in the next. */
static bool feed(struct rk_csv *table, const char *line) {
    if (!table->row_start) {
        table->row_start = table->reader->line;
        table->cells.length = table->row_bytes = 0;
        table->cell_count = 0;
    }
    size_t length = strlen(line);
    table->row_bytes += length + 1;
    if (table->row_bytes > MAX_ROW_BYTES)
        return false;
    if (csv_parse(&table->parser, line, length, add_cell, end_row, table) != length ||
        csv_parse(&table->parser, "\n", 1, add_cell, end_row, table) != 1 || table->cells.failed)
        rk_reader_out_of_memory(table->reader);
    return !table->row_start && !table->reader->failed;
}

/* Takes the row as the header if it is one. Joined files have several. */
static bool take_header(struct rk_csv *table) {
    if (!table->cell_count || table->cell_count > RK_MAX_PAIRS)
        return false;
    struct rk_text names = {0};
    size_t comment = strspn(table->cells.data, "# ");
    rk_text_append(&names, table->cells.data + comment, table->cells.length - comment);
    for (size_t at = 0; at < names.length; at++)
        names.data[at] = names.data[at] == ' ' || names.data[at] == '-' ? '_' : names.data[at];
    struct rk_raw_entry header = {.is_handwritten = true};
    const char *name = names.data, *twice = NULL;
    for (int column = 0; name && column < table->cell_count; column++, name = next_cell(name)) {
        twice = rk_raw_get(&header, name) ? name : twice;
        rk_raw_set(&header, name, name);
    }
    bool aiter = rk_is_aiter_table(table->reader, &header);
    if (!aiter && !rk_raw_family(table->reader, &header)) {
        rk_text_free(&names);
        return false;
    }
    if (twice)
        rk_reader_fail(table->reader, "two columns are called '%.64s'", twice);
    rk_text_free(&table->names);
    table->names = names;
    table->name_count = table->cell_count;
    table->aiter = aiter;
    return true;
}

static int is_blank(unsigned char character) {
    return character == ' ';
}

struct rk_csv *rk_csv_open(struct rk_reader *reader, const char *line) {
    for (const char *separator = ",;\t|"; *separator; separator++) {
        struct rk_csv *table = calloc(1, sizeof *table);
        if (!table || csv_init(&table->parser, CSV_REPALL_NL) != 0) {
            free(table);
            rk_reader_out_of_memory(reader);
            return NULL;
        }
        table->reader = reader;
        csv_set_delim(&table->parser, (unsigned char)*separator);
        csv_set_space_func(&table->parser, is_blank);
        csv_set_blk_size(&table->parser, 4096);
        if (feed(table, line) && take_header(table))
            return table;
        table->row_start = 0;
        rk_csv_close(table);
    }
    return NULL;
}

static void read_row(struct rk_csv *table) {
    struct rk_raw_entry row = {.is_handwritten = true};
    const char *cell = table->cells.data, *name = table->names.data;
    bool has_number = false, has_content = false, has_total = false;
    for (int column = 0; column < table->cell_count; column++, cell = next_cell(cell)) {
        has_number |= isdigit((unsigned char)*cell) != 0;
        has_total |= rk_is_one_of(cell, "total", "totals", "sum", "grand total");
        has_content |= cell[strspn(cell, "-:")] != '\0'; /* A Markdown table has a rule under its header. */
    }
    if (!has_content || (!has_number && take_header(table)))
        return;
    if (has_total) {
        rk_reader_note(table->reader, "line %" PRId64 " is a total, and was passed over.", table->reader->line);
        return;
    }
    cell = table->cells.data;
    for (int column = 0; column < table->cell_count; column++, cell = next_cell(cell)) {
        if (column < table->name_count) {
            rk_raw_set(&row, name, *name ? cell : NULL);
            name = next_cell(name);
        } else if (*cell) {
            rk_reader_fail(table->reader, "'%.64s' is in column %d, but the header has only %d", cell, column + 1,
                           table->name_count);
        }
    }
    if (table->aiter)
        rk_read_aiter_row(table->reader, &row);
    else
        rk_reader_submit(table->reader, "CSV", &row);
}

void rk_csv_read_line(struct rk_csv *table, const char *line) {
    /* A spreadsheet's "#DIV/0!" or "#N/A" starts no comment. */
    bool comment = line[0] == '#' && !(isupper((unsigned char)line[1]) && strcspn(line, "/!?") < sizeof "#VALUE");
    if (!table->row_start && comment) {
        table->reader->source->other_lines++;
    } else if (feed(table, line)) {
        read_row(table);
    } else if (table->row_bytes > MAX_ROW_BYTES) {
        table->reader->line = table->row_start;
        rk_reader_fail(table->reader, "the row is longer than the limit of 1 MiB; is a quotation mark not closed?");
    }
}

void rk_csv_close(struct rk_csv *table) {
    if (!table)
        return;
    if (table->row_start) {
        table->reader->line = table->row_start;
        rk_reader_fail(table->reader, "a quotation mark is not closed");
    }
    csv_free(&table->parser);
    rk_text_free(&table->cells);
    rk_text_free(&table->names);
    free(table);
}
