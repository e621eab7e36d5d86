/* MoE by its definition, in double precision and without grouping: a wave takes one dot product at a time. It is both
 * the reference, which also works out each value's slack, and the general kernel. */
#include "kernels/check/expected.h"
#include "kernels/epilogue/activation.h"
#include "kernels/moe/arguments.h"
#include "kernels/tile/reduce.h"

#if RK_ON_CPU
enum { LANES = 1 };
#else
enum { LANES = ARCH_WAVE };
#endif

enum { RUN = 8 }; /* Both widths are multiples of it. */

struct run {
    float at[RUN];
};

/* A sum, and the sum of the squares of something that goes with each term. */
struct tally {
    double sum;
    float squares;
};

DEVICE struct run decode_run(int dtype, u64 codes) {
    struct run run;
    UNROLL for (int i = 0; i < RUN; i++) run.at[i] = decode_narrow(dtype, (u8)(codes >> 8 * i));
    return run;
}

DEVICE struct run load_run(int dtype, const void *base, i64 index) {
    if (IS_NARROW(dtype))
        return decode_run(dtype, ((const u64 *)base)[index / RUN]);
    const chunk *chunks = (const chunk *)((const u8 *)base + index * TYPE_BYTES(dtype));
    const chunk first = chunks[0], last = chunks[dtype == TYPE_FP32];
    struct run run;
    UNROLL for (int i = 0; i < RUN; i++) {
        run.at[i] = dtype == TYPE_FP32 ? float_from_bits(i < 4 ? first.word[i % 4] : last.word[i % 4])
                                       : half_to_float(dtype, (u16)(first.word[i / 2] >> i % 2 * 16));
    }
    return run;
}

DEVICE double root(double square) {
    return square > 1e-30 ? square * reciprocal_root((float)square) : 1e-15;
}

DEVICE struct tally join(u32 thread, struct tally own) {
    const struct tally all = {sum_over_wave(thread, own.sum), sum_over_lanes(thread, LANES, own.squares)};
    return all;
}

DEVICE double scale_of(int dtype, const struct moe_plain_arguments *args, int id, int matrix) {
    return IS_NARROW(dtype) ? args->scales[id * MOE_MATRICES + matrix] *
                                  (matrix == MOE_DOWN_SCALE ? args->middle_scale : args->x_scale)
                            : 1;
}

DEVICE double quantize(int dtype, double value) {
    return decode_narrow(dtype, encode_minifloat(dtype, (float)value));
}

/* FP8's steps are too coarse to allow for everywhere, so the value is rounded here too, and has a slack only where
 * right arithmetic could round it either way. */
DEVICE struct expected round_middle(int dtype, const struct moe_plain_arguments *args, struct expected exact) {
    if (!IS_NARROW(dtype)) {
        exact.slack += args->rounding * magnitude(exact.value) + args->least_rounding;
        return exact;
    }
    const double value = exact.value / args->middle_scale, slack = exact.slack / args->middle_scale;
    const struct expected rounded = {quantize(dtype, value),
                                     4 * (quantize(dtype, value + slack) - quantize(dtype, value - slack))};
    return rounded;
}

DEVICE struct expected project(int dtype, const struct moe_plain_arguments *args, i64 token, i64 row, double scale,
                               u32 thread) {
    struct tally tally = {0, 0};
    for (int k = (int)(thread % LANES) * RUN; k < args->hidden; k += LANES * RUN) {
        const struct run x = load_run(dtype, args->x, token * args->hidden + k);
        const struct run weight = load_run(dtype, args->gate_up, row * args->hidden + k);
        UNROLL for (int i = 0; i < RUN; i++) {
            const float product = x.at[i] * weight.at[i]; /* Exact, for 16-bit types. */
            tally.sum += dtype == TYPE_FP32 ? (double)x.at[i] * weight.at[i] : product;
            tally.squares += product * product;
        }
    }
    tally = join(thread, tally);
    const struct expected sum = {scale * tally.sum, magnitude(scale) * args->wander * root(tally.squares)};
    return sum;
}

