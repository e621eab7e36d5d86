/* The devices of a tune, each behind its measuring worker. */
#pragma once

#include "tuner/measure/worker.h"

enum { RK_MAX_DEVICES = 128 };

struct rk_device_set_options {
    const char *ids; /* An ID, several separated by commas, "all", or NULL for the default. */
    int units;       /* The CPU's threads, or the units that each GPU must have; 0 for all that there are. */
    struct rk_worker_options worker; /* Its device is ignored. */
};

struct rk_tuning_device {
    struct rk_worker *worker; /* NULL once the device is lost. */
    struct rk_device_info info;
    cpu_set_t cpus;         /* Where its worker and its thread run. */
    struct rk_effort taken; /* What rk_device_take_effort has given of this worker's. */
};

struct rk_device_set {
    struct rk_worker_options worker_options;
    struct rk_tuning_device *items;
    int count;
    cpu_set_t compile_cpus;
    struct rk_text notes; /* On devices that were left out or disturb each other, a line each. */
};

/* Opens the devices in parallel. Stop the set either way. */
bool rk_device_set_start(struct rk_device_set *devices, const struct rk_device_set_options *options,
                         rocke_error *error);

/* Replaces a device's worker; false if the device no longer opens. */
bool rk_device_set_restart(const struct rk_device_set *devices, struct rk_tuning_device *device, rocke_error *error);

/* The worker's effort since this was last called. */
struct rk_effort rk_device_take_effort(struct rk_tuning_device *device);

/* Accepts a zeroed set. */
void rk_device_set_stop(struct rk_device_set *devices);
