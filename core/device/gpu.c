/* The device operations on a GPU of either vendor. */
#include "core/device/gpu.h"

#include "core/base/array.h"
#include "core/device/image.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { STREAM_NON_BLOCKING = 1, CAPTURE_RELAXED = 2 };

/* HIP keeps pointers into the image that it loaded. */
struct module {
    void *handle;
    alignas(16) unsigned char image[];
};

/* A device guard: `enter` makes our device current, and `leave` restores the application's. */
struct guard {
    const struct rk_gpu *gpu;
    const struct rk_gpu_api *api;
    intptr_t previous;
    bool switched;
    int code; /* The first failure. */
};

static struct guard enter(const struct rk_device *device) {
    const struct rk_gpu *gpu = (const struct rk_gpu *)device;
    struct guard guard = {.gpu = gpu, .api = gpu->api};
    guard.code = gpu->vendor->context_get(&guard.previous);
    guard.switched = guard.code == 0 && guard.previous != gpu->context;
    if (guard.switched)
        guard.code = gpu->vendor->context_set(gpu->context);
    return guard;
}

/* Calls a function of the API, unless an earlier one failed. */
#define TRY(guard, function, ...) ((guard).code = (guard).code ? (guard).code : (guard).api->function(__VA_ARGS__))

static bool leave(const struct guard *guard, const char *action, rocke_error *error) {
    const struct rk_gpu *gpu = guard->gpu;
    if (guard->switched)
        gpu->vendor->context_set(guard->previous);
    return rk_gpu_check(gpu->vendor, guard->code, action, error) || rk_fail_in(error, "%s", gpu->device.info.id);
}

static const struct rk_gpu_api *api_of(const struct rk_device *device) {
    return ((const struct rk_gpu *)device)->api;
}

static void destroy(const struct rk_device *device, int (*function)(void *handle), void *handle) {
    if (!handle)
        return;
    struct guard guard = enter(device);
    if (guard.code == 0)
        guard.code = function(handle);
    (void)leave(&guard, "clean up", NULL);
}

static void gpu_close(struct rk_device *device) {
    struct rk_gpu *gpu = (struct rk_gpu *)device;
    if (gpu->vendor->context_close)
        gpu->vendor->context_close(gpu->ordinal);
    free(gpu);
}

static bool gpu_make_current(struct rk_device *device, rocke_error *error) {
    struct guard guard = enter(device);
    guard.switched = false;
    return leave(&guard, "make the device current", error);
}

static bool gpu_lend(struct rk_device *device, bool (*work)(void *context, rocke_error *error), void *context,
                     rocke_error *error) {
    int mode = CAPTURE_RELAXED;
    bool done = false;
    struct guard guard = enter(device);
    if (TRY(guard, swap_capture_mode, &mode) == 0) {
        done = work(context, error);
        guard.api->swap_capture_mode(&mode);
    }
    return leave(&guard, "make the device current", error) && done;
}

static bool gpu_allocate(struct rk_device *device, size_t bytes, void **memory, rocke_error *error) {
    char action[48];
    snprintf(action, sizeof action, "allocate %zu bytes", bytes);
    *memory = NULL;
    struct guard guard = enter(device);
    TRY(guard, allocate, memory, bytes ? bytes : 1);
    if (guard.code == RK_GPU_INVALID_VALUE) /* CUDA's error for a size past the address space. */
        guard.code = RK_GPU_OUT_OF_MEMORY;
    return leave(&guard, action, error);
}

static void gpu_release(struct rk_device *device, void *memory) {
    destroy(device, api_of(device)->release, memory);
}

static bool gpu_free_memory(struct rk_device *device, size_t *bytes, rocke_error *error) {
    size_t total;
    struct guard guard = enter(device);
    TRY(guard, memory_info, bytes, &total);
    return leave(&guard, "ask for the free memory", error);
}

static bool gpu_upload(struct rk_device *device, void *to, const void *from, size_t bytes, void *stream,
                       rocke_error *error) {
    struct guard guard = enter(device);
    if (bytes)
        TRY(guard, upload, to, from, bytes, stream);
    TRY(guard, stream_wait, stream);
    return leave(&guard, "copy to the device", error);
}

static bool gpu_download(struct rk_device *device, void *to, const void *from, size_t bytes, void *stream,
                         rocke_error *error) {
    struct guard guard = enter(device);
    if (bytes)
        TRY(guard, download, to, from, bytes, stream);
    TRY(guard, stream_wait, stream);
    return leave(&guard, "copy from the device", error);
}

static bool gpu_copy(struct rk_device *device, void *to, const void *from, size_t bytes, void *stream,
                     rocke_error *error) {
    struct guard guard = enter(device);
    if (bytes)
        TRY(guard, copy, to, from, bytes, stream);
    return leave(&guard, "copy within the device", error);
}

