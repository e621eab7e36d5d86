/* The Gaussian process, updated a row at a time. Its inner loops are written out because they run for every candidate
 * after every measurement, and the CBLAS that comes with GSL does not use vector instructions. */
#include "tuner/search/surrogate.h"

#include <gsl/gsl_math.h>
#include <gsl/gsl_sort.h>
#include <string.h>

/* What is assumed of the signal before any measurement, and how many measurements that is worth. */
#define FIRST_SIGNAL 0.15
#define FIRST_SIGNAL_WEIGHT 1.0

static float total(rk_lanes lanes) {
    return lanes[0] + lanes[1] + (lanes[2] + lanes[3]);
}

static float dot(const float *a, const float *b, int count) {
    typedef float lanes __attribute__((vector_size(16), may_alias));
    rk_lanes even = {0}, odd = {0};
    int index = 0;
    for (; index + 8 <= count; index += 8) {
        even += *(const lanes *)(a + index) * *(const lanes *)(b + index);
        odd += *(const lanes *)(a + index + 4) * *(const lanes *)(b + index + 4);
    }
    float sum = total(even + odd);
    for (; index < count; index++)
        sum += a[index] * b[index];
    return sum;
}

float rk_surrogate_distance(const struct rk_surrogate *surrogate, const struct rk_point *a, const struct rk_point *b) {
    rk_lanes sum = {0};
    for (int index = 0; 4 * index < surrogate->features; index++) {
        rk_lanes gap = a->lanes[index] - b->lanes[index];
        sum += gap * gap * surrogate->relevance.lanes[index];
    }
    return sqrtf(3 * total(sum));
}

float rk_surrogate_correlation(const struct rk_surrogate *surrogate, const struct rk_point *a,
                               const struct rk_point *b) {
    float distance = rk_surrogate_distance(surrogate, a, b);
    return distance > 20 ? 0 : (1 + distance) * expf(-distance); /* Tiny products would be slow, as subnormals. */
}

/* Solves the factor's triangular system in place, for the rows from `first` to before `end`. */
static void whiten(const struct rk_surrogate *surrogate, float *values, int first, int end) {
    for (int row = first; row < end; row++)
        values[row] = (values[row] - dot(surrogate->factor[row], values, row)) / surrogate->factor[row][row];
}

static void project(const struct rk_surrogate *surrogate, const struct rk_point *point, float *along, int first,
                    int end) {
    for (int row = first; row < end; row++)
        along[row] = sqrtf(point->prior * surrogate->points[row].prior) *
                     rk_surrogate_correlation(surrogate, point, &surrogate->points[row]);
    whiten(surrogate, along, first, end);
}

static void factor_row(struct rk_surrogate *surrogate, int row) {
    float *factor = surrogate->factor[row];
    project(surrogate, &surrogate->points[row], factor, 0, row);
    factor[row] = (float)sqrt(fmax(surrogate->points[row].prior - dot(factor, factor, row), 0) + surrogate->noise);
}

void rk_surrogate_refactor(struct rk_surrogate *surrogate) {
    for (int row = 0; row < surrogate->count; row++)
        factor_row(surrogate, row);
    surrogate->generation++;
}

void rk_surrogate_start(struct rk_surrogate *surrogate, int features) {
    surrogate->features = features;
    surrogate->count = 0;
    surrogate->noise = 0.01;
    surrogate->relevance = (struct rk_point){0};
    for (int index = 0; index < features; index++)
        surrogate->relevance.feature[index] = 0.5F;
    rk_surrogate_solve(surrogate);
}

/* Keeps the fastest third of the rows and every fourth of the others, which still mark where not to look. */
static void forget(struct rk_surrogate *surrogate) {
    size_t order[RK_SURROGATE_ROWS];
    bool kept[RK_SURROGATE_ROWS];
    gsl_sort_index(order, surrogate->speed, 1, RK_SURROGATE_ROWS);
    for (int rank = 0; rank < RK_SURROGATE_ROWS; rank++)
        kept[order[rank]] = rank >= RK_SURROGATE_ROWS * 2 / 3 || rank % 4 == 0;
    surrogate->count = 0;
    for (int row = 0; row < RK_SURROGATE_ROWS; row++) {
        surrogate->points[surrogate->count] = surrogate->points[row];
        surrogate->speed[surrogate->count] = surrogate->speed[row];
        surrogate->count += kept[row];
    }
    rk_surrogate_refactor(surrogate);
}

