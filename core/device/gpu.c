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

/* The time that a thread spends on our device, whichever one the application had made current. */
struct visit {
    const struct rk_gpu *gpu;
    const struct rk_gpu_api *api;
    intptr_t previous;
    bool switched;
    int code; /* The first failure. */
};

static struct visit enter(const struct rk_device *device) {
    const struct rk_gpu *gpu = (const struct rk_gpu *)device;
    struct visit visit = {.gpu = gpu, .api = gpu->api};
    visit.code = gpu->vendor->context_get(&visit.previous);
    visit.switched = visit.code == 0 && visit.previous != gpu->context;
    if (visit.switched)
        visit.code = gpu->vendor->context_set(gpu->context);
    return visit;
}

/* Calls a function of the API, unless an earlier one failed. */
#define TRY(visit, function, ...) ((visit).code = (visit).code ? (visit).code : (visit).api->function(__VA_ARGS__))

static bool leave(const struct visit *visit, const char *action, rocke_error *error) {
    const struct rk_gpu *gpu = visit->gpu;
    if (visit->switched)
        gpu->vendor->context_set(visit->previous);
    return rk_gpu_check(gpu->vendor, visit->code, action, error) || rk_fail_in(error, "%s", gpu->device.info.id);
}

static const struct rk_gpu_api *api_of(const struct rk_device *device) {
    return ((const struct rk_gpu *)device)->api;
}

static void destroy(const struct rk_device *device, int (*function)(void *handle), void *handle) {
    if (!handle)
        return;
    struct visit visit = enter(device);
    if (visit.code == 0)
        visit.code = function(handle);
    (void)leave(&visit, "clean up", NULL);
}

static void gpu_close(struct rk_device *device) {
    struct rk_gpu *gpu = (struct rk_gpu *)device;
    if (gpu->vendor->context_close)
        gpu->vendor->context_close(gpu->ordinal);
    free(gpu);
}

static bool gpu_make_current(struct rk_device *device, rocke_error *error) {
    struct visit visit = enter(device);
    visit.switched = false;
    return leave(&visit, "make the device current", error);
}

static bool gpu_allocate(struct rk_device *device, size_t bytes, void **memory, rocke_error *error) {
    char action[48];
    snprintf(action, sizeof action, "allocate %zu bytes", bytes);
    *memory = NULL;
    struct visit visit = enter(device);
    TRY(visit, allocate, memory, bytes ? bytes : 1);
    if (visit.code == RK_GPU_INVALID_VALUE) /* As CUDA calls a size past the address space. */
        visit.code = RK_GPU_OUT_OF_MEMORY;
    return leave(&visit, action, error);
}

static void gpu_release(struct rk_device *device, void *memory) {
    destroy(device, api_of(device)->release, memory);
}

static bool gpu_free_memory(struct rk_device *device, size_t *bytes, rocke_error *error) {
    size_t total;
    struct visit visit = enter(device);
    TRY(visit, memory_info, bytes, &total);
    return leave(&visit, "ask for the free memory", error);
}

static bool gpu_upload(struct rk_device *device, void *to, const void *from, size_t bytes, void *stream,
                       rocke_error *error) {
    struct visit visit = enter(device);
    if (bytes)
        TRY(visit, upload, to, from, bytes, stream);
    TRY(visit, stream_wait, stream);
    return leave(&visit, "copy to the device", error);
}

static bool gpu_download(struct rk_device *device, void *to, const void *from, size_t bytes, void *stream,
                         rocke_error *error) {
    struct visit visit = enter(device);
    if (bytes)
        TRY(visit, download, to, from, bytes, stream);
    TRY(visit, stream_wait, stream);
    return leave(&visit, "copy from the device", error);
}

static bool gpu_copy(struct rk_device *device, void *to, const void *from, size_t bytes, void *stream,
                     rocke_error *error) {
    struct visit visit = enter(device);
    if (bytes)
        TRY(visit, copy, to, from, bytes, stream);
    return leave(&visit, "copy within the device", error);
}

static bool gpu_fill(struct rk_device *device, void *to, uint8_t byte, size_t bytes, void *stream, rocke_error *error) {
    struct visit visit = enter(device);
    if (bytes)
        TRY(visit, fill, to, byte, bytes, stream);
    return leave(&visit, "fill memory", error);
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
    struct visit visit = enter(device);
    if (TRY(visit, swap_capture_mode, &mode) == 0) {
        TRY(visit, module_load, &module->handle, module->image);
        visit.api->swap_capture_mode(&mode);
    }
    if (leave(&visit, "load the code object", error))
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
    struct visit visit = enter(device);
    TRY(visit, module_function, &function, ((struct module *)module)->handle, name);
    if (visit.code == 0 && visit.gpu->vendor->prepare_function)
        visit.gpu->vendor->prepare_function(visit.gpu, function);
    return leave(&visit, "find the function", NULL) ? function : NULL;
}

