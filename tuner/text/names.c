/* Formats problems and configurations into buffers that need no freeing. */
#include "tuner/text/names.h"

#include "core/record.h"

#include <stdio.h>

/* Frees the text. */
static struct rk_name to_name(struct rk_text *text) {
    struct rk_name name;
    const int room = sizeof name.text - sizeof "...";
    snprintf(name.text, sizeof name.text, "%.*s%s", room, text->data ? text->data : "",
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
