/* Hands a descent to GSL. Each unknown is a move: the logarithm of a constant over its start. */
#include "models/fit/descent.h"

#include <gsl/gsl_errno.h>
#include <gsl/gsl_multifit_nlinear.h>

/* GSL takes its finite differences relative to an unknown's size, so an offset keeps the unknowns away from zero. */
enum { LARGEST_MOVE = 12, OFFSET = 2 * LARGEST_MOVE };

static double move_of(const gsl_vector *unknowns, size_t index) {
    return gsl_vector_get(unknowns, index) - OFFSET;
}

static struct rk_constants constants_at(const struct rk_descent *descent, const gsl_vector *unknowns) {
    struct rk_constants constants = descent->start;
    for (size_t index = 0; index < descent->free_count; index++)
        constants.value[descent->free[index]] *= exp(fmax(fmin(move_of(unknowns, index), LARGEST_MOVE), -LARGEST_MOVE));
    return constants;
}

/* GSL may pass a column of a matrix as `result`, so the residuals are gathered apart. */
struct evaluation {
    const struct rk_descent *descent;
    gsl_vector *residuals;
};

static int evaluate(const gsl_vector *unknowns, void *context, gsl_vector *result) {
    const struct evaluation *evaluation = context;
    const struct rk_descent *descent = evaluation->descent;
    const struct rk_constants constants = constants_at(descent, unknowns);
    double *residuals = evaluation->residuals->data;
    descent->find_residuals(descent->context, &constants, residuals);
    for (size_t index = 0; index < descent->free_count; index++)
        residuals[descent->residual_count + index] = descent->ridge * move_of(unknowns, index);
    return gsl_vector_memcpy(result, evaluation->residuals);
}

bool rk_descend(const struct rk_descent *descent, size_t iterations, struct rk_constants *constants,
                rocke_error *error) {
    if (descent->free_count == 0)
        return true;
    double values[RK_FITTED_CONSTANTS];
    for (size_t index = 0; index < descent->free_count; index++)
        values[index] =
            OFFSET + log(constants->value[descent->free[index]] / descent->start.value[descent->free[index]]);

    gsl_set_error_handler_off(); /* It would abort. */
    gsl_multifit_nlinear_parameters method = gsl_multifit_nlinear_default_parameters();
    method.scale = gsl_multifit_nlinear_scale_levenberg; /* Logarithms need no scaling. */
    method.solver = gsl_multifit_nlinear_solver_cholesky;
    size_t rows = descent->residual_count + descent->free_count;
    gsl_multifit_nlinear_workspace *workspace =
        gsl_multifit_nlinear_alloc(gsl_multifit_nlinear_trust, &method, rows, descent->free_count);
    struct evaluation evaluation = {descent, gsl_vector_alloc(rows)};
    bool ok = workspace && evaluation.residuals;
    if (ok) {
        gsl_multifit_nlinear_fdf function = {.f = evaluate, .n = rows, .p = descent->free_count, .params = &evaluation};
        gsl_vector_view unknowns = gsl_vector_view_array(values, descent->free_count);
        int reason;
        gsl_multifit_nlinear_init(&unknowns.vector, &function, workspace);
        gsl_multifit_nlinear_driver(iterations, 1e-4, 1e-8, 0, NULL, NULL, &reason, workspace);
        *constants = constants_at(descent, gsl_multifit_nlinear_position(workspace));
    }
    gsl_multifit_nlinear_free(workspace);
    gsl_vector_free(evaluation.residuals);
    return ok || rk_out_of_memory(error);
}
