/* GPUs of either vendor. HIP's module API and CUDA's driver API mirror each other, down to their error numbers, so
 * gpu.c drives both; hip.c and cuda.c hold each vendor's names for the functions and the little that differs. */
#pragma once

#include "core/device/device.h"
#include "core/device/loader.h"

/* Each function, with its name in HIP and in CUDA, and its parameters. All return 0 or an error number. Handles and
 * device addresses are pointers, and enumerations are ints. */
#define RK_GPU_FUNCTIONS(X)                                                                                        \
    X(initialize, hipInit, cuInit, unsigned flags)                                                                 \
    X(device_count, hipGetDeviceCount, cuDeviceGetCount, int *count)                                               \
    X(version, hipRuntimeGetVersion, cuDriverGetVersion, int *version)                                             \
    X(error_name, hipDrvGetErrorName, cuGetErrorName, int code, const char **name)                                 \
    X(error_text, hipDrvGetErrorString, cuGetErrorString, int code, const char **text)                             \
    X(allocate, hipMalloc, cuMemAlloc_v2, void **memory, size_t bytes)                                             \
    X(release, hipFree, cuMemFree_v2, void *memory)                                                                \
    X(memory_info, hipMemGetInfo, cuMemGetInfo_v2, size_t *available, size_t *total)                               \
    X(upload, hipMemcpyHtoDAsync, cuMemcpyHtoDAsync_v2, void *to, const void *from, size_t bytes, void *stream)    \
    X(download, hipMemcpyDtoHAsync, cuMemcpyDtoHAsync_v2, void *to, const void *from, size_t bytes, void *stream)  \
    X(copy, hipMemcpyDtoDAsync, cuMemcpyDtoDAsync_v2, void *to, const void *from, size_t bytes, void *stream)      \
    X(fill, hipMemsetD8Async, cuMemsetD8Async, void *to, unsigned char byte, size_t bytes, void *stream)           \
    X(module_load, hipModuleLoadData, cuModuleLoadData, void **module, const void *image)                          \
    X(module_unload, hipModuleUnload, cuModuleUnload, void *module)                                                \
    X(module_function, hipModuleGetFunction, cuModuleGetFunction, void **function, void *module, const char *name) \
    X(launch, hipModuleLaunchKernel, cuLaunchKernel, void *function, unsigned grid_x, unsigned grid_y,             \
      unsigned grid_z, unsigned block_x, unsigned block_y, unsigned block_z, unsigned shared_bytes, void *stream,  \
      void **arguments, void **extra)                                                                              \
    X(stream_create, hipStreamCreateWithFlags, cuStreamCreate, void **stream, unsigned flags)                      \
    X(stream_destroy, hipStreamDestroy, cuStreamDestroy_v2, void *stream)                                          \
    X(stream_wait, hipStreamSynchronize, cuStreamSynchronize, void *stream)                                        \
    X(event_create, hipEventCreateWithFlags, cuEventCreate, void **event, unsigned flags)                          \
    X(event_destroy, hipEventDestroy, cuEventDestroy_v2, void *event)                                              \
    X(event_record, hipEventRecord, cuEventRecord, void *event, void *stream)                                      \
    X(event_wait, hipEventSynchronize, cuEventSynchronize, void *event)                                            \
    X(elapsed_ms, hipEventElapsedTime, cuEventElapsedTime, float *milliseconds, void *start, void *stop)           \
    X(swap_capture_mode, hipThreadExchangeStreamCaptureMode, cuThreadExchangeStreamCaptureMode, int *mode)         \
    X(capture_begin, hipStreamBeginCapture, cuStreamBeginCapture_v2, void *stream, int mode)                       \
    X(capture_end, hipStreamEndCapture, cuStreamEndCapture, void *stream, void **recording)                        \
    X(recording_destroy, hipGraphDestroy, cuGraphDestroy, void *recording)                                         \
    X(graph_create, hipGraphInstantiateWithFlags, cuGraphInstantiateWithFlags, void **graph, void *recording,      \
      unsigned long long flags)                                                                                    \
    X(graph_upload, hipGraphUpload, cuGraphUpload, void *graph, void *stream)                                      \
    X(graph_launch, hipGraphLaunch, cuGraphLaunch, void *graph, void *stream)                                      \
    X(graph_destroy, hipGraphExecDestroy, cuGraphExecDestroy, void *graph)

