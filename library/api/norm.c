/* The calls of rocke/norm.h. */
#include "kernels/norm/norm.h"
#include "library/api/api.h"

#include <float.h>
#include <rocke/norm.h>

_Static_assert((int)ROCKE_LAYERNORM == NORM_LAYER, "public choices are the fields' own");

static bool make_problem(const void *request, struct rk_problem *problem, rocke_error *error) {
    (void)error;
    const rocke_norm *norm = request;
    *problem = (struct rk_problem){&rk_norm,
                                   {[NORM_ROWS] = norm->rows,
                                    [NORM_COLS] = norm->cols,
                                    [NORM_KIND] = norm->kind,
                                    [NORM_DTYPE] = norm->dtype,
                                    [NORM_RESIDUAL] = norm->residual,
                                    [NORM_IN_PLACE] = norm->in_place}};
    return true;
}

rocke_status rocke_norm_plan(rocke_library *library, const rocke_norm *norm, rocke_plan *plan, rocke_error *error) {
    static const char kind;
    rocke_error cause;
    rocke_norm copy;
    const struct rk_plan_key key = {&kind, RK_PUBLIC_STRUCT(rocke_norm, in_place, norm, &copy, &cause), sizeof copy, 0};
    return rk_public_status(rk_public_plan(library, &key, make_problem, plan, &cause), &cause, error);
}

static bool check(const int64_t *value, const rocke_norm_operands *given, double epsilon, rocke_error *error) {
    if (!(epsilon >= 0 && epsilon <= FLT_MAX))
        return rk_fail(error, ROCKE_BAD_INPUT, "epsilon is %g, but must be finite and not negative", epsilon);
    if ((given->residual || given->sum) && !value[NORM_RESIDUAL])
        return rk_fail(error, ROCKE_BAD_INPUT, "there is a residual, but the plan's rocke_norm did not set it to 1");
    if (given->bias && value[NORM_KIND] != NORM_LAYER)
        return rk_fail(error, ROCKE_BAD_INPUT, "there is a bias, but RMSNorm takes none");
    if (value[NORM_IN_PLACE] && (given->y != given->x || given->sum != given->residual))
        return rk_fail(error, ROCKE_BAD_INPUT, "the plan is in place, so y must be x, and sum must be residual");
    return true;
}

static bool launch(const struct rk_plan *plan, const rocke_norm_operands *given, double epsilon, void *stream,
                   rocke_error *error) {
    rocke_norm_operands copy;
    given = RK_PUBLIC_STRUCT(rocke_norm_operands, sum, given, &copy, error);
    if (!given || !check(plan->problem.value, given, epsilon, error))
        return false;
    const struct rk_operands operands = {.buffer = {[NORM_X] = (void *)given->x,
                                                    [NORM_ADDEND] = (void *)given->residual,
                                                    [NORM_WEIGHT] = (void *)given->weight,
                                                    [NORM_BIAS] = (void *)given->bias,
                                                    [NORM_Y] = given->y,
                                                    [NORM_SUM] = given->sum},
                                         .scalar = {[NORM_EPSILON] = epsilon}};
    return rk_plan_launch(plan, &operands, 0, stream, error);
}

rocke_status rocke_norm_launch(const rocke_plan *plan, const rocke_norm_operands *operands, double epsilon,
                               void *stream, rocke_error *error) {
    rocke_error cause;
    const struct rk_plan *inner = rk_public_plan_of(plan, &rk_norm, &cause);
    return rk_public_status(inner && launch(inner, operands, epsilon, stream, &cause), &cause, error);
}
