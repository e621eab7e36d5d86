/* The names of verdicts and phases. */
#include "tuner/measure/outcome.h"

const char *const rk_verdict_names[] = {"passed", "declined", "wrong", "crashed", "hung", "faulted", NULL};

const char *const rk_phase_names[RK_PHASE_COUNT] = {"start", "prepare", "load",   "peer",
                                                    "check", "screen",  "verify", "race"};
