/* A stand-in for libamdhip64 that runs nothing, and checks each launch against the code object's metadata.
 *
 * HIP_STAND_IN_DEVICES lists devices as "TARGET_ID,CUS,ASIC_REVISION,NAME", separated by semicolons. Trailing fields
 * may be left out. Unset, there is one gfx942; empty, there is none. It is read at every call.
 *
 * HIP_STAND_IN_LOG names a file that gets a line for each launch, "launch DEVICE NAME WORKGROUPS THREADS LDS", for each
 * query of properties, for each graph that is made, and for each breach of HIP's rules, which starts with "violation".
 *
 * It is HIP 7.2, or 6.4 if HIP_STAND_IN_ROCM_6 is set. HIP_STAND_IN_PARTITIONS says how many devices share a GPU.
 *
 * HIP_STAND_IN_FAIL is "FUNCTION:CODE", and makes that function fail.
 *
 * Device memory is host memory. Events count launches, as a microsecond each: no time from here means anything. */
#include "core/base/numbers.h"
#include "core/schedule.h"
#include "tuner/compile/metadata.h"

#include <elf.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { INVALID_VALUE = 1, OUT_OF_MEMORY = 2, NO_DEVICE = 100, INVALID_DEVICE = 101, INVALID_IMAGE = 200 };
enum { NO_BINARY = 209, NOT_FOUND = 500, CAPTURE_UNSUPPORTED = 900, CAPTURE_RELAXED = 2 };
static const size_t memory_bytes = (size_t)4 << 30;

struct device {
    char target_id[256], name[256];
    int units, revision;
};

struct function {
    const json_t *kernel;
    int device;
};

struct module {
    json_t *metadata;
    struct function functions[32];
};

/* Also a graph, of which only the count matters. */
struct stream {
    int device;
    bool capturing;
    long launches, captured;
};

static _Thread_local int current_device, last_error, capture_mode, captures;
static _Thread_local struct stream default_stream;

RK_PRINTF(1) static void note(const char *format, ...) {
    const char *path = getenv("HIP_STAND_IN_LOG");
    FILE *log = path ? fopen(path, "ae") : NULL;
    if (!log)
        return;
    va_list arguments;
    va_start(arguments, format);
    vfprintf(log, format, arguments);
    va_end(arguments);
    fclose(log);
}

/* As in ROCm 7, an error stays until it is asked for. */
static int outcome(const char *function, int code) {
    const char *planted = getenv("HIP_STAND_IN_FAIL");
    size_t length = strlen(function);
    if (planted && strncmp(planted, function, length) == 0 && planted[length] == ':')
        code = (int)strtol(planted + length + 1, NULL, 10);
    last_error = code ? code : last_error;
    return code;
}
#define OUTCOME(code) outcome(__func__, code)

static int violation(int code, const char *subject, const char *rule) {
    note("violation %s: %s\n", subject, rule);
    fprintf(stderr, "HIP stand-in: %s: %s\n", subject, rule);
    return last_error = code;
}

static bool find_device(int ordinal, struct device *device) {
    const char *list = getenv("HIP_STAND_IN_DEVICES");
    char text[4096], *rest = text, *entry = NULL;
    snprintf(text, sizeof text, "%s", list ? list : "gfx942:sramecc+:xnack-");
    for (int index = 0; index <= ordinal; index++)
        entry = strsep(&rest, ";");
    if (!entry || !*entry)
        return false;
    const char *id = strsep(&entry, ","), *units = strsep(&entry, ","), *revision = strsep(&entry, ",");
    snprintf(device->target_id, sizeof device->target_id, "%.255s", id);
    snprintf(device->name, sizeof device->name, "%.255s", entry ? entry : "Stand-in");
    device->units = units ? (int)strtol(units, NULL, 10) : 304;
    device->revision = revision ? (int)strtol(revision, NULL, 10) : 1;
    return true;
}

