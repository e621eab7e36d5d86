/* Writes and reads problems and configurations. */
#include "core/record.h"

#include <string.h>

static int append(const char *bytes, size_t length, void *text) {
    rk_text_append(text, bytes, length);
    return 0;
}

void rk_json_write(const json_t *value, size_t flags, struct rk_text *text) {
    if (json_dump_callback(value, append, text, flags | JSON_ENCODE_ANY) != 0)
        text->failed = true;
}

json_t *rk_field_to_json(const struct rk_field *field, int64_t value) {
    char buffer[RK_FIELD_TEXT];
    return field->kind == RK_INTEGER ? json_integer(value) : json_string(rk_field_format(field, value, buffer));
}

bool rk_field_from_json(const struct rk_field *field, const json_t *json, int64_t *value, rocke_error *error) {
    if (json_is_string(json))
        return rk_field_parse(field, json_string_value(json), value, error);
    if (field->kind != RK_INTEGER || !(json_is_integer(json) || json_is_boolean(json)))
        return rk_fail(error, ROCKE_BAD_INPUT, "%s must be %s", field->name,
                       field->kind == RK_INTEGER ? "a whole number" : "a string");
    *value = json_is_true(json) ? 1 : json_integer_value(json);
    return rk_field_check(field, *value, error);
}

struct rk_problem rk_problem_without_defaults(const struct rk_problem *problem) {
    struct rk_problem brief = *problem;
    for (int index = problem->family->field_count - 1; index >= 0; index--) {
        if (!brief.value[index] || (problem->family->fields[index].flags & (RK_IN_SHAPE | RK_SHOWN)))
            continue;
        struct rk_problem trial = brief;
        trial.value[index] = 0;
        if (problem->family->complete(&trial, NULL) && memcmp(&trial, problem, sizeof trial) == 0)
            brief.value[index] = 0;
    }
    return brief;
}

static bool is_written(const struct rk_problem *brief, int index) {
    unsigned flags = brief->family->fields[index].flags;
    return !(flags & RK_DERIVED) && (brief->value[index] || (flags & (RK_IN_SHAPE | RK_SHOWN)));
}

bool rk_problem_to_json(const struct rk_problem *problem, json_t *object) {
    struct rk_problem brief = rk_problem_without_defaults(problem);
    for (int index = 0; index < problem->family->field_count; index++) {
        const struct rk_field *field = &problem->family->fields[index];
        if (is_written(&brief, index) &&
            json_object_set_new(object, field->name, rk_field_to_json(field, brief.value[index])) != 0)
            return false;
    }
    return true;
}

bool rk_problem_from_json(const struct rk_family *family, const json_t *object, struct rk_problem *problem,
                          rocke_error *error) {
    *problem = (struct rk_problem){.family = family};
    for (int index = 0; index < family->field_count; index++) {
        const struct rk_field *field = &family->fields[index];
        const json_t *json = field->flags & RK_DERIVED ? NULL : json_object_get(object, field->name);
        if (!json && (field->flags & RK_IN_SHAPE))
            return rk_fail(error, ROCKE_BAD_INPUT, "%s is missing", field->name);
        if (json && !rk_field_from_json(field, json, &problem->value[index], error))
            return false;
    }
    return rk_problem_complete(problem, error);
}

static bool is_split(const struct rk_field *parameter) {
    return strcmp(parameter->name, "split_k") == 0;
}

static bool shows_parameter(const struct rk_config *config, int index) {
    return config->value[index] || !(config->kernel->parameters[index].flags & RK_QUIET);
}

bool rk_config_to_json(const struct rk_config *config, json_t *object) {
    const struct rk_kernel *kernel = config->kernel;
    json_t *params = json_pack("{ss}", "kernel", kernel->name);
    if (json_object_set_new(object, "params", params) != 0)
        return false;
    for (int index = 0; index < kernel->parameter_count; index++) {
        const struct rk_field *parameter = &kernel->parameters[index];
        if (!is_split(parameter) && shows_parameter(config, index) &&
            json_object_set_new(params, parameter->name, rk_field_to_json(parameter, config->value[index])) != 0)
            return false;
    }
    return json_object_set_new(object, "split_k", json_integer(rk_config_split(config))) == 0;
}

const json_t *rk_stored_parameter(const json_t *object, const struct rk_field *parameter) {
    return json_object_get(is_split(parameter) ? object : json_object_get(object, "params"), parameter->name);
}

bool rk_config_from_json(const struct rk_family *family, const json_t *object, struct rk_config *config,
                         rocke_error *error) {
    const json_t *params = json_object_get(object, "params");
    const char *name = json_string_value(json_object_get(params, "kernel"));
    if (!name)
        return rk_fail(error, ROCKE_BAD_INPUT, "params must be an object that names its kernel");
    const struct rk_kernel *kernel = rk_family_kernel(family, name);
    if (!kernel)
        return rk_fail(error, ROCKE_REJECTED, "%s has no kernel '%.64s'", family->name, name);
    *config = (struct rk_config){.kernel = kernel};
    size_t keys = 1;
    for (int index = 0; index < kernel->parameter_count; index++) {
        const struct rk_field *parameter = &kernel->parameters[index];
        const json_t *json = rk_stored_parameter(object, parameter);
        int64_t value;
        if (!json && (parameter->flags & RK_ADDED))
            continue;
        if (!json)
            return rk_fail(error, ROCKE_REJECTED, "parameter %s is missing", parameter->name);
        if (!rk_field_from_json(parameter, json, &value, error)) {
            /* A number or a name may have been valid when it was stored. */
            if (error && (json_is_integer(json) || json_is_string(json)))
                error->status = ROCKE_REJECTED;
            return false;
        }
        config->value[index] = (int32_t)value;
        keys += !is_split(parameter);
    }
    return json_object_size(params) == keys ||
           rk_fail(error, ROCKE_REJECTED, "params holds a parameter that kernel %s does not have", kernel->name);
}

void rk_problem_format(const struct rk_problem *problem, struct rk_text *text) {
    struct rk_problem brief = rk_problem_without_defaults(problem);
    for (int index = 0; index < problem->family->field_count; index++) {
        const struct rk_field *field = &problem->family->fields[index];
        char buffer[RK_FIELD_TEXT];
        const char *value = rk_field_format(field, brief.value[index], buffer);
        if (field->flags & RK_IN_SHAPE)
            rk_text_printf(text, "%s%s", index ? "x" : "", value);
        else if ((field->flags & RK_SHOWN) && field->kind == RK_CHOICE)
            rk_text_printf(text, " %s", value);
        else if (is_written(&brief, index))
            rk_text_printf(text, " %s=%s", field->name, value);
    }
}

void rk_config_format(const struct rk_config *config, struct rk_text *text) {
    rk_text_printf(text, "%s", config->kernel->name);
    for (int index = 0; index < config->kernel->parameter_count; index++) {
        const struct rk_field *parameter = &config->kernel->parameters[index];
        char buffer[RK_FIELD_TEXT];
        if (shows_parameter(config, index))
            rk_text_printf(text, " %s=%s", parameter->name, rk_field_format(parameter, config->value[index], buffer));
    }
}
