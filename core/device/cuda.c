/* What is CUDA's own. Layouts and numbers are those of cuda.h, the same from CUDA 12.0 on. */
#include "core/device/gpu.h"

#include <stdio.h>
#include <string.h>

enum { DEVICE_MULTIPROCESSORS = 16, DEVICE_L2_BYTES = 38, DEVICE_MAJOR = 75, DEVICE_MINOR = 76 };
enum { FUNCTION_STATIC_SHARED = 1, FUNCTION_MAX_DYNAMIC_SHARED = 8, FUNCTION_NON_PORTABLE_CLUSTERS = 14 };
enum { LAUNCH_CLUSTER_DIMENSION = 4, LAUNCH_PROGRAMMATIC_SERIALIZATION = 6 };
enum { MAP_UINT8 = 0, MAP_UINT16 = 1, MAP_UINT32 = 2, MAP_UINT64 = 4, MAP_TFLOAT32 = 11 };
enum { MAP_NO_INTERLEAVE = 0, MAP_SWIZZLE_128 = 3, MAP_L2_PROMOTION_128 = 2, MAP_FILL_ZERO = 0, MAP_BYTES = 128 };

/* CUlaunchAttribute. */
struct launch_attribute {
    int id;
    alignas(8) unsigned value[16];
};

/* CUlaunchConfig. */
struct launch_config {
    unsigned grid[3], block[3], shared_bytes;
    void *stream;
    struct launch_attribute *attributes;
    unsigned attribute_count;
};
_Static_assert(sizeof(struct launch_attribute) == 72 && sizeof(struct launch_config) == 56, "CUDA's layouts");

static struct rk_gpu_runtime runtime;

#define FUNCTIONS(X)                                                                                                \
    X(int, device_get, cuDeviceGet, int *device, int ordinal)                                                       \
    X(int, device_name, cuDeviceGetName, char *name, int capacity, int device)                                      \
    X(int, device_address, cuDeviceGetPCIBusId, char *address, int capacity, int device)                            \
    X(int, device_memory, cuDeviceTotalMem_v2, size_t *bytes, int device)                                           \
    X(int, device_attribute, cuDeviceGetAttribute, int *value, int attribute, int device)                           \
    X(int, context_retain, cuDevicePrimaryCtxRetain, intptr_t *context, int device)                                 \
    X(int, context_release, cuDevicePrimaryCtxRelease_v2, int device)                                               \
    X(int, context_get, cuCtxGetCurrent, intptr_t *context)                                                         \
    X(int, context_set, cuCtxSetCurrent, intptr_t context)                                                          \
    X(int, function_get, cuFuncGetAttribute, int *value, int attribute, void *function)                             \
    X(int, function_set, cuFuncSetAttribute, void *function, int attribute, int value)                              \
    X(int, launch, cuLaunchKernelEx, const struct launch_config *config, void *function, void **arguments,          \
      void **extra)                                                                                                 \
    X(int, encode, cuTensorMapEncodeTiled, void *map, int type, uint32_t rank, const void *base,                    \
      const uint64_t *extents, const uint64_t *strides, const uint32_t *box, const uint32_t *steps, int interleave, \
      int swizzle, int promotion, int fill)
RK_IMPORT(own, FUNCTIONS);

static bool cuda_describe(int ordinal, struct rk_device_info *info, rocke_error *error) {
    int device = 0, major = 0, minor = 0, l2_bytes = 0;
    size_t memory_bytes = 0;
    int code = own.device_get(&device, ordinal);
    code = code ? code : own.device_name(info->name, sizeof info->name - 1, device);
    code = code ? code : own.device_memory(&memory_bytes, device);
    code = code ? code : own.device_attribute(&info->target.units, DEVICE_MULTIPROCESSORS, device);
    code = code ? code : own.device_attribute(&l2_bytes, DEVICE_L2_BYTES, device);
    code = code ? code : own.device_attribute(&major, DEVICE_MAJOR, device);
    code = code ? code : own.device_attribute(&minor, DEVICE_MINOR, device);
    if (!rk_gpu_check(&rk_cuda, code, "read the device's properties", error))
        return false;
    if (own.device_address(info->pci_address, sizeof info->pci_address - 1, device) != 0)
        info->pci_address[0] = '\0';
    snprintf(info->target_id, sizeof info->target_id, "sm_%d%d", major, minor);
    info->memory_bytes = (int64_t)memory_bytes;
    info->last_level_cache_bytes = l2_bytes;
    return true;
}

