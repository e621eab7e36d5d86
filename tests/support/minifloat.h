/* What the codes of narrow types mean, worked out from the specifications' formulas and apart from the kernels' code.
 * The emulator shares it. */
#pragma once

#include <math.h>
#include <rocke/types.h>
#include <stdbool.h>
#include <stdint.h>

static inline int test_code_bits(rocke_dtype dtype) {
    return dtype == ROCKE_MXFP4 ? 4 : dtype == ROCKE_MXFP6 || dtype == ROCKE_MXBF6 ? 6 : 8;
}

static inline double test_code_value(rocke_dtype dtype, unsigned code) {
    static const int exponent_bits[] = {[ROCKE_FP8] = 4,      [ROCKE_BF8] = 5,   [ROCKE_FP8_FNUZ] = 4,
                                        [ROCKE_BF8_FNUZ] = 5, [ROCKE_MXFP8] = 4, [ROCKE_MXBF8] = 5,
                                        [ROCKE_MXFP6] = 2,    [ROCKE_MXBF6] = 3, [ROCKE_MXFP4] = 2};
    if (dtype == ROCKE_INT8)
        return code < 128 ? (double)code : code - 256.0;
    if (dtype == ROCKE_E8M0)
        return code == 255 ? NAN : ldexp(1, (int)code - 127);
    bool fnuz = dtype == ROCKE_FP8_FNUZ || dtype == ROCKE_BF8_FNUZ;
    int width = exponent_bits[dtype], places = test_code_bits(dtype) - 1 - width, bias = (1 << (width - 1)) - !fnuz;
    int fraction = (int)code % (1 << places), exponent = (int)(code >> places) % (1 << width);
    double sign = code >> (places + width) ? -1 : 1;
    if (fnuz ? code == 0x80 : width == 4 && exponent == 15 && fraction == 7)
        return NAN;
    if (!fnuz && exponent == 31)
        return fraction ? NAN : sign * INFINITY;
    return sign *
           (exponent ? ldexp(1 + ldexp(fraction, -places), exponent - bias) : ldexp(fraction, 1 - bias - places));
}

static inline unsigned test_get_code(rocke_dtype dtype, const void *packed, int64_t index) {
    unsigned code = 0;
    for (int bit = 0, bits = test_code_bits(dtype); bit < bits; bit++)
        code |= (((const uint8_t *)packed)[(index * bits + bit) / 8] >> (index * bits + bit) % 8 & 1U) << bit;
    return code;
}