static bool is_arch(int ordinal, const char *start) {
    struct device device;
    return find_device(ordinal, &device) && strncmp(device.target_id, start, strlen(start)) == 0;
}

static long number(const json_t *object, const char *key) {
    return (long)json_integer_value(json_object_get(object, key));
}

static const char *text(const json_t *object, const char *key) {
    const char *value = json_string_value(json_object_get(object, key));
    return value ? value : "";
}

/* HIP is given only pointers, and copies as many bytes as the metadata says. To check what the host half meant to pass,
 * this goes back from the first pointer to the step that holds it. */
static const char *check_arguments(const json_t *kernel, void **pointers, unsigned threads) {
    const struct rk_step *step = (const void *)((const char *)pointers[0] - offsetof(struct rk_step, arguments));
    int count = 0;
    long end = 0;
    size_t index;
    json_t *argument;
    json_array_foreach(json_object_get(kernel, ".args"), index, argument) {
        if (strncmp(text(argument, ".value_kind"), "hidden_", strlen("hidden_")) == 0)
            continue;
        if (count == step->argument_count || pointers[count] != step->arguments + number(argument, ".offset"))
            return "the arguments are not where the metadata has them";
        count++;
        end = number(argument, ".offset") + number(argument, ".size");
    }
    if (count != step->argument_count || rk_round_up(end, 4) != rk_round_up(step->argument_bytes, 4))
        return "the arguments' size differs from the metadata's";
    /* A built-in kernel, which takes one struct, is compiled for exactly one workgroup size. */
    long most = number(kernel, ".max_flat_workgroup_size");
    return threads > most || (count == 1 && end > 8 && threads != most)
               ? "the workgroup size differs from the metadata's"
               : NULL;
}

static struct stream *stream_of(struct stream *stream) {
    default_stream.device = current_device;
    return stream ? stream : &default_stream;
}

static int queue(struct stream *stream, const char *subject, long launches) {
    stream = stream_of(stream);
    if (stream->device != current_device)
        return violation(INVALID_VALUE, subject, "the stream is not of the current device");
    *(stream->capturing ? &stream->captured : &stream->launches) += launches;
    return 0;
}

static int forbid_in_capture(const char *function) {
    return captures && capture_mode != CAPTURE_RELAXED
               ? violation(CAPTURE_UNSUPPORTED, function, "a graph is being captured")
               : outcome(function, 0);
}

/* What follows is HIP's interface, which no header of ours declares. */
#pragma GCC diagnostic ignored "-Wmissing-prototypes"
#pragma GCC diagnostic ignored "-Wunused-parameter"
#pragma GCC visibility push(default)
// NOLINTBEGIN(misc-unused-parameters)

int hipGetDeviceCount(int *count) {
    struct device device;
    for (*count = 0; find_device(*count, &device);)
        ++*count;
    return OUTCOME(*count ? 0 : NO_DEVICE);
}

int hipInit(unsigned flags) {
    return OUTCOME(flags ? INVALID_VALUE : is_arch(0, "") ? 0 : NO_DEVICE);
}

int hipRuntimeGetVersion(int *version) {
    *version = getenv("HIP_STAND_IN_ROCM_6") ? 60443484 : 70253211;
    return OUTCOME(0);
}

int hipDrvGetErrorName(int code, const char **name) {
    *name = code == NO_BINARY ? "hipErrorNoBinaryForGpu" : "hipErrorStandIn";
    return 0;
}

int hipDrvGetErrorString(int code, const char **words) {
    *words = code == OUT_OF_MEMORY ? "out of memory" : "the stand-in refuses";
    return 0;
}

int hipGetLastError(void) {
    int code = last_error;
    last_error = 0;
    return code;
}

int hipGetDevice(int *ordinal) {
    *ordinal = current_device;
    return OUTCOME(0);
}

int hipSetDevice(int ordinal) {
    if (!is_arch(ordinal, ""))
        return OUTCOME(INVALID_DEVICE);
    current_device = ordinal;
    return OUTCOME(0);
}

