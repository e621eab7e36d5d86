/* Parses a series of small JSON objects that are much alike, as a table's rows are. It changes only those members of
 * one object that differ from the last text's, and Jansson sees the text of each distinct member only once. */
#ifndef RK_MEMBERS_H
#define RK_MEMBERS_H

#include "core/base/array.h"
#include "core/base/map.h"
#include "core/base/text.h"

#include <jansson.h>

struct rk_member {
    const char *text, *key;
    size_t length, value_at; /* The value begins that far into the text. */
};

/* Empty when zeroed. For one thread. */
struct rk_members {
    json_t *object;
    RK_ARRAY(struct rk_member) last; /* Where the object's members came from; empty if that is unknown. */
    json_t *known;                   /* An array of objects with one member each. */
    struct rk_map places;            /* From the hash of a member's text to its index there. */
    struct rk_text scratch;
};

/* As json_loadb with JSON_REJECT_DUPLICATES, but the result is borrowed until the next call, and must not be changed.
 * All texts must last until rk_members_free. */
const json_t *rk_members_parse(struct rk_members *members, const char *text, size_t length, json_error_t *syntax);

void rk_members_free(struct rk_members *members);

#endif
