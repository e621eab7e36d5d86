/* What the processor and Linux tell of this machine: instruction-set level, caches and memory. */
#include "core/device/cpu.h"
#include "core/device/openmp.h"

#include "core/base/files.h"
#include "core/base/numbers.h"
#include "core/base/text.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { MAX_SYSTEM_FILE = 1 << 16, ASSUMED_CACHE_BYTES = 32 << 20 };

#ifdef __x86_64__
#include <cpuid.h>
#include <sys/syscall.h>

/* Linux gives a process AMX's registers only once it has asked for them, since they make signal frames larger. */
static bool may_use_amx(void) {
    enum { AMX_BF16 = 1 << 22, AMX_TILE = 1 << 24, REQUEST_PERMISSION = 0x1023, TILE_DATA = 18 };
    unsigned unused, features = 0;
    __get_cpuid_count(7, 0, &unused, &unused, &unused, &features);
    return features & AMX_BF16 && features & AMX_TILE && syscall(SYS_arch_prctl, REQUEST_PERMISSION, TILE_DATA) == 0;
}

static const char *best_level(void) {
    __builtin_cpu_init();
    if (!__builtin_cpu_supports("sse4.2") || !__builtin_cpu_supports("popcnt"))
        return "x86-64";
    if (!__builtin_cpu_supports("avx2") || !__builtin_cpu_supports("fma") || !__builtin_cpu_supports("bmi2"))
        return "x86-64-v2";
    bool wide = __builtin_cpu_supports("avx512bw") && __builtin_cpu_supports("avx512dq") &&
                __builtin_cpu_supports("avx512vl") && __builtin_cpu_supports("avx512cd");
    if (wide && __builtin_cpu_supports("avx512bf16") && __builtin_cpu_supports("avx512vnni"))
        return may_use_amx() ? "x86-64-v4-bf16-amx" : "x86-64-v4-bf16";
    return wide ? "x86-64-v4" : "x86-64-v3";
}

static void read_name(char *name, size_t capacity) {
    unsigned words[13] = {0};
    for (unsigned *part = words, leaf = 0x80000002; leaf <= 0x80000004; leaf++, part += 4)
        __get_cpuid(leaf, &part[0], &part[1], &part[2], &part[3]);
    const char *brand = (const char *)words + strspn((const char *)words, " ");
    int length = (int)strlen(brand);
    while (length > 0 && brand[length - 1] == ' ')
        length--;
    snprintf(name, capacity, "%.*s", length, brand);
}
#else
static const char *best_level(void) {
#ifdef __aarch64__
    return "aarch64";
#else
    return "unknown";
#endif
}

static void read_name(char *name, size_t capacity) {
    snprintf(name, capacity, "%s processor", best_level());
}
#endif

/* The number that follows `label` in a file of the kernel's; negative if there is none. */
static int64_t read_number(const char *folder, const char *file, const char *label) {
    char path[PATH_MAX], *end = NULL;
    struct rk_text text = {0};
    bool read = rk_path(path, NULL, "%s/%s", folder, file) && rk_file_read(path, MAX_SYSTEM_FILE, &text, NULL);
    const char *at = read ? strstr(text.data, label) : NULL;
    int64_t number = at ? strtoll(at + strlen(label), &end, 10) : -1;
    if (at && end == at + strlen(label))
        number = -1;
    rk_text_free(&text);
    return number;
}

/* The sum over the distinct caches of this index that the CPUs use. */
static int64_t cache_bytes(const cpu_set_t *cpus, int index) {
    cpu_set_t counted;
    CPU_ZERO(&counted);
    int64_t total = 0;
    for (int cpu = 0; cpu < CPU_SETSIZE; cpu++) {
        char folder[64];
        if (!CPU_ISSET(cpu, cpus))
            continue;
        snprintf(folder, sizeof folder, "/sys/devices/system/cpu/cpu%d/cache/index%d", cpu, index);
        int64_t first_sharer = read_number(folder, "shared_cpu_list", "");
        if (first_sharer < 0 || CPU_ISSET(first_sharer, &counted))
            continue;
        CPU_SET(first_sharer, &counted);
        total += 1024 * rk_max(0, read_number(folder, "size", ""));
    }
    return total;
}

