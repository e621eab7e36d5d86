/* Starts a vendor's runtime, describes its devices and words its errors. */
#include "core/device/gpu.h"

#include "core/arch/target.h"
#include "core/base/forks.h"
#include "core/base/numbers.h"
#include "core/device/hardware.h"

#include <stdio.h>

static rocke_status status_of(int code) {
    switch (code) {
    case RK_GPU_INVALID_VALUE:
    case RK_GPU_INVALID_CONFIGURATION:
    case RK_GPU_OUT_OF_RESOURCES:
    case RK_GPU_INVALID_CLUSTER:
        return ROCKE_REJECTED;
    case RK_GPU_INVALID_IMAGE:
    case RK_GPU_OTHER_ARCH:
        return ROCKE_BAD_INPUT;
    case RK_GPU_OUT_OF_MEMORY:
        return ROCKE_UNAVAILABLE;
    default:
        return ROCKE_DEVICE_FAULT;
    }
}

bool rk_gpu_check(const struct rk_gpu_vendor *vendor, int code, const char *action, rocke_error *error) {
    if (code == 0)
        return true;
    const struct rk_gpu_api *api = &vendor->runtime->api;
    const char *name = NULL, *text = NULL;
    if (api->error_name && api->error_text) {
        api->error_name(code, &name);
        api->error_text(code, &text);
    }
    if (vendor->forget_error)
        vendor->forget_error();
    return rk_fail(error, status_of(code), "cannot %s: %s (%s, %d)", action, text ? text : "unknown error",
                   name ? name : vendor->title, code);
}

static void explain_no_device(const struct rk_gpu_vendor *vendor, void *library, int code, rocke_error *problem) {
    if (code != 0 && code != RK_GPU_NO_DEVICE && code != RK_GPU_INVALID_DEVICE && code != RK_GPU_STUB_LIBRARY) {
        (void)rk_gpu_check(vendor, code, "start", problem);
        rk_error_set(problem, ROCKE_DEVICE_FAULT, "%s %s", rk_library_path(library), problem->message);
    } else {
        rk_error_set(problem, ROCKE_UNAVAILABLE, "%s finds no device (%s)", vendor->title, rk_library_path(library));
    }
}

/* A runtime that lacks some functions is still asked for its devices, which are then unusable for that reason. */
static void start(const struct rk_gpu_vendor *vendor) {
    struct rk_gpu_runtime *runtime = vendor->runtime;
    void *library = rk_library_open(vendor->library_folders, vendor->libraries, &runtime->problem);
    if (!library) {
        runtime->problem.status = ROCKE_UNAVAILABLE; /* One that does not load is no sign of a GPU. */
        return;
    }
    if (!rk_library_bind(library, vendor->symbols, &runtime->api, &runtime->problem) ||
        !rk_library_bind(library, vendor->own_symbols, vendor->own_functions, &runtime->problem))
        rk_error_prefix(&runtime->problem, "this %s is too old", vendor->title);
    if (!runtime->api.device_count)
        return;
    int code = runtime->api.initialize(0);
    if (code == 0)
        code = runtime->api.device_count(&runtime->count);
    if (code != 0 || runtime->count <= 0) {
        runtime->count = 0;
        if (runtime->problem.status == ROCKE_OK)
            explain_no_device(vendor, library, code, &runtime->problem);
    } else if (runtime->api.version && runtime->api.version(&runtime->version) != 0) {
        runtime->version = 0;
    }
}

int rk_gpu_count(const struct rk_gpu_vendor *vendor, rocke_error *error) {
    static struct rk_mutex starting;
    struct rk_gpu_runtime *runtime = vendor->runtime;
    rk_mutex_lock(&starting);
    if (!runtime->started) {
        start(vendor);
        if (runtime->count == 0)
            rk_hardware_diagnose(vendor, &runtime->problem);
    }
    runtime->started = true;
    rk_mutex_unlock(&starting);
    if (runtime->count == 0 && error)
        *error = runtime->problem;
    return runtime->count;
}

static bool describe(const struct rk_gpu_vendor *vendor, int ordinal, struct rk_device_info *info, rocke_error *error) {
    const struct rk_gpu_runtime *runtime = vendor->runtime;
    int count = rk_gpu_count(vendor, NULL), version = runtime->version;
    if (runtime->problem.status != ROCKE_OK)
        return rk_fail(error, ROCKE_UNAVAILABLE, "%s", runtime->problem.message);
    if (ordinal >= count)
        return rk_fail(error, ROCKE_UNAVAILABLE, "no such device; %s finds %d", vendor->title, count);
    if (version)
        snprintf(info->runtime_version, sizeof info->runtime_version, "%s %d.%d", vendor->title,
                 version / vendor->major_version_unit,
                 version % vendor->major_version_unit / vendor->minor_version_unit);
    if (!vendor->describe(ordinal, info, error))
        return false;
    if (!*info->target_id || info->target.units <= 0)
        return rk_fail(error, ROCKE_UNAVAILABLE, "%s does not tell its arch and compute units", vendor->title);
    const struct rk_arch *arch = rk_arch_resolve(info->target_id, error);
    if (!arch)
        return rk_fail_in(error, "%.80s is not supported", info->name);
    info->target.arch = arch;
    info->target.units *= rk_arch_fact(arch, "paired_units") ? 2 : 1;
    info->last_level_cache_bytes = rk_max(info->last_level_cache_bytes, arch->last_level_cache_bytes);
    return true;
}

void rk_gpu_describe(const struct rk_gpu_vendor *vendor, int ordinal, struct rk_device_info *info) {
    *info = (struct rk_device_info){.asic_revision = -1};
    snprintf(info->id, sizeof info->id, "%s%d", vendor->prefix, ordinal);
    if (!describe(vendor, ordinal, info, &info->unusable))
        info->unusable.status = ROCKE_UNAVAILABLE;
}
