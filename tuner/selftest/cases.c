/* Makes a group for each kernel and dtype that a target runs, and draws configurations that cover its parameters. */
#include "tuner/selftest/cases.h"

#include "core/base/numbers.h"
#include "kernels/registry.h"
#include "tuner/plan/base.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum {
    SURVEYS = 9,
    SAMPLED_CONFIGS = 400,
    CONFIG_ATTEMPTS = 48,
    VARIANT_ATTEMPTS = 64,
    PROBLEM_ATTEMPTS = 160,
    NOVEL_CASE_ATTEMPTS = 6,
    CASE_ATTEMPTS = 200 /* Few of the sampled configurations may take a small --shape. */
};
enum { LEAST_CASES = 6, MOST_CASES = 48, MOST_FAILURES = 12, ATOM_WEIGHT = 100, MOST_SETTINGS = 64 };

static int find_untried(const struct rk_case_group *group, int parameter, int32_t value) {
    for (size_t index = 0; index < group->untried.count; index++)
        if (group->untried.items[index].parameter == parameter && group->untried.items[index].value == value)
            return (int)index;
    return -1;
}

static bool list_values(struct rk_case_group *group, rocke_error *error) {
    for (int parameter = 0; parameter < group->kernel->parameter_count; parameter++)
        for (size_t index = 0; index < group->configs.count; index++) {
            int32_t value = group->configs.items[index].value[parameter];
            if (find_untried(group, parameter, value) < 0 &&
                !rk_array_append(&group->untried, error, (struct rk_untried){parameter, value, false}))
                return false;
        }
    return true;
}

static bool add_configs(struct rk_case_group *group, const struct rk_space_query *query, rocke_error *error) {
    struct rk_expansion expansion = {0};
    bool added = rk_space_expand(group->space, query, &expansion, error);
    for (size_t index = 0; added && index < expansion.configs.count; index++)
        added = rk_array_append(&group->configs, error, expansion.configs.items[index]);
    rk_expansion_free(&expansion);
    return added;
}

/* No tune tries the generic ones among the base kernels. */
static bool add_base_configs(struct rk_case_group *group, const struct rk_target *target, rocke_error *error) {
    rk_rows base = {0};
    bool added = rk_base_list(group->base.family, target, group->kernel, &base, error);
    for (const struct rk_row *row = base.items; added && row < base.items + base.count; row++)
        if (rk_config_generic(&row->config) &&
            rk_code_class(&group->base, &row->config) == rk_code_class(&row->problem, &row->config))
            added = rk_array_append(&group->configs, error, row->config);
    free(base.items);
    return added;
}

/* A whole space can be vast, so this samples the configurations that a tune would try on several kinds of shape. */
static bool find_configs(struct rk_cases *cases, struct rk_case_group *group, rocke_error *error) {
    const struct rk_case_options *options = &cases->options;
    if (!group->space)
        return rk_array_append(&group->configs, error, (struct rk_config){.kernel = group->kernel});
    if (options->setting_count >= MOST_SETTINGS)
        return rk_fail(error, ROCKE_BAD_INPUT, "--set may be given %d times at most", MOST_SETTINGS - 1);
    char kernel[128];
    const char *settings[MOST_SETTINGS] = {kernel};
    snprintf(kernel, sizeof kernel, "kernel=%s", group->kernel->name);
    for (size_t index = 0; index < options->setting_count; index++)
        settings[index + 1] = options->settings[index];
    struct rk_problem problem;
    struct rk_space_query query = {.problem = &problem,
                                   .target = options->target,
                                   .settings = settings,
                                   .setting_count = options->setting_count + 1,
                                   .limit = SAMPLED_CONFIGS};
    for (int survey = 0; survey < SURVEYS; survey++) {
        problem = survey % 3 == 2 ? rk_problem_variant(&group->base, &cases->rng) : group->base;
        if (survey > 0 || !options->shape) /* A given shape may need parameters that no other does. */
            problem = rk_problem_enlarge(&problem, survey);
        if (!add_configs(group, &query, error))
            return false;
    }
    /* --set may ask for values that the policy rules reject on all of those shapes. */
    problem = group->base;
    query.shapeless = true;
    return (options->setting_count ? group->configs.count || add_configs(group, &query, error)
                                   : add_base_configs(group, &options->target, error)) &&
           list_values(group, error);
}

static void free_group(struct rk_case_group *group) {
    free(group->configs.items);
    free(group->untried.items);
}

