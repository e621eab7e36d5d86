/* Walks a space depth first, one parameter a level, and tests each rule at the first level that binds all it needs. */
#include "core/base/hash.h"
#include "core/base/spelling.h"
#include "tuner/space/rules.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { DEFAULT_LIMIT = 500000, MAX_VISITS = 20000000, MAX_SETTINGS = 64 };

/* Counts stay exact in JSON readers that use doubles. */
#define MAX_RAW (UINT64_C(1) << 53)

/* A rule to test, or a derived value that the rules after it need. */
struct step {
    const struct rk_expression *expression;
    int variable; /* -1 for a rule. */
    const char *rule;
    uint64_t rejected;
};

struct level {
    struct rk_axis axis;
    uint64_t weight;  /* The combinations below one of its values. */
    struct step *end; /* Its steps start where those of the level before end. */
};

/* Level 0 has one value and no parameter, for what needs none. */
struct walk {
    const struct rk_space_query *query;
    struct rk_expansion *expansion;
    struct rk_config config;
    struct rk_values values;
    int depth;
    struct level levels[RK_MAX_PARAMETERS + 1];
    struct step steps[RK_MAX_VARIABLES + RK_MAX_RULES];
    int32_t set_values[RK_MAX_PARAMETERS][MAX_SETTINGS];
    uint64_t visits, unlaunchable;
    int tail;          /* From this level on nothing depends on the levels before; 0 unless only counts are wanted. */
    uint64_t arrivals; /* How often the tail was reached. It is walked only the first time. */
    rocke_error *error;
};

/* Reservoir sampling: each valid configuration is kept with the same chance. The host half's check is slow, so in
 * a huge space it sees only those that are about to be kept. */
static bool reach_leaf(struct walk *walk) {
    const struct rk_space_query *query = walk->query;
    struct rk_expansion *expansion = walk->expansion;
    uint64_t seen = expansion->valid + 1, limit = query->limit == RK_COUNTS_ONLY ? 1
                                                  : query->limit                 ? query->limit
                                                                                 : DEFAULT_LIMIT;
    uint64_t place = seen <= limit ? seen - 1 : rk_hash(&seen, sizeof seen, walk->visits) % seen;
    struct rk_schedule schedule;
    if (!query->shapeless && (place < limit || seen <= DEFAULT_LIMIT) &&
        !rk_describe(query->problem, &walk->config, &query->target, NULL, &schedule, NULL)) {
        walk->unlaunchable++;
        return true;
    }
    if (seen <= limit && !rk_array_add(&expansion->configs))
        return rk_out_of_memory(walk->error);
    if (place < limit)
        expansion->configs.items[place] = walk->config;
    expansion->valid = seen;
    expansion->sampled = seen > limit;
    return true;
}

static bool passes(struct walk *walk, struct step *step, const struct level *level) {
    for (; step < level->end; step++) {
        int64_t value = rk_expression_evaluate(step->expression, &walk->values);
        if (step->variable >= 0) {
            walk->values.of[step->variable] = value;
        } else if (!value || value == RK_UNDEFINED) {
            step->rejected += level->weight;
            return false;
        }
    }
    return true;
}

static bool refuse_size(const struct walk *walk) {
    return rk_fail(walk->error, ROCKE_BAD_INPUT, "the space is too large: more than %d combinations need testing; %s",
                   MAX_VISITS,
                   walk->query->shapeless ? "narrow it with --shape or --set"
                                          : "list fewer values, or put first the parameters that the constraints use");
}

static bool visit(struct walk *walk, int depth) {
    const struct level *level = &walk->levels[depth];
    if (depth == walk->tail && walk->arrivals++)
        return ++walk->visits <= MAX_VISITS || refuse_size(walk);
    for (int index = 0; index < level->axis.count; index++) {
        if (depth)
            walk->values.of[level->axis.parameter] = walk->config.value[level->axis.parameter] =
                level->axis.values[index];
        bool passed = passes(walk, depth ? level[-1].end : walk->steps, level), last = depth == walk->depth;
        if ((last || !passed) && ++walk->visits > MAX_VISITS)
            return refuse_size(walk);
        if (passed && !(last ? reach_leaf(walk) : visit(walk, depth + 1)))
            return false;
    }
    return true;
}

/* Policy gives way where the user has set all the parameters that a rule is about. A rule about none only prefers
 * another kernel, and gives way to any setting. */
