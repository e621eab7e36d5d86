/* Device code: the arithmetic from sums to outputs. It works in place on `count` values at once, a constant, and every
 * kernel's stores go through it.
 *
 * Compile-time inputs: none. */
#pragma once

#include "kernels/epilogue/activation.h"
#include "kernels/tile/arguments.h"

/* Constants in a tuned kernel, and arguments of a generic or the general one. */
struct epilogue {
    int dtype, beta, bias, activation;
};

DEVICE i64 output_index(const struct output *out, int batch, int row, int column) {
    return batch * out->stride_c + row * out->ldc + column;
}

/* As in BLAS, C is not read when beta is 0. */
DEVICE int reads_c(const struct output *out, int has_beta) {
    return has_beta && out->beta != 0;
}

/* activation(alpha sums + beta old + bias). `old` is what C held, or zeros where that is not read. An epilogue that is
 * no constant branches once for all the values. */
DEVICE void finish_values(const struct output *out, struct epilogue epilogue, int count, real *sums, const real *old,
                          const real *bias) {
    UNROLL for (int i = 0; i < count; i++) sums[i] *= (real)out->alpha;
    if (epilogue.beta) {
        UNROLL for (int i = 0; i < count; i++) sums[i] += (real)out->beta * old[i];
    }
    if (epilogue.bias) {
        UNROLL for (int i = 0; i < count; i++) sums[i] += bias[i];
    }
    if (epilogue.activation == ACTIVATION_RELU) {
        UNROLL for (int i = 0; i < count; i++) sums[i] = activate(ACTIVATION_RELU, sums[i]);
    } else if (epilogue.activation) {
        UNROLL for (int i = 0; i < count; i++) sums[i] = gate_by_sigmoid(epilogue.activation, sums[i]);
    }
}

/* The same for one element that lies inside C, at `index`. */
DEVICE real finish_element(const struct output *out, struct epilogue epilogue, i64 index, int column, real sum) {
    epilogue.beta = reads_c(out, epilogue.beta);
    const real old = epilogue.beta ? load_element(epilogue.dtype, out->c, index) : 0;
    const real bias = epilogue.bias ? load_element(epilogue.dtype, out->bias, column) : 0;
    finish_values(out, epilogue, 1, &sum, &old, &bias);
    return sum;
}

/* A gated activation: activation(gates x gate_scale) x (ups x up_scale), into `gates`. */
DEVICE void gate_values(int activation, int count, real *gates, real gate_scale, const real *ups, real up_scale) {
    UNROLL for (int i = 0; i < count; i++) gates[i] = activate(activation, gates[i] * gate_scale) * (ups[i] * up_scale);
}
