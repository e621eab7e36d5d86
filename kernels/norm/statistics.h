/* Device code: from a row's sums to what normalises it.
 *
 * LayerNorm first finds a rough mean, and then sums the deviations from that and their squares. The first of those sums
 * corrects the mean, so nothing cancels however large it is.
 *
 * Compile-time inputs: none. */
#pragma once

#include "kernels/elements.h"
#include "kernels/norm/arguments.h"

struct statistics {
    float rough_mean, correction, scale;
};

DEVICE struct statistics conclude(const struct norm_arguments *args, float rough_mean, float deviations,
                                  float squares) {
    const float correction = deviations * args->per_column;
    const float variance = squares * args->per_column - correction * correction;
    const struct statistics statistics = {rough_mean, correction,
                                          reciprocal_root((variance < 0 ? 0 : variance) + args->epsilon)};
    return statistics;
}

DEVICE float normalize(int kind, struct statistics row, float x, float weight, float bias) {
    return kind == NORM_LAYER ? (x - row.rough_mean - row.correction) * row.scale * weight + bias
                              : x * row.scale * weight;
}
