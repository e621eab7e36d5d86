/* Norm in passes over a row, of which all but the first find it in the cache. Compiled for one kind of problem it is
 * the CPU's kernel; compiled for none it is every device's general kernel. */
#include "kernels/norm/statistics.h"
#include "kernels/tile/reduce.h"

/* A thread sums this many terms in floats, and those sums in a double. */
enum { RUN = RK_ON_CPU ? 4096 : 64 };

#ifndef VECTORS
#define VECTORS 2
#endif

/* Lets the compiler vectorise a loop and its sums. That is safe: an output is its input, or lies apart from it. */
#if RK_ON_CPU
#define PRAGMA(text) _Pragma(#text)
#define IN_VECTORS(count) PRAGMA(clang loop vectorize(assume_safety) interleave_count(count))
#else
#define IN_VECTORS(count) _Pragma("unroll 4")
#endif

struct moments {
    double deviations, squares;
};

DEVICE struct moments moments_about(int dtype, const void *row, int cols, float centre, struct place place) {
    struct moments moments = {0, 0};
    for (int first = 0; first < cols; first += RUN * (int)place.threads) {
        const int end = smaller(first + RUN * (int)place.threads, cols);
        float deviations = 0, squares = 0;
        IN_VECTORS(VECTORS) for (int column = first + (int)place.thread; column < end; column += (int)place.threads) {
            const float deviation = (float)load_element(dtype, row, column) - centre;
            deviations += deviation;
            squares += deviation * deviation;
        }
        moments.deviations += deviations;
        moments.squares += squares;
    }
    return moments;
}

DEVICE struct statistics measure_row(int dtype, int kind, const struct norm_arguments *args, const void *row,
                                     struct place place) {
    float rough_mean = 0;
    /* A product of floats might be fused into the subtractions of one pass and not those of the next. */
    if (kind == NORM_LAYER)
        rough_mean = (float)(sum_over_workgroup(place, moments_about(dtype, row, args->cols, 0, place).deviations) *
                             args->per_column);
    const struct moments moments = moments_about(dtype, row, args->cols, rough_mean, place);
    const float deviations = kind == NORM_LAYER ? (float)sum_over_workgroup(place, moments.deviations) : 0;
    return conclude(args, rough_mean, deviations, (float)sum_over_workgroup(place, moments.squares));
}

DEVICE void normalize_row(int dtype, int kind, const struct norm_arguments *args, i64 row, struct place place) {
    const i64 start = row * args->cols;
    if (args->residual) {
        IN_VECTORS(VECTORS) for (i64 at = start + place.thread; at < start + args->cols; at += place.threads) {
            const float sum = (float)load_element(dtype, args->x, at) + (float)load_element(dtype, args->addend, at);
            store_element(dtype, args->sum, at, sum);
        }
    }
    const u8 *x = (const u8 *)(args->residual ? args->sum : args->x) + start * TYPE_BYTES(dtype);
    const struct statistics statistics = measure_row(dtype, kind, args, x, place);
    IN_VECTORS(VECTORS) for (int column = (int)place.thread; column < args->cols; column += (int)place.threads) {
        const float weight = (float)load_element(dtype, args->weight, column);
        const float bias = kind == NORM_LAYER ? (float)load_element(dtype, args->bias, column) : 0;
        store_element(dtype, args->y, start + column,
                      normalize(kind, statistics, (float)load_element(dtype, x, column), weight, bias));
    }
}

/* The arguments are a copy, which no store can alias. */
DEVICE void normalize_rows(int dtype, int kind, struct norm_arguments args, struct place place) {
    for (i64 first = (i64)place.group * args.task_rows; first < args.rows; first += (i64)place.groups * args.task_rows)
        for (i64 row = first; row < first + args.task_rows && row < args.rows; row++) {
            if (kind == NORM_LAYER)
                normalize_row(dtype, NORM_LAYER, &args, row, place);
            else
                normalize_row(dtype, NORM_RMS, &args, row, place);
        }
}

KERNEL(norm_passes, struct norm_arguments, NORM_THREADS) {
#ifdef DTYPE
    normalize_rows(DTYPE, KIND, *args, place);
#else
    if (args->dtype == TYPE_BF16)
        normalize_rows(TYPE_BF16, args->kind, *args, place);
    else if (args->dtype == TYPE_FP16)
        normalize_rows(TYPE_FP16, args->kind, *args, place);
    else
        normalize_rows(TYPE_FP32, args->kind, *args, place);
#endif
}
