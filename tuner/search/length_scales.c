/* Fits the surrogate's length scales and noise. It maximises the marginal likelihood, under log-normal priors, by a few
 * steps of Rprop, which uses only the gradient's signs. Each fit starts from the last, so none needs to converge. */
#include "tuner/search/surrogate.h"

#include <gsl/gsl_blas.h>
#include <gsl/gsl_linalg.h>
#include <math.h>
#include <stdlib.h>

#define STEPS 5
#define FIRST_STEP_SIZE 0.5
#define USUAL_RELEVANCE 0.5
#define RELEVANCE_SPREAD 0.8
#define USUAL_NOISE 0.005
#define NOISE_SPREAD 1.5
#define LEAST_NOISE 1e-4

struct work {
    double covariance[RK_SURROGATE_ROWS * RK_SURROGATE_ROWS];
    float decay[RK_SURROGATE_ROWS][RK_SURROGATE_ROWS];
    double residual[RK_SURROGATE_ROWS], solved[RK_SURROGATE_ROWS];
};

/* Leaves the inverse of the covariance in its place, and the residuals times that in `solved`. */
static void invert(const struct rk_surrogate *surrogate, struct work *work, gsl_matrix *covariance) {
    for (int row = 0; row < surrogate->count; row++) {
        const struct rk_point *point = &surrogate->points[row];
        for (int column = 0; column <= row; column++) {
            struct rk_covariance pair = rk_surrogate_compare(surrogate, point, &surrogate->points[column]);
            float scale = sqrtf(point->prior * surrogate->points[column].prior);
            work->decay[row][column] = scale * pair.decay;
            work->covariance[row * surrogate->count + column] =
                scale * pair.correlation + (row == column ? surrogate->noise : 0);
        }
    }
    gsl_vector_view residual = gsl_vector_view_array(work->residual, surrogate->count);
    gsl_vector_view solved = gsl_vector_view_array(work->solved, surrogate->count);
    gsl_linalg_cholesky_decomp1(covariance); /* The least noise keeps it positive definite. */
    gsl_linalg_cholesky_invert(covariance);
    gsl_blas_dgemv(CblasNoTrans, 1, covariance, &residual.vector, 0, &solved.vector);
}

/* With respect to the logarithm of each relevance, and then of the noise, at the best variance of the signal. */
static void find_gradient(const struct rk_surrogate *surrogate, struct work *work, double *gradient) {
    int count = surrogate->count;
    gsl_matrix_view covariance = gsl_matrix_view_array(work->covariance, count, count);
    invert(surrogate, work, &covariance.matrix);
    double variance = 1e-12, by_noise = 0;
    for (int row = 0; row < count; row++)
        variance += work->residual[row] * work->solved[row] / count;
    struct rk_point sums = {0};
    for (int row = 0; row < count; row++) {
        const double *inverse = work->covariance + row * count, solved = work->solved[row] / variance;
        by_noise += solved * work->solved[row] - inverse[row];
        for (int column = 0; column < row; column++) {
            float weight = (float)(solved * work->solved[column] - inverse[column]) * work->decay[row][column];
            for (int index = 0; 4 * index < surrogate->features; index++) {
                rk_lanes gap = surrogate->points[row].lanes[index] - surrogate->points[column].lanes[index];
                sums.lanes[index] += weight * gap * gap;
            }
        }
    }
    for (int index = 0; index < surrogate->features; index++) {
        double relevance = surrogate->relevance.feature[index];
        gradient[index] = -1.5 * relevance * sums.feature[index] -
                          log(relevance / USUAL_RELEVANCE) / (RELEVANCE_SPREAD * RELEVANCE_SPREAD);
    }
    gradient[surrogate->features] =
        surrogate->noise * by_noise / 2 - log(surrogate->noise / USUAL_NOISE) / (NOISE_SPREAD * NOISE_SPREAD);
}

void rk_surrogate_fit_scales(struct rk_surrogate *surrogate) {
    struct work *work = malloc(sizeof *work);
    rk_surrogate_solve(surrogate);
    if (!work)
        return;
    for (int row = 0; row < surrogate->count; row++)
        work->residual[row] = rk_surrogate_residual(surrogate, row);
    double gradient[RK_MAX_FEATURES + 1], move[RK_MAX_FEATURES + 1] = {0};
    for (int step = 0; step < STEPS; step++) {
        find_gradient(surrogate, work, gradient);
        for (int index = 0; index <= surrogate->features; index++) {
            double step_size = fabs(move[index]) * (gradient[index] * move[index] > 0 ? 1.2 : 0.5);
            move[index] = copysign(step ? step_size : FIRST_STEP_SIZE, gradient[index]);
        }
        for (int index = 0; index < surrogate->features; index++)
            surrogate->relevance.feature[index] *= (float)exp(move[index]);
        surrogate->noise = fmax(surrogate->noise * exp(move[surrogate->features]), LEAST_NOISE);
    }
    free(work);
    rk_surrogate_refactor(surrogate);
    rk_surrogate_solve(surrogate);
}
