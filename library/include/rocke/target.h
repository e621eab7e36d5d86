/* The names of targets, and what a device says of itself. Every function is thread-safe. */
#ifndef ROCKE_TARGET_H
#define ROCKE_TARGET_H

#include <rocke/types.h>
#include <stddef.h>

#ifdef __cplusplus
extern "C" {
#endif

/* These four work on text alone: they validate nothing and never ask a GPU. Like snprintf, each returns the length of
 * the whole answer and writes as much as fits, always terminated; so the answer was cut short if the result is
 * `capacity` or more. `buffer` may be NULL if `capacity` is 0, and must not overlap the input. NULL input is empty. */

/* "amdgcn-amd-amdhsa--gfx942:xnack-" gives "gfx942:xnack-". */
ROCKE_API size_t rocke_target_id(const char *isa, char *buffer, size_t capacity);

/* "gfx1250-strict:xnack-" gives "gfx1250", and "sm_90a" gives "sm_90". Generic names such as "gfx9-4-generic" stay. */
ROCKE_API size_t rocke_base_arch(const char *target_id, char *buffer, size_t capacity);

/* Drops a profile and keeps the features: "gfx950-strict:xnack-" gives "gfx950:xnack-". "sm_90" gives "sm_90a". */
ROCKE_API size_t rocke_compiler_target(const char *target_id, char *buffer, size_t capacity);

/* The base arch of the target ID in an ISA name. */
ROCKE_API size_t rocke_arch_from_isa(const char *isa, char *buffer, size_t capacity);

typedef struct rocke_device_info {
    char id[16];         /* "cpu", "hip:0", "cuda:1". */
    char name[256];      /* The marketing name, which keys nothing. */
    char target_id[256]; /* Exactly as the runtime gives it; empty if unavailable. */
    char table_arch[32]; /* The arch whose tables it uses; empty if librocke cannot use the device. */
    int units;           /* Visible compute units; threads on a CPU. */
    int asic_revision;   /* 0 is a revision; negative means unavailable. */
} rocke_device_info;

/* Asks the runtime afresh, in one call on AMD. A NULL `id` is the default device. If the device cannot be used, the
 * result says why and `info` still holds whatever is known of it. */
ROCKE_API rocke_status rocke_device_query(const char *id, rocke_device_info *info, rocke_error *error);

#ifdef __cplusplus
}
#endif

#endif
