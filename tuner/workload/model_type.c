/* Evaluates a type of model, from spaces/model_types, on a config.json. docs/model-types.md has the format. */
#include "core/base/embedded.h"
#include "core/base/text.h"
#include "core/expression/expression.h"
#include "kernels/registry.h"
#include "tuner/workload/model.h"

#include <fnmatch.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#define FOLDER "spaces/model_types/"
enum { MAX_LAYERS = 4096, LAYER = 0, TP = 1 }; /* The last two are variables. */

json_t *rk_model_types_load(rocke_error *error) {
    json_t *types = json_object();
    for (const struct rk_embedded_file *file = rk_embedded_files; file->path; file++) {
        if (!rk_starts_with(file->path, FOLDER))
            continue;
        json_error_t failure = {0};
        json_t *some = json_loads(file->text, JSON_REJECT_DUPLICATES, &failure);
        bool merged = json_object_update_recursive(types, some) == 0;
        json_decref(some);
        if (!merged) {
            json_decref(types);
            rk_error_set(error, ROCKE_UNAVAILABLE, "%s:%d: cannot load: %s", file->path, failure.line, failure.text);
            return NULL;
        }
    }
    return types;
}

static bool inherit(const json_t *types, const char *name, json_t *type) {
    const json_t *own = json_object_get(json_object_get(types, "parts"), name), *parent;
    own = own ? own : json_object_get(json_object_get(types, "types"), name);
    for (size_t index = 0; (parent = json_array_get(json_object_get(own, "like"), index)); index++)
        if (!inherit(types, json_string_value(parent), type))
            return false;
    json_t *copy = json_deep_copy(own);
    bool merged = json_object_update_recursive(type, copy) == 0;
    json_decref(copy);
    return merged;
}

json_t *rk_model_type_find(const json_t *types, const char *name, rocke_error *error) {
    if (!json_object_get(json_object_get(types, "types"), name)) {
        rk_error_set(error, ROCKE_BAD_INPUT, "model_type '%.64s' is not known; " RK_RECORD_INSTEAD, name);
        return NULL;
    }
    json_t *type = json_object();
    if (inherit(types, name, type))
        return type;
    json_decref(type);
    rk_error_set(error, ROCKE_UNAVAILABLE, "the definition of model_type '%s' cannot be loaded", name);
    return NULL;
}

bool rk_model_type_unfuse(json_t *type, rocke_error *error) {
    json_t *layers = json_object(), *fused, *part;
    const char *name, *part_name;
    bool whole = true;
    json_object_foreach(json_object_get(type, "layers"), name, fused) {
        json_t *parts = json_object_get(fused, "unfused");
        whole &= json_is_object(parts) || json_object_set(layers, name, fused) == 0;
        json_object_foreach(parts, part_name, part)
            whole &= json_object_update_missing(part, fused) == 0 && json_object_del(part, "unfused") == 0 &&
                     json_object_set(layers, part_name, part) == 0;
    }
    return (json_object_set_new(type, "layers", layers) == 0 && whole) || rk_out_of_memory(error);
}

struct walk {
    const json_t *config;
    struct rk_scope scope;
    struct rk_values values;
    struct variable {
        enum section { KEYS, DERIVED, SPLIT, SECTIONS } section;
        const json_t *definition;
    } variables[RK_MAX_VARIABLES];
    RK_ARRAY(struct rk_expression) compiled;
    struct rk_map places; /* From an expression's address to its index in `compiled`. */
    rocke_error *error;
};

static bool evaluate(struct walk *walk, const json_t *json, const struct rk_field *field, int64_t *value) {
    uint64_t key = (uintptr_t)json;
    int64_t place = rk_map_get(&walk->places, key);
    if (place < 0) {
        place = (int64_t)walk->compiled.count;
        struct rk_expression *expression = rk_array_add(&walk->compiled);
        if (!expression || !rk_map_set(&walk->places, key, place))
            return rk_out_of_memory(walk->error);
        if (!rk_expression_compile(&walk->scope, json, field, expression, walk->error))
            return rk_fail_in(walk->error, "the type's expression '%s'",
                              json_is_string(json) ? json_string_value(json) : "");
    }
    *value = rk_expression_evaluate(&walk->compiled.items[place], &walk->values);
    return true;
}

