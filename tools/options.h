/* Reads a command line by a subcommand's option table, and prints its help. */
#pragma once

#include "tools/command.h"

/* Fills `settings`, which start zeroed, and `invocation`. Release both with options_free, even after a failure. */
bool options_parse(const struct command *command, char **words, void *settings, struct invocation *invocation,
                   rocke_error *error);
void options_free(const struct command *command, void *settings, struct invocation *invocation);

void options_print_help(const struct command *command);
