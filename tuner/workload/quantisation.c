/* A model's quantization_config: which modules it covers, and with which types. spaces/quantisation.json has those. */
#include "core/base/embedded.h"
#include "core/base/numbers.h"
#include "core/base/text.h"
#include "tuner/workload/model.h"

#include <ctype.h>
#include <fnmatch.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

enum { MAX_NAME = 512, MAX_PATTERNS = 1024 };

/* Python's regular expressions, as far as POSIX's mean the same. They match from the start of a name. */
static bool compile_regex(const char *python, regex_t *regex) {
    struct rk_text posix = {0};
    rk_text_printf(&posix, "^(");
    bool same = !strchr(python, '{') && !strstr(python, "(?");
    for (const char *at = python; same && *at; at++) {
        int length = at[0] == '\\' && at[1] ? 2 : 1;
        bool digit = length == 2 && at[1] == 'd';
        same = length == 1 || digit || !isalnum((unsigned char)at[1]);
        rk_text_printf(&posix, "%.*s", digit ? 5 : length, digit ? "[0-9]" : at);
        at += length - 1;
    }
    rk_text_printf(&posix, ")");
    same = same && !posix.failed && regcomp(regex, posix.data, REG_EXTENDED | REG_NOSUB) == 0;
    rk_text_free(&posix);
    return same;
}

static const char *without_root(const json_t *roots, const char *name) {
    const json_t *root;
    for (size_t index = 0; (root = json_array_get(roots, index)); index++)
        if (rk_starts_with(name, json_string_value(root)))
            return name + json_string_length(root);
    return name;
}

/* Turns dots into slashes, so that with FNM_LEADING_DIR a pattern also matches a module's submodules. */
static char *as_path(char *name) {
    for (char *point = name; point && (point = strchr(point, '.'));)
        *point = '/';
    return name;
}

static bool add_module(struct rk_modules *modules, const json_t *roots, const char *text, const json_t *value,
                       rocke_error *error) {
    if (!text || strlen(text) >= MAX_NAME || modules->patterns.count == MAX_PATTERNS)
        return rk_fail(error, ROCKE_BAD_INPUT, "modules are named by strings below %d bytes, with %d patterns at most",
                       MAX_NAME, MAX_PATTERNS);
    char path[MAX_NAME];
    rk_copy_string(path, without_root(roots, text));
    bool is_regex = strncmp(text, "re:", 3) == 0;
    if (!is_regex && !strpbrk(text, "*?["))
        return json_object_set(modules->named, as_path(path), (json_t *)value) == 0 || rk_out_of_memory(error);
    struct rk_module_pattern *pattern = rk_array_add(&modules->patterns);
    if (!pattern ||
        !(is_regex ? (void *)(pattern->regex = malloc(sizeof(regex_t))) : (pattern->glob = strdup(as_path(path)))))
        return rk_out_of_memory(error);
    pattern->value = value;
    if (!is_regex || compile_regex(text + 3, pattern->regex))
        return true;
    free(pattern->regex);
    pattern->regex = NULL;
    return rk_fail(error, ROCKE_BAD_INPUT, "'%.100s' is no plain regular expression; list those modules by name", text);
}

/* From a list of names, which get `value`, or from an object of names and their own values. */
static bool add_modules(struct rk_modules *modules, const json_t *roots, const json_t *names, const json_t *value,
                        rocke_error *error) {
    for (size_t index = 0; index < json_array_size(names); index++)
        if (!add_module(modules, roots, json_string_value(json_array_get(names, index)), value, error))
            return false;
    const char *name;
    json_object_foreach((json_t *)names, name, value) {
        if (!add_module(modules, roots, name, value, error))
            return false;
    }
    return true;
}

static bool add_all_modules(struct rk_quantisation *quantisation, const json_t *config, rocke_error *error) {
    static const char *const lists[] = {"modules_to_not_convert", "ignored_layers", "ignore", "exclude",
                                        "exclude_modules"};
    const json_t *roots = json_object_get(quantisation->known, "roots"), *group;
    const json_t *listed = json_object_get(config, "quantized_layers"),
                 *groups = json_object_get(config, "config_groups");
    const json_t *global = json_object_get(config, "global_quant_config");
    /* ModelOpt may quantise part of an FP8 model a second time. The modules that it ignored then stay FP8. */
    bool twice = listed && strcmp(rk_json_text(config, "quant_method", ""), "fp8") == 0;
    for (int index = 0; index < (twice ? 2 : RK_COUNT(lists)); index++)
        if (!add_modules(&quantisation->ignored, roots, json_object_get(config, lists[index]), json_true(), error))
            return false;
    if (twice || (!listed && !json_object_size(groups)))
        quantisation->usual = global ? global : config;
    const char *name;
    json_object_foreach(listed ? NULL : (json_t *)groups, name, group) {
        const json_t *targets = json_object_get(group, "targets");
        quantisation->usual = targets ? quantisation->usual : group;
        if (!add_modules(&quantisation->schemes, roots, targets, group, error))
            return false;
    }
    quantisation->head = json_object_get(quantisation->schemes.named, "Linear");
    quantisation->usual = quantisation->head ? quantisation->head : quantisation->usual;
    return add_modules(&quantisation->schemes, roots, listed ? listed : json_object_get(config, "layer_quant_config"),
                       config, error);
}

