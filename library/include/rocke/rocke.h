/* librocke: opens tuned tables for a device. Each family's header, such as rocke/gemm.h, plans and launches.
 *
 * No call prints or aborts. All may be made from several threads at once, except rocke_close. A child that is
 * forked at any time may go on using a CPU library and its plans; the GPUs' runtimes do not allow that.
 *
 * A struct that begins with `size` may gain members at its end: set `size` to its sizeof, and zero what you do not set.
 */
#ifndef ROCKE_ROCKE_H
#define ROCKE_ROCKE_H

#include <rocke/types.h>
#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

typedef struct rocke_library rocke_library;

typedef struct rocke_options {
    size_t size;
    const char *device;   /* "cpu", "hip:0" or "cuda:1". NULL is the first GPU, or the CPU where there is none. */
    const char *miss_log; /* A file to append each problem without a tuned row to, as `--workload` reads it. */
    const int *cpus;      /* For the CPU device: a thread runs on each. NULL is all that the process may use. */
    int32_t cpu_count;
    int32_t strict;      /* 1: planning a problem without a usable tuned row fails with ROCKE_REJECTED. */
    int32_t no_overlap;  /* 1: no kernel starts before the one ahead of it in the stream has ended. */
    int32_t table_units; /* Use the tables tuned for this many compute units, whatever the device has. */
    int32_t no_vendor;   /* 1: run only our own kernels, and never load cuBLASLt or hipBLASLt. */
    int32_t reserved;
} rocke_options;

/* Where a plan's kernel comes from. */
typedef enum rocke_source {
    ROCKE_TUNED = 1,   /* The table's row for this very problem. */
    ROCKE_MODEL = 2,   /* The cost model's choice among the shipped kernels, or the vendor's first choice. */
    ROCKE_FALLBACK = 3 /* The general kernel, which is right but slow. */
} rocke_source;

/* How one problem runs. It owns nothing: copy it, share it among threads or drop it. It holds until rocke_close. */
typedef struct rocke_plan {
    size_t workspace_bytes; /* Device memory that each launch needs, aligned to 256 bytes. It need not be cleared. */
    int32_t source;         /* A rocke_source. */
    int32_t split_k;
    float time_us;            /* Measured if tuned, predicted if the model chose a kernel of ours, else 0. */
    float vendor_us;          /* The vendor's library on this problem when it was tuned; 0 if not measured. */
    int32_t vendor_is_faster; /* 1 if that beat this plan by more than the noise, so that you may prefer it. */
    int32_t scale_layout;     /* The rocke_scale_layout that MX scales must have; 0 if there are none. */
    int32_t is_vendor;        /* 1 if cuBLASLt or hipBLASLt runs it. */
    int32_t reserved[7];
    unsigned char opaque[448];
} rocke_plan;

#define ROCKE_ANY_WORKSPACE SIZE_MAX

typedef struct rocke_counters {
    size_t size;
    uint64_t tuned, model, fallback; /* Plans made, by their source. The last two are the misses. */
    uint64_t refused;                /* Misses that became errors: in strict mode, or for want of any kernel. */
    uint64_t rows;                   /* In the device's tables. */
    uint64_t stale_rows;             /* Those of them that dispatch as misses, for want of a code object that fits. */
    uint64_t kernels_loaded;
    uint64_t unlogged; /* Misses that could not be written to the miss log. */
    uint64_t vendor;   /* Those of the `tuned` and `model` plans that the vendor's library runs. */
} rocke_counters;

/* Opens a results folder or a bundle file. `options` may be NULL. Tables for another arch or number of compute units,
 * or of a newer format, are refused with ROCKE_UNAVAILABLE; damaged ones with ROCKE_BAD_INPUT. */
ROCKE_API rocke_status rocke_open(const char *path, const rocke_options *options, rocke_library **library,
                                  rocke_error *error);

/* The same for a bundle in memory, which must stay there until rocke_close. */
ROCKE_API rocke_status rocke_open_bytes(const void *bundle, size_t bytes, const rocke_options *options,
                                        rocke_library **library, rocke_error *error);

/* Unloads the kernels, so wait for their launches first. Accepts NULL. */
ROCKE_API void rocke_close(rocke_library *library);

/* Set `counters->size` first. */
ROCKE_API rocke_status rocke_read_counters(const rocke_library *library, rocke_counters *counters, rocke_error *error);

/* Writes one line for people: the problem, the kernel, its parameters and why it was chosen. As snprintf does, it cuts
 * the text to `capacity` and returns the whole length. */
ROCKE_API size_t rocke_plan_describe(const rocke_plan *plan, char *text, size_t capacity);

/* As in "0.1.0". */
ROCKE_API const char *rocke_version(void);

#ifdef __cplusplus
}
#endif

#endif
