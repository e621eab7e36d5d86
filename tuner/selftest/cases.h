/* Draws the self-test's cases: for each kernel and dtype, configurations that together take every value of every
 * parameter, each on a few awkward problems. It knows a family only by its fields. Equal seeds give equal cases. */
#pragma once

#include "tuner/selftest/problems.h"
#include "tuner/space/space.h"

enum { RK_CASE_PROBLEMS = 6 };

struct rk_case_options {
    struct rk_target target;
    uint64_t seed;
    /* Each of these narrows the cases, unless it is NULL or 0. */
    const struct rk_family *family;
    const char *kernel, *shape;
    rocke_dtype dtype;
    const char *const *settings; /* As in rk_space_query. */
    size_t setting_count;
};

/* A value of a parameter that has not run yet. */
struct rk_untried {
    int parameter;
    int32_t value;
    bool drawn; /* It is in a case that may still run. */
};

/* One kernel on one dtype. */
struct rk_case_group {
    const struct rk_kernel *kernel;
    struct rk_problem base;
    const struct rk_space *space;
    RK_ARRAY(struct rk_config) configs;
    RK_ARRAY(struct rk_untried) untried;
    uint64_t field_values[RK_MAX_FIELDS]; /* A bit for each value, modulo 64, that a compiled field has had. */
    int drawn;
    bool has_no_problem; /* No problem could be found for it. */

    /* The caller keeps these. */
    int objects, checks, failures;
    double error;
};

/* Problems that one code object serves, each with a configuration that may differ in what is not compiled. */
struct rk_case {
    struct rk_case_group *group;
    int count;
    struct rk_problem problems[RK_CASE_PROBLEMS];
    struct rk_config configs[RK_CASE_PROBLEMS];
};

struct rk_cases {
    struct rk_case_options options;
    struct rk_rng rng;
    RK_ARRAY(struct rk_space *) spaces;
    RK_ARRAY(struct rk_case_group) groups;
    size_t next_group;
};

/* Release the cases even if opening fails. */
bool rk_cases_open(struct rk_cases *cases, const struct rk_case_options *options, rocke_error *error);
void rk_cases_free(struct rk_cases *cases);

/* Draws from the groups in turn. False once all are covered or, with `endless`, once none can go on. */
bool rk_cases_draw(struct rk_cases *cases, bool endless, struct rk_case *drawn);

/* Notes that a configuration ran, whether or not it passed. */
void rk_group_tried(struct rk_case_group *group, const struct rk_config *config);
