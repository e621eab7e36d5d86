/* Reads a GPU's conditions. Names and numbers are those of nvml.h, and of amdsmi.h from ROCm 6.2 on. */
#include "tuner/system/monitor.h"

#include "core/base/numbers.h"
#include "core/device/loader.h"

#include <jansson.h>
#include <stdlib.h>

enum { NVML_CLOCK_SM = 1, NVML_CLOCK_MEMORY = 2, NVML_SENSOR_GPU = 0, NVML_LIST_TOO_SHORT = 7 };
enum { NVML_POWER_CAP = 0x4, NVML_HEAT = 0x20 | 0x40, NVML_HARDWARE_SLOWDOWN = 0x8 | 0x80 };
enum { SMI_GPUS = 2, SMI_CLOCK_GRAPHICS = 0, SMI_CLOCK_MEMORY = 4, SMI_SENSOR_HOTSPOT = 1, SMI_CURRENT = 0 };
enum { SMI_OF_ROCM_7 = 26, SMI_RECORD_LENGTH = 128 };

struct nvml {
    int (*start)(void);
    int (*find)(const char *pci_address, void **device);
    int (*clock)(void *device, int clock, unsigned *megahertz);
    int (*temperature)(void *device, int sensor, unsigned *celsius);
    int (*power)(void *device, unsigned *milliwatts);
    int (*throttle)(void *device, unsigned long long *reasons);
    int (*processes)(void *device, unsigned *count, void *list);
};

/* Throttling is not read, since that call sleeps for 100 ms. Records are passed as arrays with room to spare. */
struct smi {
    int (*version)(uint32_t *record);
    int (*start)(uint64_t flags);
    int (*find)(uint64_t pci_address, void **device);
    int (*clock)(void *device, int clock, unsigned *record);
    int (*temperature)(void *device, int sensor, int metric, int64_t *celsius);
    int (*power)(void *device, uint32_t *record);
    int (*power_cap)(void *device, unsigned sensor, uint64_t *record);
    int (*processes)(void *device, unsigned *count, void *list);
};

/* The libraries are never shut down: AMD's has no reference count, so that would break its other users. */
struct rk_monitor {
    enum rk_vendor vendor;
    void *device;
    struct nvml nvml;
    struct smi smi;
    int smi_version, power_limit_w; /* AMD's; negative if unknown. */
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
        {"amdsmi_get_lib_version", offsetof(struct smi, version), false},
        {"amdsmi_init", offsetof(struct smi, start), false},
        {"amdsmi_get_processor_handle_from_bdf", offsetof(struct smi, find), false},
        {"amdsmi_get_clock_info", offsetof(struct smi, clock), false},
        {"amdsmi_get_temp_metric", offsetof(struct smi, temperature), false},
        {"amdsmi_get_power_info", offsetof(struct smi, power), false},
        {"amdsmi_get_power_cap_info", offsetof(struct smi, power_cap), false},
        {"amdsmi_get_gpu_process_list", offsetof(struct smi, processes), false},
        {0},
    };
    static const char *const names[] = {"libamd_smi.so",    "libamd_smi.so.27", "libamd_smi.so.26",
                                        "libamd_smi.so.25", "libamd_smi.so.24", NULL};
    const struct smi *smi = &monitor->smi;
    void *library = rk_library_open(RK_AMD, names, NULL);
    if (!library || !rk_library_bind(library, symbols, &monitor->smi, NULL) || smi->start(SMI_GPUS) != 0 ||
        smi->find(pack_pci_address(pci_address), &monitor->device) != 0)
        return false;
    /* amdsmi_version_t starts with the soname's number, and amdsmi_power_cap_info_t with the cap in microwatts. */
    alignas(8) uint32_t version[SMI_RECORD_LENGTH] = {0};
    uint64_t cap[SMI_RECORD_LENGTH] = {0};
    monitor->smi_version = smi->version(version) == 0 ? (int)version[0] : -1;
    bool has_cap = smi->power_cap(monitor->device, 0, cap) == 0 && cap[0] > 0 && cap[0] < UINT32_MAX;
    monitor->power_limit_w = has_cap ? (int)(cap[0] / 1000000) : -1;
    return true;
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

