/* Reads a definition. What only the tuner needs of it, such as policy and defaults, is read by tuner/space/. */
#include "core/base/hash.h"
#include "core/base/numbers.h"
#include "core/base/spelling.h"
#include "core/record.h"
#include "kernels/custom/definition.h"
#include "kernels/registry.h"
#include "kernels/tokens.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

static const struct custom_type types[] = {{"int32", "int", 4, false, INT32_MIN, INT32_MAX},
                                           {"uint32", "unsigned", 4, false, 0, UINT32_MAX},
                                           {"int64", "long long", 8, false, -INT64_MAX, INT64_MAX},
                                           {"fp32", "float", 4, true, -INT64_MAX, INT64_MAX},
                                           {"fp64", "double", 8, true, -INT64_MAX, INT64_MAX}};

static bool read_choice(const json_t *object, const char *key, const char *const *choices, int64_t *value,
                        rocke_error *error) {
    return rk_field_parse(&(struct rk_field){key, RK_CHOICE, 0, 0, 0, choices}, rk_json_text(object, key, ""), value,
                          error);
}

/* `forbidden` has the bits of `needs` that the expression must not have. */
static bool read_expression(struct custom_family *custom, const json_t *json, const char *place, uint32_t forbidden,
                            struct rk_expression *expression, rocke_error *error) {
    if (!rk_expression_compile(&custom->scope, json, NULL, expression, error))
        return rk_fail_in(error, "%s", place);
    return !(expression->needs & forbidden) ||
           rk_fail(error, ROCKE_BAD_INPUT, "%s: may not use a parameter, since it must be the same for all candidates",
                   place);
}

static bool read_buffer(struct custom_family *custom, const json_t *json, struct custom_argument *argument,
                        rocke_error *error) {
    static const char *const keys[] = {"name", "role", "type", "size", NULL}, *const roles[] = {"in", "out", "in-out",
                                                                                                NULL};
    static const char *const dtypes[] = {"bf16", "fp16", "fp32", "fp64", "int8", "int32", "dtype", NULL};
    int64_t role, dtype;
    if (!rk_spelling_check_keys(json, keys, error) || !read_choice(json, "role", roles, &role, error) ||
        !read_choice(json, "type", dtypes, &dtype, error))
        return false;
    argument->role = RK_IN + role;
    argument->dtype = rk_dtype_find(dtypes[dtype]);
    if (!argument->dtype && rk_field_find(custom->fields, custom->family.field_count, "dtype") < 0)
        return rk_fail(error, ROCKE_BAD_INPUT, "type is \"dtype\", so \"options\" must list the dtypes");
    if ((argument->index = custom->family.buffer_count++) == RK_MAX_BUFFERS)
        return rk_fail(error, ROCKE_BAD_INPUT, "a kernel may take %d buffers at most", RK_MAX_BUFFERS);
    return read_expression(custom, json_object_get(json, "size"), "size", RK_NEEDS_PARAMETERS, &argument->expression,
                           error);
}

static bool read_number(struct custom_family *custom, const json_t *json, struct custom_argument *argument,
                        rocke_error *error) {
    static const char *const keys[] = {"name", "type", "value", "sample", "role", "size", NULL};
    const char *names[RK_COUNT(types) + 1] = {0};
    for (int index = 0; index < RK_COUNT(types); index++)
        names[index] = types[index].name;
    const json_t *value = json_object_get(json, "value"), *sample = json_object_get(json, "sample");
    int64_t type;
    if (!rk_spelling_check_keys(json, keys, error))
        return false;
    if (!value == !sample)
        return rk_fail(error, ROCKE_BAD_INPUT,
                       "needs \"role\" and \"size\" for a buffer, or else either \"value\" or \"sample\"");
    if (!read_choice(json, "type", names, &type, error))
        return false;
    argument->type = &types[type];
    argument->kind = value ? CUSTOM_VALUE : CUSTOM_SCALAR;
    if (json_is_real(value))
        return rk_fail(error, ROCKE_BAD_INPUT, "value: expressions are whole numbers; give a fraction as \"sample\"");
    if (value)
        return read_expression(custom, value, "value", RK_NEEDS_PARAMETERS, &argument->expression, error);
    argument->sample = json_number_value(sample);
    if (!json_is_number(sample) || !argument->type->is_real)
        return rk_fail(error, ROCKE_BAD_INPUT,
                       "\"sample\" is a number, for the types fp32 and fp64; others take \"value\"");
    return (argument->index = custom->family.scalar_count++) < RK_MAX_SCALARS ||
           rk_fail(error, ROCKE_BAD_INPUT, "%d arguments at most may have a \"sample\"", RK_MAX_SCALARS);
}

