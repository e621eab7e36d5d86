/* The hidden subcommand that checks and times candidates for its parent. */
#include "tools/command.h"
#include "tuner/measure/protocol.h"

static int run(const struct invocation *invocation, rocke_error *error) {
    (void)invocation;
    return rk_worker_serve(error) ? EXIT_FINE : command_failed(error);
}

const struct command measure_worker_command = {
    .name = RK_MEASURE_COMMAND,
    .summary = "Checks and times candidates for the rocke-tune that started it.",
    .example = "rocke-tune " RK_MEASURE_COMMAND,
    .hidden = true,
    .run = run,
};
