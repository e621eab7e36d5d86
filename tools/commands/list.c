/* The list of subcommands, in the order of the help. Each NAME stands for the NAME_command of commands/NAME.c. */
#include "tools/command.h"

#define COMMANDS(EACH)   \
    EACH(tune)           \
    EACH(merge)          \
    EACH(bench)          \
    EACH(compare)        \
    EACH(report)         \
    EACH(explain)        \
    EACH(bundle)         \
    EACH(export)         \
    EACH(fit)            \
    EACH(replay)         \
    EACH(shapes)         \
    EACH(space)          \
    EACH(inspect)        \
    EACH(devices)        \
    EACH(target)         \
    EACH(atoms)          \
    EACH(lds)            \
    EACH(mx)             \
    EACH(selftest)       \
    EACH(manual)         \
    EACH(compile_worker) \
    EACH(measure_worker)

#define DECLARE(name) extern const struct command name##_command;
#define ADDRESS(name) &name##_command,

COMMANDS(DECLARE)

const struct command *const commands[] = {COMMANDS(ADDRESS) NULL};