static bool read_arguments(struct custom_family *custom, rocke_error *error) {
    const json_t *list = json_object_get(custom->json, "arguments");
    if (!json_is_array(list) || json_array_size(list) > RK_MAX_ARGUMENTS)
        return rk_fail(error, ROCKE_BAD_INPUT, "arguments: must list the kernel's arguments in order, %d at most",
                       RK_MAX_ARGUMENTS);
    bool writes = false;
    for (size_t index = 0; index < json_array_size(list); index++) {
        const json_t *json = json_array_get(list, index);
        struct custom_argument *argument = &custom->arguments[custom->argument_count++];
        argument->name = rk_json_text(json, "name", "");
        bool is_buffer = json_object_get(json, "role") || json_object_get(json, "size");
        if (!(is_buffer ? read_buffer : read_number)(custom, json, argument, error) ||
            !(rk_name_check(argument->name, error) || rk_fail_in(error, "name")))
            return rk_fail_in(error, "arguments[%zu]", index);
        argument->bytes = argument->type ? argument->type->bytes : (int)sizeof(void *);
        argument->offset = (int)rk_round_up(custom->argument_bytes, argument->bytes);
        custom->argument_bytes = argument->offset + argument->bytes;
        writes |= argument->role == RK_OUT || argument->role == RK_IN_OUT;
    }
    return writes ||
           rk_fail(error, ROCKE_BAD_INPUT, "arguments: none has the role out or in-out, so nothing could be checked");
}

static bool read_extents(struct custom_family *custom, const json_t *object, const char *key, uint32_t forbidden,
                         struct rk_expression extents[3], rocke_error *error) {
    const json_t *json = json_object_get(object, key);
    if (!json_is_array(json))
        return !json || read_expression(custom, json, key, forbidden, extents, error);
    if (json_array_size(json) > 3)
        return rk_fail(error, ROCKE_BAD_INPUT, "%s: has x, y and z at most", key);
    for (size_t axis = 0; axis < json_array_size(json); axis++) {
        char place[RK_NAME_TEXT];
        snprintf(place, sizeof place, "%s[%zu]", key, axis);
        if (!read_expression(custom, json_array_get(json, axis), place, forbidden, &extents[axis], error))
            return false;
    }
    return true;
}

static bool read_kernel(struct custom_family *custom, const json_t *json, struct custom_kernel *part,
                        rocke_error *error) {
    const char *function = rk_json_text(json, "kernel", "");
    const json_t *source = json_object_get(json, "source"), *shared = json_object_get(json, "shared_bytes");
    uint32_t forbidden = part == &custom->reference ? RK_NEEDS_PARAMETERS : 0;
    if (!rk_name_check(function, error))
        return rk_fail_in(error, "kernel: must name the function");
    part->kernel.name = part->kernel.functions[0] = function;
    part->kernel.functions[1] = CUSTOM_CPU_ENTRY;
    return (custom_read_source(custom, source ? source : json_object_get(custom->json, "source"), part, error) ||
            rk_fail_in(error, "source")) &&
           read_extents(custom, json, "grid", forbidden, part->grid, error) &&
           read_extents(custom, json, "block", forbidden, part->block, error) &&
           (!shared || read_expression(custom, shared, "shared_bytes", forbidden, &part->shared_bytes, error));
}

static bool read_reference(struct custom_family *custom, rocke_error *error) {
    static const char *const keys[] = {"kernel", "source", "grid", "block", "shared_bytes", NULL};
    const json_t *json = json_object_get(custom->json, "reference");
    if (!json)
        return rk_fail(error, ROCKE_BAD_INPUT,
                       "is missing; name a plain kernel to check against, as in {\"kernel\": \"simple\"}");
    return rk_spelling_check_keys(json, keys, error) && read_kernel(custom, json, &custom->reference, error);
}

static bool read_tolerance(struct custom_family *custom, rocke_error *error) {
    static const char *const keys[] = {"absolute", "relative", NULL};
    json_t *json = json_object_get(custom->json, "tolerance");
    custom->has_tolerance = json != NULL;
    if (json && !rk_spelling_check_keys(json, keys, error))
        return false;
    return !json ||
           (json_unpack(json, "{s?F s?F}", "absolute", &custom->absolute, "relative", &custom->relative) == 0 &&
            custom->absolute >= 0 && custom->relative >= 0 && custom->relative < 1) ||
           rk_fail(error, ROCKE_BAD_INPUT, "absolute and relative are numbers from 0, and relative is below 1");
}