void rk_surrogate_add(struct rk_surrogate *surrogate, const struct rk_point *point, double speed) {
    if (surrogate->count == RK_SURROGATE_ROWS)
        forget(surrogate);
    surrogate->points[surrogate->count] = *point;
    surrogate->speed[surrogate->count] = speed;
    factor_row(surrogate, surrogate->count++);
}

static double mean_at(const struct rk_surrogate *surrogate, double prior) {
    return surrogate->mean_at_best * prior + surrogate->mean_at_worst * (1 - prior);
}

double rk_surrogate_residual(const struct rk_surrogate *surrogate, int row) {
    return surrogate->speed[row] / surrogate->best_speed - mean_at(surrogate, surrogate->points[row].prior);
}

void rk_surrogate_solve(struct rk_surrogate *surrogate) {
    int count = surrogate->count;
    alignas(16) float high[RK_SURROGATE_ROWS], low[RK_SURROGATE_ROWS];
    float *speed = surrogate->whitened;
    surrogate->best_speed = GSL_DBL_MIN;
    for (int row = 0; row < count; row++)
        surrogate->best_speed = fmax(surrogate->best_speed, surrogate->speed[row]);
    for (int row = 0; row < count; row++) {
        speed[row] = (float)(surrogate->speed[row] / surrogate->best_speed);
        high[row] = surrogate->points[row].prior;
        low[row] = 1 - high[row];
    }
    whiten(surrogate, speed, 0, count);
    whiten(surrogate, high, 0, count);
    whiten(surrogate, low, 0, count);

    /* Generalised least squares for the line's two ends, drawn slightly towards a prior that is simply right. */
    const double pull_high = 1e-3, pull_low = 0.2;
    double hh = dot(high, high, count) + pull_high, hl = dot(high, low, count), ll = dot(low, low, count) + pull_low;
    double hs = dot(high, speed, count) + pull_high, ls = dot(low, speed, count);
    surrogate->mean_at_best = (hs * ll - ls * hl) / (hh * ll - hl * hl);
    surrogate->mean_at_worst = (ls * hh - hs * hl) / (hh * ll - hl * hl);
    for (int row = 0; row < count; row++)
        speed[row] -= (float)(surrogate->mean_at_best * high[row] + surrogate->mean_at_worst * low[row]);
    surrogate->signal = sqrt((dot(speed, speed, count) + FIRST_SIGNAL_WEIGHT * FIRST_SIGNAL * FIRST_SIGNAL) /
                             (count + FIRST_SIGNAL_WEIGHT));
}

double rk_surrogate_gain(const struct rk_surrogate *surrogate, struct rk_projection *projection) {
    if (projection->generation != surrogate->generation) {
        projection->generation = surrogate->generation;
        projection->count = 0;
        projection->explained = 0;
    }
    project(surrogate, &projection->point, projection->along, projection->count, surrogate->count);
    for (; projection->count < surrogate->count; projection->count++)
        projection->explained += projection->along[projection->count] * projection->along[projection->count];

    double prior = projection->point.prior;
    double mean = mean_at(surrogate, prior) + dot(projection->along, surrogate->whitened, surrogate->count);
    double deviation = surrogate->signal * sqrt(fmax(prior - projection->explained, 1e-6));
    float score = (float)((mean - 1) / deviation);
    if (score < -8) /* No gain to speak of, but still in order. */
        return 1e-18 / -score;
    return deviation * (score * erfcf(-score * (float)M_SQRT1_2) / 2 + expf(-score * score / 2) / (M_SQRT2 * M_SQRTPI));
}
