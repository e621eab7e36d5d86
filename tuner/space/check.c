/* Checks single configurations, and finds the default one. */
#include "core/record.h"
#include "tuner/space/rules.h"
#include "tuner/text/marks.h"

#include <math.h>
#include <string.h>

static const char *skipping_mark(const struct rk_kernel_space *space, const struct rk_arch *arch) {
    const json_t *marks = json_object_get(space->json, "marks");
    for (size_t index = 0; index < json_array_size(marks); index++) {
        const char *mark = json_string_value(json_array_get(marks, index));
        if (rk_mark_skips(mark, arch))
            return mark;
    }
    return NULL;
}

const char *rk_kernel_space_excluded(const struct rk_kernel_space *space, const struct rk_problem *problem,
                                     const struct rk_values *values, bool shapeless) {
    for (const struct rk_rule *rule = space->rules.items; rule < space->rules.items + space->rules.count; rule++)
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
    if (broken)
        return rk_fail(error, ROCKE_REJECTED, "rejected by %s", broken);
    struct rk_schedule schedule;
    return rk_rules_check(&space->rules, &values, error) &&
           (rk_describe(problem, config, target, NULL, &schedule, error) ||
            rk_fail_in(error, "rejected by " RK_LAUNCH_RULE));
}

bool rk_space_admits(const struct rk_space *space, const struct rk_problem *problem, const struct rk_target *target,
                     const struct rk_config *config, rocke_error *error) {
    for (const struct rk_kernel_space *part = space->kernels; part < space->kernels + space->count; part++)
        if (part->kernel == config->kernel)
            return admits(part, problem, target, config, error);
    struct rk_schedule schedule;
    return rk_describe(problem, config, target, NULL, &schedule, error);
}

/* Gives each parameter whose bit in `fixed` is clear its default; if that is missing or undefined, its first value. */
static struct rk_config fill_defaults(const struct rk_kernel_space *space, const struct rk_problem *problem,
                                      const struct rk_target *target, struct rk_config config, uint32_t fixed) {
    for (const struct rk_axis *axis = space->axes; axis < space->axes + space->kernel->parameter_count; axis++)
        if (!(fixed >> axis->parameter & 1))
            config.value[axis->parameter] = axis->values[0];
    struct rk_values values;
    rk_scope_bind(&space->scope, problem, &config, target, &values);
    for (const struct rk_default *entry = space->defaults; entry < space->defaults + space->default_count; entry++) {
        int64_t value = rk_expression_evaluate(&entry->value, &values);
        if (fixed >> entry->parameter & 1 || value < INT32_MIN || value > INT32_MAX)
            continue;
        values.of[entry->parameter] = config.value[entry->parameter] = (int32_t)value;
        rk_scope_derive(&space->scope, &values);
    }
    return config;
}

static struct rk_config written_default(const struct rk_kernel_space *space, const struct rk_problem *problem,
                                        const struct rk_target *target) {
    return fill_defaults(space, problem, target, (struct rk_config){.kernel = space->kernel}, 0);
}

struct rk_config rk_space_fill_defaults(const struct rk_space *space, const struct rk_problem *problem,
                                        const struct rk_target *target, struct rk_config config, uint32_t fixed) {
    for (const struct rk_kernel_space *part = space->kernels; part < space->kernels + space->count; part++)
        if (part->kernel == config.kernel)
            return fill_defaults(part, problem, target, config, fixed);
    return config;
}

struct rk_config rk_space_kernel_default(const struct rk_space *space, const struct rk_kernel *kernel,
                                         const struct rk_problem *problem, const struct rk_target *target) {
    return rk_space_fill_defaults(space, problem, target, (struct rk_config){.kernel = kernel}, 0);
}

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

/* The kernel's default, with each stored value that it has a parameter for. A number is taken even if out of range. */
static struct rk_config wanted_config(const struct rk_kernel_space *space, const struct rk_problem *problem,
                                      const struct rk_target *target, const json_t *stored) {
    struct rk_config config = written_default(space, problem, target);
    for (int index = 0; stored && index < space->kernel->parameter_count; index++) {
        struct rk_field field = space->kernel->parameters[index];
        field.minimum = INT32_MIN;
        field.maximum = INT32_MAX;
        const json_t *json = rk_stored_parameter(stored, &field);
        int64_t value;
        if (json && rk_field_from_json(&field, json, &value, NULL))
            config.value[index] = (int32_t)value;
    }
    return config;
}

