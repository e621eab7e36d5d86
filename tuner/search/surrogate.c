/* The Gaussian process, updated a row at a time. Its inner loops are written out because they run for every candidate
 * after every measurement, and the CBLAS that comes with GSL does not use vector instructions. */
#include "tuner/search/surrogate.h"

#include <gsl/gsl_math.h>
#include <gsl/gsl_sort.h>
#include <string.h>

/* The prior on the signal's standard deviation, and its weight as a number of measurements. */
#define FIRST_SIGNAL 0.15
#define FIRST_SIGNAL_WEIGHT 1.0

/* The share of the covariance that is additive in the features. That part can be learnt from few measurements. */
#define ADDITIVE_SHARE 0.5F

/* Without a prior, the mean lies this far from the average speed towards the best, which draws picks to the unknown. */
#define OPTIMISM 0.4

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

struct rk_covariance rk_surrogate_compare(const struct rk_surrogate *surrogate, const struct rk_point *a,
                                          const struct rk_point *b) {
    typedef int32_t bits __attribute__((vector_size(16)));
    rk_lanes squares = {0}, gaps = {0};
    for (int index = 0; 4 * index < surrogate->features; index++) {
        rk_lanes gap = a->lanes[index] - b->lanes[index];
        squares += gap * gap * surrogate->relevance.lanes[index];
        gaps += (rk_lanes)((bits)gap & INT32_MAX); /* Without its sign. */
    }
    float distance = sqrtf(3 * total(squares));
    float decay = distance > 20 ? 0 : (1 - ADDITIVE_SHARE) * expf(-distance); /* Subnormals would be slow. */
    float additive = 1 - total(gaps) / (float)surrogate->features;
    return (struct rk_covariance){ADDITIVE_SHARE * additive + (1 + distance) * decay, decay};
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
                     rk_surrogate_compare(surrogate, point, &surrogate->points[row]).correlation;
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

void rk_surrogate_start(struct rk_surrogate *surrogate, int features, bool has_prior) {
    surrogate->features = features > 0 ? features : 1;
    surrogate->has_prior = has_prior;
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
    double average = 0;
    for (int row = 0; row < count; row++) {
        speed[row] = (float)(surrogate->speed[row] / surrogate->best_speed);
        average += (double)speed[row] / count;
        high[row] = surrogate->points[row].prior;
        low[row] = 1 - high[row];
    }
    whiten(surrogate, speed, 0, count);
    whiten(surrogate, high, 0, count);
    whiten(surrogate, low, 0, count);

    /* Generalised least squares for the line's two ends, regularised towards speed = prior. */
    const double pull_high = 1e-3, pull_low = 0.2;
    double hh = dot(high, high, count) + pull_high, hl = dot(high, low, count), ll = dot(low, low, count) + pull_low;
    double hs = dot(high, speed, count) + pull_high, ls = dot(low, speed, count);
    surrogate->mean_at_best = (hs * ll - ls * hl) / (hh * ll - hl * hl);
    surrogate->mean_at_worst = (ls * hh - hs * hl) / (hh * ll - hl * hl);
    if (!surrogate->has_prior)
        surrogate->mean_at_best = average + OPTIMISM * (1 - average);
    for (int row = 0; row < count; row++)
        speed[row] -= (float)(surrogate->mean_at_best * high[row] + surrogate->mean_at_worst * low[row]);
    surrogate->signal = sqrt((dot(speed, speed, count) + FIRST_SIGNAL_WEIGHT * FIRST_SIGNAL * FIRST_SIGNAL) /
                             (count + FIRST_SIGNAL_WEIGHT));
}

double rk_surrogate_gain(const struct rk_surrogate *surrogate, struct rk_projection *projection, double margin) {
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
    float score = (float)((mean - 1 - margin * surrogate->signal) / deviation);
    if (score < -8) /* No gain to speak of, but still in order. */
        return 1e-18 / -score;
    return deviation * (score * erfcf(-score * (float)M_SQRT1_2) / 2 + expf(-score * score / 2) / (M_SQRT2 * M_SQRTPI));
}
