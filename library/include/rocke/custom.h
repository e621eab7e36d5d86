/* Your own kernels, tuned with `rocke-tune --family FILE.json`. The tables hold all that is needed to launch them. */
#ifndef ROCKE_CUSTOM_H
#define ROCKE_CUSTOM_H

#include <rocke/rocke.h>

#ifdef __cplusplus
extern "C" {
#endif

/* `family` is the file's "family", and `sizes` are in the order of its "shape". `options` is NULL for the defaults, or
 * as in "dtype=fp16 radius=2". A shape that was not tuned gets a nearby winner that meets the file's constraints; if
 * none does, the result is ROCKE_UNAVAILABLE. */
ROCKE_API rocke_status rocke_custom_plan(rocke_library *library, const char *family, const int64_t *sizes,
                                         size_t size_count, const char *options, rocke_plan *plan, rocke_error *error);

/* Queues the kernel on `stream`, as rocke_gemm_launch does. `buffers` are device pointers, aligned to 16 bytes, for the
 * arguments with a "role", and `scalars` are for those with a "sample", both in the file's order. An output may be the
 * very same memory as an input, if your kernel allows that; any other overlap of an output is refused. */
ROCKE_API rocke_status rocke_custom_launch(const rocke_plan *plan, void *const *buffers, size_t buffer_count,
                                           const double *scalars, size_t scalar_count, void *stream,
                                           rocke_error *error);

/* Looks up one of the plan's parameters. A name is given as its place in the file's list, from 0. */
ROCKE_API rocke_status rocke_plan_parameter(const rocke_plan *plan, const char *name, int64_t *value,
                                            rocke_error *error);

#ifdef __cplusplus
}
#endif

#endif
