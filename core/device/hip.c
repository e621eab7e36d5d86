/* What is HIP's own. Layouts and numbers are those of hip_runtime_api.h, the same from ROCm 6.0 on. */
#include "core/device/gpu.h"

#include <stdio.h>

/* Without it, each event writes the caches back, and that is timed. */
enum { EVENT_DISABLE_SYSTEM_FENCE = 0x20000000 };

/* The members of hipDeviceProp_tR0600 that we read. The plain hipGetDeviceProperties fills an older layout. */
struct properties {
    char name[256];
    char to_288[32];
    size_t memory_bytes;
    char to_388[92];
    int multiprocessors;
    char to_584[192];
    int pci_bus, pci_device, pci_domain;
    char to_616[20];
    int l2_bytes;
    char to_1160[540];
    char target_id[256];
    char to_1468[52];
    int asic_revision;
};
_Static_assert(sizeof(struct properties) == 1472 && offsetof(struct properties, target_id) == 1160, "HIP's layout");

static struct rk_gpu_runtime runtime;

#define FUNCTIONS(X)                               \
    X(int, last_error, hipGetLastError, void)      \
    X(int, device_get, hipGetDevice, int *ordinal) \
    X(int, device_set, hipSetDevice, int ordinal)  \
    X(int, properties, hipGetDevicePropertiesR0600, struct properties *properties, int ordinal)
RK_IMPORT(own, FUNCTIONS);

static bool hip_describe(int ordinal, struct rk_device_info *info, rocke_error *error) {
    struct properties properties = {0};
    if (!rk_gpu_check(&rk_hip, own.properties(&properties, ordinal), "read the device's properties", error))
        return false;
    snprintf(info->name, sizeof info->name, "%.255s", properties.name);
    snprintf(info->target_id, sizeof info->target_id, "%.255s", properties.target_id);
    snprintf(info->pci_address, sizeof info->pci_address, "%04x:%02x:%02x.0", (uint16_t)properties.pci_domain,
             (uint8_t)properties.pci_bus, (uint8_t)properties.pci_device);
    info->target.units = properties.multiprocessors;
    info->asic_revision = properties.asic_revision;
    info->memory_bytes = (int64_t)properties.memory_bytes;
    info->last_level_cache_bytes = properties.l2_bytes;
    return true;
}

static int hip_context_open(int ordinal, intptr_t *context) {
    *context = ordinal;
    return 0;
}

static int hip_context_get(intptr_t *context) {
    int ordinal = 0, code = own.device_get(&ordinal);
    *context = ordinal;
    return code;
}

static int hip_context_set(intptr_t context) {
    return own.device_set((int)context);
}

static void hip_forget_error(void) {
    if (own.last_error)
        own.last_error();
}

#define SYMBOL(member, hip, ...) {#hip, offsetof(struct rk_gpu_api, member), false},

const struct rk_gpu_vendor rk_hip = {
    .vendor = RK_AMD,
    .prefix = "hip:",
    .title = "HIP",
    .maker = "AMD",
    .pci_vendor = 0x1002,
    .driver_files = (const char *const[]){"/dev/kfd", "/dev/dri/renderD*", NULL},
    .visibility_variables =
        (const char *const[]){"HIP_VISIBLE_DEVICES", "CUDA_VISIBLE_DEVICES", "ROCR_VISIBLE_DEVICES", NULL},
    .libraries =
        (const char *const[]){"libamdhip64.so.7", "libamdhip64.so.6", "libamdhip64.so", "libamdhip64.so.5", NULL},
    .library_folders = RK_AMD,
    .symbols = (const struct rk_symbol[]){RK_GPU_FUNCTIONS(SYMBOL){0}},
    .runtime = &runtime,
    .major_version_unit = 10000000,
    .minor_version_unit = 100000,
    .cheap_graphs_version = 70000000,
    .timing_event_flags = EVENT_DISABLE_SYSTEM_FENCE,
    .own_symbols = symbols,
    .own_functions = &own,
    .describe = hip_describe,
    .context_open = hip_context_open,
    .context_get = hip_context_get,
    .context_set = hip_context_set,
    .forget_error = hip_forget_error,
};