DEVICE void activate_all(int dtype, struct moe_plain_arguments args, struct place place) {
    const i64 count = (i64)args.tokens * args.top_k * args.intermediate;
    for (i64 index = global_thread(place) / LANES; index < count; index += global_threads(place) / LANES) {
        const int slot = (int)(index / args.intermediate), id = args.ids[slot];
        if ((u32)id >= (u32)args.experts)
            continue;
        const i64 row = (2 * (i64)id - slot) * args.intermediate + index;
        const struct expected gate =
            project(dtype, &args, slot / args.top_k, row, scale_of(dtype, &args, id, MOE_GATE_SCALE), place.thread);
        const struct expected up = project(dtype, &args, slot / args.top_k, row + args.intermediate,
                                           scale_of(dtype, &args, id, MOE_UP_SCALE), place.thread);
        const double activated = activate(ACTIVATION_SILU, gate.value), value = activated * up.value;
        const struct expected middle = {value, gate.slack * magnitude(up.value) + up.slack * magnitude(activated)};
        if (place.thread % LANES == 0)
            store_expected(TYPE_FP32, args.middle, index, round_middle(dtype, &args, middle));
    }
}

/* The errors that the terms bring with them are independent, so their squares add. */
DEVICE struct tally project_down(int dtype, const struct moe_plain_arguments *args, i64 slot, i64 row, u32 thread) {
    const float wander = (float)args->wander;
    struct tally tally = {0, 0};
    for (int k = (int)(thread % LANES) * RUN; k < args->intermediate; k += LANES * RUN) {
        const struct run weight = load_run(dtype, args->down, row * args->intermediate + k);
        UNROLL for (int part = 0; part < 2; part++) {
            const struct run pairs =
                load_run(TYPE_FP32, args->middle, 2 * (slot * args->intermediate + k) + part * RUN);
            UNROLL for (int i = 0; i < RUN / 2; i++) {
                const float value = pairs.at[2 * i], factor = weight.at[part * RUN / 2 + i];
                const float slack = (pairs.at[2 * i + 1] + wander * (value < 0 ? -value : value)) * factor;
                tally.sum += (double)value * factor;
                tally.squares += slack * slack;
            }
        }
    }
    return join(thread, tally);
}

DEVICE int count_choices(const struct moe_plain_arguments *args, i64 token, int id) {
    int count = 0;
    for (int choice = 0; choice < args->top_k; choice++)
        count += args->ids[token * args->top_k + choice] == id;
    return count;
}

/* An expert that a token chooses n times makes the same errors each time, so their squares count n-fold. */
DEVICE void combine_all(int dtype, struct moe_plain_arguments args, struct place place) {
    const i64 count = (i64)args.tokens * args.hidden;
    const int out_dtype = IS_NARROW(dtype) ? TYPE_BF16 : dtype;
    for (i64 index = global_thread(place) / LANES; index < count; index += global_threads(place) / LANES) {
        const i64 token = index / args.hidden, column = index - token * args.hidden;
        struct expected out = {0, 0};
        double squares = 0;
        for (i64 slot = token * args.top_k; slot < (token + 1) * args.top_k; slot++) {
            const int id = args.ids[slot];
            if ((u32)id >= (u32)args.experts)
                continue;
            const struct tally row = project_down(dtype, &args, slot, (i64)id * args.hidden + column, place.thread);
            const double weight = args.weights[slot] * scale_of(dtype, &args, id, MOE_DOWN_SCALE),
                         stored = args.rounding * magnitude(row.sum) + args.least_rounding;
            out.value += weight * row.sum;
            out.slack += args.drift * magnitude(weight * row.sum);
            squares += count_choices(&args, token, id) * weight * weight * (row.squares + stored * stored);
        }
        out.slack += root(squares);
        if (place.thread % LANES == 0 && args.writes_expected)
            store_expected(out_dtype, args.out, index, out);
        else if (place.thread % LANES == 0)
            store_element(out_dtype, args.out, index, out.value);
    }
}

KERNEL(moe_activate, struct moe_plain_arguments, MOE_PLAIN_THREADS) {
    if (args->dtype == TYPE_BF16)
        activate_all(TYPE_BF16, *args, place);
    else if (args->dtype == TYPE_FP16)
        activate_all(TYPE_FP16, *args, place);
    else if (args->dtype == TYPE_FP8)
        activate_all(TYPE_FP8, *args, place);
    else if (args->dtype == TYPE_FP8_FNUZ)
        activate_all(TYPE_FP8_FNUZ, *args, place);
    else
        activate_all(TYPE_FP32, *args, place);
}

KERNEL(moe_finish, struct moe_plain_arguments, MOE_PLAIN_THREADS) {
    if (args->dtype == TYPE_BF16)
        combine_all(TYPE_BF16, *args, place);
    else if (args->dtype == TYPE_FP16)
        combine_all(TYPE_FP16, *args, place);
    else if (args->dtype == TYPE_FP8)
        combine_all(TYPE_FP8, *args, place);
    else if (args->dtype == TYPE_FP8_FNUZ)
        combine_all(TYPE_FP8_FNUZ, *args, place);
    else
        combine_all(TYPE_FP32, *args, place);
}
