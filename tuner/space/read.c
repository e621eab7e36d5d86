/* Reads spaces from JSON. */
#include "core/base/embedded.h"
#include "core/base/spelling.h"
#include "core/record.h"
#include "tuner/space/rules.h"
#include "tuner/text/marks.h"

#include <stdlib.h>
#include <string.h>

static int find_parameter(const struct rk_kernel *kernel, const char *name, rocke_error *error) {
    return rk_field_look_up(kernel->parameters, kernel->parameter_count, name, "parameter", error);
}

static bool read_axis(const struct rk_kernel *kernel, int parameter, const json_t *list, struct rk_axis *axis,
                      rocke_error *error) {
    size_t count = json_array_size(list);
    axis->parameter = parameter;
    if (count < 1 || count > RK_MAX_VALUES)
        return rk_fail(error, ROCKE_BAD_INPUT, "must be a list of 1 to %d values, as in [16, 32]", RK_MAX_VALUES);
    if (!(axis->values = calloc(count, sizeof *axis->values)))
        return rk_out_of_memory(error);
    for (; (size_t)axis->count < count; axis->count++) {
        int64_t value;
        if (!rk_field_from_json(&kernel->parameters[axis->parameter], json_array_get(list, axis->count), &value, error))
            return false;
        for (int earlier = 0; earlier < axis->count; earlier++)
            if (axis->values[earlier] == value)
                return rk_fail(error, ROCKE_BAD_INPUT, "value %d repeats value %d; remove one", axis->count + 1,
                               earlier + 1);
        axis->values[axis->count] = (int32_t)value;
    }
    return true;
}

static bool read_axes(struct rk_kernel_space *space, rocke_error *error) {
    const struct rk_kernel *kernel = space->kernel;
    json_t *parameters = json_object_get(space->json, "parameters"), *list;
    for (int index = 0; index < kernel->parameter_count; index++)
        if (!json_object_get(parameters, kernel->parameters[index].name))
            return rk_fail(error, ROCKE_BAD_INPUT, "parameters: %s is missing", kernel->parameters[index].name);
    const char *name;
    struct rk_axis *axis = space->axes;
    json_object_foreach(parameters, name, list) {
        int parameter = find_parameter(kernel, name, error);
        if (parameter < 0 || !read_axis(kernel, parameter, list, axis++, error))
            return rk_fail_in(error, "parameters.%.64s", name);
    }
    return true;
}

static bool read_defaults(struct rk_kernel_space *space, rocke_error *error) {
    json_t *section = json_object_get(space->json, "default"), *json;
    if (section && !json_is_object(section))
        return rk_fail(error, ROCKE_BAD_INPUT, "default: must be an object of parameters and their values");
    const char *name;
    json_object_foreach(section, name, json) {
        struct rk_default entry = {.parameter = find_parameter(space->kernel, name, error)};
        if (entry.parameter < 0 ||
            !rk_expression_compile(&space->scope, json, &space->kernel->parameters[entry.parameter], &entry.value,
                                   error))
            return rk_fail_in(error, "default.%.64s", name);
        space->defaults[space->default_count++] = entry;
    }
    uint32_t later = 0;
    for (int index = space->default_count - 1; index >= 0; index--) {
        later |= UINT32_C(1) << space->defaults[index].parameter;
        if (space->defaults[index].value.needs & later)
            return rk_fail(error, ROCKE_BAD_INPUT, "default.%s: it may use only the defaults above it",
                           space->kernel->parameters[space->defaults[index].parameter].name);
    }
    return true;
}

static bool check_marks(const json_t *marks, rocke_error *error) {
    bool words = !marks || json_is_array(marks);
    for (size_t index = 0; words && index < json_array_size(marks); index++) {
        const char *mark = json_string_value(json_array_get(marks, index));
        words = mark;
        if (mark && !rk_mark_check(mark, error))
            return rk_fail_in(error, "marks");
    }
    return words || rk_fail(error, ROCKE_BAD_INPUT, "marks: must be a list of words, as in [\"skip-gfx90a\"]");
}

static bool load_embedded(struct rk_kernel_space *space, rocke_error *error) {
    static const char *const keys[] = {"format",      "kernel", "applies", "parameters", "derived",
                                       "constraints", "policy", "default", "marks",      NULL};
    const char *text = rk_embedded(space->kernel->space);
    json_error_t failure;
    if (!(space->json = json_loads(text ? text : "", JSON_REJECT_DUPLICATES, &failure)))
        return rk_fail(error, ROCKE_BAD_INPUT, "line %d, column %d: %s", failure.line, failure.column, failure.text);
    return rk_spelling_check_keys(space->json, keys, error);
}

static bool read_kernel(const struct rk_family *family, struct rk_kernel_space *space, rocke_error *error) {
    if (family->definition && !(space->json = json_deep_copy(family->definition)))
        return rk_out_of_memory(error);
    return (space->json || load_embedded(space, error)) && read_axes(space, error) &&
           rk_scope_make(&space->scope, family, space->kernel, json_object_get(space->json, "derived"), error) &&
           rk_rules_read(&space->scope, space->json, RK_POLICY, &space->rules, error) && read_defaults(space, error) &&
           check_marks(json_object_get(space->json, "marks"), error);
}

struct rk_space *rk_space_open(const struct rk_family *family, rocke_error *error) {
    size_t count = 0;
    while (family->kernels[count])
        count++;
    struct rk_space *space = rk_allocate(sizeof *space + count * sizeof *space->kernels, error);
    if (!space)
        return NULL;
    space->family = family;
    for (size_t index = 0; index < count; index++) {
        struct rk_kernel_space *part = &space->kernels[space->count++];
        part->kernel = family->kernels[index];
        if (!read_kernel(family, part, error)) {
            rk_error_prefix(error, "%s", part->kernel->space);
            rk_space_close(space);
            return NULL;
        }
    }
    return space;
}

void rk_space_close(struct rk_space *space) {
    for (int index = 0; space && index < space->count; index++) {
        struct rk_kernel_space *part = &space->kernels[index];
        for (int axis = 0; axis < RK_MAX_PARAMETERS; axis++)
            free(part->axes[axis].values);
        rk_rules_free(&part->rules);
        while (part->default_count)
            rk_expression_free(&part->defaults[--part->default_count].value);
        rk_scope_free(&part->scope);
        json_decref(part->json);
    }
    free(space);
}