static bool gpu_fill(struct rk_device *device, void *to, uint8_t byte, size_t bytes, void *stream, rocke_error *error) {
    struct guard guard = enter(device);
    if (bytes)
        TRY(guard, fill, to, byte, bytes, stream);
    return leave(&guard, "fill memory", error);
}

static bool gpu_load(struct rk_device *device, const void *image, size_t bytes, void **loaded, rocke_error *error) {
    *loaded = NULL;
    if (!rk_image_check(image, bytes, error))
        return false;
    struct module *module = malloc(sizeof *module + bytes);
    if (!module)
        return rk_out_of_memory(error);
    memcpy(module->image, image, bytes);
    /* Kernels load on first use, which may fall within the application's capture of a graph and must not spoil it. */
    int mode = CAPTURE_RELAXED;
    struct guard guard = enter(device);
    if (TRY(guard, swap_capture_mode, &mode) == 0) {
        TRY(guard, module_load, &module->handle, module->image);
        guard.api->swap_capture_mode(&mode);
    }
    if (leave(&guard, "load the code object", error))
        *loaded = module;
    else
        free(module);
    return *loaded != NULL;
}

static void gpu_unload(struct rk_device *device, void *module) {
    destroy(device, api_of(device)->module_unload, ((struct module *)module)->handle);
    free(module);
}

static void *gpu_function(struct rk_device *device, void *module, const char *name) {
    void *function = NULL;
    struct guard guard = enter(device);
    TRY(guard, module_function, &function, ((struct module *)module)->handle, name);
    if (guard.code == 0 && guard.gpu->vendor->prepare_function)
        guard.gpu->vendor->prepare_function(guard.gpu, function);
    return leave(&guard, "find the function", NULL) ? function : NULL;
}

static bool refuse_tensor_map(const struct guard *guard, const struct rk_tensor_map *map, rocke_error *error) {
    char action[512];
    int length =
        snprintf(action, sizeof action, "encode a tensor map of %d-byte elements at %p, with (extent, stride, box)",
                 map->element_bytes, map->base);
    for (int axis = 0; axis < map->rank; axis++)
        length += snprintf(action + length, sizeof action - (size_t)length, " (%" PRIu64 ", %" PRIu64 ", %u)",
                           map->extent[axis], axis ? map->stride_bytes[axis - 1] : (uint64_t)map->element_bytes,
                           map->box[axis]);
    return leave(guard, action, error);
}

static bool refuse_launch(const struct guard *guard, const struct rk_step *step, rocke_error *error) {
    char action[256];
    snprintf(action, sizeof action,
             "launch %ux%ux%u workgroups of %ux%ux%u threads, in clusters of %ux%ux%u, with %u bytes of dynamic LDS",
             step->grid[0], step->grid[1], step->grid[2], step->block[0], step->block[1], step->block[2],
             step->cluster[0], step->cluster[1], step->cluster[2], step->shared_bytes);
    return leave(guard, action, error);
}

static bool gpu_launch(struct rk_device *device, void *function, struct rk_step *step, void *stream,
                       rocke_error *error) {
    const struct rk_gpu *gpu = (const struct rk_gpu *)device;
    bool clustered = step->cluster[0] > 1 || step->cluster[1] > 1 || step->cluster[2] > 1;
    bool overlaps = step->overlaps && gpu->has_dependent_launch;
    if ((clustered && !gpu->has_clusters) || (step->tensor_map_count && !gpu->vendor->encode_tensor_map))
        return rk_fail(error, ROCKE_REJECTED, "%s: %s has no %s", device->info.id, device->info.target.arch->name,
                       clustered ? "clusters" : "tensor maps");
    if (!step->grid[0] || !step->grid[1] || !step->grid[2])
        return true;
    void *arguments[RK_MAX_ARGUMENTS];
    for (int index = 0; index < step->argument_count; index++)
        arguments[index] = step->arguments + step->argument_offset[index];

    struct guard guard = enter(device);
    for (int index = 0; index < step->tensor_map_count && guard.code == 0; index++) {
        const struct rk_tensor_map *map = &step->tensor_maps[index];
        if ((guard.code = gpu->vendor->encode_tensor_map(map, step->arguments + map->argument_offset)))
            return refuse_tensor_map(&guard, map, error);
    }
    if (guard.code == 0 && (clustered || overlaps))
        guard.code = gpu->vendor->launch_extended(function, step, clustered, overlaps, arguments, stream);
    else
        TRY(guard, launch, function, step->grid[0], step->grid[1], step->grid[2], step->block[0], step->block[1],
            step->block[2], step->shared_bytes, stream, arguments, NULL);
    return guard.code ? refuse_launch(&guard, step, error) : leave(&guard, "launch", error);
}

static bool gpu_stream_create(struct rk_device *device, void **stream, rocke_error *error) {
    struct guard guard = enter(device);
    TRY(guard, stream_create, stream, STREAM_NON_BLOCKING);
    return leave(&guard, "create a stream", error);
}

