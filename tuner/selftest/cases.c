/* Finds the lanes that a target has, and chooses configurations that cover their parameters. */
#include "tuner/selftest/cases.h"

#include "core/base/numbers.h"
#include "kernels/registry.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum {
    SURVEYS = 9,
    SAMPLED_CONFIGS = 400,
    CONFIG_THROWS = 48,
    STYLE_THROWS = 64,
    PROBLEM_THROWS = 160,
    CASE_THROWS = 12
};
enum { LEAST_CASES = 6, MOST_CASES = 48, MOST_FAILURES = 12, ATOM_WEIGHT = 100, MOST_SETTINGS = 64 };

static int find_untried(const struct rk_lane *lane, int parameter, int32_t value) {
    for (size_t index = 0; index < lane->untried.count; index++)
        if (lane->untried.items[index].parameter == parameter && lane->untried.items[index].value == value)
            return (int)index;
    return -1;
}

static bool list_values(struct rk_lane *lane, rocke_error *error) {
    for (int parameter = 0; parameter < lane->kernel->parameter_count; parameter++)
        for (size_t index = 0; index < lane->configs.count; index++) {
            int32_t value = lane->configs.items[index].value[parameter];
            if (find_untried(lane, parameter, value) >= 0)
                continue;
            struct rk_untried *untried = rk_array_add(&lane->untried);
            if (!untried)
                return rk_out_of_memory(error);
            *untried = (struct rk_untried){parameter, value, false};
        }
    return true;
}

static bool add_configs(struct rk_lane *lane, const struct rk_space_query *query, rocke_error *error) {
    struct rk_expansion expansion = {0};
    bool added = rk_space_expand(lane->space, query, &expansion, error);
    for (size_t index = 0; added && index < expansion.configs.count; index++) {
        struct rk_config *config = rk_array_add(&lane->configs);
        added = config || rk_out_of_memory(error);
        if (config)
            *config = expansion.configs.items[index];
    }
    rk_expansion_free(&expansion);
    return added;
}

/* The configurations are those that tuning would try on problems of all proportions. A whole space can be vast. */
static bool find_configs(struct rk_cases *cases, struct rk_lane *lane, rocke_error *error) {
    const struct rk_case_options *options = &cases->options;
    if (!lane->space) {
        struct rk_config *only = rk_array_add(&lane->configs);
        return only ? (only->kernel = lane->kernel) != NULL : rk_out_of_memory(error);
    }
    if (options->setting_count >= MOST_SETTINGS)
        return rk_fail(error, ROCKE_BAD_INPUT, "--set may be given %d times at most", MOST_SETTINGS - 1);
    char kernel[128];
    const char *settings[MOST_SETTINGS] = {kernel};
    snprintf(kernel, sizeof kernel, "kernel=%s", lane->kernel->name);
    for (size_t index = 0; index < options->setting_count; index++)
        settings[index + 1] = options->settings[index];
    struct rk_problem problem;
    struct rk_space_query query = {.problem = &problem,
                                   .target = options->target,
                                   .settings = settings,
                                   .setting_count = options->setting_count + 1,
                                   .limit = SAMPLED_CONFIGS};
    for (int survey = 0; survey < SURVEYS; survey++) {
        problem = survey % 3 == 2 ? rk_problem_restyle(&lane->base, &cases->dice) : lane->base;
        if (survey > 0 || !options->shape) /* A given shape may need parameters that no other does. */
            problem = rk_problem_enlarge(&problem, survey);
        if (!add_configs(lane, &query, error))
            return false;
    }
    /* The user may ask for what policy would never choose. */
    problem = lane->base;
    query.shapeless = true;
    return (lane->configs.count || !options->setting_count || add_configs(lane, &query, error)) &&
           list_values(lane, error);
}

static void free_lane(struct rk_lane *lane) {
    free(lane->configs.items);
    free(lane->untried.items);
}