/* A key with `values` takes only those, each of which may be a shell pattern. */
static bool convert(const char *key, const json_t *given, const json_t *values, int64_t *value, rocke_error *error) {
    double number = json_is_true(given) ? 1 : json_number_value(given);
    bool whole = !json_is_string(given) && !json_is_array(given) && !json_is_object(given) && number >= 0 &&
                 number <= RK_MAX_MODEL_SIZE && number == (double)(int64_t)number;
    *value = whole ? (int64_t)number : 0;
    if (!values)
        return whole || rk_fail(error, ROCKE_BAD_INPUT, "%s must be one whole number, without quotes, up to %d", key,
                                RK_MAX_MODEL_SIZE);
    char text[2 * RK_NAME_TEXT] = "";
    if (json_is_string(given))
        rk_copy_string(text, json_string_value(given));
    else
        json_dumpb(given, text, sizeof text - 1, JSON_ENCODE_ANY);
    const char *pattern;
    const json_t *meaning;
    json_object_foreach((json_t *)values, pattern, meaning) {
        *value = json_integer_value(meaning);
        if (fnmatch(pattern, text, 0) == 0)
            return true;
    }
    return rk_fail(error, ROCKE_BAD_INPUT, "this model's %s (%s) is not known for its type; " RK_RECORD_INSTEAD, key,
                   text);
}

static bool lists_number(const json_t *list, int64_t number) {
    for (size_t index = 0; index < json_array_size(list); index++)
        if (json_is_number(json_array_get(list, index)) &&
            json_number_value(json_array_get(list, index)) == (double)number)
            return true;
    return false;
}

/* The part of a key's value that its `form` asks for, which the caller releases; NULL if it has none. */
static json_t *part_of(const json_t *given, const char *form, size_t layer) {
    size_t length = json_array_size(given) + json_object_size(given) + json_string_length(given);
    if (strcmp(form, "length") == 0)
        return json_integer((json_int_t)length);
    if (strcmp(form, "layer_numbers") == 0)
        return json_is_array(given) && length <= MAX_LAYERS ? json_boolean(lists_number(given, (int64_t)layer)) : NULL;
    if (strcmp(form, "per_layer") == 0 && json_is_string(given))
        return layer < length ? json_stringn(json_string_value(given) + layer, 1) : NULL;
    return json_incref(*form ? json_array_get(given, strcmp(form, "first") == 0 ? 0 : layer) : (json_t *)given);
}

static bool read_key(struct walk *walk, const char *name, const json_t *definition, int64_t *value) {
    const char *key = rk_json_text(definition, "key", name), *form = rk_json_text(definition, "form", "");
    const json_t *given = json_object_get(walk->config, key), *usual = json_object_get(definition, "default");
    bool no_items = json_is_array(given) && !json_array_size(given) && *form && strcmp(form, "layer_numbers") != 0;
    if (!given || no_items || (usual && json_is_null(given)))
        return evaluate(walk, usual ? usual : definition, NULL, value);
    json_t *part = part_of(given, form, (size_t)walk->values.of[LAYER]);
    bool read =
        part ? convert(key, part, json_object_get(definition, "values"), value, walk->error)
             : rk_fail(walk->error, ROCKE_BAD_INPUT, "%s is no list of layers, or says nothing of layer %" PRId64, key,
                       walk->values.of[LAYER]);
    json_decref(part);
    return read;
}

static bool evaluate_variable(struct walk *walk, int index) {
    const struct variable *variable = &walk->variables[index];
    char *name = walk->scope.variables[index].name;
    int64_t *value = &walk->values.of[index], tp = walk->values.of[TP];
    if (variable->section == KEYS)
        return read_key(walk, name, variable->definition, value);
    if (!evaluate(walk, variable->definition, NULL, value))
        return false;
    if (variable->section != SPLIT || *value == RK_UNDEFINED)
        return true;
    if (*value % tp == 0) {
        *value /= tp;
        return true;
    }
    for (char *gap; (gap = strchr(name, '_'));)
        *gap = ' ';
    return rk_fail(walk->error, ROCKE_BAD_INPUT, "--tp %" PRId64 " does not divide the %s, %" PRId64, tp, name, *value);
}

