/* Low-precision numbers and their scales, in host memory. These calls need no device and no library handle. */
#ifndef ROCKE_FORMATS_H
#define ROCKE_FORMATS_H

#include <rocke/types.h>
#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

/* How an MX operand's scales lie: one E8M0 byte for each 32 of K, in each of its rows (M of A, N of B). */
typedef enum rocke_scale_layout {
    ROCKE_NO_SWIZZLE = 1,       /* Row-major. */
    ROCKE_HOST_PRE_SWIZZLE = 2, /* gfx950's, and the same as AITER's E8M0 shuffle. */
    ROCKE_IN_MEMORY_SWIZZLE = 3 /* gfx1250's. */
} rocke_scale_layout;

/* Converts `count` floats to an FP8 or MX type: to nearest even, and saturating. An MX type takes a multiple of 32,
 * packs its elements from each byte's lowest bit up, and writes a scale for each 32 as the MX specification chooses
 * it; a block with a NaN or an infinity gets the NaN scale. Other types do not use `scales`. */
ROCKE_API rocke_status rocke_encode(rocke_dtype dtype, const float *values, size_t count, void *elements,
                                    uint8_t *scales, rocke_error *error);

/* The reverse, which is exact wherever a float can hold the result. */
ROCKE_API rocke_status rocke_decode(rocke_dtype dtype, const void *elements, const uint8_t *scales, size_t count,
                                    float *values, rocke_error *error);

/* What the scales of `rows` by `k` elements take, with padding; 0 if an argument is wrong. Batches follow one another.
 */
ROCKE_API size_t rocke_scale_bytes(rocke_scale_layout layout, int64_t rows, int64_t k);

/* Copies row-major scales into a layout, with zeros as padding. `to` has rocke_scale_bytes, apart from `from`. */
ROCKE_API rocke_status rocke_swizzle_scales(rocke_scale_layout layout, int64_t rows, int64_t k, const uint8_t *from,
                                            uint8_t *to, rocke_error *error);

#ifdef __cplusplus
}
#endif

#endif
