/* Parses a JSON object whose bulk is lists of objects, leaving those for later. They can then be parsed one at a time,
 * where the whole tree would take ten times the text's memory. */
#ifndef RK_OUTLINE_H
#define RK_OUTLINE_H

#include "core/base/array.h"
#include "core/base/error.h"

#include <jansson.h>

/* A piece of the text, and the line that it starts on. */
struct rk_span {
    size_t start, length, line;
};

typedef RK_ARRAY(struct rk_span) rk_spans;

/* The index of the quote that ends the string that begins at `at`, or past the text. */
static inline size_t rk_skip_string(const char *text, size_t length, size_t at) {
    for (at++; at < length && text[at] != '"'; at++)
        if (text[at] == '\\')
            at++;
    return at;
}

/* Gives the value with every object in one of its own arrays empty. `spans` gets those objects, unchecked and in the
 * text's order, and the caller frees it either way. More than `most` of them are refused. */
json_t *rk_outline_parse(const char *text, size_t length, size_t most, rk_spans *spans, rocke_error *error);

#endif
