/* Turns a definition's shape, options and parameters into fields. */
#include "core/record.h"
#include "kernels/custom/definition.h"

#include <stdlib.h>
#include <string.h>
#include <strings.h>

#define MAX_SIZE (INT64_C(1) << 44)

enum { MAX_CHOICES = 64 };

/* A problem's fields stand beside these keys in workloads, tables and reports. Parameters stand only beside "kernel".
 */
static const char *const reserved[] = {
    "kernel", "family", "params",   "split_k", "calls", "marks",      "class",   "time_us",         "source", "shape",
    "abi",    "object", "compiler", "spread",  "error", "default_us", "peer_us", "workspace_bytes", NULL};

static bool check_name(const struct custom_family *custom, const char *name, bool is_parameter, rocke_error *error) {
    name = name ? name : "";
    if (!rk_name_check(name, error))
        return false;
    bool taken = is_parameter ? rk_same_word(name, "kernel") : rk_is_listed(name, reserved);
    /* Macros are in upper case, so letter case tells no two names apart. */
    for (int index = 0; index < custom->family.field_count; index++)
        taken |= strcasecmp(name, custom->fields[index].name) == 0;
    for (int index = 0; index < custom->tuned.kernel.parameter_count; index++)
        taken |= strcasecmp(name, custom->parameters[index].name) == 0;
    return !taken || rk_fail(error, ROCKE_BAD_INPUT, "the name '%s' is taken; choose another", name);
}

static bool read_choices(struct custom_family *custom, const json_t *list, struct rk_field *field, rocke_error *error) {
    size_t count = json_array_size(list);
    if (count > MAX_CHOICES)
        return rk_fail(error, ROCKE_BAD_INPUT, "may list %d names at most", MAX_CHOICES);
    const char ***choices = rk_array_add(&custom->choice_lists);
    if (!choices || !(*choices = calloc(count + 1, sizeof **choices)))
        return rk_out_of_memory(error);
    field->kind = RK_CHOICE;
    field->choices = *choices;
    for (size_t index = 0; index < count; index++) {
        const char *name = json_string_value(json_array_get(list, index));
        if (!name)
            return rk_fail(error, ROCKE_BAD_INPUT, "must list only numbers or only names");
        if (!rk_name_check(name, error))
            return false;
        if (rk_field_parse(field, name, &(int64_t){0}, NULL))
            return rk_fail(error, ROCKE_BAD_INPUT, "lists '%s' twice", name);
        (*choices)[index] = name;
    }
    return true;
}

/* The list's first value tells the kind. Any integer is in range, so that old rows still open when the list changes. */
static bool read_list(struct custom_family *custom, const char *name, const json_t *list, struct rk_field *field,
                      rocke_error *error) {
    *field = (struct rk_field){name, RK_INTEGER, RK_COMPILED, -INT32_MAX, INT32_MAX, NULL};
    const char *first = json_string_value(json_array_get(list, 0));
    if (!json_array_size(list))
        return rk_fail(error, ROCKE_BAD_INPUT, "must be a list of values, as in [16, 32]");
    if (first && strcmp(name, "dtype") == 0) {
        field->kind = RK_CHOICE;
        field->choices = rk_dtype_names;
    } else if (first &&
               rk_field_parse(&(struct rk_field){.name = name, .kind = RK_SHAPE}, first, &(int64_t){0}, NULL)) {
        field->kind = RK_SHAPE;
    } else if (first && !read_choices(custom, list, field, error)) {
        return false;
    }
    for (size_t index = 0; index < json_array_size(list); index++)
        if (!rk_field_from_json(field, json_array_get(list, index), &(int64_t){0}, error))
            return false;
    return true;
}

