/* The process in which the compile pool runs compilers. */
#include "tools/command.h"
#include "tuner/compile/worker.h"

static int run(const struct invocation *invocation, rocke_error *error) {
    return rk_compile_worker_serve(invocation->operands.items[0], error) ? EXIT_FINE : command_failed(error);
}

const struct command compile_worker_command = {
    .name = RK_COMPILE_WORKER_COMMAND,
    .operands = "FOLDER",
    .least_operands = 1,
    .most_operands = 1,
    .summary = "Compiles for the rocke-tune that started it.",
    .example = "rocke-tune --family gemm",
    .hidden = true,
    .run = run,
};
