/* Tuning spaces: which configurations of a family's kernels are worth trying for a problem on a target.
 * docs/spaces.md has the file format. An open space is read-only, so threads may share it. */
#pragma once

#include "core/base/array.h"
#include "core/family.h"

/* The spaces of all of one family's kernels. */
struct rk_space;

struct rk_space_query {
    const struct rk_problem *problem;
    struct rk_target target;
    bool shapeless; /* The problem's sizes are placeholders: only the constraints apply, not policy or `describe`. */
    const char *const *settings; /* "NAME=VALUE" fixes a parameter, or `kernel`; repeating a name allows each value. */
    size_t setting_count;
    size_t limit; /* The most configurations to return, 0 for 500,000; of more, it returns a uniform sample. */
};

/* A limit that asks for no configurations. Counting alone is much quicker for a shapeless query. */
#define RK_COUNTS_ONLY SIZE_MAX

struct rk_rejection {
    const struct rk_kernel *kernel;
    const char *rule; /* It lasts as long as the space. */
    uint64_t count;   /* The combinations that this rule was the first to reject. */
};

struct rk_expansion {
    RK_ARRAY(struct rk_config) configs; /* In the same order for the same query. */
    RK_ARRAY(struct rk_rejection) rejected;
    uint64_t raw, valid; /* `raw` is `valid` plus all the counts. Past 500,000, `valid` may be too high. */
    bool sampled;        /* `configs` holds only some of the valid ones. */
};

struct rk_space *rk_space_open(const struct rk_family *family, rocke_error *error);
void rk_space_close(struct rk_space *space);

/* Finding nothing valid is no failure. Release the expansion either way. */
bool rk_space_expand(const struct rk_space *space, const struct rk_space_query *query, struct rk_expansion *expansion,
                     rocke_error *error);
void rk_expansion_free(struct rk_expansion *expansion);

/* False, with ROCKE_UNAVAILABLE and the reason, if the family, the marks or the "applies" rules leave no kernel that
 * runs the problem on the arch. It expands nothing, so it is cheap. */
bool rk_space_applies(const struct rk_space *space, const struct rk_problem *problem, const struct rk_arch *arch,
                      rocke_error *error);

/* What would run untuned: the default of the first kernel whose default is valid; failing that, the valid
 * configuration nearest to a default. ROCKE_REJECTED if nothing is valid. */
bool rk_space_default(const struct rk_space *space, const struct rk_problem *problem, const struct rk_target *target,
                      struct rk_config *config, rocke_error *error);

/* The same under the query's settings, which name each parameter once at most; the other parameters' defaults follow
 * them. Where those break a rule, it is the nearest valid configuration that has the settings. */
bool rk_space_default_with(const struct rk_space *space, const struct rk_space_query *query, struct rk_config *config,
                           rocke_error *error);

/* One kernel's default as its space writes it, valid or not. It expands nothing. */
struct rk_config rk_space_kernel_default(const struct rk_space *space, const struct rk_kernel *kernel,
                                         const struct rk_problem *problem, const struct rk_target *target);

/* The same, but the parameters that have a bit in `fixed` keep their values, and the others' defaults follow those. */
struct rk_config rk_space_fill_defaults(const struct rk_space *space, const struct rk_problem *problem,
                                        const struct rk_target *target, struct rk_config config, uint32_t fixed);

/* The valid configuration nearest to stored "params" and "split_k", which need not exist any more. Values are matched
 * by name, the kernel is kept if it can be, and what is missing takes its default. ROCKE_REJECTED if nothing is valid.
 */
bool rk_space_nearest(const struct rk_space *space, const struct rk_problem *problem, const struct rk_target *target,
                      const struct json_t *stored, struct rk_config *config, rocke_error *error);

/* Checks a configuration from elsewhere, such as an incumbent, against all rules but policy. It need not have the
 * listed values. ROCKE_REJECTED names the rule. */
bool rk_space_admits(const struct rk_space *space, const struct rk_problem *problem, const struct rk_target *target,
                     const struct rk_config *config, rocke_error *error);