static bool read_shape(struct custom_family *custom, rocke_error *error) {
    enum { MAX_SIZES = 8 };
    const json_t *names = json_object_get(custom->json, "shape");
    if (json_array_size(names) < 1 || json_array_size(names) > MAX_SIZES)
        return rk_fail(error, ROCKE_BAD_INPUT, "must name 1 to %d sizes, as in [\"rows\", \"columns\"]", MAX_SIZES);
    for (size_t index = 0; index < json_array_size(names); index++) {
        const char *name = json_string_value(json_array_get(names, index));
        if (!check_name(custom, name, false, error))
            return false;
        custom->fields[custom->family.field_count++] =
            (struct rk_field){name, RK_INTEGER, RK_IN_SHAPE, 1, MAX_SIZE, NULL};
    }
    return true;
}

static bool read_option(struct custom_family *custom, const char *name, const json_t *list, rocke_error *error) {
    int index = custom->family.field_count;
    struct rk_field *field = &custom->fields[index];
    if (index == RK_MAX_FIELDS)
        return rk_fail(error, ROCKE_BAD_INPUT, "a problem may have %d sizes and options at most", RK_MAX_FIELDS);
    if (!check_name(custom, name, false, error) || !read_list(custom, name, list, field, error))
        return false;
    if (strcmp(name, "dtype") == 0 && field->kind != RK_CHOICE)
        return rk_fail(error, ROCKE_BAD_INPUT, "must list types, as in [\"fp32\", \"fp16\"]");
    /* Zero asks for the default, which is the first value. */
    for (size_t place = 0; place < json_array_size(list); place++) {
        int64_t value = 0;
        rk_field_from_json(field, json_array_get(list, place), &value, NULL);
        if (!value && (place || field->choices == rk_dtype_names))
            return rk_fail(error, ROCKE_BAD_INPUT, "0 may only be the first value, and \"default\" is no type");
    }
    field->flags |= RK_SHOWN; /* So that stored rows keep their meaning when the default changes. */
    custom->allowed[custom->family.field_count++] = list;
    return true;
}

static bool read_parameter(struct custom_family *custom, const char *name, const json_t *list, rocke_error *error) {
    int index = custom->tuned.kernel.parameter_count;
    struct rk_field *field = &custom->parameters[index];
    if (index == RK_MAX_PARAMETERS)
        return rk_fail(error, ROCKE_BAD_INPUT, "a kernel may have %d parameters at most", RK_MAX_PARAMETERS);
    if (!check_name(custom, name, true, error) || !read_list(custom, name, list, field, error))
        return false;
    if (strcmp(name, "split_k") == 0 && field->kind != RK_INTEGER)
        return rk_fail(error, ROCKE_BAD_INPUT, "must list numbers");
    int64_t value = 0;
    if (!rk_field_from_json(field, json_object_get(json_object_get(custom->json, "default"), name), &value, NULL))
        rk_field_from_json(field, json_array_get(list, 0), &value, NULL);
    custom->reference_values[custom->tuned.kernel.parameter_count++] = (int32_t)value;
    return true;
}

bool custom_read_fields(struct custom_family *custom, rocke_error *error) {
    custom->family.fields = custom->fields;
    custom->tuned.kernel.parameters = custom->parameters;
    if (!read_shape(custom, error))
        return rk_fail_in(error, "shape");
    json_t *options = json_object_get(custom->json, "options"), *list;
    json_t *parameters = json_object_get(custom->json, "parameters");
    if ((options && !json_is_object(options)) || !json_is_object(parameters))
        return rk_fail(error, ROCKE_BAD_INPUT, "%s: must give each name its values, as in {\"tile\": [1, 2, 4]}",
                       json_is_object(parameters) ? "options" : "parameters");
    const char *name;
    json_object_foreach(options, name, list) {
        if (!read_option(custom, name, list, error))
            return rk_fail_in(error, "options.%.64s", name);
    }
    json_object_foreach(parameters, name, list) {
        if (!read_parameter(custom, name, list, error))
            return rk_fail_in(error, "parameters.%.64s", name);
    }
    return true;
}
