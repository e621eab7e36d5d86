/* A space as it was read: for each kernel, its parameters' values and its compiled rules. */
#ifndef RK_RULES_H
#define RK_RULES_H

#include "core/expression/expression.h"
#include "tuner/space/space.h"

enum { RK_MAX_VALUES = 4096, RK_MAX_RULES = 128 };

/* The name under which a kernel's host half rejects. */
#define RK_LAUNCH_RULE "launchable"

enum rk_rule_kind { RK_APPLIES, RK_CONSTRAINT, RK_POLICY };

struct rk_rule {
    const char *name;
    enum rk_rule_kind kind;
    struct rk_expression test;
};

struct rk_axis {
    int parameter;
    int count;
    int32_t *values;
};

struct rk_default {
    int parameter;
    struct rk_expression value;
};

struct rk_kernel_space {
    const struct rk_kernel *kernel;
    json_t *json; /* It holds the names. */
    struct rk_scope scope;
    struct rk_axis axes[RK_MAX_PARAMETERS]; /* One for each parameter, in the file's order. */
    int rule_count, default_count;
    struct rk_rule rules[RK_MAX_RULES];
    struct rk_default defaults[RK_MAX_PARAMETERS];
};

struct rk_space {
    const struct rk_family *family;
    int count;
    struct rk_kernel_space kernels[];
};

/* The rule or mark by which the kernel cannot run the problem on the bound arch whatever its parameters, or NULL. */
const char *rk_kernel_space_excluded(const struct rk_kernel_space *space, const struct rk_problem *problem,
                                     const struct rk_values *values, bool shapeless);

#endif
