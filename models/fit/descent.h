/* Levenberg-Marquardt on the logarithms of the cost model's constants, for any residuals. */
#pragma once

#include "core/base/error.h"
#include "models/constants.h"

#include <math.h>
#include <stddef.h>

struct rk_descent {
    struct rk_constants start;
    int free[RK_FITTED_CONSTANTS]; /* The constants that may move. */
    size_t free_count;
    double ridge; /* Regularisation: the residual for moving a constant from its start by a factor of e. */
    size_t residual_count;
    void (*find_residuals)(void *context, const struct rk_constants *constants, double *residuals);
    void *context;
};

/* Improves `constants`, which are the start or an earlier result. If it stops early, for want of progress or of
 * iterations, it still ends at its best point. It fails only when memory runs out. */
bool rk_descend(const struct rk_descent *descent, size_t iterations, struct rk_constants *constants,
                rocke_error *error);

/* The residual for which an error beyond `outlier` counts as its size, and not as its square. */
static inline double rk_robust_residual(double miss, double outlier) {
    return miss / sqrt(1 + fabs(miss) / outlier);
}
