/* What Linux says of a vendor's GPUs. It tells a machine that has none from one whose runtime cannot use them. */
#pragma once

#include "core/device/gpu.h"

/* For a runtime that offers no device, for the reason in `problem`. If the user has hidden all of the vendor's GPUs,
 * that is no fault. Otherwise, if the machine has one, `problem` becomes a ROCKE_DEVICE_FAULT that names the GPU and
 * each cause found. */
void rk_hardware_diagnose(const struct rk_gpu_vendor *vendor, rocke_error *problem);