/* The general kernel has no space. */
static bool add_group(struct rk_cases *cases, const struct rk_kernel *kernel, const struct rk_space *space,
                      const struct rk_problem *base, rocke_error *error) {
    const struct rk_case_options *options = &cases->options;
    if (!kernel || (options->kernel && strcmp(options->kernel, kernel->name) != 0) ||
        (!space && options->setting_count))
        return true;
    struct rk_case_group *group = rk_array_add(&cases->groups);
    if (!group)
        return rk_out_of_memory(error);
    *group = (struct rk_case_group){.kernel = kernel, .base = *base, .space = space};
    if (!find_configs(cases, group, error))
        return false;
    if (group->configs.count == 0)
        free_group(&cases->groups.items[--cases->groups.count]);
    return true;
}

static bool add_groups(struct rk_cases *cases, const struct rk_space *space, const struct rk_problem *base,
                       rocke_error *error) {
    for (int index = 0; base->family->kernels[index]; index++)
        if (!add_group(cases, base->family->kernels[index], space, base, error))
            return false;
    return add_group(cases, base->family->general, NULL, base, error);
}

static bool add_family(struct rk_cases *cases, const struct rk_family *family, rocke_error *error) {
    const struct rk_case_options *options = &cases->options;
    struct rk_space **space = rk_array_add(&cases->spaces);
    if (!space)
        return rk_out_of_memory(error);
    if (!(*space = rk_space_open(family, error)))
        return false;
    struct rk_problem base = {.family = family};
    if (options->shape && !rk_problem_parse_shape(&base, options->shape, options->family ? error : NULL))
        return !options->family;
    bool typed = rk_field_find(family->fields, family->field_count, "dtype") >= 0;
    for (int dtype = typed; dtype < (typed ? RK_DTYPE_COUNT : 1); dtype++) {
        if ((typed && options->dtype && dtype != (int)options->dtype) ||
            !rk_problem_plain(family, dtype, options->shape, &base, NULL) ||
            (family->runs_on && !family->runs_on(&base, options->target.arch, NULL)))
            continue;
        if (!add_groups(cases, *space, &base, error) ||
            (rk_problem_widen_a(&base) && !add_groups(cases, *space, &base, error)))
            return false;
    }
    return true;
}

bool rk_cases_open(struct rk_cases *cases, const struct rk_case_options *options, rocke_error *error) {
    *cases = (struct rk_cases){.options = *options, .rng = {options->seed, 0}};
    if (options->family && !add_family(cases, options->family, error))
        return false;
    for (int index = 0; !options->family && rk_families[index]; index++)
        if (!add_family(cases, rk_families[index], error))
            return false;
    return cases->groups.count ||
           rk_fail(error, ROCKE_BAD_INPUT, "no kernel that runs on %s matches the options", options->target.arch->name);
}

void rk_cases_free(struct rk_cases *cases) {
    for (size_t index = 0; index < cases->groups.count; index++)
        free_group(&cases->groups.items[index]);
    for (size_t index = 0; index < cases->spaces.count; index++)
        if (cases->spaces.items[index])
            rk_space_close(cases->spaces.items[index]);
    free(cases->groups.items);
    free(cases->spaces.items);
}

/* What the configuration would add to the cases drawn so far. Matrix instructions come first. */
static int novelty(const struct rk_case_group *group, const struct rk_config *config) {
    int score = 0;
    for (size_t index = 0; index < group->untried.count; index++) {
        const struct rk_untried *untried = &group->untried.items[index];
        if (!untried->drawn && config->value[untried->parameter] == untried->value)
            score += group->kernel->parameters[untried->parameter].kind == RK_SHAPE ? ATOM_WEIGHT : 1;
    }
    return score;
}

static bool runs(const struct rk_cases *cases, const struct rk_case_group *group, const struct rk_problem *problem,
                 const struct rk_config *config) {
    struct rk_schedule schedule;
    return (!group->space || rk_space_admits(group->space, problem, &cases->options.target, config, NULL)) &&
           rk_describe(problem, config, &cases->options.target, NULL, &schedule, NULL);
}

static const struct rk_config *any_config(struct rk_cases *cases, const struct rk_case_group *group) {
    return &group->configs.items[rk_rng_below(&cases->rng, (int64_t)group->configs.count)];
}

/* Each run-time parameter has an even chance of taking another configuration's value. That needs no compile. */
static struct rk_config vary_config(struct rk_cases *cases, const struct rk_case_group *group,
                                    struct rk_config config) {
    for (int parameter = 0; parameter < group->kernel->parameter_count; parameter++)
        if (!(group->kernel->parameters[parameter].flags & RK_COMPILED) && rk_rng_below(&cases->rng, 2))
            config.value[parameter] = any_config(cases, group)->value[parameter];
    return config;
}

