/* Device code for the activation functions.
 *
 * Compile-time inputs: none. */
#pragma once

#include "kernels/elements.h"

/* In the order of the "activation" field's choices. */
enum { ACTIVATION_NONE, ACTIVATION_RELU, ACTIVATION_GELU, ACTIVATION_SILU };

/* 2^x to double precision, without a maths library. */
DEVICE double precise_exp2(double x) {
    x = x < -1000 ? -1000 : x > 1000 ? 1000 : x; /* Neither the result nor its reciprocal is then subnormal. */
    const i64 whole = x == x ? (int)(x + (x < 0 ? -0.5 : 0.5)) : 0;
    const double t = (x - (double)whole) * 0.693147180559945309;
    double sum = 1;
    UNROLL for (int term = 13; term > 0; term--) sum = 1 + sum * t * (1.0 / term);
    union {
        i64 bits;
        double value;
    } power = {(whole + 1023) << 52};
    return sum * power.value;
}

DEVICE real sigmoid(real x) {
    const real exponent = x * (real)-1.442695040888963407;
    return sizeof(real) == 8 ? (real)(1 / (1 + precise_exp2(exponent))) : reciprocal(1 + fast_exp2((float)exponent));
}

/* GELU or SiLU, without a branch. GELU is the tanh form, as in the vendors' libraries: (1 + tanh(u)) / 2 = sigmoid(2u).
 */
DEVICE real gate_by_sigmoid(int activation, real x) {
    const real of_gelu = (real)1.595769121605730712 * (x + (real)0.044715 * x * x * x);
    return x * sigmoid(activation == ACTIVATION_GELU ? of_gelu : x);
}

DEVICE real activate(int activation, real x) {
    if (activation == ACTIVATION_RELU)
        return x < 0 ? 0 : x;
    return activation ? gate_by_sigmoid(activation, x) : x;
}
