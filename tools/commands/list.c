/* The list of subcommands, in the order of the help. */
#include "tools/command.h"

extern const struct command tune_command;
extern const struct command merge_command;
extern const struct command bench_command;
extern const struct command compare_command;
extern const struct command report_command;
extern const struct command explain_command;
extern const struct command bundle_command;
extern const struct command fit_command;
extern const struct command replay_command;
extern const struct command shapes_command;
extern const struct command space_command;
extern const struct command devices_command;
extern const struct command target_command;
extern const struct command selftest_command;
extern const struct command manual_command;
extern const struct command compile_worker_command;
extern const struct command measure_worker_command;
extern const struct command atoms_command;
extern const struct command lds_command;
extern const struct command mx_command;

/* clang-format off */
const struct command *const commands[] = {
    &tune_command,
    &merge_command,
    &bench_command,
    &compare_command,
    &report_command,
    &explain_command,
    &bundle_command,
    &fit_command, &replay_command,
    &shapes_command,
    &space_command,
    &devices_command,
    &target_command,
    &atoms_command,
    &lds_command,
    &mx_command,
    &selftest_command,
    &manual_command,
    &compile_worker_command,
    &measure_worker_command,
    NULL,
};
/* clang-format on */
