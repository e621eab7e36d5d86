/* Streams a file's lines, and hands each to the format that recognises it. */
#include "core/base/files.h"
#include "core/base/hash.h"
#include "core/base/numbers.h"
#include "tuner/workload/reader.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

enum {
    BLOCK_BYTES = 1 << 17,
    MAX_TEXT_BYTES = 16 << 20, /* Of one line, and of a JSON document. */
    MAX_ITEM_BYTES = 1 << 16,  /* Of a YAML item of several lines. */
    MAX_TITLE_LINES = 200,     /* Above a table's header. */
    CACHED_LINES = 1 << 16,
    WAYS = 4,
    ENCODING_BYTES = 8,
    SHORT_LOG_ENTRIES = 100
};

struct stream {
    struct rk_reader reader;
    int64_t lines, comments;
    struct rk_csv *table;
    struct rk_text document;   /* A JSON document, so far. */
    struct rk_text first_json; /* A first line of JSON, which is a document if no other follows. */
    struct rk_text item;       /* A YAML item of several lines, so far. */
    int64_t item_start, item_lines;
    ptrdiff_t item_indent;
    int64_t joined; /* The lines that backslashes have joined to the one being read. */

    /* A log repeats a few lines, so each is parsed once. NULL for a short log, or without memory. */
    struct cached_line {
        uint64_t hash;
        struct rk_placement placement;
    } *cache;
};

static void finish_item(struct stream *stream) {
    if (!stream->item_lines)
        return;
    stream->reader.line = stream->item_start;
    if (stream->item.failed)
        rk_reader_out_of_memory(&stream->reader);
    else if (!rk_read_yaml_item(&stream->reader, stream->item.data))
        stream->reader.source->other_lines += stream->item_lines;
    stream->reader.line = stream->lines;
    stream->item.length = 0;
    stream->item_lines = 0;
}

/* YAML as the libraries write it has an item a line; as an editor or a script saves it, an item has several. */
static bool gather_item(struct stream *stream, const char *line, const char *start) {
    bool opens = start[0] == '-' && start[1] == ' ' && !(stream->item_lines && start - line > stream->item_indent);
    if (opens || start == line || stream->item.length > MAX_ITEM_BYTES)
        finish_item(stream);
    if (!opens && !stream->item_lines)
        return false;
    if (!stream->item_lines++) {
        stream->item_start = stream->lines;
        stream->item_indent = start - line;
    }
    rk_text_printf(&stream->item, "%s\n", line);
    return true;
}

static bool read_yaml_line(struct rk_reader *reader, char *line) {
    const char *item = strstr(line, "- {");
    return item && (item == line + strspn(line, " ") ? strchr(item, '}') : strstr(item, "function")) &&
           rk_read_yaml_item(reader, item);
}

/* The cache is set-associative: this gives the line's own slot, else a free one, else one to evict. */
static struct cached_line *find_slot(struct stream *stream, uint64_t hash) {
    struct cached_line *set = &stream->cache[hash % (CACHED_LINES / WAYS) * WAYS];
    for (struct cached_line *slot = set; slot < set + WAYS; slot++)
        if (slot->hash == hash || !slot->placement.calls)
            return slot;
    return &set[stream->lines % WAYS];
}

static bool read_log_line(struct stream *stream, char *line, size_t length) {
    static bool (*const formats[])(struct rk_reader *, char *) = {
        rk_read_json_line,  rk_read_bench_line,     rk_read_trace_line, rk_read_tunable_line,
        rk_read_aiter_line, rk_read_aiter_moe_line, read_yaml_line};
    struct rk_reader *reader = &stream->reader;
    uint64_t hash = rk_hash(line, length, 0);
    if (!stream->cache && reader->source->entries > SHORT_LOG_ENTRIES)
        stream->cache = calloc(CACHED_LINES, sizeof *stream->cache);
    struct cached_line unused = {0}, *slot = stream->cache ? find_slot(stream, hash) : &unused;
    if (slot->hash == hash && slot->placement.calls) {
        rk_reader_repeat(reader, slot->placement);
        return true;
    }
    int64_t before = reader->source->entries;
    for (int index = 0; index < RK_COUNT(formats); index++) {
        if (!formats[index](reader, line))
            continue;
        if (reader->source->entries == before + 1)
            *slot = (struct cached_line){hash, reader->latest};
        return true;
    }
    return false;
}