/* The primary context is the one that the CUDA runtime uses, so the application's pointers and streams are valid. */
static int cuda_context_open(int ordinal, intptr_t *context) {
    int device = 0, code = own.device_get(&device, ordinal);
    return code ? code : own.context_retain(context, device);
}

static void cuda_context_close(int ordinal) {
    int device = 0;
    if (own.device_get(&device, ordinal) == 0)
        own.context_release(device);
}

static int cuda_context_get(intptr_t *context) {
    return own.context_get(context);
}

static int cuda_context_set(intptr_t context) {
    return own.context_set(context);
}

/* If a limit stays, the launch that needs more is refused, with its sizes in the message. */
static void cuda_prepare_function(const struct rk_gpu *gpu, void *function) {
    int static_bytes = 0;
    own.function_get(&static_bytes, FUNCTION_STATIC_SHARED, function);
    own.function_set(function, FUNCTION_MAX_DYNAMIC_SHARED, gpu->device.info.target.arch->lds_bytes - static_bytes);
    if (gpu->has_clusters)
        own.function_set(function, FUNCTION_NON_PORTABLE_CLUSTERS, 1);
}

/* Unless it rounds, a copy only moves bits, so an integer type serves every element of its size. */
static int cuda_encode_tensor_map(const struct rk_tensor_map *map, void *encoded) {
    static const int types[] = {[1] = MAP_UINT8, [2] = MAP_UINT16, [4] = MAP_UINT32, [8] = MAP_UINT64};
    static const uint32_t steps[RK_MAX_RANK] = {1, 1, 1, 1, 1};
    alignas(MAP_BYTES) unsigned char aligned[MAP_BYTES] = {0};
    int code = own.encode(aligned, map->rounds_to_tf32 ? MAP_TFLOAT32 : types[map->element_bytes], (uint32_t)map->rank,
                          map->base, map->extent, map->stride_bytes, map->box, steps, MAP_NO_INTERLEAVE,
                          MAP_SWIZZLE_128, MAP_L2_PROMOTION_128, MAP_FILL_ZERO);
    memcpy(encoded, aligned, MAP_BYTES);
    return code;
}

static int cuda_launch_extended(void *function, const struct rk_step *step, bool clustered, bool overlaps,
                                void **arguments, void *stream) {
    struct launch_attribute attributes[2];
    struct launch_config config = {.shared_bytes = step->shared_bytes, .stream = stream, .attributes = attributes};
    memcpy(config.grid, step->grid, sizeof config.grid);
    memcpy(config.block, step->block, sizeof config.block);
    if (clustered)
        attributes[config.attribute_count++] =
            (struct launch_attribute){LAUNCH_CLUSTER_DIMENSION, {step->cluster[0], step->cluster[1], step->cluster[2]}};
    if (overlaps)
        attributes[config.attribute_count++] = (struct launch_attribute){LAUNCH_PROGRAMMATIC_SERIALIZATION, {1}};
    return own.launch(&config, function, arguments, NULL);
}

#define SYMBOL(member, hip, cuda, ...) {#cuda, offsetof(struct rk_gpu_api, member), false},

const struct rk_gpu_vendor rk_cuda = {
    .vendor = RK_NVIDIA,
    .prefix = "cuda:",
    .title = "CUDA",
    .maker = "NVIDIA",
    .pci_vendor = 0x10de,
    .driver_files = (const char *const[]){"/dev/nvidiactl", NULL},
    .visibility_variables = (const char *const[]){"CUDA_VISIBLE_DEVICES", NULL},
    .libraries = (const char *const[]){"libcuda.so.1", NULL},
    .library_folders = RK_CPU, /* It comes with the driver, not the toolkit. */
    .symbols = (const struct rk_symbol[]){RK_GPU_FUNCTIONS(SYMBOL){0}},
    .runtime = &runtime,
    .major_version_unit = 1000,
    .minor_version_unit = 10,
    .own_symbols = symbols,
    .own_functions = &own,
    .describe = cuda_describe,
    .context_open = cuda_context_open,
    .context_close = cuda_context_close,
    .context_get = cuda_context_get,
    .context_set = cuda_context_set,
    .prepare_function = cuda_prepare_function,
    .encode_tensor_map = cuda_encode_tensor_map,
    .launch_extended = cuda_launch_extended,
};
