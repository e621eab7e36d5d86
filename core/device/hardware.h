/* What Linux itself says of a vendor's GPUs. It tells a machine that has none from one whose runtime cannot use them.
 */
#pragma once

#include "core/device/gpu.h"

/* For a runtime that offers no device, for the reason in `problem`. If the machine has one of the vendor's GPUs, and
 * the user has not hidden them all, `problem` becomes a ROCKE_DEVICE_FAULT that names the GPU and each cause found. */
void rk_hardware_diagnose(const struct rk_gpu_vendor *vendor, rocke_error *problem);