static void gather_document(struct stream *stream, const char *line) {
    struct rk_reader *reader = &stream->reader;
    /* Blank lines above it keep the parser's line numbers right. */
    for (int64_t blank = stream->document.length ? 0 : stream->lines - 1; blank > 0; blank--)
        rk_text_append(&stream->document, "\n", 1);
    rk_text_printf(&stream->document, "%s\n", line);
    if (stream->document.failed)
        rk_reader_out_of_memory(reader);
    else if (stream->document.length > MAX_TEXT_BYTES)
        rk_reader_fail(reader, "a JSON document has a limit of %d MiB; JSON Lines has none", MAX_TEXT_BYTES >> 20);
}

/* As in "16x4096x4096". */
static bool is_bare_shape(const char *text) {
    size_t length = strspn(text, "0123456789xX");
    return *text > '0' && *text <= '9' && strpbrk(text, "xX") && !text[length + strspn(text + length, " \t")];
}

static void read_line(struct stream *stream, char *line, size_t length) {
    struct rk_reader *reader = &stream->reader;
    struct rk_workload_source *source = reader->source;
    reader->line = ++stream->lines;
    /* Files that were joined have a byte-order mark at the start of each. */
    size_t mark = (size_t)(rk_skip_byte_order_mark(line) - line);
    line += mark;
    length -= mark;
    /* Pasted text keeps its Markdown fence. */
    if (strncmp(line, "```", 3) == 0)
        *line = '\0';
    const char *start = line + strspn(line, " \t");
    bool first = !source->entries && !source->other_lines && !stream->item_lines;
    if (!source->entries && !stream->table && !stream->document.length && source->other_lines == stream->comments &&
        is_bare_shape(start))
        stream->table = rk_csv_open(reader, "shape");
    stream->comments += *start == '#';
    if (stream->table) {
        rk_csv_read_line(stream->table, line);
    } else if (stream->document.length || (first && rk_opens_json_document(start))) {
        gather_document(stream, line);
    } else if (*start) {
        if (first && *start == '{')
            rk_text_printf(&stream->first_json, "%s", start);
        if (start == line)
            finish_item(stream);
        if (*start != '#' && (read_log_line(stream, line, length) || gather_item(stream, line, start)))
            return;
        if (!source->entries && source->other_lines < MAX_TITLE_LINES)
            stream->table = rk_csv_open(reader, line);
        source->other_lines += !stream->table;
    }
}

/* The backslash with which a bench command goes on in the next line, as in a script; else NULL. */
static char *find_continuation(const struct stream *stream, char *line, char *end) {
    while (end > line && (end[-1] == ' ' || end[-1] == '\t'))
        end--;
    bool continues =
        end > line && end[-1] == '\\' &&
        (stream->joined || (line[strspn(line, " \t")] != '#' && memmem(line, (size_t)(end - line), "-bench", 6)));
    return continues ? end - 1 : NULL;
}

/* Reads the whole lines of terminated text, or at the file's end all of it; returns the bytes that it used. */
static size_t read_lines(struct stream *stream, char *text, size_t length, bool at_end) {
    char *line = text, *limit = text + length;
    for (char *part = line, *next; line < limit && !stream->reader.failed; part = next) {
        char *end = part + strcspn(part, "\r\n");
        if (!at_end && (end == limit || (*end == '\r' && end + 1 == limit)))
            break;
        next = end + (end[0] == '\r' && end[1] == '\n') + (end < limit);
        char *backslash = find_continuation(stream, part, end);
        if (backslash) {
            memset(backslash, ' ', (size_t)(next - backslash));
            stream->joined++;
            continue;
        }
        *end = '\0';
        read_line(stream, line, (size_t)(end - line));
        stream->lines += stream->joined;
        stream->joined = 0;
        line = next;
    }
    return (size_t)(line - text);
}

/* Only for the message. Text in these starts with a byte-order mark, or has zero bytes between its letters. */
static const char *wide_encoding(const char *bytes) {
    if (memcmp(bytes, "\xff\xfe\0\0", 4) == 0 || memcmp(bytes, "\0\0\xfe\xff", 4) == 0)
        return "UTF-32";
    if (memcmp(bytes, "\xff\xfe", 2) == 0 || memcmp(bytes, "\xfe\xff", 2) == 0)
        return "UTF-16";
    unsigned letters = 0;
    for (int index = 0; index < ENCODING_BYTES; index++)
        letters = letters << 1 | (bytes[index] != 0);
    return letters == 0xaa || letters == 0x55 ? "UTF-16" : letters == 0x88 || letters == 0x11 ? "UTF-32" : NULL;
}

