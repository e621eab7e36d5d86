/* The list of subcommands. */
#include "tools/command.h"

extern const struct command compile_worker_command;
extern const struct command devices_command;
extern const struct command target_command;
extern const struct command space_command;
extern const struct command fit_command;
extern const struct command explain_command;
extern const struct command bundle_command;
extern const struct command manual_command;
extern const struct command shapes_command;

const struct command *const commands[] = {
    &compile_worker_command, &devices_command, &target_command, &space_command, &fit_command,
    &bundle_command,         &manual_command,  &shapes_command, NULL,
extern const struct command selftest_command;
extern const struct command measure_worker_command;

const struct command *const commands[] = {
    &compile_worker_command, &devices_command,  &target_command,         &space_command, &bundle_command,
    &manual_command,         &selftest_command, &measure_worker_command, NULL,
};