static bool is_in_force(const struct walk *walk, const struct rk_rule *rule) {
    if (rule->kind != RK_POLICY || walk->query->shapeless)
        return rule->kind == RK_CONSTRAINT;
    uint32_t used = rule->test.needs & RK_NEEDS_PARAMETERS, open = used;
    for (const struct level *level = walk->levels + 1; level <= walk->levels + walk->depth; level++)
        if (level->axis.values == walk->set_values[level->axis.parameter])
            open &= ~(UINT32_C(1) << level->axis.parameter);
    return used ? open != 0 : walk->query->setting_count == 0;
}

static void schedule_steps(struct walk *walk, const struct rk_kernel_space *space) {
    bool shapeless = walk->query->shapeless;
    struct step *step = walk->steps;
    uint32_t bound = 0;
    for (int depth = 0; depth <= walk->depth; depth++) {
        uint32_t own = depth ? UINT32_C(1) << walk->levels[depth].axis.parameter : 0;
        bound |= own;
        uint32_t unbound = (RK_NEEDS_PARAMETERS & ~bound) | (shapeless ? RK_NEEDS_SIZES : 0);
        for (int index = 0; index < space->scope.count; index++) {
            const struct rk_expression *value = &space->scope.variables[index].value;
            if (value->code && (value->needs & own) && !(value->needs & unbound))
                *step++ = (struct step){value, index, NULL, 0};
        }
        for (const struct rk_rule *rule = space->rules.items; rule < space->rules.items + space->rules.count; rule++)
            if (is_in_force(walk, rule) && (!depth || (rule->test.needs & own)) && !(rule->test.needs & unbound))
                *step++ = (struct step){&rule->test, -1, rule->name, 0};
        walk->levels[depth].end = step;
    }
}

/* The first level from which the steps need no parameter of an earlier level; 0 if there is none but the top. */
static int find_tail(const struct walk *walk) {
    uint32_t bound = 0, needed = 0;
    int tail = 0;
    for (int depth = walk->depth; depth > 1; depth--) {
        const struct level *level = &walk->levels[depth];
        bound |= UINT32_C(1) << level->axis.parameter;
        for (const struct step *step = level[-1].end; step < level->end; step++)
            needed |= step->expression->needs & RK_NEEDS_PARAMETERS;
        tail = needed & ~bound ? tail : depth;
    }
    return tail;
}

const char *rk_setting_value(const char *setting, const char *name) {
    size_t length = strlen(name);
    return strncmp(setting, name, length) == 0 && setting[length] == '=' ? setting + length + 1 : NULL;
}

/* Replaces an axis's values with those that are set and that the kernel can take, if any are set. */
static void apply_settings(struct walk *walk, struct rk_axis *axis) {
    const struct rk_field *field = &walk->config.kernel->parameters[axis->parameter];
    int32_t *values = walk->set_values[axis->parameter];
    for (size_t index = 0; index < walk->query->setting_count; index++) {
        const char *text = rk_setting_value(walk->query->settings[index], field->name);
        int64_t value;
        if (text && axis->values != values)
            *axis = (struct rk_axis){axis->parameter, 0, values};
        if (!text || !rk_field_parse(field, text, &value, NULL))
            continue;
        int place = 0;
        while (place < axis->count && values[place] != value)
            place++;
        values[place] = (int32_t)value;
        axis->count += place == axis->count;
    }
}

static const struct rk_field *parameter_of(const struct rk_kernel *kernel, const char *setting) {
    for (int index = 0; index < kernel->parameter_count; index++)
        if (rk_setting_value(setting, kernel->parameters[index].name))
            return &kernel->parameters[index];
    return NULL;
}

bool rk_kernel_is_selected(const struct rk_kernel *kernel, const struct rk_space_query *query) {
    bool any_named = false, named = false;
    for (size_t index = 0; index < query->setting_count; index++) {
        const char *name = rk_setting_value(query->settings[index], "kernel");
        if (!name && !parameter_of(kernel, query->settings[index]))
            return false;
        any_named |= name != NULL;
        named |= name && strcmp(name, kernel->name) == 0;
    }
    return named || !any_named;
}

