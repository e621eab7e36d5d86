/* The list of subcommands. */
#include "tools/command.h"

extern const struct command compile_worker_command;
extern const struct command space_command;

const struct command *const commands[] = {
    &compile_worker_command,
    &space_command,
    NULL,
};