/* What the card does not report reads as all ones, in 16 or 32 bits. */
static int smi_reading(uint32_t value) {
    return value < UINT16_MAX ? (int)value : -1;
}

/* amdsmi_clk_info_t starts with the current clock and the least at work. A card below that is asleep between samples.
 */
static int read_smi_clock(const struct smi *smi, void *device, int clock) {
    unsigned record[SMI_RECORD_LENGTH] = {0};
    int megahertz = smi->clock(device, clock, record) == 0 ? smi_reading(record[0]) : -1;
    return megahertz < smi_reading(record[1]) ? -1 : megahertz;
}

/* amdsmi_power_info_t has the current power and the average, of which a card reports one. From ROCm 7 on, a member of
 * eight bytes comes before them. */
static int read_smi_power(const struct rk_monitor *monitor) {
    alignas(8) uint32_t record[SMI_RECORD_LENGTH] = {0};
    if (monitor->smi_version < 0 || monitor->smi.power(monitor->device, record) != 0)
        return -1;
    const uint32_t *watts = record + (monitor->smi_version >= SMI_OF_ROCM_7 ? 2 : 0);
    return (int)rk_max(smi_reading(watts[0]), smi_reading(watts[1]));
}

static void read_smi(const struct rk_monitor *monitor, struct rk_conditions *conditions) {
    const struct smi *smi = &monitor->smi;
    void *device = monitor->device;
    int64_t celsius = 0;
    unsigned count = 0;
    conditions->clock_mhz = read_smi_clock(smi, device, SMI_CLOCK_GRAPHICS);
    conditions->memory_clock_mhz = read_smi_clock(smi, device, SMI_CLOCK_MEMORY);
    conditions->power_w = read_smi_power(monitor);
    conditions->power_limit_w = monitor->power_limit_w;
    if (smi->temperature(device, SMI_SENSOR_HOTSPOT, SMI_CURRENT, &celsius) == 0)
        conditions->temperature_c = (int)celsius;
    if (smi->processes(device, &count, NULL) == 0)
        conditions->processes = (int)count;
}

struct rk_conditions rk_monitor_read(struct rk_monitor *monitor) {
    struct rk_conditions conditions = {-1, -1, -1, -1, -1, -1, -1};
    if (monitor && monitor->vendor == RK_AMD)
        read_smi(monitor, &conditions);
    else if (monitor)
        read_nvml(&monitor->nvml, monitor->device, &conditions);
    return conditions;
}

/* The timer rests a GPU for up to half of the time, so one that reads half of its limit may reach it in a sample. */
static bool may_be_at_power_limit(const struct rk_conditions *conditions) {
    if (conditions->throttle >= 0)
        return conditions->throttle & RK_THROTTLE_POWER;
    return conditions->power_w < 0 || 2 * conditions->power_w >= conditions->power_limit_w;
}

bool rk_conditions_disturbed(const struct rk_conditions *before, const struct rk_conditions *after) {
    if (before->processes >= 0 && after->processes >= 0 && before->processes != after->processes)
        return true;
    if (before->throttle >= 0 && after->throttle >= 0 && (before->throttle | after->throttle) & ~RK_THROTTLE_POWER)
        return true;
    bool slower = after->clock_mhz >= 0 && after->clock_mhz < 0.95 * before->clock_mhz;
    return slower && !may_be_at_power_limit(before) && !may_be_at_power_limit(after);
}

json_t *rk_conditions_to_json(const struct rk_conditions *conditions) {
    static const char *const causes[] = {"power", "heat", "other"};
    const struct {
        const char *name;
        int value;
    } readings[] = {{"clock_mhz", conditions->clock_mhz},         {"memory_clock_mhz", conditions->memory_clock_mhz},
                    {"temperature_c", conditions->temperature_c}, {"power_w", conditions->power_w},
                    {"power_limit_w", conditions->power_limit_w}, {"processes", conditions->processes}};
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