static int64_t last_level_cache_bytes(const cpu_set_t *cpus) {
    int64_t bytes = cache_bytes(cpus, 3);
    if (bytes == 0)
        bytes = rk_max(cache_bytes(cpus, 2), sysconf(_SC_LEVEL3_CACHE_SIZE));
    return bytes > 0 ? bytes : ASSUMED_CACHE_BYTES;
}

/* The tightest limit on the way from our control group to the root. */
static int64_t within_control_group(int64_t bytes) {
    char folder[PATH_MAX] = "/sys/fs/cgroup";
    const size_t root = strlen(folder);
    struct rk_text groups = {0};
    const char *line =
        rk_file_read("/proc/self/cgroup", MAX_SYSTEM_FILE, &groups, NULL) ? strstr(groups.data, "0::") : NULL;
    snprintf(folder + root, sizeof folder - root, "%.*s/", line ? (int)strcspn(line + 3, "\n") : 0,
             line ? line + 3 : "");
    rk_text_free(&groups);
    for (char *slash; (slash = strrchr(folder + root, '/'));) {
        *slash = '\0';
        int64_t limit = read_number(folder, "memory.max", "");
        bytes = limit > 0 ? rk_min(bytes, limit) : bytes;
    }
    int64_t version_1_limit = read_number(folder, "memory/memory.limit_in_bytes", "");
    return version_1_limit > 0 ? rk_min(bytes, version_1_limit) : bytes;
}

static int64_t physical_memory(void) {
    return (int64_t)sysconf(_SC_PHYS_PAGES) * sysconf(_SC_PAGESIZE);
}

int64_t rk_cpu_available_memory(void) {
    int64_t kibibytes = read_number("/proc", "meminfo", "MemAvailable:");
    return within_control_group(kibibytes >= 0 ? 1024 * kibibytes : physical_memory());
}

cpu_set_t rk_cpu_set(const cpu_set_t *cpus) {
    cpu_set_t set;
    if (cpus)
        return *cpus;
    /* The main thread's: the caller's own may be pinned. */
    if (sched_getaffinity(getpid(), sizeof set, &set) != 0)
        CPU_ZERO(&set);
    rk_openmp_add_places(&set);
    return set;
}

static const struct rk_arch *choose_arch(rocke_error *error) {
    const char *level = best_level(), *forced = secure_getenv("ROCKE_CPU_ARCH");
    const struct rk_arch *arch = rk_arch_find(forced && *forced ? forced : level);
    /* The names of one instruction set's levels share a prefix, and a higher level sorts later. */
    if (arch && strncmp(arch->name, level, strlen("x86-64-v")) == 0 && strcmp(arch->name, level) <= 0)
        return arch;
    if (forced && *forced)
        rk_error_set(error, ROCKE_UNAVAILABLE, "ROCKE_CPU_ARCH is '%.64s', which this %s processor cannot run", forced,
                     level);
    else
        rk_error_set(error, ROCKE_UNAVAILABLE, "this processor is %s; x86-64-v2 or later, or aarch64, is needed",
                     level);
    return NULL;
}

void rk_cpu_describe(const cpu_set_t *cpus, struct rk_device_info *info) {
    cpu_set_t set = rk_cpu_set(cpus);
    *info = (struct rk_device_info){.id = "cpu",
                                    .target.units = CPU_COUNT(&set),
                                    .asic_revision = -1,
                                    .memory_bytes = physical_memory(),
                                    .last_level_cache_bytes = last_level_cache_bytes(&set)};
    read_name(info->name, sizeof info->name);
    if (info->target.units == 0)
        rk_error_set(&info->unusable, ROCKE_BAD_INPUT, "the set of CPUs is empty");
    else
        info->target.arch = choose_arch(&info->unusable);
    rk_copy_string(info->target_id, info->target.arch ? info->target.arch->name : best_level());
}
