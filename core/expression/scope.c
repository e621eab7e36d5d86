/* The variables of a kernel's expressions: parameters, problem fields, the device, arch facts and derived values. */
#include "core/base/spelling.h"
#include "core/base/text.h"
#include "core/expression/expression.h"
#include "core/expression/instruction.h"

#include <ctype.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { MAX_NAME = 32, DEVICE_VARIABLES = 3 };

static const char fact_prefix[] = "arch.", size_prefix[] = "host.";
static const struct rk_field device_fields[DEVICE_VARIABLES] = {
    {"units", RK_INTEGER, RK_COMPILED, 0, 0, NULL},
    {"arch.vendor", RK_CHOICE, RK_COMPILED, 0, 0, rk_vendor_names},
    {"arch.name", RK_CHOICE, RK_COMPILED, 0, 0, rk_arch_names}};

static int index_of(const struct rk_scope *scope, const char *name) {
    for (int index = 0; index < scope->count; index++)
        if (strcmp(scope->variables[index].name, name) == 0)
            return index;
    return -1;
}

static struct rk_variable *add(struct rk_scope *scope, const char *name, rocke_error *error) {
    if (index_of(scope, name) >= 0)
        rk_error_set(error, ROCKE_BAD_INPUT, "the name '%s' is taken; choose another", name);
    else if (scope->count == RK_MAX_VARIABLES)
        rk_error_set(error, ROCKE_BAD_INPUT, "a space may use %d names at most", RK_MAX_VARIABLES);
    else {
        struct rk_variable *variable = &scope->variables[scope->count++];
        *variable = (struct rk_variable){0};
        rk_copy_string(variable->name, name);
        return variable;
    }
    return NULL;
}

static bool add_fields(struct rk_scope *scope, const struct rk_field *fields, int count, rocke_error *error) {
    for (const struct rk_field *field = fields; field < fields + count; field++) {
        int index = scope->count;
        struct rk_variable *variable = add(scope, field->name, error);
        if (!variable)
            return false;
        variable->value.type = field->kind == RK_INTEGER ? NULL : field;
        if (index < scope->kernel->parameter_count)
            variable->value.needs = UINT32_C(1) << index;
        else if ((field->flags & (RK_COMPILED | RK_DERIVED | RK_IN_SHAPE)) != RK_COMPILED)
            variable->value.needs = RK_NEEDS_SIZES;
    }
    return true;
}

bool rk_name_check(const char *name, rocke_error *error) {
    bool fine = isalpha((unsigned char)*name) && strlen(name) <= MAX_NAME;
    for (const char *at = name; fine && *at; at++)
        fine = isalnum((unsigned char)*at) || *at == '_';
    return fine || rk_fail(error, ROCKE_BAD_INPUT,
                           "'%.64s' is no name: use a letter, then up to %d letters, digits or _", name, MAX_NAME - 1);
}

bool rk_scope_make(struct rk_scope *scope, const struct rk_family *family, const struct rk_kernel *kernel,
                   const json_t *derived, rocke_error *error) {
    (void)rk_arch_count(); /* Loads the choices of arch.name. */
    scope->family = family;
    scope->kernel = kernel;
    scope->count = 0;
    if (!add_fields(scope, kernel->parameters, kernel->parameter_count, error) ||
        !add_fields(scope, family->fields, family->field_count, error) ||
        !add_fields(scope, device_fields, DEVICE_VARIABLES, error))
        return false;
    if (derived && !json_is_object(derived))
        return rk_fail(error, ROCKE_BAD_INPUT, "derived: must be an object of names and expressions");
    const char *name;
    json_t *json;
    json_object_foreach((json_t *)derived, name, json) {
        struct rk_expression value = {0};
        bool compiled = rk_name_check(name, error) && rk_expression_compile(scope, json, NULL, &value, error);
        struct rk_variable *variable = compiled ? add(scope, name, error) : NULL;
        if (!variable) {
            rk_expression_free(&value);
            return rk_fail_in(error, "derived.%.64s", name);
        }
        variable->value = value;
    }
    return true;
}

void rk_scope_free(struct rk_scope *scope) {
    while (scope->count)
        rk_expression_free(&scope->variables[--scope->count].value);
}

