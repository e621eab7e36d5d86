/* Times runners on operands that are in no cache. A failure belongs to the candidate that was last announced. */
#pragma once

#include "tuner/measure/runner.h"

/* What timing has learnt of the device. Zero it, and set `data`. */
struct rk_timer {
    struct rk_data *data;
    unsigned hold_steps; /* How long the device is kept waiting while the host queues a sample. */
    bool calibrated;
    double overhead_us; /* What starting and ending a sample adds between two events. */
    double rested_at;   /* By rk_seconds: when the pause after the last sample ends. */

    struct rk_monitor *monitor;
    bool monitor_sought;
    struct rk_conditions conditions;
    double conditions_at;
};

/* A few short samples of a runner that has an estimate. */
bool rk_time_screen(struct rk_timer *timer, struct rk_runner *runner, double cutoff_us, rocke_error *error);

/* Replaces the samples of each runner's outcome. */
bool rk_time_race(struct rk_timer *timer, struct rk_runner **runners, int count, struct rk_race race,
                  rocke_error *error);
