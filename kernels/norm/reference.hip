/* Norm's expected values, in double precision. A workgroup takes a row at a time. */
#include "kernels/check/expected.h"
#include "kernels/elements.h"
#include "kernels/norm/arguments.h"
#include "kernels/tile/reduce.h"

DEVICE double input_at(const struct norm_arguments *norm, i64 index) {
    const double x = load_element(norm->dtype, norm->x, index);
    return norm->residual ? round_to(norm->dtype, (float)(x + load_element(norm->dtype, norm->addend, index))) : x;
}

DEVICE double precise_reciprocal_root(double x) {
    double root = reciprocal_root((float)x);
    UNROLL for (int step = 0; step < 2; step++) root *= 1.5 - 0.5 * x * root * root;
    return root;
}

DEVICE void solve_row(const struct norm_arguments *norm, double slack, i64 start, struct place place) {
    const int centres = norm->kind == NORM_LAYER;
    double sum = 0, squares = 0;
    for (i64 column = place.thread; centres && column < norm->cols; column += place.threads)
        sum += input_at(norm, start + column);
    const double mean = sum_over_workgroup(place, sum) / norm->cols;
    for (i64 column = place.thread; column < norm->cols; column += place.threads) {
        const double deviation = input_at(norm, start + column) - mean;
        squares += deviation * deviation;
    }
    const double scale = precise_reciprocal_root(sum_over_workgroup(place, squares) / norm->cols + norm->epsilon);
    for (i64 column = place.thread; column < norm->cols; column += place.threads) {
        const double x = input_at(norm, start + column), weight = load_element(norm->dtype, norm->weight, column);
        const double term = (x - mean) * scale * weight;
        const double bias = centres ? load_element(norm->dtype, norm->bias, column) : 0;
        /* The mean may be off by a share of the deviation, but not of itself. */
        const struct expected y = {term + bias,
                                   slack * (magnitude(term) + magnitude(bias) + (centres ? magnitude(weight) : 0))};
        const struct expected added = {x, 0};
        store_expected(norm->dtype, norm->y, start + column, y);
        if (norm->residual)
            store_expected(norm->dtype, norm->sum, start + column, added);
    }
}

KERNEL(norm_reference, struct norm_reference_arguments, NORM_THREADS) {
    const struct norm_arguments norm = args->norm;
    for (i64 row = place.group; row < norm.rows; row += place.groups)
        solve_row(&norm, args->slack, row * norm.cols, place);
}
