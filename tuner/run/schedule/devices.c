/* Chooses devices, starts their workers, and places them on CPUs. */
#include "tuner/run/schedule/devices.h"

#include "tuner/system/placement.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* The partitions of one AMD GPU have one PCI address. They share its memory and power, so they disturb each other.
 * NVIDIA's MIG instances each have memory of their own. */
static const struct rk_device_info *find_sibling(const struct rk_device_info *info, const struct rk_device_info *others,
                                                 int count) {
    const bool is_amd = rk_starts_with(info->id, "hip");
    for (const struct rk_device_info *other = others; is_amd && *info->pci_address && other < others + count; other++)
        if (strcmp(other->pci_address, info->pci_address) == 0)
            return other;
    return NULL;
}

/* One device of every GPU, or the CPU where there is none. An unusable GPU stays in, so that opening it says why. */
static int list_all(struct rk_device_info *infos, struct rk_text *notes) {
    int gpus = rk_device_list(infos, RK_MAX_DEVICES) - 1, count = 1;
    for (int index = 1; index < gpus; index++) {
        const struct rk_device_info *sibling = find_sibling(&infos[index], infos, count);
        if (sibling)
            rk_text_printf(notes, "%s is left out: it is a partition of the same GPU as %s, and shares its memory\n",
                           infos[index].id, sibling->id);
        else
            infos[count++] = infos[index];
    }
    return count;
}

/* Partitions that the user names are all timed. */
static void note_siblings(const struct rk_device_info *infos, int count, struct rk_text *notes) {
    for (int index = 1; index < count; index++) {
        const struct rk_device_info *sibling = find_sibling(&infos[index], infos, index);
        if (sibling)
            rk_text_printf(notes, "%s and %s are partitions of one GPU, so each disturbs the other's times\n",
                           sibling->id, infos[index].id);
    }
}

/* Fills only the IDs; an empty one stands for the default device. */
static bool list_named(const char *text, struct rk_device_info *infos, int *count, rocke_error *error) {
    *count = text ? 0 : 1;
    for (const char *rest = text; rest; ++*count) {
        size_t length = strcspn(rest, ",");
        if (length == 0 || length >= sizeof infos->id || *count == RK_MAX_DEVICES)
            return rk_fail(error, ROCKE_BAD_INPUT,
                           "--device is '%.64s', but must be cpu, hip:N, cuda:N, a list of GPUs, or all", text);
        memcpy(infos[*count].id, rest, length);
        for (int earlier = 0; earlier < *count; earlier++)
            if (strcmp(infos[earlier].id, infos[*count].id) == 0)
                return rk_fail(error, ROCKE_BAD_INPUT, "--device names %s twice", infos[earlier].id);
        rest = rest[length] ? rest + length + 1 : NULL;
    }
    return true;
}

static bool start_worker(const struct rk_device_set *devices, struct rk_tuning_device *device, rocke_error *error) {
    struct rk_worker_options options = devices->worker_options;
    options.device = *device->info.id ? device->info.id : NULL;
    device->taken = (struct rk_effort){0};
    device->worker = rk_worker_start(&options, error);
    return device->worker;
}

static bool await_worker(struct rk_tuning_device *device, rocke_error *error) {
    const struct rk_worker_info *info = rk_worker_info(device->worker, error);
    if (info) {
        device->info = info->device;
    } else {
        rk_worker_stop(device->worker);
        device->worker = NULL;
    }
    return info;
}

/* The worker inherits the caller's CPUs. On the CPU device, those decide how many threads it takes. */
bool rk_device_set_restart(const struct rk_device_set *devices, struct rk_tuning_device *device, rocke_error *error) {
    rk_worker_stop(device->worker);
    cpu_set_t before;
    bool confined = sched_getaffinity(0, sizeof before, &before) == 0 &&
                    sched_setaffinity(0, sizeof device->cpus, &device->cpus) == 0;
    bool opened = start_worker(devices, device, error) && await_worker(device, error);
    if (confined)
        sched_setaffinity(0, sizeof before, &before);
    return opened;
}

static bool fit_units(const struct rk_device_set *devices, struct rk_tuning_device *device, int units,
                      rocke_error *error) {
    if (!units || device->info.target.units == units)
        return true;
    if (device->info.target.arch->vendor == RK_CPU && units < device->info.target.units) {
        rk_place_cpu_device(units, &device->cpus);
        return rk_device_set_restart(devices, device, error);
    }
    return rk_fail(error, ROCKE_UNAVAILABLE, "--units is %d, but %s has %d", units, device->info.id,
                   device->info.target.units);
}