struct rk_gpu_api {
#define RK_GPU_POINTER(member, hip, cuda, ...) int (*member)(__VA_ARGS__);
    RK_GPU_FUNCTIONS(RK_GPU_POINTER)
};

enum rk_gpu_code {
    RK_GPU_INVALID_VALUE = 1,
    RK_GPU_OUT_OF_MEMORY = 2,
    RK_GPU_INVALID_CONFIGURATION = 9, /* HIP alone. */
    RK_GPU_STUB_LIBRARY = 34,         /* CUDA alone. */
    RK_GPU_NO_DEVICE = 100,
    RK_GPU_INVALID_DEVICE = 101,
    RK_GPU_INVALID_IMAGE = 200,
    RK_GPU_OTHER_ARCH = 209,
    RK_GPU_OUT_OF_RESOURCES = 701,
    RK_GPU_INVALID_CLUSTER = 912
};

/* A vendor's library, once started. */
struct rk_gpu_runtime {
    struct rk_gpu_api api;
    bool started;
    int count, version;
    rocke_error problem; /* Why it has no devices, or why those that it has cannot be used. */
};

struct rk_gpu {
    struct rk_device device;
    const struct rk_gpu_vendor *vendor;
    const struct rk_gpu_api *api;
    int ordinal;
    intptr_t context; /* What a thread makes current: the primary context in CUDA, the ordinal in HIP. */
    bool has_clusters, has_dependent_launch;
};

/* Functions that return an int return an error number. Those marked optional may be NULL. */
struct rk_gpu_vendor {
    enum rk_vendor vendor;
    const char *prefix, *title, *maker; /* "hip:", "HIP", "AMD". */
    int pci_vendor;
    /* These three lists end with NULL. */
    const char *const *driver_files; /* Patterns for what the runtime must open. Only this vendor has the first. */
    const char *const *visibility_variables; /* The first that is set says whether the user hides all GPUs. */
    const char *const *libraries;
    enum rk_vendor library_folders;      /* As rk_library_open takes it. */
    const struct rk_symbol *symbols;     /* For the runtime's api. */
    const struct rk_symbol *own_symbols; /* For the functions that this vendor alone has. */
    void *own_functions;
    struct rk_gpu_runtime *runtime;
    int major_version_unit, minor_version_unit;
    int cheap_graphs_version; /* The runtime's first in which making a graph makes no stream. */
    unsigned timing_event_flags;

    /* Fills what the runtime tells: name, target ID, PCI address, units, revision, memory and cache. */
    bool (*describe)(int ordinal, struct rk_device_info *info, rocke_error *error);

    int (*context_open)(int ordinal, intptr_t *context);
    void (*context_close)(int ordinal); /* Optional. */
    int (*context_get)(intptr_t *context);
    int (*context_set)(intptr_t context);

    /* Optional: keeps a failure of ours from turning up in the application's next error check. */
    void (*forget_error)(void);
    /* Optional: lifts a function's default limits to those of the arch. */
    void (*prepare_function)(const struct rk_gpu *gpu, void *function);
    /* Optional: writes a tensor map's 128 bytes. */
    int (*encode_tensor_map)(const struct rk_tensor_map *map, void *encoded);
    /* Optional: a launch in clusters, or one that may overlap the one before. */
    int (*launch_extended)(void *function, const struct rk_step *step, bool clustered, bool overlaps, void **arguments,
                           void *stream);
};

extern const struct rk_gpu_vendor rk_hip, rk_cuda;

/* Starts the runtime if need be. With no devices, `error` is ROCKE_UNAVAILABLE where there simply are none, and
 * ROCKE_DEVICE_FAULT where the runtime fails to start or the machine has a GPU that it does not offer. */
int rk_gpu_count(const struct rk_gpu_vendor *vendor, rocke_error *error);

/* Takes any ordinal; one with no device behind it is unusable. Nothing is cached. */
void rk_gpu_describe(const struct rk_gpu_vendor *vendor, int ordinal, struct rk_device_info *info);

/* True for code 0. Otherwise the message is "cannot ACTION: " and the vendor's words for the code. */
bool rk_gpu_check(const struct rk_gpu_vendor *vendor, int code, const char *action, rocke_error *error);

struct rk_device *rk_gpu_open(const struct rk_gpu_vendor *vendor, int ordinal, const struct rk_device_info *info,
                              rocke_error *error);
