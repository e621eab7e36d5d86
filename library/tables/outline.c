/* Finds the objects by counting brackets. All checking of syntax is left to Jansson. */
#include "library/tables/outline.h"

#include "core/base/text.h"

/* How many brackets are open around an element of one of the root's arrays. */
enum { ELEMENT_DEPTH = 2 };

/* Copies the text without the insides of the objects, but for their line breaks, so that errors keep their lines. */
static bool cut(const char *text, size_t length, size_t most, rk_spans *spans, struct rk_text *outline,
                rocke_error *error) {
    struct rk_span *open = NULL;
    size_t copied = 0, line = 1;
    bool in_array = false;
    for (size_t at = 0, depth = 0; at < length; at++) {
        char byte = text[at];
        if (byte == '"') {
            at = rk_skip_string(text, length, at);
        } else if (byte == '\n') {
            line++;
        } else if (byte == '{' && depth == ELEMENT_DEPTH && in_array) {
            if (spans->count == most)
                return rk_fail(error, ROCKE_BAD_INPUT, "more than the limit of %zu rows", most);
            open = rk_array_add(spans);
            if (!open)
                return rk_out_of_memory(error);
            *open = (struct rk_span){at, 0, line};
            depth++;
        } else if (byte == '{' || byte == '[') {
            in_array = ++depth == ELEMENT_DEPTH ? byte == '[' : in_array;
        } else if ((byte == '}' || byte == ']') && depth > 0) {
            depth--;
            if (depth != ELEMENT_DEPTH || !open)
                continue;
            open->length = at + 1 - open->start;
            rk_text_append(outline, text + copied, open->start + 1 - copied);
            for (size_t passed = open->line; passed < line; passed++)
                rk_text_append(outline, "\n", 1);
            copied = at;
            open = NULL;
        }
    }
    rk_text_append(outline, text + copied, length - copied);
    return !outline->failed || rk_out_of_memory(error);
}

json_t *rk_outline_parse(const char *text, size_t length, size_t most, rk_spans *spans, rocke_error *error) {
    struct rk_text outline = {0};
    json_t *root = NULL;
    json_error_t syntax;
    if (cut(text, length, most, spans, &outline, error)) {
        root = json_loadb(outline.data, outline.length, JSON_REJECT_DUPLICATES, &syntax);
        if (!root)
            rk_error_set(error, ROCKE_BAD_INPUT, "line %d: %s", syntax.line, syntax.text);
    }
    rk_text_free(&outline);
    return root;
}
