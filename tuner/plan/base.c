/* Expands a family's list of base kernels for one target. */
#include "tuner/plan/base.h"

#include "core/base/embedded.h"
#include "core/base/files.h"
#include "core/base/spelling.h"
#include "core/record.h"
#include "tuner/space/space.h"

#include <string.h>

struct listing {
    const struct rk_family *family;
    const struct rk_target *target;
    struct rk_space *space;
    rk_rows *rows;

    json_t *group;
    const struct rk_kernel *kernel; /* The group's. */
    size_t earlier_rows;            /* Those of the groups before it. */
};

struct rk_row *rk_base_find(const rk_rows *rows, const struct rk_row *wanted) {
    for (struct rk_row *row = rows->items; row < rows->items + rows->count; row++)
        if (memcmp(&row->config, &wanted->config, sizeof row->config) == 0 &&
            rk_problem_compare(&row->problem, &wanted->problem) == 0)
            return row;
    return NULL;
}

bool rk_base_is_unfinished(const rk_rows *held, const rk_rows *wanted) {
    for (const struct rk_row *row = held->items; row < held->items + held->count; row++)
        if (!rk_base_find(wanted, row))
            return false;
    return held->count < wanted->count;
}

/* False if the fields of the two objects make no problem that the target runs. */
static bool make_problem(const struct listing *listing, json_t *class, json_t *sizes, struct rk_problem *problem) {
    json_t *fields = json_copy(class);
    bool made = json_object_update(fields, sizes) == 0 &&
                rk_problem_from_json(listing->family, fields, problem, NULL) &&
                rk_space_applies(listing->space, problem, listing->target->arch, NULL);
    json_decref(fields);
    return made;
}

static bool serves(const struct rk_row *row, const struct rk_problem *problem) {
    return rk_code_class(problem, &row->config) == rk_code_class(&row->problem, &row->config);
}

/* A class belongs to the first group that serves it, and gets each configuration once. */
static bool is_needless(const struct listing *listing, const struct rk_row *wanted) {
    for (size_t index = 0; index < listing->rows->count; index++) {
        const struct rk_row *row = &listing->rows->items[index];
        if ((index < listing->earlier_rows || memcmp(&row->config, &wanted->config, sizeof row->config) == 0) &&
            serves(row, &wanted->problem))
            return true;
    }
    return false;
}

static bool read_parameters(json_t *object, struct rk_config *config, uint32_t *fixed, rocke_error *error) {
    const struct rk_kernel *kernel = config->kernel;
    const char *name;
    json_t *json;
    json_object_foreach(object, name, json) {
        int64_t value;
        if (strcmp(name, "for") == 0)
            continue;
        int index = rk_field_look_up(kernel->parameters, kernel->parameter_count, name, "parameter", error);
        if (index < 0 || !rk_field_from_json(&kernel->parameters[index], json, &value, error))
            return false;
        config->value[index] = (int32_t)value;
        *fixed |= UINT32_C(1) << index;
    }
    return true;
}

static bool add_config(const struct listing *listing, json_t *class, json_t *entry, rocke_error *error) {
    json_t *check = json_object_get(listing->group, "check"), *sizes = json_object_get(entry, "for");
    struct rk_row row = {.config.kernel = listing->kernel, .check = RK_CHECK_PENDING};
    struct rk_problem model;
    uint32_t fixed = 0;
    if (!read_parameters(json_object_get(listing->group, "params"), &row.config, &fixed, error) ||
        !read_parameters(entry, &row.config, &fixed, error))
        return false;
    if (!make_problem(listing, class, check ? check : sizes, &row.problem) ||
        !make_problem(listing, class, sizes ? sizes : check, &model))
        return true;
    row.config = rk_space_fill_defaults(listing->space, &model, listing->target, row.config, fixed);
    return is_needless(listing, &row) ||
           !rk_space_admits(listing->space, &row.problem, listing->target, &row.config, NULL) ||
           rk_array_append(listing->rows, error, row);
}

/* Takes each combination of the values that `lists` has from `field` on; `class` holds those of the earlier fields. */
static bool add_classes(const struct listing *listing, json_t *lists, void *field, json_t *class, rocke_error *error) {
    size_t index;
    json_t *item, *items = field ? json_object_iter_value(field) : json_object_get(listing->group, "configs");
    json_array_foreach(items, index, item) {
        if (field && json_object_set(class, json_object_iter_key(field), item) != 0)
            return rk_out_of_memory(error);
        if (!(field ? add_classes(listing, lists, json_object_iter_next(lists, field), class, error)
                    : add_config(listing, class, item, error)))
            return false;
    }
    return true;
}

static bool add_group(struct listing *listing, json_t *group, const struct rk_kernel *only, rocke_error *error) {
    static const char *const keys[] = {"kernel", "classes", "check", "params", "configs", NULL};
    json_t *lists = json_object_get(group, "classes");
    listing->group = group;
    listing->kernel = rk_family_kernel(listing->family, rk_json_text(group, "kernel", ""));
    listing->earlier_rows = listing->rows->count;
    if (!listing->kernel)
        return rk_fail(error, ROCKE_BAD_INPUT, "kernel must be one of the family's");
    json_t *class = json_object();
    bool added =
        rk_spelling_check_keys(group, keys, error) &&
        ((only && only != listing->kernel) || add_classes(listing, lists, json_object_iter(lists), class, error));
    json_decref(class);
    return added;
}

bool rk_base_list(const struct rk_family *family, const struct rk_target *target, const struct rk_kernel *only,
                  rk_rows *rows, rocke_error *error) {
    char path[RK_NAME_BYTES];
    snprintf(path, sizeof path, "spaces/%.100s/base.json", family->name);
    const char *text = family->definition ? NULL : rk_embedded(path);
    if (!text)
        return true;
    json_error_t syntax;
    json_t *root = json_loads(text, JSON_REJECT_DUPLICATES, &syntax), *groups = json_object_get(root, "groups");
    struct listing listing = {family, target, .rows = rows};
    bool fine = (root || rk_fail(error, ROCKE_BAD_INPUT, "line %d: %s", syntax.line, syntax.text)) &&
                (listing.space = rk_space_open(family, error));
    for (size_t index = 0; fine && index < json_array_size(groups); index++)
        fine = add_group(&listing, json_array_get(groups, index), only, error) ||
               rk_fail_in(error, "group %zu", index + 1);
    rk_space_close(listing.space);
    json_decref(root);
    return fine || rk_fail_in(error, "%s", path);
}
