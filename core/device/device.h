/* The device interface: memory, modules, launches, events and graphs, on a GPU of either vendor or on the CPU.
 *
 * A device may be used from several threads at once; a stream, event or graph from one at a time. A NULL stream is the
 * default one. Streams are the vendor's own (hipStream_t, CUstream). On the CPU everything is done before it returns.
 */
#pragma once

#include "core/arch/catalog.h"
#include "core/base/error.h"
#include "core/schedule.h"

#include <sched.h>

struct rk_device_info {
    char id[16];         /* "cpu", "hip:0", "cuda:1". */
    char name[256];      /* The marketing name: it tells apart devices that share a table key, and keys nothing. */
    char target_id[256]; /* "gfx942:sramecc+:xnack-", "sm_90", "x86-64-v3". */
    char pci_address[16];
    char runtime_version[32];
    struct rk_target target; /* Its arch is NULL if the device is unusable. */
    int asic_revision;       /* Negative if unavailable. */
    int64_t memory_bytes;
    int64_t last_level_cache_bytes; /* The larger of what the device reports and what the catalog knows. */
    rocke_error unusable;           /* ROCKE_OK, or why it cannot be opened. */
};

struct rk_device_operations;

struct rk_device {
    const struct rk_device_operations *operations;
    struct rk_device_info info;
    bool has_costly_graphs; /* Making a graph also makes a stream, as in HIP 6. */
};

struct rk_device_operations {
    void (*close)(struct rk_device *device);
    /* Other operations leave the thread's current device as they found it. This one changes it, as a vendor's own
     * libraries need. */
    bool (*make_current)(struct rk_device *device, rocke_error *error);
    /* Runs `work`, which calls a vendor's library, with the device current, and so that what it loads or allocates
     * spoils no capture of a graph. NULL on the CPU. */
    bool (*lend)(struct rk_device *device, bool (*work)(void *context, rocke_error *error), void *context,
                 rocke_error *error);

    /* Memory is aligned to RK_WORKSPACE_ALIGNMENT. Too little of it is ROCKE_UNAVAILABLE. */
    bool (*allocate)(struct rk_device *device, size_t bytes, void **memory, rocke_error *error);
    void (*release)(struct rk_device *device, void *memory);
    bool (*free_memory)(struct rk_device *device, size_t *bytes, rocke_error *error);
    /* These two wait for the stream, and for the copy. */
    bool (*upload)(struct rk_device *device, void *to, const void *from, size_t bytes, void *stream,
                   rocke_error *error);
    bool (*download)(struct rk_device *device, void *to, const void *from, size_t bytes, void *stream,
                     rocke_error *error);
    /* These two are queued on the stream. */
    bool (*copy)(struct rk_device *device, void *to, const void *from, size_t bytes, void *stream, rocke_error *error);
    bool (*fill)(struct rk_device *device, void *to, uint8_t byte, size_t bytes, void *stream, rocke_error *error);

    /* The image is not needed afterwards. */
    bool (*load)(struct rk_device *device, const void *image, size_t bytes, void **module, rocke_error *error);
    void (*unload)(struct rk_device *device, void *module);
    /* NULL if the module has no such function. It is made ready for any LDS and cluster size that the arch allows. */
    void *(*function)(struct rk_device *device, void *module, const char *name);
    /* Allocates nothing and does not wait. It encodes the step's tensor maps into its arguments. A launch that the
     * device refuses, for its LDS, registers or cluster size, is ROCKE_REJECTED and leaves the device usable. */
    bool (*launch)(struct rk_device *device, void *function, struct rk_step *step, void *stream, rocke_error *error);

    bool (*stream_create)(struct rk_device *device, void **stream, rocke_error *error);
    void (*stream_destroy)(struct rk_device *device, void *stream);
    bool (*synchronize)(struct rk_device *device, void *stream, rocke_error *error);

    bool (*event_create)(struct rk_device *device, void **event, rocke_error *error);
    void (*event_destroy)(struct rk_device *device, void *event);
    bool (*event_record)(struct rk_device *device, void *event, void *stream, rocke_error *error);
    /* Waits for `stop`. */
    bool (*elapsed_us)(struct rk_device *device, void *start, void *stop, double *microseconds, rocke_error *error);

    /* Launches between the two are recorded and not run. NULL on the CPU, which has no launch overhead to hide. */
    bool (*capture_begin)(struct rk_device *device, void *stream, rocke_error *error);
    bool (*capture_end)(struct rk_device *device, void *stream, void **graph, rocke_error *error);
    bool (*graph_launch)(struct rk_device *device, void *graph, void *stream, rocke_error *error);
    void (*graph_destroy)(struct rk_device *device, void *graph);
};

/* As in rk_device_call(device, allocate, bytes, &memory, error). */
#define rk_device_call(device, operation, ...) ((device)->operations->operation((device), __VA_ARGS__))

/* Lists the GPUs, the unusable too, and then the CPU; returns how many entries it wrote. It starts the GPU runtimes,
 * which a forked child cannot then use. */
int rk_device_list(struct rk_device_info *infos, int capacity);

/* How many GPUs the vendor's runtime reports. If none, `error` says why. */
int rk_device_count(enum rk_vendor vendor, rocke_error *error);

/* Describes a device without opening it; false if it cannot be opened. The arguments are as below. */
bool rk_device_describe(const char *id, const cpu_set_t *cpus, struct rk_device_info *info, rocke_error *error);

/* A NULL `id` is the first usable GPU, or the CPU where the machine has no GPU. `cpus` matters to the CPU only: a
 * thread on each of them, or on each that the process may use if it is NULL. */
struct rk_device *rk_device_open(const char *id, const cpu_set_t *cpus, rocke_error *error);
void rk_device_close(struct rk_device *device);