/* Two models of GPU may have the same arch and units, and so the same table, but their times must not be mixed. */
static bool is_compatible(const struct rk_device_set *devices, const struct rk_device_info *info, rocke_error *error) {
    for (int index = 0; index < devices->count; index++) {
        const struct rk_device_info *other = &devices->items[index].info;
        if ((other->target.arch->vendor == RK_CPU) != (info->target.arch->vendor == RK_CPU))
            return rk_fail(error, ROCKE_BAD_INPUT, "the CPU cannot be timed while it compiles for a GPU");
        if (rk_same_target(other->target, info->target) &&
            (strcmp(other->name, info->name) != 0 || strcmp(other->target_id, info->target_id) != 0))
            return rk_fail(error, ROCKE_UNAVAILABLE,
                           "it is unlike %s but shares its table, so tune it into a folder of its own", other->id);
    }
    return true;
}

/* With `lenient`, devices that cannot take part are left out, as long as one can. */
static bool keep_usable(struct rk_device_set *devices, int started, int units, bool lenient, rocke_error *error) {
    bool fine = true;
    for (int index = 0; index < started; index++) {
        struct rk_tuning_device device = devices->items[index];
        if (fine && device.worker && await_worker(&device, error) && fit_units(devices, &device, units, error) &&
            is_compatible(devices, &device.info, error)) {
            devices->items[devices->count++] = device;
            continue;
        }
        if (fine && lenient)
            rk_text_printf(&devices->notes, "%s is left out: %s\n", device.info.id, error->message);
        else if (fine && started > 1)
            rk_error_prefix(error, "%s", device.info.id);
        fine = fine && lenient;
        rk_worker_stop(device.worker);
    }
    return fine && devices->count > 0;
}

static void place(struct rk_device_set *devices, const struct rk_device_info *infos) {
    cpu_set_t timing[RK_MAX_DEVICES];
    rk_place_devices(infos, devices->count, timing, &devices->compile_cpus);
    for (int index = 0; index < devices->count; index++) {
        if (infos[index].target.arch->vendor == RK_CPU)
            continue;
        devices->items[index].cpus = timing[index];
        rk_worker_pin(devices->items[index].worker, &timing[index]);
    }
}

static bool start_all(struct rk_device_set *devices, const struct rk_device_set_options *options,
                      struct rk_device_info *infos, rocke_error *error) {
    bool all = options->ids && strcmp(options->ids, "all") == 0;
    int count = all ? list_all(infos, &devices->notes) : 0;
    if (!all && !list_named(options->ids, infos, &count, error))
        return false;
    /* With no usable GPU, the default device's error also says how to use the CPU. */
    struct rk_device_info preferred;
    if (all && !infos->target.arch && !rk_device_describe(NULL, NULL, &preferred, error))
        return false;
    for (int index = 0; index < count; index++) {
        struct rk_tuning_device *device = &devices->items[index];
        device->info = infos[index];
        sched_getaffinity(0, sizeof device->cpus, &device->cpus);
        start_worker(devices, device, error);
    }
    if (!keep_usable(devices, count, options->units, all, error))
        return false;
    *error = (rocke_error){0};
    for (int index = 0; index < devices->count; index++)
        infos[index] = devices->items[index].info;
    place(devices, infos);
    note_siblings(infos, devices->count, &devices->notes);
    return true;
}

bool rk_device_set_start(struct rk_device_set *devices, const struct rk_device_set_options *options,
                         rocke_error *error) {
    *devices = (struct rk_device_set){.worker_options = options->worker};
    devices->items = calloc(RK_MAX_DEVICES, sizeof *devices->items);
    struct rk_device_info *infos = calloc(RK_MAX_DEVICES, sizeof *infos);
    bool started = devices->items && infos ? start_all(devices, options, infos, error) : rk_out_of_memory(error);
    free(infos);
    return started;
}

struct rk_effort rk_device_take_effort(struct rk_tuning_device *device) {
    const struct rk_effort before = device->taken;
    struct rk_effort effort = device->taken = device->worker ? rk_worker_effort(device->worker) : before;
    for (int phase = 0; phase < RK_PHASE_COUNT; phase++)
        effort.seconds[phase] -= before.seconds[phase];
    effort.samples -= before.samples;
    effort.retaken -= before.retaken;
    effort.respawns -= before.respawns;
    return effort;
}

void rk_device_set_stop(struct rk_device_set *devices) {
    for (int index = 0; index < devices->count; index++)
        rk_worker_stop(devices->items[index].worker);
    free(devices->items);
    rk_text_free(&devices->notes);
    *devices = (struct rk_device_set){0};
}
