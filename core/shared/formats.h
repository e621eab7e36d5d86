/* The floating formats of 8 bits or fewer, as the OCP's FP8 and MX specifications define them, and AMD's FNUZ pair.
 * Device code, which the host shares. With a constant `dtype` the choices compile away.
 *
 * Compile-time inputs: none. */
#pragma once

#include "core/shared/qualifier.h"

#ifndef RK_ON_CPU /* The host. */
#include <rocke/types.h>
#define RK_ON_AMD 0
#define RK_ON_NVIDIA 0
#define TYPE_INT8 ROCKE_INT8
#define TYPE_FP8 ROCKE_FP8
#define TYPE_BF8 ROCKE_BF8
#define TYPE_FP8_FNUZ ROCKE_FP8_FNUZ
#define TYPE_BF8_FNUZ ROCKE_BF8_FNUZ
#define TYPE_MXFP8 ROCKE_MXFP8
#define TYPE_MXBF8 ROCKE_MXBF8
#define TYPE_MXFP6 ROCKE_MXFP6
#define TYPE_MXBF6 ROCKE_MXBF6
#define TYPE_MXFP4 ROCKE_MXFP4
#endif

#define IS_MX(dtype) ((dtype) >= TYPE_MXFP8 && (dtype) <= TYPE_MXFP4)
#define IS_MINIFLOAT(dtype) ((dtype) >= TYPE_FP8 && (dtype) <= TYPE_MXFP4)
#define IS_NARROW(dtype) ((dtype) == TYPE_INT8 || IS_MINIFLOAT(dtype))
#define NARROW_BITS(dtype) ((dtype) == TYPE_MXFP4 ? 4 : (dtype) == TYPE_MXFP6 || (dtype) == TYPE_MXBF6 ? 6 : 8)

enum { MX_BLOCK = 32, MX_SCALE_BIAS = 127, MX_SCALE_NAN = 255 };

struct format {
    int fraction_bits, bias;
    unsigned largest; /* The code of the largest finite number. */
    unsigned nan;     /* 0 where there is none. FNUZ's takes the place of -0. */
};

union single {
    unsigned bits;
    float value;
};

DEVICE struct format format_of(int dtype) {
    const struct format e4m3 = {3, 7, 0x7e, 0x7f}, e5m2 = {2, 15, 0x7b, 0x7f};
    const struct format e4m3_fnuz = {3, 8, 0x7f, 0x80}, e5m2_fnuz = {2, 16, 0x7f, 0x80};
    const struct format e2m3 = {3, 1, 0x1f, 0}, e3m2 = {2, 3, 0x1f, 0}, e2m1 = {1, 1, 7, 0};
    switch (dtype) {
    case TYPE_BF8:
    case TYPE_MXBF8:
        return e5m2;
    case TYPE_FP8_FNUZ:
        return e4m3_fnuz;
    case TYPE_BF8_FNUZ:
        return e5m2_fnuz;
    case TYPE_MXFP6:
        return e2m3;
    case TYPE_MXBF6:
        return e3m2;
    case TYPE_MXFP4:
        return e2m1;
    default:
        return e4m3;
    }
}

DEVICE float power_of_two(int exponent) {
    const union single power = {(unsigned)(exponent + 127) << 23};
    return power.value;
}

/* Shifted into a float's low exponent bits, a code without its sign has the right value but for the bias. Subnormal
 * floats are very slow on a CPU, so there small codes are converted as integers. */
DEVICE float finite_value(struct format format, unsigned size) {
    union single moved = {size << (23 - format.fraction_bits)};
#if RK_ON_AMD || RK_ON_NVIDIA
    return moved.value * power_of_two(127 - format.bias);
#else
    const float small = (float)(int)size * power_of_two(1 - format.bias - format.fraction_bits);
    moved.bits += (unsigned)(127 - format.bias) << 23;
    return size >> format.fraction_bits ? moved.value : small;
#endif
}

/* Free of branches, so that loops over it vectorise. */
DEVICE float decode_narrow(int dtype, unsigned code) {
    if (dtype == TYPE_INT8)
        return (signed char)code;
    const struct format format = format_of(dtype);
    const unsigned sign = 1U << (NARROW_BITS(dtype) - 1), size = code & (sign - 1);
    union single result;
    result.value = finite_value(format, size);
    const int is_infinite = size == format.largest + 1 && size != format.nan;
    result.bits = size <= format.largest ? result.bits : is_infinite ? 0x7f800000U : 0x7fc00000U;
    result.bits = format.nan == sign && code == sign ? 0x7fc00000U : result.bits;
    result.bits |= (code & sign) << (32 - NARROW_BITS(dtype));
    return result.value;
}

/* To nearest, ties to even. What is too large saturates, infinities too. A NaN becomes 0 in a format without one. */
DEVICE unsigned encode_minifloat(int dtype, float value) {
    const struct format format = format_of(dtype);
    const int dropped = 23 - format.fraction_bits;
    union single number, shifted, shifter;
    number.value = value;
    const unsigned sign = number.bits >> 31 << (NARROW_BITS(dtype) - 1);
    number.bits &= 0x7fffffffU;
    if (number.bits > 0x7f800000U)
        return format.nan;
    /* The addition rounds a subnormal result, and leaves it in the low bits. */
    shifter.value = power_of_two(1 - format.bias + dropped);
    shifted.value = number.value + shifter.value;
    const unsigned rounded = (number.bits + (1U << (dropped - 1)) - 1 + (number.bits >> dropped & 1)) >> dropped;
    unsigned size = rounded - ((unsigned)(127 - format.bias) << format.fraction_bits);
    size = number.value < power_of_two(1 - format.bias) ? shifted.bits - shifter.bits : size;
    size = size < format.largest ? size : format.largest;
    return (sign | size) == format.nan ? 0 : sign | size;
}

DEVICE float decode_e8m0(unsigned code) {
    const union single scale = {code << 23 | (code == 0 || code == MX_SCALE_NAN ? 0x400000U : 0)};
    return scale.value;
}

/* Elements are packed from each byte's lowest bit up, without gaps. */
DEVICE unsigned load_code(int dtype, const void *base, long long index) {
    const unsigned char *bytes = (const unsigned char *)base;
    if (NARROW_BITS(dtype) == 8)
        return bytes[index];
    const long long bit = index * NARROW_BITS(dtype);
    const unsigned pair = bytes[bit >> 3] | (unsigned)bytes[(bit + NARROW_BITS(dtype) - 1) >> 3] << 8;
    return pair >> (bit & 7) & ((1U << NARROW_BITS(dtype)) - 1);
}

/* Four elements, which are whole bytes in every format, from an index that is a multiple of 4. */
DEVICE void store_four_codes(int dtype, void *base, long long index, const unsigned *codes) {
    const int bits = NARROW_BITS(dtype);
    const unsigned packed = codes[0] | codes[1] << bits | codes[2] << 2 * bits | codes[3] << 3 * bits;
    for (int byte = 0; byte < bits / 2; byte++)
        ((unsigned char *)base)[index / 4 * (bits / 2) + byte] = (unsigned char)(packed >> 8 * byte);
}
