/* Device code: how far one element may be from its expected value. docs/measuring.md gives the rules.
 *
 * Compile-time inputs: none. */
#pragma once

#include "kernels/check/expected.h"
#include "kernels/check/matrix.h"

struct judgement {
    double found, value, slack, rounding;
    double excess; /* The error that the last rounding does not explain. A NaN stays one, and so never passes. */
};

union double_bits {
    double value;
    u64 bits;
};

/* Both give `a` if `b` is NaN. */
DEVICE double lesser(double a, double b) {
    return b < a ? b : a;
}

DEVICE double greater(double a, double b) {
    return b > a ? b : a;
}

DEVICE double clamp(double x, double limit) {
    return greater(lesser(x, limit), -limit);
}

/* The largest power of two that is no more than `x`. */
DEVICE double binade(double x) {
    union double_bits number = {x};
    number.bits &= 0x7ffULL << 52;
    return number.value;
}

/* An element's size is its plain expected value's, or that of its change from the original if that is less, so that a
 * small update of an in-out buffer is checked too. An infinity has size 0. */
DEVICE double size_at(const struct check_compare_arguments *args, i64 at) {
    const double value = load_number(args->matrix.dtype, args->expected, at);
    const double size =
        lesser(magnitude(value), magnitude(value - load_number(args->matrix.dtype, args->original, at)));
    return size <= args->largest ? size : 0;
}

/* The size of an element's neighbours, which tells a sum that cancelled from a part of the output that is small. It is
 * their largest; but sizes above the inputs' 1 count only if nearly all reach them, so that masks and outliers hide
 * nothing. Zeros say nothing, and among them the whole output's peak stands in. */
DEVICE double size_around(const struct check_compare_arguments *args, i64 at) {
    enum { REACH = 16, FEW = 4 };
    double least[FEW] = {args->peak, args->peak, args->peak, args->peak}, most = 0;
    NO_UNROLL for (i64 other = at < REACH ? 0 : at - REACH; other <= at + REACH && other < args->matrix.columns;
                   other++) {
        double size = size_at(args, other);
        if (size == 0)
            continue;
        most = greater(most, size);
        UNROLL for (int i = 0; i < FEW; i++) {
            const double displaced = greater(least[i], size);
            least[i] = lesser(least[i], size);
            size = displaced;
        }
    }
    return greater(lesser(most, 1), least[FEW - 1]);
}

/* A sum's error follows its terms, not its result, so the slack grows with the output's peak. Yet it is at most a 64th
 * of the element's size or of its neighbours', who are read only if the verdict depends on them. Sums of small integers
 * often cancel whole, which leaves neighbours that say nothing. */
DEVICE double scaled_slack(const struct check_compare_arguments *args, i64 at, struct judgement judged) {
    const double slack = judged.slack + args->relative * args->peak / 2, own = size_at(args, at) / 64;
    if (judged.excess > own && judged.excess <= slack)
        return lesser(slack, greater(own, (args->small_integers ? args->peak : size_around(args, at)) / 64));
    return slack;
}

DEVICE struct expected expected_at(int dtype, int plain, const struct check_compare_arguments *args,
                                   struct segment segment, int i) {
    if (!plain)
        return load_expected(dtype, args->expected, segment.packed + i);
    const struct expected expected = {load_number(dtype, args->expected, segment.offset + i), 0};
    return expected;
}

DEVICE struct judgement judge(int dtype, int plain, const struct check_compare_arguments *args, struct segment segment,
                              int i) {
    const struct expected expected = expected_at(dtype, plain, args, segment, i);
    struct judgement judged;
    judged.found = load_number(dtype, args->matrix.data, segment.offset + i);
    judged.value = clamp(expected.value, args->largest);
    judged.slack = expected.slack + args->absolute + args->relative * magnitude(judged.value);
    judged.rounding = greater(args->least_rounding, args->rounding * binade(magnitude(judged.value) + judged.slack));
    judged.excess = magnitude(clamp(judged.found, args->largest) - judged.value) - judged.rounding;
    if (plain && args->scaled)
        judged.slack = scaled_slack(args, segment.offset + i, judged);
    return judged;
}