static uint64_t bit_of(const struct rk_problem *problem, int field) {
    return problem->family->fields[field].flags & RK_COMPILED ? UINT64_C(1) << (problem->value[field] & 63) : 0;
}

/* Every third case is the plain problem, which most users run. The others favour field values not yet drawn. */
static struct rk_problem choose_variant(struct rk_cases *cases, const struct rk_case_group *group) {
    struct rk_problem best = group->base;
    for (int attempt = 0, most = -1; group->drawn % 3 && attempt < VARIANT_ATTEMPTS; attempt++) {
        struct rk_problem variant = rk_problem_variant(&group->base, &cases->rng);
        int news = 0;
        for (int field = 0; field < variant.family->field_count; field++)
            news += (bit_of(&variant, field) & ~group->field_values[field]) != 0;
        best = news > most ? variant : best;
        most = (int)rk_max(most, news);
    }
    return best;
}

/* Later attempts go without `seeks_novelty`, since the values not yet drawn may be ones that the kernel cannot run. */
static void draw_once(struct rk_cases *cases, struct rk_case_group *group, bool seeks_novelty, struct rk_case *drawn) {
    const struct rk_config *config = any_config(cases, group);
    for (int attempt = 0; seeks_novelty && attempt < CONFIG_ATTEMPTS; attempt++) {
        const struct rk_config *other = any_config(cases, group);
        config = novelty(group, other) > novelty(group, config) ? other : config;
    }
    /* A value that few configurations have may be missed by chance, so the next one with anything new is taken. */
    const size_t count = group->configs.count, start = (size_t)(config - group->configs.items);
    for (size_t step = 1; seeks_novelty && step <= count && novelty(group, config) == 0; step++)
        config = &group->configs.items[(start + step) % count];
    struct rk_problem variant = seeks_novelty ? choose_variant(cases, group) : group->base;
    double most_flops = cases->options.target.arch->vendor == RK_CPU || !group->space ? 1e8 : 2e10;
    *drawn = (struct rk_case){.group = group};
    for (int attempt = 0; attempt < PROBLEM_ATTEMPTS && drawn->count < RK_CASE_PROBLEMS; attempt++) {
        struct rk_problem *problem = &drawn->problems[drawn->count];
        drawn->configs[drawn->count] = drawn->count ? vary_config(cases, group, *config) : *config;
        if (drawn->count && rk_config_generic(config)) /* One code object then serves other variants too. */
            variant = rk_problem_variant(&group->base, &cases->rng);
        drawn->count += rk_problem_vary(&variant, cases->options.shape != NULL, most_flops, &cases->rng, problem) &&
                        rk_code_class(problem, config) == rk_code_class(drawn->problems, config) &&
                        runs(cases, group, problem, &drawn->configs[drawn->count]);
    }
}

static bool wants_more(const struct rk_case_group *group, bool endless) {
    if (group->has_no_problem || group->failures >= MOST_FAILURES)
        return false;
    bool covered = true;
    for (size_t index = 0; index < group->untried.count; index++)
        covered = covered && group->untried.items[index].drawn;
    return endless || group->drawn < LEAST_CASES || (!covered && group->drawn < MOST_CASES);
}

bool rk_cases_draw(struct rk_cases *cases, bool endless, struct rk_case *drawn) {
    for (size_t turn = 0; turn < cases->groups.count; turn++) {
        struct rk_case_group *group = &cases->groups.items[cases->next_group++ % cases->groups.count];
        drawn->count = 0;
        for (int attempt = 0; !drawn->count && wants_more(group, endless); attempt++) {
            draw_once(cases, group, attempt < NOVEL_CASE_ATTEMPTS, drawn);
            group->has_no_problem = !drawn->count && attempt == CASE_ATTEMPTS;
        }
        if (!drawn->count)
            continue;
        group->drawn++;
        for (int field = 0; field < group->base.family->field_count; field++)
            group->field_values[field] |= bit_of(drawn->problems, field);
        for (size_t index = 0; index < group->untried.count; index++)
            for (int at = 0; at < drawn->count; at++) {
                struct rk_untried *untried = &group->untried.items[index];
                untried->drawn |= drawn->configs[at].value[untried->parameter] == untried->value;
            }
        return true;
    }
    return false;
}

void rk_group_tried(struct rk_case_group *group, const struct rk_config *config) {
    for (int parameter = 0; parameter < group->kernel->parameter_count; parameter++) {
        int index = find_untried(group, parameter, config->value[parameter]);
        if (index >= 0)
            group->untried.items[index] = group->untried.items[--group->untried.count];
    }
}