#ifndef BEFORE_ROCM_6
/* The offsets are those of hipDeviceProp_t in hip_runtime_api.h. Every other byte is noise. */
int hipGetDevicePropertiesR0600(char *properties, int ordinal) {
    struct device device = {0};
    if (!find_device(ordinal, &device))
        return OUTCOME(INVALID_DEVICE);
    note("properties %d\n", ordinal);
    memset(properties, 0x5a, 1472);
    memcpy(properties, device.name, 256);
    memcpy(properties + 288, &memory_bytes, 8);
    memcpy(properties + 388, &device.units, 4);
    const char *partitions = getenv("HIP_STAND_IN_PARTITIONS");
    int gpu = partitions ? ordinal / (int)strtol(partitions, NULL, 10) : ordinal;
    memcpy(properties + 584, (int[]){0xc1 + gpu, 2, 3}, 12);
    memcpy(properties + 616, &(int){4 << 20}, 4);
    memcpy(properties + 1160, device.target_id, 256);
    memcpy(properties + 1468, &device.revision, 4);
    return OUTCOME(0);
}
#endif

int hipMalloc(void **memory, size_t bytes) {
    int code = forbid_in_capture(__func__);
    return code ? code : OUTCOME(bytes > memory_bytes || posix_memalign(memory, 256, bytes) ? OUT_OF_MEMORY : 0);
}

int hipFree(void *memory) {
    free(memory);
    return forbid_in_capture(__func__);
}

int hipMemGetInfo(size_t *available, size_t *total) {
    *available = *total = memory_bytes;
    return OUTCOME(0);
}

int hipMemcpyDtoDAsync(void *to, const void *from, size_t bytes, struct stream *stream) {
    memcpy(to, from, bytes);
    return OUTCOME(queue(stream, __func__, 0));
}

int hipMemcpyHtoDAsync(void *to, const void *from, size_t bytes, struct stream *stream)
    __attribute__((alias("hipMemcpyDtoDAsync")));
int hipMemcpyDtoHAsync(void *to, const void *from, size_t bytes, struct stream *stream)
    __attribute__((alias("hipMemcpyDtoDAsync")));

int hipMemsetD8Async(void *to, unsigned char byte, size_t bytes, struct stream *stream) {
    memset(to, byte, bytes);
    return OUTCOME(queue(stream, __func__, 0));
}

int hipModuleLoadData(struct module **module, const Elf64_Ehdr *image) {
    int code = forbid_in_capture(__func__);
    if (code)
        return code;
    json_t *metadata = rk_metadata_read(image, image->e_shoff + image->e_shnum * sizeof(Elf64_Shdr), NULL);
    const char *arch = strstr(text(metadata, "amdhsa.target"), "gfx");
    if (!arch || !is_arch(current_device, strcmp(arch, "gfx11-generic") == 0 ? "gfx11" : arch)) {
        json_decref(metadata);
        return OUTCOME(arch ? NO_BINARY : INVALID_IMAGE);
    }
    *module = calloc(1, sizeof **module);
    (*module)->metadata = metadata;
    for (int index = 0; index < RK_COUNT((*module)->functions); index++)
        (*module)->functions[index] = (struct function){
            json_array_get(json_object_get(metadata, "amdhsa.kernels"), (size_t)index), current_device};
    return 0;
}

int hipModuleUnload(struct module *module) {
    json_decref(module->metadata);
    free(module);
    return OUTCOME(0);
}

int hipModuleGetFunction(struct function **function, struct module *module, const char *name) {
    for (*function = module->functions; (*function)->kernel; ++*function)
        if (strcmp(text((*function)->kernel, ".name"), name) == 0)
            return OUTCOME(0);
    return OUTCOME(NOT_FOUND);
}

