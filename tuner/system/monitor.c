/* Reads a GPU's conditions. Names and numbers are those of nvml.h, and of amdsmi.h from ROCm 6.2 on. */
#include "tuner/system/monitor.h"

#include "core/base/numbers.h"
#include "core/device/loader.h"

#include <jansson.h>
#include <stdlib.h>

enum { NVML_CLOCK_SM = 1, NVML_CLOCK_MEMORY = 2, NVML_SENSOR_GPU = 0, NVML_LIST_TOO_SHORT = 7 };
enum { NVML_POWER_CAP = 0x4, NVML_HEAT = 0x20 | 0x40, NVML_HARDWARE_SLOWDOWN = 0x8 | 0x80 };
enum { SMI_GPUS = 2, SMI_CLOCK_GRAPHICS = 0, SMI_CLOCK_MEMORY = 4, SMI_SENSOR_HOTSPOT = 1, SMI_CURRENT = 0 };

struct nvml {
    int (*start)(void);
    int (*find)(const char *pci_address, void **device);
    int (*clock)(void *device, int clock, unsigned *megahertz);
    int (*temperature)(void *device, int sensor, unsigned *celsius);
    int (*power)(void *device, unsigned *milliwatts);
    int (*throttle)(void *device, unsigned long long *reasons);
    int (*processes)(void *device, unsigned *count, void *list);
};

/* Power and throttling are not read: the first's struct differs between releases, and the second sleeps for 100 ms. */
struct smi {
    int (*start)(uint64_t flags);
    int (*find)(uint64_t pci_address, void **device);
    int (*clock)(void *device, int clock, unsigned *record);
    int (*temperature)(void *device, int sensor, int metric, int64_t *celsius);
    int (*processes)(void *device, unsigned *count, void *list);
};

/* The libraries are never shut down: AMD's has no reference count, so that would break its other users. */
struct rk_monitor {
    enum rk_vendor vendor;
    void *device;
    struct nvml nvml;
    struct smi smi;
};

static bool open_nvml(struct rk_monitor *monitor, const char *pci_address) {
    static const struct rk_symbol symbols[] = {
        {"nvmlInit_v2", offsetof(struct nvml, start), false},
        {"nvmlDeviceGetHandleByPciBusId_v2", offsetof(struct nvml, find), false},
        {"nvmlDeviceGetClockInfo", offsetof(struct nvml, clock), false},
        {"nvmlDeviceGetTemperature", offsetof(struct nvml, temperature), true},
        {"nvmlDeviceGetPowerUsage", offsetof(struct nvml, power), false},
        {"nvmlDeviceGetCurrentClocksThrottleReasons", offsetof(struct nvml, throttle), true},
        {"nvmlDeviceGetComputeRunningProcesses_v3", offsetof(struct nvml, processes), false},
        {0},
    };
    void *library = rk_library_open(RK_NVIDIA, (const char *const[]){"libnvidia-ml.so.1", NULL}, NULL);
    return library && rk_library_bind(library, symbols, &monitor->nvml, NULL) && monitor->nvml.start() == 0 &&
           monitor->nvml.find(pci_address, &monitor->device) == 0;
}

/* "domain:bus:device.function" as AMD's amdsmi_bdf_t. */
static uint64_t pack_pci_address(const char *text) {
    static const int shifts[] = {16, 8, 3, 0};
    uint64_t packed = 0;
    for (int field = 0; field < RK_COUNT(shifts); field++) {
        char *end;
        packed |= strtoull(text, &end, 16) << shifts[field];
        text = end + (*end != '\0');
    }
    return packed;
}

static bool open_smi(struct rk_monitor *monitor, const char *pci_address) {
    static const struct rk_symbol symbols[] = {
        {"amdsmi_init", offsetof(struct smi, start), false},
        {"amdsmi_get_processor_handle_from_bdf", offsetof(struct smi, find), false},
        {"amdsmi_get_clock_info", offsetof(struct smi, clock), false},
        {"amdsmi_get_temp_metric", offsetof(struct smi, temperature), false},
        {"amdsmi_get_gpu_process_list", offsetof(struct smi, processes), false},
        {0},
    };
    static const char *const names[] = {"libamd_smi.so", "libamd_smi.so.26", "libamd_smi.so.25", "libamd_smi.so.24",
                                        NULL};
    void *library = rk_library_open(RK_AMD, names, NULL);
    return library && rk_library_bind(library, symbols, &monitor->smi, NULL) && monitor->smi.start(SMI_GPUS) == 0 &&
           monitor->smi.find(pack_pci_address(pci_address), &monitor->device) == 0;
}

