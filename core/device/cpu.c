/* The device operations on the CPU. A module is a shared object, and an event a reading of the clock. */
#include "core/device/cpu.h"

#include "core/base/array.h"
#include "core/base/forks.h"
#include "core/base/numbers.h"
#include "core/device/image.h"
#include "core/device/pool.h"

#include <dlfcn.h>
#include <errno.h>
#include <malloc.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#define UNUSED __attribute__((unused))

struct cpu {
    struct rk_device device;
    struct rk_thread_pool *pool;
    /* Linux counts memory only once it is touched, so allocations are counted against a budget here. */
    _Atomic int64_t held_bytes, budget_bytes;
};

static void cpu_close(struct rk_device *device) {
    rk_thread_pool_close(((struct cpu *)device)->pool);
    free(device);
}

static bool cpu_make_current(UNUSED struct rk_device *device, UNUSED rocke_error *error) {
    return true;
}

static bool cpu_free_memory(struct rk_device *device, size_t *bytes, UNUSED rocke_error *error) {
    struct cpu *cpu = (struct cpu *)device;
    int64_t available = rk_cpu_available_memory();
    if (available > cpu->budget_bytes)
        cpu->budget_bytes = available;
    *bytes = (size_t)rk_max(0, rk_min(available, cpu->budget_bytes - cpu->held_bytes));
    return true;
}

static bool cpu_allocate(struct rk_device *device, size_t bytes, void **memory, rocke_error *error) {
    bool large = bytes >= RK_HUGE_PAGE;
    size_t available = 0;
    *memory = NULL;
    if (large && cpu_free_memory(device, &available, error) && bytes > available)
        return rk_fail(error, ROCKE_UNAVAILABLE, "cpu: out of memory: %zu MiB are needed and %zu MiB are available",
                       bytes >> 20, available >> 20);
    if (posix_memalign(memory, large ? RK_HUGE_PAGE : RK_WORKSPACE_ALIGNMENT, bytes ? bytes : 1) != 0)
        return rk_fail(error, ROCKE_UNAVAILABLE, "cpu: out of memory: cannot allocate %zu bytes", bytes);
    if (large)
        madvise(*memory, bytes, MADV_HUGEPAGE);
    ((struct cpu *)device)->held_bytes += (int64_t)malloc_usable_size(*memory);
    return true;
}

static void cpu_release(struct rk_device *device, void *memory) {
    ((struct cpu *)device)->held_bytes -= (int64_t)malloc_usable_size(memory);
    free(memory);
}

static bool cpu_copy(UNUSED struct rk_device *device, void *to, const void *from, size_t bytes, UNUSED void *stream,
                     UNUSED rocke_error *error) {
    if (bytes)
        memcpy(to, from, bytes);
    return true;
}

static bool cpu_fill(UNUSED struct rk_device *device, void *to, uint8_t byte, size_t bytes, UNUSED void *stream,
                     UNUSED rocke_error *error) {
    if (bytes)
        memset(to, byte, bytes);
    return true;
}

/* dlopen returns an object that is already loaded if the path is the same, and descriptor numbers are reused. To make
 * the path unique, the file's inode number is spelt into it in binary: "./" for a one and "/" for a zero. */
static void *open_descriptor(int descriptor, ino_t inode) {
    char path[192], *end = stpcpy(path, "/proc/self/fd/");
    for (; inode; inode >>= 1)
        end = stpcpy(end, inode & 1 ? "./" : "/");
    snprintf(end, (size_t)(path + sizeof path - end), "%d", descriptor);
    rk_hold_forks();
    void *module = dlopen(path, RTLD_NOW | RTLD_LOCAL);
    rk_allow_forks();
    return module;
}

