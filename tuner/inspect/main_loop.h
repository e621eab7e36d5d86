/* Models one function's main loop, and writes down what that assumed. */
#pragma once

#include "tuner/inspect/inspect.h"

/* Fills the report's listing, notes and model, given its waves and workgroups. Those may be unknown, which is
 * ROCKE_BAD_INPUT only if there is a loop that multiplies. */
bool rk_main_loop_model(const struct rk_machine *machine, struct rk_code_range function,
                        const struct rk_inspect_options *options, struct rk_function_report *report,
                        rocke_error *error);