struct rk_monitor *rk_monitor_open(const struct rk_device_info *device) {
    struct rk_monitor *monitor = device->target.arch && *device->pci_address ? calloc(1, sizeof *monitor) : NULL;
    if (!monitor)
        return NULL;
    monitor->vendor = device->target.arch->vendor;
    if ((monitor->vendor == RK_AMD ? open_smi : open_nvml)(monitor, device->pci_address))
        return monitor;
    free(monitor);
    return NULL;
}

void rk_monitor_close(struct rk_monitor *monitor) {
    free(monitor);
}

static void read_nvml(const struct nvml *nvml, void *device, struct rk_conditions *conditions) {
    unsigned value = 0, count = 0;
    unsigned long long reasons = 0;
    if (nvml->clock(device, NVML_CLOCK_SM, &value) == 0)
        conditions->clock_mhz = (int)value;
    if (nvml->clock(device, NVML_CLOCK_MEMORY, &value) == 0)
        conditions->memory_clock_mhz = (int)value;
    if (nvml->temperature && nvml->temperature(device, NVML_SENSOR_GPU, &value) == 0)
        conditions->temperature_c = (int)value;
    if (nvml->power(device, &value) == 0)
        conditions->power_w = (int)(value / 1000);
    if (nvml->throttle && nvml->throttle(device, &reasons) == 0)
        conditions->throttle = (reasons & NVML_POWER_CAP ? RK_THROTTLE_POWER : 0) |
                               (reasons & NVML_HEAT ? RK_THROTTLE_HEAT : 0) |
                               (reasons & NVML_HARDWARE_SLOWDOWN ? RK_THROTTLE_OTHER : 0);
    int code = nvml->processes(device, &count, NULL);
    if (code == 0 || code == NVML_LIST_TOO_SHORT)
        conditions->processes = (int)count;
}

/* A clock that the card does not report reads as all ones, in 16 or 32 bits. */
static int read_smi_clock(const struct smi *smi, void *device, int clock) {
    unsigned record[32] = {0}; /* Room for amdsmi_clk_info_t, which starts with the current clock. */
    return smi->clock(device, clock, record) == 0 && record[0] < UINT16_MAX ? (int)record[0] : -1;
}

static void read_smi(const struct smi *smi, void *device, struct rk_conditions *conditions) {
    int64_t celsius = 0;
    unsigned count = 0;
    conditions->clock_mhz = read_smi_clock(smi, device, SMI_CLOCK_GRAPHICS);
    conditions->memory_clock_mhz = read_smi_clock(smi, device, SMI_CLOCK_MEMORY);
    if (smi->temperature(device, SMI_SENSOR_HOTSPOT, SMI_CURRENT, &celsius) == 0)
        conditions->temperature_c = (int)celsius;
    if (smi->processes(device, &count, NULL) == 0)
        conditions->processes = (int)count;
}

struct rk_conditions rk_monitor_read(struct rk_monitor *monitor) {
    struct rk_conditions conditions = {-1, -1, -1, -1, -1, -1};
    if (monitor && monitor->vendor == RK_AMD)
        read_smi(&monitor->smi, monitor->device, &conditions);
    else if (monitor)
        read_nvml(&monitor->nvml, monitor->device, &conditions);
    return conditions;
}

bool rk_conditions_disturbed(const struct rk_conditions *before, const struct rk_conditions *after) {
    if (before->processes >= 0 && after->processes >= 0 && before->processes != after->processes)
        return true;
    if (before->throttle < 0 || after->throttle < 0)
        return false;
    int throttle = before->throttle | after->throttle;
    bool slower = after->clock_mhz >= 0 && after->clock_mhz < 0.95 * before->clock_mhz;
    return throttle & ~RK_THROTTLE_POWER || (slower && throttle == 0);
}

json_t *rk_conditions_to_json(const struct rk_conditions *conditions) {
    static const char *const causes[] = {"power", "heat", "other"};
    const struct {
        const char *name;
        int value;
    } readings[] = {{"clock_mhz", conditions->clock_mhz},
                    {"memory_clock_mhz", conditions->memory_clock_mhz},
                    {"temperature_c", conditions->temperature_c},
                    {"power_w", conditions->power_w},
                    {"processes", conditions->processes}};
    json_t *object = json_object();
    for (int index = 0; index < RK_COUNT(readings); index++)
        if (readings[index].value >= 0)
            json_object_set_new(object, readings[index].name, json_integer(readings[index].value));
    if (conditions->throttle >= 0) {
        json_t *names = json_array();
        for (int bit = 0; bit < RK_COUNT(causes); bit++)
            if (conditions->throttle >> bit & 1)
                json_array_append_new(names, json_string(causes[bit]));
        json_object_set_new(object, "throttle", names);
    }
    return object;
}
