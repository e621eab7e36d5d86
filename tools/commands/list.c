/* The list of subcommands. */
#include "tools/command.h"

const struct command *const commands[] = {
    NULL,
};
