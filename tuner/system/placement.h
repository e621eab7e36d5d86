/* Divides the CPUs between timing and compiling, by hwloc's topology. Every set is within the CPUs that the calling
 * process may use, and none is empty. Where hwloc fails, each of those CPUs counts as a core. */
#pragma once

#include "core/device/device.h"

/* For rk_device_open: `threads` CPUs, on different cores as far as there are any. With 0 it is every CPU, which is
 * librocke's default too, so that it finds the table. */
void rk_place_cpu_device(int threads, cpu_set_t *cpus);

/* Fills `timing[i]` for each device. A GPU gets a core of its own for its worker, near it; the CPU device gets the set
 * above. `compiling` is what the GPUs leave, or every CPU where they leave none. It takes some milliseconds: call it
 * once, before any process is pinned, and pin with sched_setaffinity. */
void rk_place_devices(const struct rk_device_info *devices, int count, cpu_set_t *timing, cpu_set_t *compiling);
