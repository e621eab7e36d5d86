/* Option parsing and help. */
#include "tools/options.h"

#include "core/base/spelling.h"
#include "core/field.h"
#include "tuner/workload/workload.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static bool store_dtype(const struct command_option *option, const char *text, rocke_dtype *member,
                        rocke_error *error) {
    const struct rk_field field = {option->name, RK_CHOICE, 0, 0, 0, rk_dtype_names + 1}; /* Without the default. */
    int64_t index;
    if (!rk_field_parse(&field, rk_spelling_dtype(text), &index, error))
        return rk_fail(error, ROCKE_BAD_INPUT, "--%s", error->message);
    *member = (rocke_dtype)(index + 1);
    return true;
}

static bool store(const struct command_option *option, const char *text, void *member, rocke_error *error) {
    if (option->kind == OPTION_TEXTS)
        return rk_array_append((struct words *)member, error, text);
    if (option->kind == OPTION_TEXT || option->kind == OPTION_NEEDED) {
        *(const char **)member = text;
        return true;
    }
    if (option->kind == OPTION_DTYPE)
        return store_dtype(option, text, member, error);
    if (option->kind == OPTION_NUMBER) {
        char *end;
        double number = *(double *)member = strtod(text, &end);
        return (!*end && isfinite(number) && number > 0) ||
               rk_fail(error, ROCKE_BAD_INPUT, "--%s is '%.64s', but must be a number above 0", option->name, text);
    }
    struct rk_field field = {option->name, RK_INTEGER, 0, option->kind == OPTION_COUNT, INT32_MAX, NULL};
    if (rk_field_parse(&field, text, member, error))
        return true;
    return rk_fail(error, ROCKE_BAD_INPUT, "--%s", error->message);
}

static bool refuse_option(const struct command *command, const char *word, rocke_error *error) {
    const char *start = word + strspn(word, "-");
    char name[64];
    snprintf(name, sizeof name, "%.*s", (int)strcspn(start, "="), start);
    struct rk_spelling spelling = {.word = name};
    rk_spelling_offer(&spelling, "json");
    for (const struct command_option *option = command->options; option && option->name; option++)
        rk_spelling_offer(&spelling, option->name);
    if (spelling.distance <= (int)strlen(name) / 3)
        return rk_fail(error, ROCKE_BAD_INPUT, "unknown option %.64s; did you mean --%s?", word, spelling.nearest);
    return rk_fail(error, ROCKE_BAD_INPUT, "unknown option %.64s; see rocke-tune %s --help", word, command->name);
}

/* Reads the option at **cursor, as "--name", "--name VALUE" or "--name=VALUE". */
static bool parse_option(const struct command *command, char ***cursor, void *settings, rocke_error *error) {
    const char *word = **cursor, *name = word + 2;
    size_t length = strcspn(name, "=");
    for (const struct command_option *option = command->options; option && option->name; option++) {
        if (word[1] != '-' || strlen(option->name) != length || strncmp(option->name, name, length) != 0)
            continue;
        void *member = (char *)settings + option->offset;
        if (option->kind == OPTION_FLAG) {
            *(bool *)member = true;
            return !name[length] || rk_fail(error, ROCKE_BAD_INPUT, "--%s takes no value", option->name);
        }
        const char *text = name[length] ? name + length + 1 : *++*cursor;
        if (!text || (!name[length] && strncmp(text, "--", 2) == 0))
            return rk_fail(error, ROCKE_BAD_INPUT, "--%s needs a value, %s", option->name, option->placeholder);
        return store(option, text, member, error);
    }
    return refuse_option(command, word, error);
}

bool options_parse(const struct command *command, char **words, void *settings, struct invocation *invocation,
                   rocke_error *error) {
    *invocation = (struct invocation){.settings = settings};
    bool options_ended = false;
    for (char **cursor = words; *cursor; cursor++) {
        const char *word = *cursor;
        if (options_ended || word[0] != '-' || !word[1]) {
            if (!rk_array_append(&invocation->operands, error, word))
                return false;
        } else if (strcmp(word, "--") == 0) {
            options_ended = true;
        } else if (strcmp(word, "--json") == 0) {
            invocation->json = true;
        } else if (!parse_option(command, &cursor, settings, error)) {
            return false;
        }
    }
    if (invocation->operands.count > command->most_operands)
        return rk_fail(error, ROCKE_BAD_INPUT, "unexpected '%.64s'; see rocke-tune %s --help",
                       invocation->operands.items[command->most_operands], command->name);
    if (invocation->operands.count < command->least_operands)
        return rk_fail(error, ROCKE_BAD_INPUT, "%s needs %s, as in: %s", command->name, command->operands,
                       command->example);
    for (const struct command_option *option = command->options; option && option->name; option++)
        if (option->kind == OPTION_NEEDED && !*(const char **)((char *)settings + option->offset))
            return rk_fail(error, ROCKE_BAD_INPUT, "%s needs --%s %s, as in: %s", command->name, option->name,
                           option->placeholder, command->example);
    return true;
}

void options_free(const struct command *command, void *settings, struct invocation *invocation) {
    for (const struct command_option *option = command->options; option && option->name; option++)
        if (option->kind == OPTION_TEXTS)
            free(((struct words *)((char *)settings + option->offset))->items);
    free(invocation->operands.items);
}

static void print_option(const char *name, const char *placeholder, const char *help) {
    enum { HELP_COLUMN = 26 };
    int width = printf("  --%s %s", name, placeholder ? placeholder : "");
    printf("%*s%s\n", width < HELP_COLUMN ? HELP_COLUMN - width : 1, "", help);
}

void options_print_help(const struct command *command) {
    printf("Usage: rocke-tune %s [OPTION]...%s%s\n\n%s\n\n", command->name, command->operands ? " " : "",
           command->operands ? command->operands : "", command->summary);
    for (const struct command_option *option = command->options; option && option->name; option++)
        print_option(option->name, option->placeholder, option->help);
    print_option("json", NULL, "Print one JSON value on standard output.");
    printf("\nExample:\n  %s\n", command->example);
}