/* The general kernel has no space. */
static bool add_lane(struct rk_cases *cases, const struct rk_kernel *kernel, const struct rk_space *space,
                     const struct rk_problem *base, rocke_error *error) {
    const struct rk_case_options *options = &cases->options;
    if (!kernel || (options->kernel && strcmp(options->kernel, kernel->name) != 0) ||
        (!space && options->setting_count))
        return true;
    struct rk_lane *lane = rk_array_add(&cases->lanes);
    if (!lane)
        return rk_out_of_memory(error);
    *lane = (struct rk_lane){.kernel = kernel, .base = *base, .space = space};
    if (!find_configs(cases, lane, error))
        return false;
    if (lane->configs.count == 0)
        free_lane(&cases->lanes.items[--cases->lanes.count]);
    return true;
}

static bool add_lanes(struct rk_cases *cases, const struct rk_space *space, const struct rk_problem *base,
                      rocke_error *error) {
    for (int index = 0; base->family->kernels[index]; index++)
        if (!add_lane(cases, base->family->kernels[index], space, base, error))
            return false;
    return add_lane(cases, base->family->general, NULL, base, error);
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
        if (!add_lanes(cases, *space, &base, error) ||
            (rk_problem_widen_a(&base) && !add_lanes(cases, *space, &base, error)))
            return false;
    }
    return true;
}

bool rk_cases_open(struct rk_cases *cases, const struct rk_case_options *options, rocke_error *error) {
    *cases = (struct rk_cases){.options = *options, .dice = {options->seed, 0}};
    if (options->family && !add_family(cases, options->family, error))
        return false;
    for (int index = 0; !options->family && rk_families[index]; index++)
        if (!add_family(cases, rk_families[index], error))
            return false;
    return cases->lanes.count ||
           rk_fail(error, ROCKE_BAD_INPUT, "no kernel that runs on %s matches the options", options->target.arch->name);
}

void rk_cases_free(struct rk_cases *cases) {
    for (size_t index = 0; index < cases->lanes.count; index++)
        free_lane(&cases->lanes.items[index]);
    for (size_t index = 0; index < cases->spaces.count; index++)
        if (cases->spaces.items[index])
            rk_space_close(cases->spaces.items[index]);
    free(cases->lanes.items);
    free(cases->spaces.items);
}

/* What the configuration would add to the cases drawn so far. Matrix instructions come first. */
static int novelty(const struct rk_lane *lane, const struct rk_config *config) {
    int score = 0;
    for (size_t index = 0; index < lane->untried.count; index++) {
        const struct rk_untried *untried = &lane->untried.items[index];
        if (!untried->drawn && config->value[untried->parameter] == untried->value)
            score += lane->kernel->parameters[untried->parameter].kind == RK_SHAPE ? ATOM_WEIGHT : 1;
    }
    return score;
}

static bool runs(const struct rk_cases *cases, const struct rk_lane *lane, const struct rk_problem *problem,
                 const struct rk_config *config) {
    struct rk_schedule schedule;
    return (!lane->space || rk_space_admits(lane->space, problem, &cases->options.target, config, NULL)) &&
           rk_describe(problem, config, &cases->options.target, NULL, &schedule, NULL);
}

static const struct rk_config *any_config(struct rk_cases *cases, const struct rk_lane *lane) {
    return &lane->configs.items[rk_dice_throw(&cases->dice, (int64_t)lane->configs.count)];
}

/* Half the time, what costs no compile is borrowed from another configuration. */
static struct rk_config vary_config(struct rk_cases *cases, const struct rk_lane *lane, struct rk_config config) {
    for (int parameter = 0; parameter < lane->kernel->parameter_count; parameter++)
        if (!(lane->kernel->parameters[parameter].flags & RK_COMPILED) && rk_dice_throw(&cases->dice, 2))
            config.value[parameter] = any_config(cases, lane)->value[parameter];
    return config;
}

static uint64_t bit_of(const struct rk_problem *problem, int field) {
    return problem->family->fields[field].flags & RK_COMPILED ? UINT64_C(1) << (problem->value[field] & 63) : 0;
}