static bool cpu_load(UNUSED struct rk_device *device, const void *image, size_t bytes, void **module,
                     rocke_error *error) {
    *module = NULL;
    if (!rk_image_check(image, bytes, error))
        return false;
    struct stat status;
    int descriptor = memfd_create("rocke-kernel", MFD_CLOEXEC);
    if (descriptor < 0 || write(descriptor, image, bytes) != (ssize_t)bytes || fstat(descriptor, &status) != 0) {
        rk_error_set(error, ROCKE_UNAVAILABLE, "cpu: cannot hold a code object in memory: %s", strerror(errno));
    } else if (!(*module = open_descriptor(descriptor, status.st_ino))) {
        const char *cause = dlerror(), *after_path = cause ? strstr(cause, ": ") : NULL;
        rk_error_set(error, ROCKE_BAD_INPUT, "cpu: cannot load the code object%s", after_path ? after_path : "");
    }
    if (descriptor >= 0)
        close(descriptor);
    return *module != NULL;
}

static void cpu_unload(UNUSED struct rk_device *device, void *module) {
    rk_hold_forks();
    dlclose(module);
    rk_allow_forks();
}

static void *cpu_function(UNUSED struct rk_device *device, void *module, const char *name) {
    return dlsym(module, name);
}

static bool cpu_launch(struct rk_device *device, void *function, struct rk_step *step, UNUSED void *stream,
                       rocke_error *error) {
    int limit = device->info.target.arch->lds_bytes;
    if (step->shared_bytes > (uint32_t)limit)
        return rk_fail(error, ROCKE_REJECTED, "cpu: a task wants %u bytes of scratch memory, and the limit is %d",
                       step->shared_bytes, limit);
    rk_thread_pool_run(((struct cpu *)device)->pool, (rk_cpu_kernel *)function, step->arguments, step->grid);
    return true;
}

static bool cpu_stream_create(UNUSED struct rk_device *device, void **stream, UNUSED rocke_error *error) {
    *stream = NULL;
    return true;
}

static void cpu_stream_destroy(UNUSED struct rk_device *device, UNUSED void *stream) {
}

static bool cpu_synchronize(UNUSED struct rk_device *device, UNUSED void *stream, UNUSED rocke_error *error) {
    return true;
}

static bool cpu_event_create(UNUSED struct rk_device *device, void **event, rocke_error *error) {
    return (*event = rk_allocate(sizeof(double), error)) != NULL;
}

static void cpu_event_destroy(UNUSED struct rk_device *device, void *event) {
    free(event);
}

static bool cpu_event_record(UNUSED struct rk_device *device, void *event, UNUSED void *stream,
                             UNUSED rocke_error *error) {
    *(double *)event = rk_seconds();
    return true;
}

static bool cpu_elapsed_us(UNUSED struct rk_device *device, void *start, void *stop, double *microseconds,
                           UNUSED rocke_error *error) {
    *microseconds = 1e6 * (*(double *)stop - *(double *)start);
    return true;
}

static const struct rk_device_operations operations = {
    .close = cpu_close,
    .make_current = cpu_make_current,
    .allocate = cpu_allocate,
    .release = cpu_release,
    .free_memory = cpu_free_memory,
    .upload = cpu_copy,
    .download = cpu_copy,
    .copy = cpu_copy,
    .fill = cpu_fill,
    .load = cpu_load,
    .unload = cpu_unload,
    .function = cpu_function,
    .launch = cpu_launch,
    .stream_create = cpu_stream_create,
    .stream_destroy = cpu_stream_destroy,
    .synchronize = cpu_synchronize,
    .event_create = cpu_event_create,
    .event_destroy = cpu_event_destroy,
    .event_record = cpu_event_record,
    .elapsed_us = cpu_elapsed_us,
};

struct rk_device *rk_cpu_open(const cpu_set_t *cpus, const struct rk_device_info *info, rocke_error *error) {
    struct cpu *cpu = rk_allocate(sizeof *cpu, error);
    if (!cpu)
        return NULL;
    cpu_set_t set = rk_cpu_set(cpus);
    cpu->device = (struct rk_device){.operations = &operations, .info = *info};
    cpu->pool = rk_thread_pool_open(&set, (size_t)info->target.arch->lds_bytes, error);
    if (cpu->pool && !cpus)
        rk_thread_pool_borrow_openmp(cpu->pool);
    if (cpu->pool)
        return &cpu->device;
    free(cpu);
    return NULL;
}
