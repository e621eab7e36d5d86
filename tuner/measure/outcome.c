/* The names of verdicts, and the totals of a worker's time. */
#include "tuner/measure/outcome.h"

#include <jansson.h>

const char *const rk_verdict_names[] = {"passed", "declined", "wrong", "crashed", "hung", "faulted", "untried", NULL};

const char *const rk_phase_names[RK_PHASE_COUNT] = {"start", "prepare", "load",   "peer",
                                                    "check", "screen",  "verify", "race"};

void rk_effort_add(struct rk_effort *total, struct rk_effort more) {
    for (int phase = 0; phase < RK_PHASE_COUNT; phase++)
        total->seconds[phase] += more.seconds[phase];
    total->samples += more.samples;
    total->retaken += more.retaken;
    total->respawns += more.respawns;
}

json_t *rk_effort_to_json(const struct rk_effort *effort) {
    json_t *seconds = json_object();
    for (int phase = 0; phase < RK_PHASE_COUNT; phase++)
        json_object_set_new(seconds, rk_phase_names[phase], json_real(effort->seconds[phase]));
    return json_pack("{sosIsIsi}", "seconds", seconds, "samples", (json_int_t)effort->samples, "retaken",
                     (json_int_t)effort->retaken, "respawns", effort->respawns);
}