/* False if the expansion has none of that kernel. */
static bool pick_nearest(const struct rk_expansion *valid, const struct rk_config *wanted, struct rk_config *config) {
    double least = INFINITY;
    for (size_t index = 0; index < valid->configs.count; index++) {
        const struct rk_config *other = &valid->configs.items[index];
        double gap = other->kernel == wanted->kernel ? distance(other, wanted) : INFINITY;
        if (gap < least) {
            least = gap;
            *config = *other;
        }
    }
    return least < INFINITY;
}

/* Finds a configuration of kernel `only` or, if that is NULL, of the first kernel that has a valid one. */
static bool find_nearest(const struct rk_space *space, const struct rk_kernel *only, const struct rk_space_query *query,
                         const json_t *stored, struct rk_config *config, rocke_error *error) {
    const struct rk_kernel_space *const end = space->kernels + space->count;
    for (const struct rk_kernel_space *part = space->kernels; part < end; part++) {
        *config = wanted_config(part, query->problem, &query->target, stored);
        if ((!only || part->kernel == only) && admits(part, query->problem, &query->target, config, NULL))
            return true;
    }
    struct rk_expansion valid;
    bool expanded = rk_space_expand(space, query, &valid, error), found = false;
    for (const struct rk_kernel_space *part = space->kernels; expanded && !found && part < end; part++) {
        struct rk_config wanted = wanted_config(part, query->problem, &query->target, stored);
        found = (!only || part->kernel == only) && pick_nearest(&valid, &wanted, config);
    }
    rk_expansion_free(&valid);
    return found || (expanded && refuse_problem(space, query->problem, &query->target, error));
}

bool rk_space_nearest(const struct rk_space *space, const struct rk_problem *problem, const struct rk_target *target,
                      const json_t *stored, struct rk_config *config, rocke_error *error) {
    const struct rk_space_query query = {.problem = problem, .target = *target};
    const char *name = rk_json_text(json_object_get(stored, "params"), "kernel", "");
    const struct rk_kernel *kernel = rk_family_kernel(space->family, name);
    return (kernel && find_nearest(space, kernel, &query, stored, config, NULL)) ||
           find_nearest(space, NULL, &query, stored, config, error);
}

bool rk_space_default(const struct rk_space *space, const struct rk_problem *problem, const struct rk_target *target,
                      struct rk_config *config, rocke_error *error) {
    return rk_space_nearest(space, problem, target, NULL, config, error);
}

/* The kernel's default around the values that are set. ROCKE_REJECTED if it cannot take one of them. */
static bool default_around(const struct rk_kernel_space *space, const struct rk_space_query *query,
                           struct rk_config *config, rocke_error *error) {
    *config = (struct rk_config){.kernel = space->kernel};
    uint32_t fixed = 0;
    for (int index = 0; index < space->kernel->parameter_count; index++) {
        const struct rk_field *parameter = &space->kernel->parameters[index];
        for (const char *const *setting = query->settings; setting < query->settings + query->setting_count;
             setting++) {
            const char *text = rk_setting_value(*setting, parameter->name);
            int64_t value;
            if (!text)
                continue;
            if (fixed >> index & 1)
                return rk_fail(error, ROCKE_BAD_INPUT, "--set gives %s twice, for one configuration", parameter->name);
            if (!rk_field_parse(parameter, text, &value, error))
                return rk_fail(error, ROCKE_REJECTED, "%s", error->message);
            config->value[index] = (int32_t)value;
            fixed |= UINT32_C(1) << index;
        }
    }
    *config = fill_defaults(space, query->problem, &query->target, *config, fixed);
    return true;
}

bool rk_space_default_with(const struct rk_space *space, const struct rk_space_query *query, struct rk_config *config,
                           rocke_error *error) {
    if (!query->setting_count)
        return rk_space_default(space, query->problem, &query->target, config, error);
    struct rk_expansion valid;
    bool fine = rk_space_expand(space, query, &valid, error), found = false;
    rocke_error reasons = {0}, reason;
    for (const struct rk_kernel_space *part = space->kernels; fine && !found && part < space->kernels + space->count;
         part++) {
        struct rk_config wanted;
        if (!rk_kernel_is_selected(part->kernel, query))
            continue;
        if (default_around(part, query, &wanted, &reason)) {
            *config = wanted;
            found =
                admits(part, query->problem, &query->target, config, &reason) || pick_nearest(&valid, &wanted, config);
        } else if (reason.status == ROCKE_BAD_INPUT) {
            fine = rk_fail_as(error, &reason);
        }
        if (!found)
            rk_error_set(&reasons, ROCKE_OK, "%s; %s: %s", reasons.message, part->kernel->name, reason.message);
    }
    rk_expansion_free(&valid);
    return found || (fine && rk_fail(error, ROCKE_REJECTED, "no configuration with those settings is valid on %s%s",
                                     query->target.arch->name, reasons.message));
}
