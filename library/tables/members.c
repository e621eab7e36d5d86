/* Cuts an object at its commas. Jansson checks every piece but for plain decimals. */
#include "library/tables/members.h"

#include "core/base/hash.h"
#include "library/tables/outline.h"

#include <stdlib.h>
#include <string.h>

enum { MOST_KNOWN = 1 << 14, EXACT_DIGITS = 15 };

/* Up to the first comma outside brackets and strings. */
static size_t member_length(const char *text, size_t most) {
    size_t at = 0;
    for (int depth = 0; at < most && (text[at] != ',' || depth); at++) {
        if (text[at] == '"')
            at = rk_skip_string(text, most, at);
        else
            depth += (text[at] == '{' || text[at] == '[') - (text[at] == '}' || text[at] == ']');
    }
    return at < most ? at : most;
}

/* For a member that is known to be well formed. */
static size_t find_value(const char *text, size_t length) {
    size_t at = rk_skip_string(text, length, strcspn(text, "\"")) + 1;
    return at + strspn(text + at, ": \t\r\n");
}

/* Measurements differ in every row, and would take half of the time. With so few digits, both numbers of the division
 * are exact, so it gives what strtod does. NULL for all but "DIGITS.DIGITS". */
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

/* A new reference to an object of that member alone; NULL if the text is not exactly one member. */
static json_t *parse_member(struct rk_members *members, const char *text, size_t length) {
    uint64_t hash = rk_hash(text, length, 0);
    int64_t index = rk_map_get(&members->places, hash), count = (int64_t)json_array_size(members->known);
    if (index >= 0)
        return json_incref(json_array_get(members->known, (size_t)index));
    struct rk_text *scratch = &members->scratch;
    scratch->length = 0;
    rk_text_append(scratch, "{", 1);
    rk_text_append(scratch, text, length);
    rk_text_append(scratch, "}", 1);
    json_t *member = scratch->failed ? NULL : json_loadb(scratch->data, scratch->length, JSON_REJECT_DUPLICATES, NULL);
    if (json_object_size(member) != 1) {
        json_decref(member);
        return NULL;
    }
    members->known = members->known ? members->known : json_array();
    if (count < MOST_KNOWN && json_array_append(members->known, member) == 0)
        (void)rk_map_set(&members->places, hash, count);
    return member;
}

static void keep_first(struct rk_members *members, size_t count) {
    while (members->last.count > count)
        json_object_del(members->object, members->last.items[--members->last.count].key);
}

/* Makes the text the object's member at `index`. Another key than the last text had there ends that text's members. */
static bool set_member(struct rk_members *members, size_t index, const char *text, size_t length) {
    struct rk_member *last = index < members->last.count ? &members->last.items[index] : NULL;
    bool same_key = last && length > last->value_at && memcmp(text, last->text, last->value_at) == 0;
    json_t *value = same_key ? parse_decimal(text + last->value_at, length - last->value_at) : NULL;
    json_t *member = value ? NULL : parse_member(members, text, length);
    if (!value && !member)
        return false;
    value = value ? value : json_incref(json_object_iter_value(json_object_iter(member)));
    const char *key = same_key ? last->key : json_object_iter_key(json_object_iter(member));
    if (!same_key)
        keep_first(members, index);
    bool set = json_object_set_new_nocheck(members->object, key, value) == 0 &&
               (same_key || (json_object_size(members->object) > index && (last = rk_array_add(&members->last))));
    if (set && same_key)
        *last = (struct rk_member){text, key, length, last->value_at};
    else if (set)
        *last = (struct rk_member){text, json_object_iter_key(json_object_iter_at(members->object, key)), length,
                                   find_value(text, length)};
    json_decref(member);
    return set;
}

/* `text` is what stands between the braces. */
static bool update(struct rk_members *members, const char *text, size_t length) {
    if (!members->last.count) {
        json_decref(members->object);
        members->object = json_object();
    }
    size_t index = 0;
    for (size_t at = 0, taken; at <= length; at += taken + 1, index++) {
        const struct rk_member *last = index < members->last.count ? &members->last.items[index] : NULL;
        size_t rest = length - at;
        bool same = last && (last->length == rest || (last->length < rest && text[at + last->length] == ',')) &&
                    memcmp(text + at, last->text, last->length) == 0;
        taken = same ? last->length : member_length(text + at, rest);
        if (!same && !set_member(members, index, text + at, taken))
            return false;
    }
    keep_first(members, index);
    return true;
}

const json_t *rk_members_parse(struct rk_members *members, const char *text, size_t length, json_error_t *syntax) {
    if (length > 2 && text[0] == '{' && text[length - 1] == '}' && update(members, text + 1, length - 2))
        return members->object;
    /* Only the whole text tells where a fault is. */
    members->last.count = 0;
    json_decref(members->object);
    return members->object = json_loadb(text, length, JSON_REJECT_DUPLICATES, syntax);
}

void rk_members_free(struct rk_members *members) {
    json_decref(members->object);
    free(members->last.items);
    json_decref(members->known);
    rk_map_free(&members->places);
    rk_text_free(&members->scratch);
    *members = (struct rk_members){0};
}
