/* Integer expressions over a kernel's parameters, its problem and the arch (docs/spaces.md). Each is compiled once to a
 * flat program. Compiling may add to the scope; evaluating only reads, allocates nothing, and is thread-safe. */
#pragma once

#include "core/family.h"

#include <jansson.h>

/* The result of an overflow, of a division by zero, and of whatever uses such a result. */
#define RK_UNDEFINED INT64_MIN

/* In a `needs` mask, bit i stands for parameter i, and this one for the problem's sizes. */
#define RK_NEEDS_SIZES (UINT32_C(1) << RK_MAX_PARAMETERS)
#define RK_NEEDS_PARAMETERS (RK_NEEDS_SIZES - 1)

enum { RK_MAX_VARIABLES = 192, RK_MAX_RULES = 128, RK_NAME_TEXT = 48 };

/* Empty when zeroed. */
struct rk_expression {
    struct rk_instruction *code;
    int length;
    uint32_t needs;
    const struct rk_field *type; /* The field whose choices or shapes its value has; NULL for a number. */
};

struct rk_variable {
    char name[RK_NAME_TEXT];
    struct rk_expression value; /* Only a derived value has code. */
    bool is_fact;
};

/* The names that one kernel's expressions may use: the parameters first, in the kernel's order. */
struct rk_scope {
    const struct rk_family *family;
    const struct rk_kernel *kernel;
    int count;
    struct rk_variable variables[RK_MAX_VARIABLES];
};

/* The variables' values for one evaluation, in the scope's order. */
struct rk_values {
    const struct rk_problem *problem;
    const struct rk_kernel *kernel;
    const struct rk_arch *arch;
    int64_t of[RK_MAX_VARIABLES];
};

/* `derived` is NULL, or an object of named expressions, each of which may use those before it. Free the scope either
 * way. */
bool rk_scope_make(struct rk_scope *scope, const struct rk_family *family, const struct rk_kernel *kernel,
                   const json_t *derived, rocke_error *error);
void rk_scope_free(struct rk_scope *scope);

/* The variable's index, or -1 and an error with a likely fix. A fact of the catalog, or a size of the host half, is
 * added when first named. */
int rk_scope_find(struct rk_scope *scope, const char *name, rocke_error *error);

/* Checks that a user's name can stand in expressions and as a macro. */
bool rk_name_check(const char *name, rocke_error *error);

/* Sets all values. Without a `config` the parameters are undefined, and without a `target` the device's values. */
void rk_scope_bind(const struct rk_scope *scope, const struct rk_problem *problem, const struct rk_config *config,
                   const struct rk_target *target, struct rk_values *values);

/* Computes the derived values again, after parameters were changed. */
void rk_scope_derive(const struct rk_scope *scope, struct rk_values *values);

/* Compiles a JSON string, integer or boolean. Quoted names in its result are choices of `type`, which may be NULL. An
 * error gives the column and a likely fix, and leaves nothing to free. */
bool rk_expression_compile(struct rk_scope *scope, const json_t *json, const struct rk_field *type,
                           struct rk_expression *expression, rocke_error *error);
void rk_expression_free(struct rk_expression *expression);

int64_t rk_expression_evaluate(const struct rk_expression *expression, const struct rk_values *values);

/* A rule that is undefined does not hold. */
static inline bool rk_expression_holds(const struct rk_expression *expression, const struct rk_values *values) {
    int64_t value = rk_expression_evaluate(expression, values);
    return value && value != RK_UNDEFINED;
}

enum rk_rule_kind { RK_APPLIES, RK_CONSTRAINT, RK_POLICY };

/* A space's named rules. Empty when zeroed. */
struct rk_rules {
    int count;
    struct rk_rule {
        const char *name; /* It belongs to the JSON. */
        enum rk_rule_kind kind;
        struct rk_expression test;
    } items[RK_MAX_RULES];
};

/* Compiles the space's sections up to `last`. Free the rules either way. */
bool rk_rules_read(struct rk_scope *scope, const json_t *space, enum rk_rule_kind last, struct rk_rules *rules,
                   rocke_error *error);
void rk_rules_free(struct rk_rules *rules);

/* ROCKE_REJECTED names the first rule, other than policy, that does not hold. */
bool rk_rules_check(const struct rk_rules *rules, const struct rk_values *values, rocke_error *error);
