/* A stand-in for libamd_smi, with the layouts of ROCm 6's amdsmi.h. It knows the HIP stand-in's first device,
 * 0003:c1:02.0. AMD_SMI_STAND_IN_INTRUDER adds a process, and AMD_SMI_STAND_IN_SLOW lowers the clock. */
#include <stdint.h>
#include <stdlib.h>

enum { NOT_SUPPORTED = 2, NOT_FOUND = 31, CLOCK_GFX = 0, CLOCK_MEM = 4, HOTSPOT = 1 };

typedef union {
    struct {
        uint64_t function : 3, device : 5, bus : 8, domain : 48;
    };
    uint64_t packed;
} address;

struct clock_info {
    uint32_t current, least, most;
    uint8_t locked, asleep;
    uint32_t reserved[4];
};

struct power_info {
    uint32_t current, average, voltages[3], limit, reserved[11];
};

static int card;

#pragma GCC diagnostic ignored "-Wmissing-prototypes"
#pragma GCC visibility push(default)

int amdsmi_init(uint64_t flags) {
    return flags & 2 ? 0 : NOT_SUPPORTED;
}

int amdsmi_get_processor_handle_from_bdf(address at, void **handle) {
    *handle = &card;
    return at.domain == 3 && at.bus == 0xc1 && at.device == 2 && at.function == 0 ? 0 : NOT_FOUND;
}

int amdsmi_get_clock_info(const void *handle, int clock, struct clock_info *info) {
    uint32_t graphics = getenv("AMD_SMI_STAND_IN_SLOW") ? 1500 : 2100;
    *info = (struct clock_info){.current = clock == CLOCK_GFX ? graphics : 1300, .least = 500, .most = 2400};
    return handle == &card && (clock == CLOCK_GFX || clock == CLOCK_MEM) ? 0 : NOT_SUPPORTED;
}

/* Like an MI300X, it has no edge sensor. */
int amdsmi_get_temp_metric(const void *handle, int sensor, int metric, int64_t *celsius) {
    *celsius = 47;
    return handle == &card && sensor == HOTSPOT && metric == 0 ? 0 : NOT_SUPPORTED;
}

int amdsmi_get_lib_version(uint32_t *year) {
    *year = 24;
    return 0;
}

int amdsmi_get_power_info(const void *handle, struct power_info *info) {
    *info = (struct power_info){.current = 140, .average = UINT16_MAX, .voltages = {900, 900, 900}};
    return handle == &card ? 0 : NOT_SUPPORTED;
}

int amdsmi_get_power_cap_info(const void *handle, uint32_t sensor, uint64_t *microwatts) {
    *microwatts = 750000000;
    return handle == &card && sensor == 0 ? 0 : NOT_SUPPORTED;
}

int amdsmi_get_gpu_process_list(const void *handle, uint32_t *count, const void *list) {
    if (handle != &card || (*count && !list))
        return NOT_SUPPORTED;
    *count = getenv("AMD_SMI_STAND_IN_INTRUDER") ? 3 : 2;
    return 0;
}

#pragma GCC visibility pop
