/* Checks what a runner computes. False comes with RK_WRONG in the runner's outcome, or else with an error. */
#pragma once

#include "tuner/measure/runner.h"

/* One call on normal data: every element, the guard bands, the padding and the inputs. It also leaves the call's rough
 * time as the runner's estimate. A problem's first such check begins with the proof that wrong outputs fail it, and is
 * ROCKE_BAD_INPUT if they do not. */
bool rk_verify_quickly(struct rk_runner *runner, rocke_error *error);

/* As rk_worker_verify describes. */
bool rk_verify_thoroughly(struct rk_runner *runner, rocke_error *error);
