/* Judges single configurations, and finds the default one. */
#include "tuner/space/rules.h"

#include <math.h>
#include <string.h>

static const char *skipping_mark(const struct rk_kernel_space *space, const struct rk_arch *arch) {
    static const char skip[] = "skip-";
    const json_t *marks = json_object_get(space->json, "marks");
    for (size_t index = 0; index < json_array_size(marks); index++) {
        const char *mark = json_string_value(json_array_get(marks, index));
        if (strncmp(mark, skip, strlen(skip)) == 0 && strcmp(mark + strlen(skip), arch->name) == 0)
            return mark;
    }
    return NULL;
}

const char *rk_kernel_space_excluded(const struct rk_kernel_space *space, const struct rk_problem *problem,
                                     const struct rk_values *values, bool shapeless) {
    for (const struct rk_rule *rule = space->rules; rule < space->rules + space->rule_count; rule++)
        if (rule->kind == RK_APPLIES && !(shapeless && (rule->test.needs & RK_NEEDS_SIZES)) &&
            !rk_expression_holds(&rule->test, values))
            return rule->name;
    if (problem->family->runs_on && !problem->family->runs_on(problem, values->arch, NULL))
        return "family_runs_on_arch";
    return skipping_mark(space, values->arch);
}

bool rk_space_applies(const struct rk_space *space, const struct rk_problem *problem, const struct rk_arch *arch,
                      rocke_error *error) {
    if (space->family->runs_on && !space->family->runs_on(problem, arch, error))
        return false;
    rocke_error reasons = {0};
    for (const struct rk_kernel_space *part = space->kernels; part < space->kernels + space->count; part++) {
        struct rk_values values;
        rk_scope_bind(&part->scope, problem, NULL, &(struct rk_target){arch, arch->default_units}, &values);
        const char *rule = rk_kernel_space_excluded(part, problem, &values, false);
        if (!rule)
            return true;
        rk_error_set(&reasons, ROCKE_OK, "%s%s%s: %s", reasons.message, *reasons.message ? ", " : "",
                     part->kernel->name, rule);
    }
    return rk_fail(error, ROCKE_UNAVAILABLE, "no %s kernel runs it on %s (%s)", space->family->name, arch->name,
                   reasons.message);
}

static bool admits(const struct rk_kernel_space *space, const struct rk_problem *problem,
                   const struct rk_target *target, const struct rk_config *config, rocke_error *error) {
    for (int index = 0; index < space->kernel->parameter_count; index++)
        if (!rk_field_check(&space->kernel->parameters[index], config->value[index], NULL))
            return rk_fail(error, ROCKE_REJECTED, "%s is out of range", space->kernel->parameters[index].name);
    struct rk_values values;
    rk_scope_bind(&space->scope, problem, config, target, &values);
    const char *broken = rk_kernel_space_excluded(space, problem, &values, false);
    for (const struct rk_rule *rule = space->rules; !broken && rule < space->rules + space->rule_count; rule++)
        if (rule->kind == RK_CONSTRAINT && !rk_expression_holds(&rule->test, &values))
            broken = rule->name;
    if (broken)
        return rk_fail(error, ROCKE_REJECTED, "rejected by %s", broken);
    struct rk_schedule schedule;
    return rk_describe(problem, config, target, NULL, &schedule, error) ||
           rk_fail_in(error, "rejected by " RK_LAUNCH_RULE);
}

bool rk_space_admits(const struct rk_space *space, const struct rk_problem *problem, const struct rk_target *target,
                     const struct rk_config *config, rocke_error *error) {
    for (const struct rk_kernel_space *part = space->kernels; part < space->kernels + space->count; part++)
        if (part->kernel == config->kernel)
            return admits(part, problem, target, config, error);
    struct rk_schedule schedule;
    return rk_describe(problem, config, target, NULL, &schedule, error);
}

/* A parameter whose default is missing or undefined takes its first value. */
static struct rk_config written_default(const struct rk_kernel_space *space, const struct rk_problem *problem,
                                        const struct rk_target *target) {
    struct rk_config config = {.kernel = space->kernel};
    for (int index = 0; index < space->kernel->parameter_count; index++)
        config.value[space->axes[index].parameter] = space->axes[index].values[0];
    struct rk_values values;
    rk_scope_bind(&space->scope, problem, &config, target, &values);
    for (const struct rk_default *entry = space->defaults; entry < space->defaults + space->default_count; entry++) {
        int64_t value = rk_expression_evaluate(&entry->value, &values);
        if (value < INT32_MIN || value > INT32_MAX)
            continue;
        values.of[entry->parameter] = config.value[entry->parameter] = (int32_t)value;
        rk_scope_derive(&space->scope, &values);
    }
    return config;
}

/* Sizes differ by their ratio, and choices by one. */
static double distance(const struct rk_config *a, const struct rk_config *b) {
    double sum = 0;
    for (int index = 0; index < a->kernel->parameter_count; index++) {
        bool sizes = a->kernel->parameters[index].kind == RK_INTEGER && a->value[index] > 0 && b->value[index] > 0;
        sum += sizes ? fabs(log2((double)a->value[index] / b->value[index])) : a->value[index] != b->value[index];
    }
    return sum;
}

/* Says what rejects the default of the first kernel that applies, since that is mostly what rejects them all. */
static bool refuse_problem(const struct rk_space *space, const struct rk_problem *problem,
                           const struct rk_target *target, rocke_error *error) {
    for (const struct rk_kernel_space *part = space->kernels; part < space->kernels + space->count; part++) {
        struct rk_config config = written_default(part, problem, target);
        struct rk_values values;
        rocke_error reason;
        rk_scope_bind(&part->scope, problem, NULL, target, &values);
        if (!rk_kernel_space_excluded(part, problem, &values, false) &&
            !admits(part, problem, target, &config, &reason))
            return rk_fail(error, ROCKE_REJECTED, "no configuration is valid on %s; the default of kernel %s: %s",
                           target->arch->name, part->kernel->name, reason.message);
    }
    return rk_fail(error, ROCKE_REJECTED, "no configuration is valid on %s, since no kernel applies",
                   target->arch->name);
}

static bool nearest_valid(const struct rk_space *space, const struct rk_problem *problem,
                          const struct rk_target *target, struct rk_config *config, rocke_error *error) {
    struct rk_expansion valid;
    bool found =
        rk_space_expand(space, &(struct rk_space_query){.problem = problem, .target = *target}, &valid, error) &&
        (valid.configs.count || refuse_problem(space, problem, target, error));
    for (const struct rk_kernel_space *part = space->kernels; found && part < space->kernels + space->count; part++) {
        struct rk_config wanted = written_default(part, problem, target);
        double least = INFINITY;
        for (const struct rk_config *other = valid.configs.items; other < valid.configs.items + valid.configs.count;
             other++) {
            double gap = other->kernel == part->kernel ? distance(other, &wanted) : INFINITY;
            if (gap < least) {
                least = gap;
                *config = *other;
            }
        }
        if (least < INFINITY)
            break;
    }
    rk_expansion_free(&valid);
    return found;
}

bool rk_space_default(const struct rk_space *space, const struct rk_problem *problem, const struct rk_target *target,
                      struct rk_config *config, rocke_error *error) {
    for (const struct rk_kernel_space *part = space->kernels; part < space->kernels + space->count; part++) {
        *config = written_default(part, problem, target);
        if (admits(part, problem, target, config, NULL))
            return true;
    }
    return nearest_valid(space, problem, target, config, error);
}