bool rk_quantisation_open(struct rk_quantisation *quantisation, const json_t *config, rocke_error *error) {
    *quantisation = (struct rk_quantisation){.known = json_loads(rk_embedded("spaces/quantisation.json"), 0, NULL),
                                             .ignored.named = json_object(),
                                             .schemes.named = json_object()};
    if (!quantisation->known || !quantisation->ignored.named || !quantisation->schemes.named)
        return rk_out_of_memory(error);
    if (config && !json_is_object(config))
        return rk_fail(error, ROCKE_BAD_INPUT, "quantization_config must be an object");
    return !json_object_size(config) || add_all_modules(quantisation, config, error) ||
           rk_fail_in(error, "quantization_config");
}

static void free_modules(struct rk_modules *modules) {
    for (size_t index = 0; index < modules->patterns.count; index++) {
        struct rk_module_pattern *pattern = &modules->patterns.items[index];
        if (pattern->regex)
            regfree(pattern->regex);
        free(pattern->regex);
        free(pattern->glob);
    }
    free(modules->patterns.items);
    json_decref(modules->named);
}

void rk_quantisation_close(struct rk_quantisation *quantisation) {
    free_modules(&quantisation->ignored);
    free_modules(&quantisation->schemes);
    json_decref(quantisation->known);
}

static bool regex_matches(const regex_t *regex, const json_t *roots, const char *name) {
    for (size_t index = 0; index < json_array_size(roots); index++) {
        char whole[2 * MAX_NAME];
        snprintf(whole, sizeof whole, "%s%s", json_string_value(json_array_get(roots, index)), name);
        if (regexec(regex, whole, 0, NULL, 0) == 0)
            return true;
    }
    return false;
}

/* A name or a shell pattern may stand for any run of a module's parts, as "self_attn" does. */
static const json_t *find_module(const struct rk_modules *modules, const json_t *roots, const char *name) {
    char path[MAX_NAME];
    rk_copy_string(path, name);
    const json_t *found = NULL;
    for (const char *part = as_path(path), *slash; !found && part;
         part = (slash = strchr(part, '/')) ? slash + 1 : NULL) {
        for (size_t length = strlen(part); !found && length; length--)
            if (!part[length] || part[length] == '/')
                found = json_object_getn(modules->named, part, length);
        for (size_t index = 0; !found && index < modules->patterns.count; index++) {
            const struct rk_module_pattern *pattern = &modules->patterns.items[index];
            if (pattern->glob ? fnmatch(pattern->glob, part, FNM_LEADING_DIR) == 0
                              : part == path && regex_matches(pattern->regex, roots, name))
                found = pattern->value;
        }
    }
    return found;
}

const json_t *rk_quantisation_find(const struct rk_quantisation *quantisation, const json_t *layer_paths,
                                   const struct rk_operation *operation) {
    const json_t *roots = json_object_get(quantisation->known, "roots"), *scheme = NULL;
    bool head = strcmp(operation->name, "lm_head") == 0;
    for (const char *module = operation->modules; module && *module; module += strspn(module, " ")) {
        int length = (int)strcspn(module, " ");
        for (size_t index = 0; index < json_array_size(layer_paths); index++) {
            char name[MAX_NAME];
            const char *path = json_string_value(json_array_get(layer_paths, index));
            int start = head ? 0 : snprintf(name, sizeof name, "%.100s.%" PRId64 ".", path, operation->layer);
            snprintf(name + start, sizeof name - (size_t)start, "%.*s", length, module);
            if (find_module(&quantisation->ignored, roots, name))
                return NULL;
            scheme = scheme ? scheme : find_module(&quantisation->schemes, roots, name);
        }
        module += length;
    }
    return scheme || !operation->modules ? scheme : head ? quantisation->head : quantisation->usual;
}

/* Whether `given` has every member of `wanted`. A null in `wanted` matches a missing member. */
static bool has_members(const json_t *given, const json_t *wanted) {
    if (!json_is_object(wanted))
        return json_equal(given ? given : json_null(), wanted);
    const char *key;
    const json_t *member;
    json_object_foreach((json_t *)wanted, key, member) {
        if (!has_members(json_object_get(given, key), member))
            return false;
    }
    return json_is_object(given);
}

bool rk_quantisation_types(const struct rk_quantisation *quantisation, const json_t *scheme,
                           struct rk_raw_entry *types) {
    const json_t *rules = json_object_get(quantisation->known, "rules"), *rule, *value;
    for (size_t index = 0; (rule = json_array_get(rules, index)); index++) {
        const char *name;
        json_object_foreach(has_members(scheme, json_object_get(rule, "when")) ? (json_t *)rule : NULL, name, value)
            rk_raw_set(types, name, json_string_value(value));
    }
    return rk_raw_get(types, "dtype") && rk_raw_get(types, "dtype_b") && rk_raw_get(types, "scale_a") &&
           rk_raw_get(types, "scale_b");
}

void rk_quantisation_describe(const json_t *scheme, struct rk_text *text) {
    const json_t *weights = json_object_get(scheme, "weights");
    weights = weights ? weights : json_object_get(scheme, "weight") ? json_object_get(scheme, "weight") : scheme;
    json_int_t bits = json_integer_value(json_object_get(weights, weights == scheme ? "bits" : "num_bits"));
    json_int_t group = json_integer_value(json_object_get(weights, "group_size"));
    const char *method = rk_json_text(scheme, "quant_method", rk_json_text(scheme, "quant_algo", "quantised"));
    if (bits)
        rk_text_printf(text, "%.32s%lld weights", rk_json_text(weights, "type", "int"), bits);
    else
        rk_text_printf(text, "%.32s weights", rk_json_text(weights, "dtype", method));
    if (group > 0)
        rk_text_printf(text, " in groups of %lld", group);
    if (json_is_true(json_object_get(weights, "zero_point")) || json_is_false(json_object_get(weights, "sym")) ||
        json_is_false(json_object_get(weights, "symmetric")))
        rk_text_printf(text, ", with zero points");
}
