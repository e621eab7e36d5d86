/* Problems as JSON: a document, or JSON Lines such as librocke's miss log. */
#include "core/base/numbers.h"
#include "tuner/workload/reader.h"

#include <string.h>

enum { NUMBER_TEXT = 32 };

/* A raw entry, and the texts of those values that are no strings. */
struct raw_object {
    struct rk_raw_entry raw;
    char numbers[RK_MAX_PAIRS][NUMBER_TEXT];
    struct rk_text marks;
};

static const char *text_of(const json_t *value, char number[NUMBER_TEXT]) {
    if (json_is_string(value) || json_is_null(value))
        return json_string_value(value);
    if (json_is_array(value) || json_is_object(value))
        return json_is_array(value) ? "[...]" : "{...}";
    if (json_is_boolean(value))
        return json_is_true(value) ? "true" : "false";
    snprintf(number, NUMBER_TEXT, "%.17g", json_number_value(value));
    return number;
}

/* False if the object is no problem, unless it `must` be one. */
static bool read_object(struct rk_reader *reader, const char *format, const json_t *object, bool must) {
    struct raw_object built;
    built.raw = (struct rk_raw_entry){.is_handwritten = true};
    built.marks = (struct rk_text){0};
    if (json_is_string(object))
        rk_raw_set(&built.raw, "shape", json_string_value(object));
    const char *key;
    const json_t *value, *mark;
    json_object_foreach((json_t *)object, key, value) {
        if (built.raw.count == RK_MAX_PAIRS) {
            if (must)
                rk_reader_fail(reader, "an entry has more than the limit of %d members", RK_MAX_PAIRS);
            break;
        }
        rk_raw_set(&built.raw, key, text_of(value, built.numbers[built.raw.count]));
    }
    for (size_t index = 0; (mark = json_array_get(json_object_get(object, "marks"), index)); index++)
        rk_text_printf(&built.marks, " %s", json_is_string(mark) ? json_string_value(mark) : "");
    if (json_is_array(json_object_get(object, "marks")))
        rk_raw_set(&built.raw, "marks", built.marks.length ? built.marks.data : " ");
    /* An application's own records may well have a "shape". */
    bool is_problem = must || (rk_raw_family(reader, &built.raw) &&
                               (rk_raw_get(&built.raw, "family") || !json_is_array(json_object_get(object, "shape"))));
    if (is_problem)
        rk_reader_submit(reader, format, &built.raw);
    rk_text_free(&built.marks);
    return is_problem;
}

static void read_list(struct rk_reader *reader, const json_t *list) {
    for (size_t index = 0; index < json_array_size(list) && !reader->failed; index++) {
        const json_t *item = json_array_get(list, index);
        if (!json_is_object(item) && !json_is_string(item))
            rk_reader_fail(reader, "an entry must be an object, or a shape such as \"16x4096x4096\"");
        read_object(reader, "JSON", item, true);
        if (reader->failed)
            rk_error_set(&reader->error, reader->error.status, "%s (entry %zu)", reader->error.message, index + 1);
    }
}

static bool read_value(struct rk_reader *reader, const char *format, const json_t *value) {
    static const char *const lists[] = {"problems", "shapes", "rows", "entries"};
    const json_t *list = value;
    for (int index = 0; index < RK_COUNT(lists) && !json_is_array(list); index++)
        list = json_object_get(value, lists[index]);
    if (!json_is_array(list))
        return read_object(reader, format, value, false);
    read_list(reader, list);
    return true;
}

bool rk_read_json_line(struct rk_reader *reader, char *line) {
    const char *start = line + strspn(line, " \t");
    if (*start != '{')
        return false;
    size_t length = strlen(start);
    while (strchr(", \t", start[length - 1]))
        length--;
    json_t *object = json_loadb(start, length, JSON_REJECT_DUPLICATES, NULL);
    bool known = object ? read_value(reader, "JSON Lines", object) : strstr(start, "\"family\"") != NULL;
    /* A process that was killed leaves a partial line in its miss log. */
    if (known && !object)
        rk_reader_skip_unreadable(reader, "JSON Lines", NULL, "the line is cut off or is not valid JSON");
    json_decref(object);
    return known;
}

bool rk_opens_json_document(const char *line) {
    if (*line != '[' && *line != '{')
        return false;
    char next = line[1 + strspn(line + 1, " \t")];
    if (*line == '[')
        return !next || strchr("{\"]", next);
    json_t *whole = next == '"' ? json_loads(line, JSON_DISABLE_EOF_CHECK, NULL) : NULL;
    json_decref(whole);
    return !next || (next == '"' && !whole);
}

/* Python writes Infinity and NaN, which JSON lacks. They become [], which parses but is refused as a number. */
static void blank_non_numbers(char *text) {
    static const char *const words[] = {"-Infinity", "Infinity", "NaN"};
    bool quoted = false;
    for (char *at = text; *at; at += 1 + (at[0] == '\\' && at[1])) {
        quoted ^= *at == '"';
        for (int index = 0; !quoted && index < RK_COUNT(words); index++)
            if (*at == *words[index] && rk_starts_with(at, words[index])) {
                memset(at, ' ', strlen(words[index]));
                at[0] = '[';
                at[1] = ']';
            }
    }
}

void rk_read_json_document(struct rk_reader *reader, char *text) {
    blank_non_numbers(text);
    json_error_t failure;
    json_t *document = json_loads(text, JSON_REJECT_DUPLICATES, &failure);
    if (!document) {
        reader->line = failure.line;
        rk_reader_fail(reader, "not valid JSON at column %d: %s", failure.column, failure.text);
    } else if (!read_value(reader, "JSON", document)) {
        rk_read_model(reader, document);
    }
    json_decref(document);
}
