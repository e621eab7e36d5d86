/* Formats problems and configurations into buffers that need no freeing. */
#include "tuner/text/names.h"

#include "core/record.h"

#include <stdio.h>

/* Frees the text. */
static struct rk_name to_name(struct rk_text *text) {
    struct rk_name name;
    const int room = sizeof name.text - sizeof "...";
    snprintf(name.text, sizeof name.text, "%.*s%s", room, rk_text_string(text),
             text->failed || text->length > (size_t)room ? "..." : "");
    rk_text_free(text);
    return name;
}

struct rk_name rk_problem_name(const struct rk_problem *problem) {
    struct rk_text text = {0};
    rk_problem_format(problem, &text);
    return to_name(&text);
}

struct rk_name rk_problem_full_name(const struct rk_problem *problem) {
    struct rk_text text = {0};
    rk_text_printf(&text, "%s ", problem->family->name);
    rk_problem_format(problem, &text);
    return to_name(&text);
}

struct rk_name rk_config_name(const struct rk_config *config) {
    struct rk_text text = {0};
    rk_config_format(config, &text);
    return to_name(&text);
}

static bool is_tile(const struct rk_field *parameter) {
    return parameter->kind == RK_INTEGER && rk_starts_with(parameter->name, "tile_");
}

struct rk_name rk_config_summary(const struct rk_config *config, const struct rk_space *space,
                                 const struct rk_problem *problem, const struct rk_target *target) {
    const struct rk_kernel *kernel = config->kernel;
    const struct rk_config usual = rk_space_kernel_default(space, kernel, problem, target);
    struct rk_text text = {0};
    rk_text_printf(&text, "%s", kernel->name);
    for (int index = 0, sizes = 0; index < kernel->parameter_count; index++)
        if (is_tile(&kernel->parameters[index]))
            rk_text_printf(&text, "%s%d", sizes++ ? "x" : " tile ", config->value[index]);
    if (rk_config_split(config) != 1 || rk_config_split(&usual) != 1)
        rk_text_printf(&text, " split %d", rk_config_split(config));
    for (int index = 0; index < kernel->parameter_count; index++) {
        const struct rk_field *parameter = &kernel->parameters[index];
        char buffer[RK_FIELD_TEXT];
        if (config->value[index] != usual.value[index] && !is_tile(parameter) &&
            strcmp(parameter->name, "split_k") != 0)
            rk_text_printf(&text, " %s=%s", parameter->name, rk_field_format(parameter, config->value[index], buffer));
    }
    if (kernel->parameter_count > 0 && memcmp(config, &usual, sizeof usual) == 0)
        rk_text_printf(&text, " (default)");
    return to_name(&text);
}
