/* A space as it was read: for each kernel, its parameters' values and its compiled rules. */
#pragma once

#include "core/expression/expression.h"
#include "tuner/space/space.h"

enum { RK_MAX_VALUES = 4096 };

/* The name under which a kernel's host half rejects. */
#define RK_LAUNCH_RULE "launchable"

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
    json_t *json; /* It owns the names. */
    struct rk_scope scope;
    struct rk_axis axes[RK_MAX_PARAMETERS]; /* One for each parameter, in the file's order. */
    struct rk_rules rules;
    int default_count;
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

/* The VALUE of a setting "NAME=VALUE" if it is for `name`; else NULL. */
const char *rk_setting_value(const char *setting, const char *name);

/* True if the query's settings allow the kernel, and it has every parameter that they name. */
bool rk_kernel_is_selected(const struct rk_kernel *kernel, const struct rk_space_query *query);
