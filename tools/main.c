/* rocke-tune: finds the subcommand, runs it, and reports its error. */
#include "core/base/spelling.h"
#include "tools/options.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static const struct command *find_command(const char *name, rocke_error *error) {
    struct rk_spelling spelling = {.word = name};
    for (int index = 0; commands[index]; index++) {
        if (strcmp(commands[index]->name, name) == 0)
            return commands[index];
        if (!commands[index]->hidden)
            rk_spelling_offer(&spelling, commands[index]->name);
    }
    rk_spelling_refuse(&spelling, "command", error);
    return NULL;
}

static bool has_word(char **words, const char *word) {
    for (; *words && strcmp(*words, "--") != 0; words++)
        if (strcmp(*words, word) == 0)
            return true;
    return false;
}

static void print_commands(void) {
    puts("\nCommands (each takes --help; \"tune\" may be left out):");
    for (int index = 0; commands[index]; index++)
        if (!commands[index]->hidden)
            printf("  %-10s %s\n", commands[index]->name, commands[index]->summary);
    puts("\nExit codes: 0 fine; 1 a check found something; 2 bad usage or input; 3 cannot be done here.");
}

static int run(const struct command *command, char **words, rocke_error *error) {
    void *settings = rk_allocate(command->settings_bytes + 1, error);
    if (!settings)
        return command_failed(error);
    struct invocation invocation;
    bool parsed = options_parse(command, words, settings, &invocation, error);
    int code = parsed ? command->run(&invocation, error) : command_failed(error);
    options_free(command, settings, &invocation);
    free(settings);
    return code;
}

static int dispatch(char **words, rocke_error *error) {
    if (*words && strcmp(*words, "--version") == 0) {
        puts("rocke-tune " RK_VERSION);
        return EXIT_FINE;
    }
    bool help = *words && strcmp(*words, "help") == 0;
    words += help;
    bool named = *words && **words != '-';
    const struct command *command = find_command(named ? *words++ : "tune", error);
    if (!command)
        return command_failed(error);
    help = help || has_word(words, "--help") || has_word(words, "-h");
    if (!help && (named || *words))
        return run(command, words, error);
    options_print_help(command);
    if (!named)
        print_commands();
    return help ? EXIT_FINE : EXIT_BAD_INPUT;
}

int main(int count, char **words) {
    /* COMGR would keep a second copy of all that we compile. It reads this once, and there are no threads yet. */
    setenv("AMD_COMGR_CACHE", "0", false);
    rocke_error error = {0};
    int code = dispatch(words + (count > 0), &error);
    if (fflush(stdout) != 0 || ferror(stdout)) {
        rk_error_set(&error, ROCKE_UNAVAILABLE, "cannot write to standard output: %s", strerror(errno));
        code = command_failed(&error);
    }
    if (code != EXIT_FINE && error.status != ROCKE_OK)
        fprintf(stderr, "rocke-tune: %s\n", error.message);
    return code;
}