/* Variables may use each other in any order: one that needs a later one stays undefined until the next pass. */
static bool evaluate_variables(struct walk *walk, int64_t layer) {
    walk->values.of[LAYER] = layer;
    for (int index = TP + 1; index < walk->scope.count; index++)
        walk->values.of[index] = RK_UNDEFINED;
    for (bool gained = true; gained;) {
        gained = false;
        for (int index = TP + 1; index < walk->scope.count; index++) {
            if (walk->values.of[index] != RK_UNDEFINED)
                continue;
            if (!evaluate_variable(walk, index))
                return false;
            gained |= walk->values.of[index] != RK_UNDEFINED;
        }
    }
    return true;
}

static bool declare_variables(struct walk *walk, const json_t *type) {
    static const char *const sections[SECTIONS] = {"keys", "derived", "split"};
    walk->scope = (struct rk_scope){.count = TP + 1, .variables = {[LAYER] = {.name = "layer"}, [TP] = {.name = "tp"}}};
    for (enum section section = KEYS; section < SECTIONS; section++) {
        const char *name;
        const json_t *definition;
        json_object_foreach(json_object_get(type, sections[section]), name, definition) {
            if (walk->scope.count == RK_MAX_VARIABLES)
                return rk_fail(walk->error, ROCKE_UNAVAILABLE, "a type may use %d names at most", RK_MAX_VARIABLES);
            walk->variables[walk->scope.count] = (struct variable){section, definition};
            snprintf(walk->scope.variables[walk->scope.count++].name, RK_NAME_TEXT, "%s", name);
        }
    }
    return true;
}

static bool refuse_size(struct walk *walk, const char *operation, const char *field, const json_t *expression) {
    return rk_fail(walk->error, ROCKE_BAD_INPUT, "a size is missing, 0 or too large: %s has no %s, which is %s",
                   operation, field, json_is_string(expression) ? json_string_value(expression) : "fixed");
}

static bool make_operation(struct walk *walk, const json_t *definition, struct rk_operation *operation) {
    const json_t *calls = json_object_get(definition, "calls"), *condition;
    if (calls && !evaluate(walk, calls, NULL, &operation->calls))
        return false;
    if (operation->calls <= 0)
        return operation->calls == 0 || refuse_size(walk, operation->name, "count", calls);
    const struct rk_family *family = rk_family_find(rk_json_text(definition, "family", "gemm"), walk->error);
    if (!family)
        return false;
    operation->problem = (struct rk_problem){.family = family, .value = {1}};
    for (int index = 0; index < family->field_count; index++) {
        const struct rk_field *field = &family->fields[index];
        const json_t *expression = json_object_get(definition, field->name);
        int64_t *value = &operation->problem.value[index];
        if (expression && !evaluate(walk, expression, field, value))
            return false;
        if (expression && (*value < field->minimum || *value > INT32_MAX))
            return refuse_size(walk, operation->name, field->name, expression);
    }
    const char *reason;
    json_object_foreach(json_object_get(definition, "unsupported"), reason, condition) {
        int64_t holds;
        if (!evaluate(walk, condition, NULL, &holds))
            return false;
        operation->unsupported = holds ? reason : operation->unsupported;
    }
    return true;
}

static bool visit_layers(struct walk *walk, const json_t *type, rk_operation_visitor *visit, void *context) {
    int64_t layers = 1;
    for (int64_t layer = 0; layer < layers; layer++) {
        if (!evaluate_variables(walk, layer) ||
            !evaluate(walk, json_object_get(json_object_get(type, "derived"), "layers"), NULL, &layers))
            return false;
        if (layers < 1 || layers > MAX_LAYERS)
            return rk_fail(walk->error, ROCKE_BAD_INPUT, "a model must have from 1 to %d layers", MAX_LAYERS);
        const char *name;
        const json_t *definition;
        json_object_foreach(json_object_get(type, "layers"), name, definition) {
            struct rk_operation operation = {name, definition, rk_json_text(definition, "module", NULL), .layer = layer,
                                             .calls = 1};
            if (!make_operation(walk, definition, &operation) ||
                (operation.calls && !visit(context, &operation, walk->error)))
                return false;
        }
    }
    return true;
}

bool rk_model_type_walk(const json_t *type, const json_t *config, int64_t tp, rk_operation_visitor *visit,
                        void *context, rocke_error *error) {
    struct walk walk = {.config = config, .values.of[TP] = tp, .error = error};
    bool done = declare_variables(&walk, type) && visit_layers(&walk, type, visit, context);
    for (size_t index = 0; index < walk.compiled.count; index++)
        rk_expression_free(&walk.compiled.items[index]);
    free(walk.compiled.items);
    rk_map_free(&walk.places);
    return done;
}