static void gpu_stream_destroy(struct rk_device *device, void *stream) {
    destroy(device, api_of(device)->stream_destroy, stream);
}

static bool gpu_synchronize(struct rk_device *device, void *stream, rocke_error *error) {
    struct guard guard = enter(device);
    TRY(guard, stream_wait, stream);
    return leave(&guard, "finish the queued work", error);
}

static bool gpu_event_create(struct rk_device *device, void **event, rocke_error *error) {
    struct guard guard = enter(device);
    TRY(guard, event_create, event, guard.gpu->vendor->timing_event_flags);
    return leave(&guard, "create an event", error);
}

static void gpu_event_destroy(struct rk_device *device, void *event) {
    destroy(device, api_of(device)->event_destroy, event);
}

static bool gpu_event_record(struct rk_device *device, void *event, void *stream, rocke_error *error) {
    struct guard guard = enter(device);
    TRY(guard, event_record, event, stream);
    return leave(&guard, "record an event", error);
}

static bool gpu_elapsed_us(struct rk_device *device, void *start, void *stop, double *microseconds,
                           rocke_error *error) {
    float milliseconds = 0;
    struct guard guard = enter(device);
    TRY(guard, event_wait, stop);
    TRY(guard, elapsed_ms, &milliseconds, start, stop);
    *microseconds = 1e3 * milliseconds;
    return leave(&guard, "finish the timed work", error);
}

/* Relaxed, since a vendor's library may allocate during its first call. */
static bool gpu_capture_begin(struct rk_device *device, void *stream, rocke_error *error) {
    struct guard guard = enter(device);
    TRY(guard, capture_begin, stream, CAPTURE_RELAXED);
    return leave(&guard, "begin to capture a graph", error);
}

/* The upload keeps the graph's first launch as quick as the rest. */
static bool gpu_capture_end(struct rk_device *device, void *stream, void **graph, rocke_error *error) {
    void *recording = NULL, *created = NULL;
    struct guard guard = enter(device);
    TRY(guard, capture_end, stream, &recording);
    TRY(guard, graph_create, &created, recording, 0);
    TRY(guard, graph_upload, created, stream);
    if (recording)
        guard.api->recording_destroy(recording);
    if (guard.code && created)
        guard.api->graph_destroy(created);
    *graph = guard.code ? NULL : created;
    return leave(&guard, "make a graph of the captured launches", error);
}

static bool gpu_graph_launch(struct rk_device *device, void *graph, void *stream, rocke_error *error) {
    struct guard guard = enter(device);
    TRY(guard, graph_launch, graph, stream);
    return leave(&guard, "launch a graph", error);
}

static void gpu_graph_destroy(struct rk_device *device, void *graph) {
    destroy(device, api_of(device)->graph_destroy, graph);
}

static const struct rk_device_operations operations = {
    .close = gpu_close,
    .make_current = gpu_make_current,
    .lend = gpu_lend,
    .allocate = gpu_allocate,
    .release = gpu_release,
    .free_memory = gpu_free_memory,
    .upload = gpu_upload,
    .download = gpu_download,
    .copy = gpu_copy,
    .fill = gpu_fill,
    .load = gpu_load,
    .unload = gpu_unload,
    .function = gpu_function,
    .launch = gpu_launch,
    .stream_create = gpu_stream_create,
    .stream_destroy = gpu_stream_destroy,
    .synchronize = gpu_synchronize,
    .event_create = gpu_event_create,
    .event_destroy = gpu_event_destroy,
    .event_record = gpu_event_record,
    .elapsed_us = gpu_elapsed_us,
    .capture_begin = gpu_capture_begin,
    .capture_end = gpu_capture_end,
    .graph_launch = gpu_graph_launch,
    .graph_destroy = gpu_graph_destroy,
};

struct rk_device *rk_gpu_open(const struct rk_gpu_vendor *vendor, int ordinal, const struct rk_device_info *info,
                              rocke_error *error) {
    struct rk_gpu *gpu = rk_allocate(sizeof *gpu, error);
    if (!gpu)
        return NULL;
    *gpu = (struct rk_gpu){.device = {&operations, *info, vendor->runtime->version < vendor->cheap_graphs_version},
                           .vendor = vendor,
                           .api = &vendor->runtime->api,
                           .ordinal = ordinal,
                           .has_clusters = rk_arch_fact(info->target.arch, "clusters"),
                           .has_dependent_launch = rk_arch_fact(info->target.arch, "dependent_launch")};
    rocke_error cause;
    if (rk_gpu_check(vendor, vendor->context_open(ordinal, &gpu->context), "open the device", &cause))
        return &gpu->device;
    rk_error_set(error, ROCKE_UNAVAILABLE, "%s: %s", info->id, cause.message);
    free(gpu);
    return NULL;
}
