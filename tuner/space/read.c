/* Reads spaces from JSON. */
#include "core/base/embedded.h"
#include "core/base/numbers.h"
#include "core/base/spelling.h"
#include "core/record.h"
#include "tuner/space/rules.h"
#include "tuner/targets.h"

#include <stdlib.h>
#include <string.h>

static int find_parameter(const struct rk_kernel *kernel, const char *name, rocke_error *error) {
    return rk_field_look_up(kernel->parameters, kernel->parameter_count, name, "parameter", error);
}

static bool read_axis(const struct rk_kernel *kernel, const char *name, const json_t *list, struct rk_axis *axis,
                      rocke_error *error) {
    size_t count = json_array_size(list);
    if ((axis->parameter = find_parameter(kernel, name, error)) < 0)
        return false;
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
        if (find_parameter(kernel, name, error) < 0 || !read_axis(kernel, name, list, axis++, error))
            return rk_fail_in(error, "parameters.%.64s", name);
    }
    return true;
}

static bool read_rule(struct rk_kernel_space *space, enum rk_rule_kind kind, const char *name, const json_t *json,
                      rocke_error *error) {
    if (space->rule_count == RK_MAX_RULES)
        return rk_fail(error, ROCKE_BAD_INPUT, "a space may have %d rules at most", RK_MAX_RULES);
    struct rk_rule *rule = &space->rules[space->rule_count];
    *rule = (struct rk_rule){.name = name, .kind = kind};
    if (!rk_expression_compile(&space->scope, json, NULL, &rule->test, error))
        return false;
    space->rule_count++;
    return kind != RK_APPLIES || !(rule->test.needs & RK_NEEDS_PARAMETERS) ||
           rk_fail(error, ROCKE_BAD_INPUT, "it uses a parameter; move it to \"constraints\"");
}

static bool read_rules(struct rk_kernel_space *space, rocke_error *error) {
    static const char *const sections[] = {
        [RK_APPLIES] = "applies", [RK_CONSTRAINT] = "constraints", [RK_POLICY] = "policy"};
    for (enum rk_rule_kind kind = RK_APPLIES; kind <= RK_POLICY; kind++) {
        json_t *section = json_object_get(space->json, sections[kind]), *json;
        if (section && !json_is_object(section))
            return rk_fail(error, ROCKE_BAD_INPUT, "%s: must name each rule, as in {\"fits\": \"a * b <= 1024\"}",
                           sections[kind]);
        const char *name;
        json_object_foreach(section, name, json) {
            if (!read_rule(space, kind, name, json, error))
                return rk_fail_in(error, "%s.%.64s", sections[kind], name);
        }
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
    static const char skip[] = "skip-";
    bool words = !marks || json_is_array(marks);
    for (size_t index = 0; words && index < json_array_size(marks); index++) {
        const char *mark = json_string_value(json_array_get(marks, index));
        words = mark;
        if (!mark || strncmp(mark, skip, strlen(skip)) != 0 || rk_arch_find(mark + strlen(skip)))
            continue;
        return rk_archs_refuse(mark + strlen(skip), error) || rk_fail_in(error, "marks");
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
           read_rules(space, error) && read_defaults(space, error) &&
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
        while (part->rule_count)
            rk_expression_free(&part->rules[--part->rule_count].test);
        while (part->default_count)
            rk_expression_free(&part->defaults[--part->default_count].value);
        rk_scope_free(&part->scope);
        json_decref(part->json);
    }
    free(space);
}
