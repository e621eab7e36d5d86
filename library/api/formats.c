/* The calls of rocke/formats.h. */
#include "core/base/error.h"
#include "core/dtype.h"
#include "core/shared/scale_layout.h"
#include "library/dispatch/overlap.h"

#include <math.h>
#include <rocke/formats.h>
#include <string.h>

_Static_assert((int)ROCKE_NO_SWIZZLE == NO_SWIZZLE && (int)ROCKE_IN_MEMORY_SWIZZLE == IN_MEMORY_SWIZZLE,
               "the device code has the public numbers");

static bool check_conversion(rocke_dtype dtype, size_t count, const void *values, const void *elements,
                             const void *scales, rocke_error *error) {
    if (!values || !elements || (IS_MX(dtype) && !scales))
        return rk_fail(error, ROCKE_BAD_INPUT, "the values, the elements or the scales are NULL");
    if (!IS_MINIFLOAT(dtype))
        return rk_fail(error, ROCKE_BAD_INPUT, "dtype %d is no FP8 or MX type", (int)dtype);
    if (IS_MX(dtype) && count % MX_BLOCK)
        return rk_fail(error, ROCKE_BAD_INPUT, "%s comes in blocks of 32, and the count is %zu", rk_dtype_names[dtype],
                       count);
    return true;
}

/* The scale that gives the block's largest value the format's largest exponent. */
static unsigned choose_scale(rocke_dtype dtype, const float *block) {
    float most = 0;
    for (int index = 0; index < MX_BLOCK; index++) {
        if (!isfinite(block[index]))
            return MX_SCALE_NAN;
        most = fabsf(block[index]) > most ? fabsf(block[index]) : most;
    }
    struct format format = format_of(dtype);
    int top = (int)(format.largest >> format.fraction_bits) - format.bias;
    int code = most > 0 ? ilogbf(most) - top + MX_SCALE_BIAS : 0;
    return code < 0 ? 0 : (unsigned)code;
}

static void encode_block(rocke_dtype dtype, const float *block, unsigned scale, void *elements) {
    float inverse = decode_e8m0(scale == MX_SCALE_NAN ? scale : 2 * MX_SCALE_BIAS - scale);
    unsigned codes[MX_BLOCK];
    for (int index = 0; index < MX_BLOCK; index++)
        codes[index] = encode_minifloat(dtype, block[index] * inverse);
    for (int index = 0; index < MX_BLOCK; index += 4)
        store_four_codes(dtype, elements, index, codes + index);
}

rocke_status rocke_encode(rocke_dtype dtype, const float *values, size_t count, void *elements, uint8_t *scales,
                          rocke_error *error) {
    if (!check_conversion(dtype, count, values, elements, scales, error))
        return ROCKE_BAD_INPUT;
    uint8_t *bytes = elements;
    for (size_t index = 0; !IS_MX(dtype) && index < count; index++)
        bytes[index] = (uint8_t)encode_minifloat(dtype, values[index]);
    for (size_t block = 0; IS_MX(dtype) && block < count / MX_BLOCK; block++) {
        scales[block] = (uint8_t)choose_scale(dtype, values + block * MX_BLOCK);
        encode_block(dtype, values + block * MX_BLOCK, scales[block], bytes + block * 4 * NARROW_BITS(dtype));
    }
    return ROCKE_OK;
}

rocke_status rocke_decode(rocke_dtype dtype, const void *elements, const uint8_t *scales, size_t count, float *values,
                          rocke_error *error) {
    if (!check_conversion(dtype, count, values, elements, scales, error))
        return ROCKE_BAD_INPUT;
    for (size_t index = 0; index < count; index++)
        values[index] = decode_narrow(dtype, load_code(dtype, elements, (long long)index)) *
                        (IS_MX(dtype) ? decode_e8m0(scales[index / MX_BLOCK]) : 1);
    return ROCKE_OK;
}

size_t rocke_scale_bytes(rocke_scale_layout layout, int64_t rows, int64_t k) {
    bool fine = layout >= ROCKE_NO_SWIZZLE && layout <= ROCKE_IN_MEMORY_SWIZZLE && rows > 0 && rows <= INT32_MAX &&
                k > 0 && k <= INT32_MAX && k % MX_BLOCK == 0;
    return fine ? (size_t)scale_count(layout, rows, k / MX_BLOCK) : 0;
}

rocke_status rocke_swizzle_scales(rocke_scale_layout layout, int64_t rows, int64_t k, const uint8_t *from, uint8_t *to,
                                  rocke_error *error) {
    size_t bytes = rocke_scale_bytes(layout, rows, k);
    if (!bytes || !from || !to ||
        rk_spans_meet((uintptr_t)from, (size_t)(rows * (k / MX_BLOCK)), (uintptr_t)to, bytes)) {
        rk_error_set(error, ROCKE_BAD_INPUT, "%s",
                     bytes ? "swizzling takes two buffers that do not overlap"
                           : "swizzling takes a rocke_scale_layout, some rows, and a k that is a multiple of 32");
        return ROCKE_BAD_INPUT;
    }
    memset(to, 0, bytes);
    for (int64_t row = 0; row < rows; row++)
        for (int64_t column = 0; column < k / MX_BLOCK; column++)
            to[scale_offset(layout, rows, k / MX_BLOCK, row, column)] = *from++;
    return ROCKE_OK;
}
