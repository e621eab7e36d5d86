/* Reads a GPU's clocks, throttling and number of processes from its management library: NVML, or AMD's SMI. */
#pragma once

#include "core/device/device.h"

enum rk_throttle { RK_THROTTLE_POWER = 1, RK_THROTTLE_HEAT = 2, RK_THROTTLE_OTHER = 4 };

/* A value that the library does not report is negative. */
struct rk_conditions {
    int clock_mhz, memory_clock_mhz;
    int temperature_c, power_w;
    int power_limit_w; /* Read only where `throttle` cannot be. */
    int throttle;      /* A set of enum rk_throttle. A low clock from being idle does not count. */
    int processes;     /* Those that have the device open, ours included; containers hide their IDs. */
};

struct rk_monitor;

/* NULL on the CPU and without such a library. That is no error, and the other functions accept it. Opening may take
 * tens of milliseconds. One thread at a time may use a monitor. */
struct rk_monitor *rk_monitor_open(const struct rk_device_info *device);
void rk_monitor_close(struct rk_monitor *monitor);

/* It asks the driver and may take a millisecond: call it between batches of samples, not for each. */
struct rk_conditions rk_monitor_read(struct rk_monitor *monitor);

/* True if samples taken between two readings should be taken again: a process came or went, the device throttled for a
 * cause other than power, or its clock fell by over 5% and power is known not to be the cause. The power limit alone is
 * no disturbance, since large GEMMs always reach it. */
bool rk_conditions_disturbed(const struct rk_conditions *before, const struct rk_conditions *after);

/* A new object with the values that are known, "throttle" as a list of names; NULL when memory runs out. */
struct json_t *rk_conditions_to_json(const struct rk_conditions *conditions);
