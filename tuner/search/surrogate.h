/* A Gaussian process over speed, as a fraction of the best speed seen, with failures at 0. Speed rather than time keeps
 * slow candidates from dominating the fit. The mean is a line in the prior. The covariance is half additive and
 * half Matern 3/2 with a length scale for each feature, and is scaled down where the prior is low. */
#pragma once

#include "tuner/search/encoding.h"

enum { RK_SURROGATE_ROWS = 192 };

struct rk_surrogate {
    int features, count;
    bool has_prior;
    struct rk_point relevance; /* For each feature, 1 over its length scale squared. */
    double noise;              /* Its variance, relative to the signal's. */

    struct rk_point points[RK_SURROGATE_ROWS];
    double speed[RK_SURROGATE_ROWS];                                /* In any unit. */
    alignas(16) float factor[RK_SURROGATE_ROWS][RK_SURROGATE_ROWS]; /* The covariance's Cholesky factor. */
    unsigned generation;                                            /* Rises when rows of the factor change. */

    /* These follow from the above, after rk_surrogate_solve. */
    double best_speed;
    double mean_at_best, mean_at_worst; /* Where the prior is 1, and where it is 0. */
    double signal;                      /* Its standard deviation. */
    alignas(16) float whitened[RK_SURROGATE_ROWS];
};

/* A candidate's cached covariances with the rows. Zero it and set `point`; a new row then costs one dot product. */
struct rk_projection {
    struct rk_point point;
    unsigned generation;
    int count;
    float explained;
    alignas(16) float along[RK_SURROGATE_ROWS];
};

void rk_surrogate_start(struct rk_surrogate *surrogate, int features, bool has_prior);

/* When the rows are full, the slower half is forgotten. */
void rk_surrogate_add(struct rk_surrogate *surrogate, const struct rk_point *point, double speed);

/* Computes the factor anew, as it must be after the length scales or the noise have changed. */
void rk_surrogate_refactor(struct rk_surrogate *surrogate);

/* Call it after a change, and before predicting. */
void rk_surrogate_solve(struct rk_surrogate *surrogate);

/* Expected improvement, as a fraction of the best speed, over that speed plus `margin` standard deviations. */
double rk_surrogate_gain(const struct rk_surrogate *surrogate, struct rk_projection *projection, double margin);

/* An observation's speed less its mean. */
double rk_surrogate_residual(const struct rk_surrogate *surrogate, int row);

struct rk_covariance {
    float correlation;
    float decay; /* The correlation's derivative by a feature's relevance is this, times -1.5 times the gap squared. */
};

struct rk_covariance rk_surrogate_compare(const struct rk_surrogate *surrogate, const struct rk_point *a,
                                          const struct rk_point *b);

/* Moves the length scales and the noise towards those that best explain the rows, and leaves the surrogate solved. It
 * takes time cubic in the rows. Without the memory for that, it changes nothing. */
void rk_surrogate_fit_scales(struct rk_surrogate *surrogate);