/* Every third case is of the plainest kind, which is what most users run. The others seek what has not been. */
static struct rk_problem choose_style(struct rk_cases *cases, const struct rk_lane *lane) {
    struct rk_problem best = lane->base;
    for (int attempt = 0, most = -1; lane->drawn % 3 && attempt < STYLE_THROWS; attempt++) {
        struct rk_problem style = rk_problem_restyle(&lane->base, &cases->dice);
        int news = 0;
        for (int field = 0; field < style.family->field_count; field++)
            news += (bit_of(&style, field) & ~lane->styled[field]) != 0;
        best = news > most ? style : best;
        most = (int)rk_max(most, news);
    }
    return best;
}

/* What is new may be what the kernel cannot run, so later attempts are not `choosy`. */
static void draw_once(struct rk_cases *cases, struct rk_lane *lane, bool choosy, struct rk_case *drawn) {
    const struct rk_config *config = any_config(cases, lane);
    for (int attempt = 0; choosy && attempt < CONFIG_THROWS; attempt++) {
        const struct rk_config *other = any_config(cases, lane);
        config = novelty(lane, other) > novelty(lane, config) ? other : config;
    }
    struct rk_problem style = choosy ? choose_style(cases, lane) : lane->base;
    double most_flops = cases->options.target.arch->vendor == RK_CPU || !lane->space ? 1e8 : 2e10;
    *drawn = (struct rk_case){.lane = lane};
    for (int attempt = 0; attempt < PROBLEM_THROWS && drawn->count < RK_CASE_PROBLEMS; attempt++) {
        struct rk_problem *problem = &drawn->problems[drawn->count];
        drawn->configs[drawn->count] = drawn->count ? vary_config(cases, lane, *config) : *config;
        drawn->count += rk_problem_vary(&style, cases->options.shape != NULL, most_flops, &cases->dice, problem) &&
                        rk_problem_class(problem) == rk_problem_class(drawn->problems) &&
                        runs(cases, lane, problem, &drawn->configs[drawn->count]);
    }
}

static bool wants_more(const struct rk_lane *lane, bool endless) {
    if (lane->barren || lane->failures >= MOST_FAILURES)
        return false;
    bool covered = true;
    for (size_t index = 0; index < lane->untried.count; index++)
        covered = covered && lane->untried.items[index].drawn;
    return endless || lane->drawn < LEAST_CASES || (!covered && lane->drawn < MOST_CASES);
}

bool rk_cases_draw(struct rk_cases *cases, bool endless, struct rk_case *drawn) {
    for (size_t turn = 0; turn < cases->lanes.count; turn++) {
        struct rk_lane *lane = &cases->lanes.items[cases->next_lane++ % cases->lanes.count];
        drawn->count = 0;
        for (int attempt = 0; !drawn->count && wants_more(lane, endless); attempt++) {
            draw_once(cases, lane, attempt < CASE_THROWS / 2, drawn);
            lane->barren = !drawn->count && attempt == CASE_THROWS;
        }
        if (!drawn->count)
            continue;
        lane->drawn++;
        for (int field = 0; field < lane->base.family->field_count; field++)
            lane->styled[field] |= bit_of(drawn->problems, field);
        for (size_t index = 0; index < lane->untried.count; index++)
            for (int at = 0; at < drawn->count; at++) {
                struct rk_untried *untried = &lane->untried.items[index];
                untried->drawn |= drawn->configs[at].value[untried->parameter] == untried->value;
            }
        return true;
    }
    return false;
}

void rk_lane_tried(struct rk_lane *lane, const struct rk_config *config) {
    for (int parameter = 0; parameter < lane->kernel->parameter_count; parameter++) {
        int index = find_untried(lane, parameter, config->value[parameter]);
        if (index >= 0)
            lane->untried.items[index] = lane->untried.items[--lane->untried.count];
    }
}