/* An arch that lacks a fact has 0 for it, but one that no arch has is a typing error. */
static bool check_fact(const char *fact, rocke_error *error) {
    struct rk_spelling spelling = {.word = fact};
    rk_spelling_offer(&spelling, "name");
    rk_spelling_offer(&spelling, "vendor");
    for (int index = 0; index < rk_arch_count(); index++) {
        const char *name;
        json_t *value;
        json_object_foreach((json_t *)rk_arch_at(index)->facts, name, value) {
            if (!json_is_integer(value) && !json_is_boolean(value))
                continue;
            if (strcmp(name, fact) == 0)
                return true;
            rk_spelling_offer(&spelling, name);
        }
    }
    return rk_spelling_refuse(&spelling, "arch fact", error);
}

/* Kernels share tables of sizes, so a name that this kernel lacks is ignored. */
static uint32_t needs_of(const struct rk_scope *scope, const char *names) {
    uint32_t needs = 0;
    char name[RK_NAME_TEXT];
    for (int length; sscanf(names, "%47s%n", name, &length) == 1; names += length) {
        int index = index_of(scope, name);
        needs |= index < 0 ? 0 : scope->variables[index].value.needs;
    }
    return needs;
}

static bool add_size(struct rk_scope *scope, const char *name, rocke_error *error) {
    struct rk_spelling spelling = {.word = name + strlen(size_prefix)};
    const struct rk_size *sizes = scope->kernel->sizes;
    for (int index = 0; sizes && sizes[index].name; index++) {
        if (!sizes[index].needs)
            continue;
        rk_spelling_offer(&spelling, sizes[index].name);
        if (strcmp(sizes[index].name, spelling.word) != 0)
            continue;
        struct rk_variable *variable = add(scope, name, error);
        if (!variable || !(variable->value.code = malloc(sizeof *variable->value.code)))
            return variable && rk_out_of_memory(error);
        *variable->value.code = (struct rk_instruction){OP_HOST_SIZE, FROM_CONSTANT, index};
        variable->value.length = 1;
        variable->value.needs = needs_of(scope, sizes[index].needs);
        return true;
    }
    return rk_spelling_refuse(&spelling, "host size", error);
}

int rk_scope_find(struct rk_scope *scope, const char *name, rocke_error *error) {
    int found = index_of(scope, name);
    if (found >= 0)
        return found;
    if (rk_starts_with(name, fact_prefix)) {
        struct rk_variable *variable = check_fact(name + strlen(fact_prefix), error) ? add(scope, name, error) : NULL;
        if (variable)
            variable->is_fact = true;
        return variable ? scope->count - 1 : -1;
    }
    if (rk_starts_with(name, size_prefix))
        return add_size(scope, name, error) ? scope->count - 1 : -1;
    struct rk_spelling spelling = {.word = name};
    for (int index = 0; index < scope->count; index++) {
        const struct rk_field *type = scope->variables[index].value.type;
        if (type && rk_field_parse(type, name, &(int64_t){0}, NULL))
            return rk_error_set(error, ROCKE_BAD_INPUT, "a choice goes in quotes, as in '%s'", name), -1;
        rk_spelling_offer(&spelling, scope->variables[index].name);
    }
    rk_spelling_refuse(&spelling, "name", error);
    return -1;
}

void rk_scope_derive(const struct rk_scope *scope, struct rk_values *values) {
    for (int index = 0; index < scope->count; index++)
        if (scope->variables[index].value.code)
            values->of[index] = rk_expression_evaluate(&scope->variables[index].value, values);
}

void rk_scope_bind(const struct rk_scope *scope, const struct rk_problem *problem, const struct rk_config *config,
                   const struct rk_target *target, struct rk_values *values) {
    const struct rk_arch *arch = values->arch = target ? target->arch : NULL;
    int64_t *value = values->of;
    values->problem = problem;
    values->kernel = scope->kernel;
    for (int index = 0; index < scope->kernel->parameter_count; index++)
        *value++ = config ? config->value[index] : RK_UNDEFINED;
    for (int index = 0; index < scope->family->field_count; index++)
        *value++ = problem->value[index];
    *value++ = arch ? target->units : RK_UNDEFINED;
    *value++ = arch ? (int64_t)arch->vendor : RK_UNDEFINED;
    *value++ = arch ? arch->index : RK_UNDEFINED;
    for (int index = (int)(value - values->of); index < scope->count; index++)
        if (scope->variables[index].is_fact)
            values->of[index] =
                arch ? rk_arch_fact(arch, scope->variables[index].name + strlen(fact_prefix)) : RK_UNDEFINED;
    rk_scope_derive(scope, values);
}