static bool check_setting(const struct rk_space *space, const char *setting, rocke_error *error) {
    const char *equals = strchr(setting, '='), *kernel_name = rk_setting_value(setting, "kernel");
    if (!equals)
        return rk_fail(error, ROCKE_BAD_INPUT, "a setting is NAME=VALUE");
    char name[RK_NAME_TEXT];
    snprintf(name, sizeof name, "%.*s", (int)(equals - setting), setting);
    struct rk_spelling spelling = {.word = kernel_name ? kernel_name : name};
    rocke_error refusal = {0};
    for (const struct rk_kernel *const *kernel = space->family->kernels; *kernel; kernel++) {
        const struct rk_field *field = parameter_of(*kernel, setting);
        if (kernel_name ? strcmp((*kernel)->name, kernel_name) == 0
                        : field && rk_field_parse(field, equals + 1, &(int64_t){0}, &refusal))
            return true;
        for (int index = 0; index < (kernel_name ? 1 : (*kernel)->parameter_count); index++)
            rk_spelling_offer(&spelling, kernel_name ? (*kernel)->name : (*kernel)->parameters[index].name);
    }
    if (refusal.status != ROCKE_OK)
        return rk_fail_as(error, &refusal);
    return rk_spelling_refuse(&spelling, kernel_name ? "kernel" : "parameter", error);
}

static bool count_rejected(struct walk *walk, const char *rule, uint64_t count) {
    const struct rk_rejection rejection = {walk->config.kernel, rule, count};
    return !count || rk_array_append(&walk->expansion->rejected, walk->error, rejection);
}

static bool expand_kernel(struct walk *walk, const struct rk_kernel_space *space) {
    const struct rk_space_query *query = walk->query;
    walk->config = (struct rk_config){.kernel = space->kernel};
    walk->depth = space->kernel->parameter_count;
    walk->visits = walk->unlaunchable = walk->arrivals = 0;
    uint64_t raw = 1;
    for (int depth = walk->depth; depth >= 0; depth--) {
        struct level *level = &walk->levels[depth];
        *level = (struct level){depth ? space->axes[depth - 1] : (struct rk_axis){.count = 1}, raw, NULL};
        if (depth)
            apply_settings(walk, &level->axis);
        if (__builtin_mul_overflow(raw, level->axis.count, &raw) || raw > MAX_RAW)
            return rk_fail(walk->error, ROCKE_BAD_INPUT, "the space is too large: it has more than 2^53 combinations");
    }
    walk->expansion->raw += raw;
    rk_scope_bind(&space->scope, query->problem, NULL, &query->target, &walk->values);
    const char *excluded = rk_kernel_space_excluded(space, query->problem, &walk->values, query->shapeless);
    if (excluded)
        return count_rejected(walk, excluded, raw);
    schedule_steps(walk, space);
    walk->tail = query->limit == RK_COUNTS_ONLY && query->shapeless ? find_tail(walk) : 0;
    uint64_t before = walk->expansion->valid;
    bool fine = visit(walk, 0);
    walk->expansion->valid = before + (walk->expansion->valid - before) * walk->arrivals;
    const struct step *tail = walk->tail ? walk->levels[walk->tail - 1].end : walk->steps;
    for (const struct step *step = walk->steps; fine && step < walk->levels[walk->depth].end; step++)
        fine = count_rejected(walk, step->rule, step->rejected * (step < tail ? 1 : walk->arrivals));
    return fine && count_rejected(walk, RK_LAUNCH_RULE, walk->unlaunchable);
}

bool rk_space_expand(const struct rk_space *space, const struct rk_space_query *query, struct rk_expansion *expansion,
                     rocke_error *error) {
    *expansion = (struct rk_expansion){0};
    if (query->setting_count > MAX_SETTINGS)
        return rk_fail(error, ROCKE_BAD_INPUT, "--set may be given %d times at most", MAX_SETTINGS);
    for (size_t index = 0; index < query->setting_count; index++)
        if (!check_setting(space, query->settings[index], error))
            return rk_fail_in(error, "--set %.64s", query->settings[index]);
    struct walk walk = {.query = query, .expansion = expansion, .error = error};
    for (const struct rk_kernel_space *part = space->kernels; part < space->kernels + space->count; part++)
        if (rk_kernel_is_selected(part->kernel, query) && !expand_kernel(&walk, part))
            return rk_fail_in(error, "%s", part->kernel->space);
    return expansion->raw ||
           rk_fail(error, ROCKE_BAD_INPUT, "no one %s kernel takes all that --set gives", space->family->name);
}

void rk_expansion_free(struct rk_expansion *expansion) {
    free(expansion->configs.items);
    free(expansion->rejected.items);
    *expansion = (struct rk_expansion){0};
}