int hipModuleLaunchKernel(const struct function *function, unsigned grid_x, unsigned grid_y, unsigned grid_z,
                          unsigned block_x, unsigned block_y, unsigned block_z, unsigned shared_bytes,
                          struct stream *stream, void **arguments, void **extra) {
    const char *name = text(function->kernel, ".name");
    unsigned threads = block_x * block_y * block_z;
    long lds = number(function->kernel, ".group_segment_fixed_size") + shared_bytes;
    long workgroups = (long)grid_x * grid_y * grid_z;
    const char *breach = check_arguments(function->kernel, arguments, threads);
    if (function->device != current_device)
        breach = "the function is not of the current device";
    if (lds > (is_arch(current_device, "gfx1250") ? 327680 : is_arch(current_device, "gfx950") ? 163840 : 65536))
        breach = "more LDS than the arch has";
    if (workgroups == 0 || (uint64_t)grid_x * block_x > UINT32_MAX || grid_y > 65535 || grid_z > 65535)
        breach = "the grid is empty or too large";
    if (breach)
        return violation(INVALID_VALUE, name, breach);
    note("launch %d %s %ld %u %ld\n", current_device, name, workgroups, threads, lds);
    return OUTCOME(queue(stream, name, 1));
}

int hipStreamCreateWithFlags(struct stream **stream, unsigned flags) {
    *stream = calloc(1, sizeof **stream);
    (*stream)->device = current_device;
    return OUTCOME(0);
}

int hipStreamDestroy(void *handle) {
    free(handle);
    return OUTCOME(0);
}

int hipEventDestroy(void *handle) __attribute__((alias("hipStreamDestroy")));
int hipGraphDestroy(void *handle) __attribute__((alias("hipStreamDestroy")));
int hipGraphExecDestroy(void *handle) __attribute__((alias("hipStreamDestroy")));

int hipStreamSynchronize(struct stream *stream) {
    return stream_of(stream)->capturing ? violation(CAPTURE_UNSUPPORTED, __func__, "the stream is being captured")
                                        : OUTCOME(0);
}

int hipEventCreateWithFlags(long **event, unsigned flags) {
    *event = calloc(1, sizeof **event);
    return OUTCOME(0);
}

int hipEventRecord(long *event, struct stream *stream) {
    *event = stream_of(stream)->launches;
    return OUTCOME(queue(stream, __func__, 0));
}

int hipEventSynchronize(const long *event) {
    return OUTCOME(0);
}

int hipEventElapsedTime(float *milliseconds, const long *start, const long *stop) {
    *milliseconds = 1e-3F * (float)(*stop - *start);
    return OUTCOME(0);
}

int hipThreadExchangeStreamCaptureMode(int *mode) {
    int previous = capture_mode;
    capture_mode = *mode;
    *mode = previous;
    return OUTCOME(0);
}

/* Every capture is held to the strictest mode, which is the one that PyTorch uses. */
int hipStreamBeginCapture(struct stream *stream, int mode) {
    if (!stream || stream->capturing)
        return violation(CAPTURE_UNSUPPORTED, __func__, "the stream is the default one, or is being captured");
    stream->capturing = true;
    stream->captured = 0;
    captures++;
    return OUTCOME(0);
}

int hipGraphInstantiateWithFlags(struct stream **graph, const struct stream *recording, unsigned long long flags) {
    note("graph\n");
    *graph = malloc(sizeof **graph);
    **graph = *recording;
    return OUTCOME(0);
}

int hipStreamEndCapture(struct stream *stream, struct stream **recording) {
    if (!stream || !stream->capturing)
        return violation(INVALID_VALUE, __func__, "the stream is not being captured");
    stream->capturing = false;
    captures--;
    *recording = malloc(sizeof **recording);
    **recording = *stream;
    return OUTCOME(0);
}

int hipGraphUpload(const struct stream *graph, struct stream *stream) {
    return OUTCOME(queue(stream, __func__, 0));
}

int hipGraphLaunch(const struct stream *graph, struct stream *stream) {
    return OUTCOME(queue(stream, __func__, graph->captured));
}

// NOLINTEND(misc-unused-parameters)
#pragma GCC visibility pop
