/* Splits an object at its commas. Any text that this does not understand goes to Jansson whole. */
#include "library/tables/members.h"

#include "core/base/hash.h"
#include "library/tables/outline.h"

enum { MAX_CACHED = 1 << 14, MAX_KEY = 48, EXACT_DIGITS = 15 };

/* Up to the first comma outside brackets and strings. */
static size_t value_length(const char *text, size_t most) {
    size_t at = 0;
    for (int depth = 0; at < most && (text[at] != ',' || depth); at++) {
        if (text[at] == '"')
            at = rk_skip_string(text, most, at);
        else
            depth += (text[at] == '{' || text[at] == '[') - (text[at] == '}' || text[at] == ']');
    }
    return at < most ? at : most;
}

/* Parses "DIGITS.DIGITS", and gives NULL for anything else. Measured times differ in every row, and through Jansson
 * would take 35 ms more. Both sides of the division are exact, so the result is the same as strtod's. */
static json_t *parse_decimal(const char *text, size_t length) {
    if (length < 3 || length > EXACT_DIGITS + 1 || (text[0] == '0' && text[1] != '.'))
        return NULL;
    int64_t digits = 0, scale = 0;
    for (size_t at = 0; at < length; at++) {
        if (text[at] >= '0' && text[at] <= '9') {
            digits = 10 * digits + text[at] - '0';
            scale *= 10;
        } else if (text[at] == '.' && at && !scale) {
            scale = 1;
        } else {
            return NULL;
        }
    }
    return scale > 1 ? json_real((double)digits / (double)scale) : NULL;
}

/* Returns a new reference, or NULL. */
static json_t *parse_cached(struct rk_value_cache *cache, const char *text, size_t length) {
    uint64_t hash = rk_hash(text, length, 0);
    int64_t place = rk_map_get(&cache->index, hash), count = (int64_t)json_array_size(cache->values);
    if (place >= 0)
        return json_incref(json_array_get(cache->values, (size_t)place));
    json_t *value = json_loadb(text, length, JSON_REJECT_DUPLICATES | JSON_DECODE_ANY, NULL);
    cache->values = cache->values ? cache->values : json_array();
    if (count < MAX_CACHED && json_array_append(cache->values, value) == 0)
        (void)rk_map_set(&cache->index, hash, count);
    return value;
}

static const char *skip_spaces(const char *at) {
    while (*at == ' ' || *at == '\n')
        at++;
    return at;
}

/* Adds the member that starts at `at`, and returns its end; NULL unless its key is short, plain ASCII and its value is
 * valid. `end` points to the object's closing brace. */
static const char *add_member(struct rk_value_cache *cache, json_t *object, const char *at, const char *end) {
    char key[MAX_KEY] = "";
    at = skip_spaces(at);
    if (*at++ != '"')
        return NULL;
    for (char *to = key; *at >= '0' && *at <= 'z' && *at != '\\' && to < key + MAX_KEY - 1;)
        *to++ = *at++;
    if (at[0] != '"' || at[1] != ':')
        return NULL;
    at = skip_spaces(at + 2);
    size_t length = value_length(at, (size_t)(end - at));
    json_t *value = parse_decimal(at, length);
    value = value ? value : parse_cached(cache, at, length);
    return json_object_set_new_nocheck(object, key, value) == 0 ? at + length : NULL;
}

json_t *rk_members_parse(struct rk_value_cache *cache, const char *text, size_t length, json_error_t *syntax) {
    json_t *object = length > 2 && text[0] == '{' && text[length - 1] == '}' ? json_object() : NULL;
    const char *at = object ? text : NULL, *end = text + length - 1;
    size_t count = 0;
    for (; at && at < end; count++)
        at = add_member(cache, object, at + 1, end);
    if (at && json_object_size(object) == count) /* A repeated key leaves fewer. */
        return object;
    json_decref(object);
    return json_loadb(text, length, JSON_REJECT_DUPLICATES, syntax);
}

void rk_value_cache_free(struct rk_value_cache *cache) {
    json_decref(cache->values);
    rk_map_free(&cache->index);
}
