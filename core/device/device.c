/* Finds devices, and opens them by name. */
#include "core/base/text.h"
#include "core/device/cpu.h"
#include "core/device/gpu.h"

#include "core/base/numbers.h"

#include <rocke/target.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static const struct rk_gpu_vendor *const vendors[] = {&rk_hip, &rk_cuda};

int rk_device_count(enum rk_vendor vendor, rocke_error *error) {
    for (int index = 0; index < RK_COUNT(vendors); index++)
        if (vendors[index]->vendor == vendor)
            return rk_gpu_count(vendors[index], error);
    return 0;
}

/* A broken runtime, or a GPU that none offers, is listed as one unusable GPU: there is no silent CPU fallback. */
static int listed_count(const struct rk_gpu_vendor *vendor) {
    rocke_error error = {0};
    int count = rk_gpu_count(vendor, &error);
    return error.status == ROCKE_DEVICE_FAULT ? 1 : count;
}

int rk_device_list(struct rk_device_info *infos, int capacity) {
    int count = 0;
    for (int index = 0; index < RK_COUNT(vendors); index++)
        for (int ordinal = 0, gpus = listed_count(vendors[index]); ordinal < gpus && count < capacity; ordinal++)
            rk_gpu_describe(vendors[index], ordinal, &infos[count++]);
    if (count < capacity)
        rk_cpu_describe(NULL, &infos[count++]);
    return count;
}

/* The first usable GPU; else the first unusable one; else the CPU. */
static void describe_default(const cpu_set_t *cpus, struct rk_device_info *info) {
    bool found = false;
    for (int index = 0; index < RK_COUNT(vendors); index++) {
        for (int ordinal = 0, gpus = listed_count(vendors[index]); ordinal < gpus; ordinal++) {
            struct rk_device_info gpu;
            rk_gpu_describe(vendors[index], ordinal, &gpu);
            if (!found || gpu.target.arch)
                *info = gpu;
            if (gpu.target.arch)
                return;
            found = true;
        }
    }
    if (!found)
        rk_cpu_describe(cpus, info);
}

/* NULL unless `id` has the form of a GPU's. */
static const struct rk_gpu_vendor *parse_gpu(const char *id, int *ordinal) {
    const char *colon = strchr(id, ':');
    size_t digits = colon ? strspn(colon + 1, "0123456789") : 0;
    if (digits == 0 || digits > 6 || colon[1 + digits])
        return NULL;
    *ordinal = (int)strtol(colon + 1, NULL, 10);
    for (int index = 0; index < RK_COUNT(vendors); index++)
        if (strncasecmp(id, vendors[index]->prefix, (size_t)(colon - id) + 1) == 0)
            return vendors[index];
    return NULL;
}

bool rk_device_describe(const char *id, const cpu_set_t *cpus, struct rk_device_info *info, rocke_error *error) {
    *info = (struct rk_device_info){.asic_revision = -1};
    int ordinal = 0;
    const struct rk_gpu_vendor *vendor = id ? parse_gpu(id, &ordinal) : NULL;
    if (vendor)
        rk_gpu_describe(vendor, ordinal, info);
    else if (!id)
        describe_default(cpus, info);
    else if (strcasecmp(id, "cpu") == 0)
        rk_cpu_describe(cpus, info);
    else
        return rk_fail(error, ROCKE_BAD_INPUT, "unknown device '%.64s'; devices are cpu, hip:N and cuda:N", id);
    if (info->target.arch)
        return true;
    rk_error_set(error, info->unusable.status, "%s: %s", info->id, info->unusable.message);
    if (error && !id && (vendor = parse_gpu(info->id, &ordinal)))
        rk_error_set(error, error->status,
                     "%s; to use the CPU, pass --device cpu (to librocke, the device \"cpu\") or set %s=-1",
                     error->message, vendor->visibility_variables[0]);
    return false;
}

struct rk_device *rk_device_open(const char *id, const cpu_set_t *cpus, rocke_error *error) {
    struct rk_device_info info;
    if (!rk_device_describe(id, cpus, &info, error))
        return NULL;
    int ordinal = 0;
    const struct rk_gpu_vendor *vendor = parse_gpu(info.id, &ordinal);
    return vendor ? rk_gpu_open(vendor, ordinal, &info, error) : rk_cpu_open(cpus, &info, error);
}

void rk_device_close(struct rk_device *device) {
    if (device)
        device->operations->close(device);
}

rocke_status rocke_device_query(const char *id, rocke_device_info *info, rocke_error *error) {
    if (!info) {
        rk_error_set(error, ROCKE_BAD_INPUT, "rocke_device_query needs somewhere to write");
        return ROCKE_BAD_INPUT;
    }
    struct rk_device_info found;
    rocke_error cause = {0};
    if (!rk_device_describe(id, NULL, &found, &cause) && error)
        *error = cause;
    *info = (rocke_device_info){.units = found.target.units, .asic_revision = found.asic_revision};
    rk_copy_string(info->id, found.id);
    rk_copy_string(info->name, found.name);
    rk_copy_string(info->target_id, found.target_id);
    rk_copy_string(info->table_arch, found.target.arch ? found.target.arch->name : "");
    return cause.status;
}
