/* The list of subcommands. */
#include "tools/command.h"

extern const struct command compile_worker_command;

const struct command *const commands[] = {
    &compile_worker_command,
    NULL,
};
