/* Keeps the users' families that this process has met. */
#include "kernels/custom/custom.h"

#include "core/base/files.h"
#include "core/base/forks.h"
#include "kernels/custom/definition.h"
#include "kernels/registry.h"

#include <stdlib.h>
#include <string.h>
#include <strings.h>

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct custom_family *latest;

static struct custom_family *find(const char *name) {
    struct custom_family *found = NULL;
    for (struct custom_family *custom = latest; name && custom; custom = custom->next)
        if (strcasecmp(custom->family.name, name) == 0 && (!found || (custom->opened && !found->opened)))
            found = custom;
    return found;
}

const struct rk_family *rk_custom_find(const char *name) {
    rk_hold_forks();
    pthread_mutex_lock(&lock);
    const struct custom_family *custom = find(name);
    pthread_mutex_unlock(&lock);
    rk_allow_forks();
    return custom ? &custom->family : NULL;
}

/* The order of keys matters, which json_equal ignores. */
static bool is_same(const json_t *a, const json_t *b) {
    if (!json_equal(a, b))
        return false;
    char *left = json_dumps(a, JSON_COMPACT), *right = json_dumps(b, JSON_COMPACT);
    bool same = left && right && strcmp(left, right) == 0;
    free(left);
    free(right);
    return same;
}

/* Takes the family with that definition out of the list, or makes it. */
static struct custom_family *take(const json_t *definition, const char *origin, rocke_error *error) {
    for (struct custom_family **link = &latest, *custom; (custom = *link); link = &custom->next) {
        if (is_same(custom->json, definition)) {
            *link = custom->next;
            return custom;
        }
    }
    struct custom_family *custom = calloc(1, sizeof *custom);
    if (!custom || !(custom->json = json_deep_copy(definition)) || !(custom->origin = strdup(origin)))
        (void)rk_out_of_memory(error);
    else if (custom_read(custom, error))
        return custom;
    rk_error_prefix(error, "%s", origin);
    custom_free(custom);
    return NULL;
}

/* `path` is NULL for a stored definition. */
static const struct rk_family *define(const json_t *definition, const char *path, rocke_error *error) {
    rk_hold_forks();
    pthread_mutex_lock(&lock);
    struct custom_family *custom = find(json_string_value(json_object_get(definition, "family")));
    if ((path || !custom || !custom->opened) &&
        (custom = take(definition ? definition : json_null(), path ? path : "definition", error))) {
        custom->opened = path != NULL;
        custom->next = latest;
        latest = custom;
    }
    pthread_mutex_unlock(&lock);
    rk_allow_forks();
    return custom ? &custom->family : NULL;
}

const struct rk_family *rk_family_define(const struct json_t *definition, rocke_error *error) {
    return define(definition, NULL, error);
}

static json_t *read_file(const char *path, rocke_error *error) {
    struct rk_text text = {0};
    json_t *json = NULL;
    if (rk_file_read(path, CUSTOM_FILE_LIMIT, &text, error)) {
        size_t start = (size_t)(rk_skip_byte_order_mark(text.data) - text.data);
        json_error_t failure;
        if (!(json = json_loadb(text.data + start, text.length - start, JSON_REJECT_DUPLICATES, &failure)))
            rk_error_set(error, ROCKE_BAD_INPUT, "%s:%d:%d: %s%s", path, failure.line, failure.column, failure.text,
                         json_error_code(&failure) == json_error_invalid_syntax
                             ? "; look for a missing or trailing comma, a comment or single quotes"
                             : "");
    }
    rk_text_free(&text);
    return json;
}

const struct rk_family *rk_family_open(const char *name_or_path, rocke_error *error) {
    if (!strpbrk(name_or_path, "./"))
        return rk_family_find(name_or_path, error);
    json_t *definition = read_file(name_or_path, error);
    bool gathered =
        definition && (custom_gather_files(definition, name_or_path, error) || rk_fail_in(error, "%s", name_or_path));
    const struct rk_family *family = gathered ? define(definition, name_or_path, error) : NULL;
    json_decref(definition);
    return family;
}
