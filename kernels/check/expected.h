/* Device code: the form in which a reference kernel leaves its expected values.
 *
 * Each element of an output has a value and a slack, packed as [batch][row][column] without the output's padding. They
 * are two floats, or two doubles for an fp64 output. The slack is the most that right arithmetic may be off by before
 * the last rounding to the output's type, which the comparison allows for itself.
 *
 * Compile-time inputs: none. */
#pragma once

#include "kernels/device.h"

struct __attribute__((aligned(16))) expected {
    double value, slack;
};

struct __attribute__((aligned(8))) narrow_expected {
    float value, slack;
};

DEVICE double magnitude(double x) {
    return x < 0 ? -x : x;
}

DEVICE void store_expected(int dtype, void *base, i64 index, struct expected expected) {
    const float value = (float)expected.value;
    const struct narrow_expected narrow = {value, (float)(expected.slack + magnitude(expected.value - value))};
    if (dtype == TYPE_FP64)
        ((struct expected *)base)[index] = expected;
    else
        ((struct narrow_expected *)base)[index] = narrow;
}

DEVICE struct expected load_expected(int dtype, const void *base, i64 index) {
    if (dtype == TYPE_FP64)
        return ((const struct expected *)base)[index];
    const struct narrow_expected *narrow = (const struct narrow_expected *)base + index;
    const struct expected expected = {narrow->value, narrow->slack};
    return expected;
}
