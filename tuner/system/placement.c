/* Shares out the CPUs, with hwloc. */
#include "tuner/system/placement.h"

#include "core/base/numbers.h"
#include "core/device/cpu.h"

#include <hwloc.h>

/* NULL if hwloc fails. Its plugins for vendors' libraries stay off, since they would start the GPU runtimes, and
 * so does the one for libpciaccess, which leaks; hwloc finds PCI devices in sysfs without it. */
static hwloc_topology_t open_topology(void) {
    hwloc_topology_t topology;
    if (hwloc_topology_init(&topology) != 0)
        return NULL;
    static const char *const plugins[] = {"cuda", "nvml", "rsmi", "opencl", "levelzero", "gl", "pci"};
    for (int index = 0; index < RK_COUNT(plugins); index++)
        hwloc_topology_set_components(topology, HWLOC_TOPOLOGY_COMPONENTS_FLAG_BLACKLIST, plugins[index]);
    hwloc_topology_set_type_filter(topology, HWLOC_OBJ_PCI_DEVICE, HWLOC_TYPE_FILTER_KEEP_IMPORTANT);
    if (hwloc_topology_load(topology) == 0)
        return topology;
    hwloc_topology_destroy(topology);
    return NULL;
}

static void close_topology(hwloc_topology_t topology) {
    if (topology)
        hwloc_topology_destroy(topology);
}

/* Takes the core of `cpu`, with all of its hardware threads, out of the set. */
static void remove_core(hwloc_topology_t topology, int cpu, cpu_set_t *cpus) {
    hwloc_obj_t thread = topology ? hwloc_get_pu_obj_by_os_index(topology, (unsigned)cpu) : NULL;
    hwloc_obj_t core = thread ? hwloc_get_ancestor_obj_by_type(topology, HWLOC_OBJ_CORE, thread) : NULL;
    CPU_CLR(cpu, cpus);
    for (int sibling = -1; core && (sibling = hwloc_bitmap_next(core->cpuset, sibling)) >= 0;)
        CPU_CLR(sibling, cpus);
}

void rk_place_cpu_device(int threads, cpu_set_t *cpus) {
    cpu_set_t left = rk_cpu_set(NULL);
    *cpus = left;
    if (threads <= 0 || threads >= CPU_COUNT(&left))
        return;
    hwloc_topology_t topology = open_topology();
    CPU_ZERO(cpus);
    while (threads > 0) {
        cpu_set_t round = left;
        for (int cpu = 0; cpu < CPU_SETSIZE && threads > 0; cpu++) {
            if (!CPU_ISSET(cpu, &round))
                continue;
            remove_core(topology, cpu, &round);
            CPU_CLR(cpu, &left);
            CPU_SET(cpu, cpus);
            threads--;
        }
    }
    close_topology(topology);
}

/* The last of `cpus` that is near the device, or else just the last: the first ones serve most interrupts. */
static int nearest_cpu(hwloc_topology_t topology, const struct rk_device_info *device, const cpu_set_t *cpus) {
    hwloc_obj_t card = topology ? hwloc_get_pcidev_by_busidstring(topology, device->pci_address) : NULL;
    hwloc_obj_t near = card ? hwloc_get_non_io_ancestor_obj(topology, card) : NULL;
    int last = -1, last_near = -1;
    for (int cpu = 0; cpu < CPU_SETSIZE; cpu++) {
        if (!CPU_ISSET(cpu, cpus))
            continue;
        last = cpu;
        last_near = near && hwloc_bitmap_isset(near->cpuset, (unsigned)cpu) ? cpu : last_near;
    }
    return last_near >= 0 ? last_near : last;
}

void rk_place_devices(const struct rk_device_info *devices, int count, cpu_set_t *timing, cpu_set_t *compiling) {
    const cpu_set_t all = rk_cpu_set(NULL);
    cpu_set_t left = all;
    hwloc_topology_t topology = NULL;
    bool crowded = false;
    for (int index = 0; index < count; index++) {
        timing[index] = all;
        if (!devices[index].target.arch || devices[index].target.arch->vendor == RK_CPU)
            continue;
        topology = topology ? topology : open_topology();
        int cpu = nearest_cpu(topology, &devices[index], &left);
        CPU_ZERO(&timing[index]);
        CPU_SET(cpu, &timing[index]);
        remove_core(topology, cpu, &left);
        if (CPU_COUNT(&left) == 0) {
            crowded = true;
            left = all;
        }
    }
    *compiling = crowded ? all : left;
    close_topology(topology);
}