static bool refuse_tensor_map(const struct visit *visit, const struct rk_tensor_map *map, rocke_error *error) {
    char action[512];
    int length =
        snprintf(action, sizeof action, "encode a tensor map of %d-byte elements at %p, with (extent, stride, box)",
                 map->element_bytes, map->base);
    for (int axis = 0; axis < map->rank; axis++)
        length += snprintf(action + length, sizeof action - (size_t)length, " (%" PRIu64 ", %" PRIu64 ", %u)",
                           map->extent[axis], axis ? map->stride_bytes[axis - 1] : (uint64_t)map->element_bytes,
                           map->box[axis]);
    return leave(visit, action, error);
}

static bool refuse_launch(const struct visit *visit, const struct rk_step *step, rocke_error *error) {
    char action[256];
    snprintf(action, sizeof action,
             "launch %ux%ux%u workgroups of %ux%ux%u threads, in clusters of %ux%ux%u, with %u bytes of dynamic LDS",
             step->grid[0], step->grid[1], step->grid[2], step->block[0], step->block[1], step->block[2],
             step->cluster[0], step->cluster[1], step->cluster[2], step->shared_bytes);
    return leave(visit, action, error);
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

    struct visit visit = enter(device);
    for (int index = 0; index < step->tensor_map_count && visit.code == 0; index++) {
        const struct rk_tensor_map *map = &step->tensor_maps[index];
        if ((visit.code = gpu->vendor->encode_tensor_map(map, step->arguments + map->argument_offset)))
            return refuse_tensor_map(&visit, map, error);
    }
    if (visit.code == 0 && (clustered || overlaps))
        visit.code = gpu->vendor->launch_extended(function, step, clustered, overlaps, arguments, stream);
    else
        TRY(visit, launch, function, step->grid[0], step->grid[1], step->grid[2], step->block[0], step->block[1],
            step->block[2], step->shared_bytes, stream, arguments, NULL);
    return visit.code ? refuse_launch(&visit, step, error) : leave(&visit, "launch", error);
}

static bool gpu_stream_create(struct rk_device *device, void **stream, rocke_error *error) {
    struct visit visit = enter(device);
    TRY(visit, stream_create, stream, STREAM_NON_BLOCKING);
    return leave(&visit, "create a stream", error);
}

static void gpu_stream_destroy(struct rk_device *device, void *stream) {
    destroy(device, api_of(device)->stream_destroy, stream);
}

static bool gpu_synchronize(struct rk_device *device, void *stream, rocke_error *error) {
    struct visit visit = enter(device);
    TRY(visit, stream_wait, stream);
    return leave(&visit, "finish the queued work", error);
}

static bool gpu_event_create(struct rk_device *device, void **event, rocke_error *error) {
    struct visit visit = enter(device);
    TRY(visit, event_create, event, visit.gpu->vendor->timing_event_flags);
    return leave(&visit, "create an event", error);
}

static void gpu_event_destroy(struct rk_device *device, void *event) {
    destroy(device, api_of(device)->event_destroy, event);
}

static bool gpu_event_record(struct rk_device *device, void *event, void *stream, rocke_error *error) {
    struct visit visit = enter(device);
    TRY(visit, event_record, event, stream);
    return leave(&visit, "record an event", error);
}

static bool gpu_elapsed_us(struct rk_device *device, void *start, void *stop, double *microseconds,
                           rocke_error *error) {
    float milliseconds = 0;
    struct visit visit = enter(device);
    TRY(visit, event_wait, stop);
    TRY(visit, elapsed_ms, &milliseconds, start, stop);
    *microseconds = 1e3 * milliseconds;
    return leave(&visit, "finish the timed work", error);
}

/* Relaxed, since a vendor's library may allocate during its first call. */
static bool gpu_capture_begin(struct rk_device *device, void *stream, rocke_error *error) {
    struct visit visit = enter(device);
    TRY(visit, capture_begin, stream, CAPTURE_RELAXED);
    return leave(&visit, "begin to capture a graph", error);
}

/* The upload keeps the graph's first launch as quick as the rest. */
static bool gpu_capture_end(struct rk_device *device, void *stream, void **graph, rocke_error *error) {
    void *recording = NULL, *created = NULL;
    struct visit visit = enter(device);
    TRY(visit, capture_end, stream, &recording);
    TRY(visit, graph_create, &created, recording, 0);
    TRY(visit, graph_upload, created, stream);
    if (recording)
        visit.api->recording_destroy(recording);
    if (visit.code && created)
        visit.api->graph_destroy(created);
    *graph = visit.code ? NULL : created;
    return leave(&visit, "make a graph of the captured launches", error);
}

static bool gpu_graph_launch(struct rk_device *device, void *graph, void *stream, rocke_error *error) {
    struct visit visit = enter(device);
    TRY(visit, graph_launch, graph, stream);
    return leave(&visit, "launch a graph", error);
}

static void gpu_graph_destroy(struct rk_device *device, void *graph) {
    destroy(device, api_of(device)->graph_destroy, graph);
}

static const struct rk_device_operations operations = {
    .close = gpu_close,
    .make_current = gpu_make_current,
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
    *gpu = (struct rk_gpu){.device = {&operations, *info},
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
