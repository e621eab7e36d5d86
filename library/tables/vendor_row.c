/* Turns the vendor's part of a row into JSON and back. */
#include "library/tables/vendor_row.h"

#include "core/base/numbers.h"
#include "core/record.h"

#include <string.h>

enum member_type { TEXT, INT32, INT64, TIME, FLAG };

#define MEMBER(key, member, type) \
    {key, type, offsetof(struct rk_vendor_row, member), sizeof(((struct rk_vendor_row *)0)->member)}
#define OPTION(name) MEMBER(#name, solution.name, INT32)

/* In the order of writing. A member that is zero or empty is left out. */
static const struct member {
    const char *key;
    enum member_type type;
    size_t offset, bytes;
} members[] = {
    MEMBER("library", from.library, TEXT),
    MEMBER("build", from.build, TEXT),
    MEMBER("wins", wins, FLAG),
    OPTION(index),
    OPTION(split_k),
    OPTION(wgm),
    OPTION(tile),
    OPTION(stages),
    OPTION(reduction),
    OPTION(swizzle),
    OPTION(custom),
    OPTION(inner_shape),
    OPTION(cluster),
    MEMBER("name", name, TEXT),
    MEMBER("time_us", time_us, TIME),
    MEMBER("workspace_bytes", workspace_bytes, INT64),
    MEMBER("plain_index", plain_index, INT32),
    MEMBER("plain_us", plain_us, TIME),
    MEMBER("first_us", first_us, TIME),
};

/* JSON's null for a member that is left out. */
static json_t *member_to_json(const struct member *member, const void *at) {
    switch (member->type) {
    case TEXT:
        return *(const char *)at ? json_string(at) : json_null();
    case INT32:
        return *(const int32_t *)at ? json_integer(*(const int32_t *)at) : json_null();
    case INT64:
        return *(const int64_t *)at ? json_integer(*(const int64_t *)at) : json_null();
    case TIME:
        return *(const double *)at > 0 ? json_real(*(const double *)at) : json_null();
    default:
        return *(const bool *)at ? json_true() : json_null();
    }
}

json_t *rk_vendor_row_to_json(const struct rk_vendor_row *row) {
    json_t *object = json_object();
    for (const struct member *member = members; object && member < members + RK_COUNT(members); member++) {
        json_t *value = member_to_json(member, (const char *)row + member->offset);
        if (!json_is_null(value) && json_object_set_new(object, member->key, value) != 0) {
            json_decref(object);
            return NULL;
        }
    }
    return object;
}

static bool member_from_json(const struct member *member, const json_t *value, void *at, rocke_error *error) {
    bool is_wide = member->type == INT64;
    const struct rk_field field = {member->key, RK_INTEGER, 0, is_wide ? 0 : INT32_MIN, is_wide ? INT64_MAX : INT32_MAX,
                                   NULL};
    int64_t integer = 0;
    switch (member->type) {
    case TEXT:
        if (!json_is_string(value) || json_string_length(value) >= member->bytes)
            return rk_fail(error, ROCKE_BAD_INPUT, "%s must be text of fewer than %zu bytes", member->key,
                           member->bytes);
        memcpy(at, json_string_value(value), json_string_length(value));
        return true;
    case INT32:
        if (!rk_field_from_json(&field, value, &integer, error))
            return false;
        *(int32_t *)at = (int32_t)integer;
        return true;
    case INT64:
        return rk_field_from_json(&field, value, at, error);
    case TIME:
        *(double *)at = json_number_value(value);
        return (json_is_number(value) && *(double *)at >= 0 && *(double *)at <= 1e30) ||
               rk_fail(error, ROCKE_BAD_INPUT, "%s must be a number from 0 to 1e30", member->key);
    default:
        *(bool *)at = json_is_true(value);
        return json_is_boolean(value) || rk_fail(error, ROCKE_BAD_INPUT, "%s must be true or false", member->key);
    }
}

bool rk_vendor_row_from_json(const json_t *object, struct rk_vendor_row *row, rocke_error *error) {
    memset(row, 0, sizeof *row);
    if (!object)
        return true;
    for (const struct member *member = members; member < members + RK_COUNT(members); member++) {
        const json_t *value = json_object_get(object, member->key);
        if (value && !member_from_json(member, value, (char *)row + member->offset, error))
            return rk_fail_in(error, "vendor");
    }
    if (!*row->from.library || !*row->from.build)
        return rk_fail(error, ROCKE_BAD_INPUT, "vendor must be an object with a library and a build");
    return !row->wins || row->time_us > 0 || rk_fail(error, ROCKE_BAD_INPUT, "vendor: wins needs a time_us");
}

void rk_solution_format(const struct rk_solution *solution, struct rk_text *text) {
    rk_text_printf(text, "index=%d", solution->index);
    for (const struct member *member = members; member < members + RK_COUNT(members); member++) {
        size_t at = member->offset - offsetof(struct rk_vendor_row, solution);
        int32_t value = at > 0 && at < sizeof *solution ? *(const int32_t *)((const char *)solution + at) : 0;
        if (value)
            rk_text_printf(text, " %s=%d", member->key, value);
    }
}

void rk_hipblaslt_build(int version, const char *revision, struct rk_vendor_build *build) {
    rk_copy_string(build->library, "hipBLASLt");
    snprintf(build->build, sizeof build->build, "%d.%d.%d%s%.32s", version / 100000, version / 100 % 1000,
             version % 100, *revision ? "-" : "", revision);
}
