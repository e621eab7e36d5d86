/* Compiles and checks a space's rules. */
#include "core/expression/expression.h"

static bool read_rule(struct rk_scope *scope, struct rk_rule rule, const json_t *json, struct rk_rules *rules,
                      rocke_error *error) {
    if (rules->count == RK_MAX_RULES)
        return rk_fail(error, ROCKE_BAD_INPUT, "a space may have %d rules at most", RK_MAX_RULES);
    if (!rk_expression_compile(scope, json, NULL, &rule.test, error))
        return false;
    rules->items[rules->count++] = rule;
    return rule.kind != RK_APPLIES || !(rule.test.needs & RK_NEEDS_PARAMETERS) ||
           rk_fail(error, ROCKE_BAD_INPUT, "it uses a parameter; move it to \"constraints\"");
}

bool rk_rules_read(struct rk_scope *scope, const json_t *space, enum rk_rule_kind last, struct rk_rules *rules,
                   rocke_error *error) {
    static const char *const sections[] = {"applies", "constraints", "policy"};
    for (enum rk_rule_kind kind = RK_APPLIES; kind <= last; kind++) {
        json_t *section = json_object_get(space, sections[kind]), *json;
        if (section && !json_is_object(section))
            return rk_fail(error, ROCKE_BAD_INPUT, "%s: must name each rule, as in {\"fits\": \"a * b <= 1024\"}",
                           sections[kind]);
        const char *name;
        json_object_foreach(section, name, json) {
            if (!read_rule(scope, (struct rk_rule){.name = name, .kind = kind}, json, rules, error))
                return rk_fail_in(error, "%s.%.64s", sections[kind], name);
        }
    }
    return true;
}

void rk_rules_free(struct rk_rules *rules) {
    while (rules->count)
        rk_expression_free(&rules->items[--rules->count].test);
}

bool rk_rules_check(const struct rk_rules *rules, const struct rk_values *values, rocke_error *error) {
    for (const struct rk_rule *rule = rules->items; rule < rules->items + rules->count; rule++)
        if (rule->kind != RK_POLICY && !rk_expression_holds(&rule->test, values))
            return rk_fail(error, ROCKE_REJECTED, "rejected by %s", rule->name);
    return true;
}
