/* The CPU as a device. */
#pragma once

#include "core/device/device.h"

/* A copy of `cpus`, or those that the process may use if it is NULL. */
cpu_set_t rk_cpu_set(const cpu_set_t *cpus);

/* ROCKE_CPU_ARCH, if set, names a lower instruction-set level to use. */
void rk_cpu_describe(const cpu_set_t *cpus, struct rk_device_info *info);

/* What the process could take now, without swapping and within its control group's limit. */
int64_t rk_cpu_available_memory(void);

struct rk_device *rk_cpu_open(const cpu_set_t *cpus, const struct rk_device_info *info, rocke_error *error);