static bool read_header(struct custom_family *custom, rocke_error *error) {
    static const char *const keys[] = {"format",      "family",    "kernel",    "source",  "files",      "shape",
                                       "shapes",      "options",   "arguments", "grid",    "block",      "shared_bytes",
                                       "reference",   "tolerance", "flops",     "applies", "parameters", "derived",
                                       "constraints", "policy",    "default",   "marks",   NULL};
    json_int_t format = json_integer_value(json_object_get(custom->json, "format"));
    if (format > 1)
        return rk_fail(error, ROCKE_UNAVAILABLE, "format %lld needs a newer release", format);
    if (!rk_spelling_check_keys(custom->json, keys, error))
        return false;
    if (format != 1)
        return rk_fail(error, ROCKE_BAD_INPUT, "add \"format\": 1");
    const char *name = custom->family.name = rk_json_text(custom->json, "family", "");
    if (!rk_name_check(name, error))
        return rk_fail_in(error, "family: must name the tables");
    for (int index = 0; rk_families[index]; index++)
        if (strcasecmp(rk_families[index]->name, name) == 0)
            return rk_fail(error, ROCKE_BAD_INPUT, "family: %s is built in; choose another name", name);
    return true;
}

/* The ABI is a hash of all that a stored time or verdict depends on, besides the kernel's source. */
static bool set_abi(struct custom_family *custom, rocke_error *error) {
    static const char *const keys[] = {"shape", "arguments",    "derived",   "grid",
                                       "block", "shared_bytes", "reference", "tolerance"};
    uint64_t hash = 0;
    for (int index = 0; index < RK_COUNT(keys); index++) {
        const json_t *json = json_object_get(custom->json, keys[index]);
        char *text = json_dumps(json ? json : json_null(), JSON_COMPACT | JSON_ENCODE_ANY | JSON_SORT_KEYS);
        if (!text)
            return rk_out_of_memory(error);
        hash = rk_hash_string(text, hash);
        free(text);
    }
    custom->tuned.kernel.contract = hash;
    for (int vendor = 0; vendor < CUSTOM_VENDORS; vendor++) {
        const struct rk_text *text = &custom->reference.text[vendor];
        custom->tuned.kernel.contract = rk_hash_tokens(rk_text_string(text), custom->tuned.kernel.contract);
        hash = rk_hash(text->data, text->length, hash);
    }
    custom->tuned.kernel.abi = custom->reference.kernel.abi = (int)(hash % (INT32_MAX - 1)) + 1;
    /* After hashing, since the ABI in stored rows is that of the texts without this macro. */
    custom_mark_fp16(&custom->tuned);
    custom_mark_fp16(&custom->reference);
    return true;
}

bool custom_read(struct custom_family *custom, rocke_error *error) {
    const json_t *flops = json_object_get(custom->json, "flops");
    custom_connect(custom);
    return read_header(custom, error) && custom_read_fields(custom, error) &&
           rk_scope_make(&custom->scope, &custom->family, &custom->tuned.kernel,
                         json_object_get(custom->json, "derived"), error) &&
           rk_rules_read(&custom->scope, custom->json, RK_CONSTRAINT, &custom->rules, error) &&
           read_arguments(custom, error) && read_kernel(custom, custom->json, &custom->tuned, error) &&
           (read_reference(custom, error) || rk_fail_in(error, "reference")) &&
           (read_tolerance(custom, error) || rk_fail_in(error, "tolerance")) &&
           (!flops || read_expression(custom, flops, "flops", RK_NEEDS_PARAMETERS, &custom->flops, error)) &&
           set_abi(custom, error);
}

static void free_kernel(struct custom_kernel *part) {
    for (int axis = 0; axis < 3; axis++) {
        rk_expression_free(&part->grid[axis]);
        rk_expression_free(&part->block[axis]);
    }
    rk_expression_free(&part->shared_bytes);
    for (int vendor = 0; vendor < CUSTOM_VENDORS; vendor++)
        rk_text_free(&part->text[vendor]);
}

void custom_free(struct custom_family *custom) {
    if (!custom)
        return;
    free_kernel(&custom->tuned);
    free_kernel(&custom->reference);
    for (int index = 0; index < custom->argument_count; index++)
        rk_expression_free(&custom->arguments[index].expression);
    for (size_t index = 0; index < custom->choice_lists.count; index++)
        free(custom->choice_lists.items[index]);
    rk_rules_free(&custom->rules);
    free(custom->choice_lists.items);
    rk_expression_free(&custom->flops);
    rk_scope_free(&custom->scope);
    json_decref(custom->json);
    free(custom->origin);
    free(custom);
}