static void read_blocks(struct stream *stream, FILE *file) {
    struct rk_reader *reader = &stream->reader;
    struct rk_text unread = {0};
    char block[BLOCK_BYTES];
    for (size_t length = sizeof block; length == sizeof block && !reader->failed;) {
        length = fread(block, 1, sizeof block, file);
        if (ferror(file)) {
            rk_reader_fail(reader, "cannot read: %s", strerror(errno));
            break;
        }
        const char *encoding = !unread.data && length >= ENCODING_BYTES ? wide_encoding(block) : NULL;
        if (encoding)
            rk_reader_fail(reader, "the file is %s, but must be UTF-8; save it as that, or convert it with iconv",
                           encoding);
        /* Processes that share a log leave runs of zero bytes in it. */
        for (char *zero = block; (zero = memchr(zero, 0, (size_t)(block + length - zero)));)
            *zero = ' ';
        rk_text_append(&unread, block, length);
        if (unread.failed) {
            rk_reader_out_of_memory(reader);
            break;
        }
        size_t used = read_lines(stream, unread.data, unread.length, length < sizeof block);
        unread.length -= used;
        memmove(unread.data, unread.data + used, unread.length);
        reader->line = stream->lines + 1;
        if (unread.length > MAX_TEXT_BYTES)
            rk_reader_fail(reader, "the line is longer than the limit of %d MiB", MAX_TEXT_BYTES >> 20);
    }
    rk_text_free(&unread);
}

static void finish(struct stream *stream) {
    struct rk_reader *reader = &stream->reader;
    bool had_table = stream->table;
    finish_item(stream);
    rk_csv_close(stream->table);
    reader->line = 0;
    bool alone = !reader->source->entries && reader->source->other_lines == 1 && stream->first_json.length;
    reader->source->other_lines -= alone;
    if ((stream->document.length || alone) && !reader->failed)
        rk_read_json_document(reader, alone ? stream->first_json.data : stream->document.data);
    rk_text_free(&stream->first_json);
    rk_text_free(&stream->document);
    rk_text_free(&stream->item);
    free(stream->cache);
    bool has_range = rk_tokens_have_range(reader->options.tokens);
    if (!reader->is_model && (reader->options.tp || (reader->options.tokens && !has_range)))
        rk_reader_note(reader, "--tp %s not applied, since this is no model's config.json.",
                       has_range ? "was" : "and --tokens were");
    if (!reader->is_model && reader->options.unfused)
        rk_reader_note(reader, "--unfused was not applied, since this is no model's config.json.");
    if (reader->source->entries)
        return;
    if (had_table)
        rk_reader_fail(reader, "the table has a header but no rows");
    rk_reader_fail(
        reader,
        "no shapes found. A workload is uncompressed UTF-8 text: CSV whose header names all of a family's sizes "
        "(such as m, n and k), JSON, a model's config.json, or a log of hipBLASLt, rocBLAS, cuBLASLt, "
        "TunableOp or AITER");
}

/* Closes the file, which is NULL, with errno set, if it could not be opened. */
static bool read_file(struct rk_workload *workload, const char *name, FILE *file,
                      const struct rk_workload_options *options, rocke_error *error) {
    if (!file)
        return rk_file_fail(name, "read", errno, error);
    struct rk_workload_source *source = rk_array_add(&workload->sources);
    struct stream stream = {.reader = {.workload = workload, .source = source}};
    if (options)
        stream.reader.options = *options;
    if (source) {
        *source = (struct rk_workload_source){.name = rk_workload_copy_text(workload, name), .format = "unknown"};
        read_blocks(&stream, file);
        finish(&stream);
    }
    if (file != stdin)
        fclose(file);
    if (!source)
        return rk_out_of_memory(error);
    return !stream.reader.failed || rk_fail_as(error, &stream.reader.error);
}

bool rk_workload_read(struct rk_workload *workload, const char *path, const struct rk_workload_options *options,
                      rocke_error *error) {
    if (strcmp(path, "-") == 0)
        return read_file(workload, "standard input", stdin, options, error);
    return read_file(workload, path, fopen(path, "rbe"), options, error);
}

bool rk_workload_read_text(struct rk_workload *workload, const char *name, const char *text,
                           const struct rk_workload_options *options, rocke_error *error) {
    return read_file(workload, name, fmemopen((char *)text, strlen(text), "r"), options, error);
}
