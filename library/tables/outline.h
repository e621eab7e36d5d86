/* Parses a table's header, and only finds its rows, so that they can be parsed one at a time. Jansson cannot stream:
 * its tree of 100,000 rows takes 490 MB, where reading them this way takes 130 MB, text and result included. */
#pragma once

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

/* Parses the text with the objects in the root's arrays left empty. `spans` gets where those objects are, in order and
 * unchecked; the caller frees it either way. More than `most` of them are refused. */
json_t *rk_outline_parse(const char *text, size_t length, size_t most, rk_spans *spans, rocke_error *error);
