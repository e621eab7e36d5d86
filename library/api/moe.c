/* The calls of rocke/moe.h. */
#include "kernels/moe/moe.h"
#include "library/api/api.h"

#include <math.h>
#include <rocke/moe.h>

_Static_assert((int)ROCKE_ALL_TO_ONE == MOE_ALL_TO_ONE, "public choices are the fields' own");

static bool make_problem(const void *request, struct rk_problem *problem, rocke_error *error) {
    (void)error;
    const rocke_moe *moe = request;
    *problem = (struct rk_problem){&rk_moe,
                                   {[MOE_TOKENS] = moe->tokens,
                                    [MOE_EXPERTS] = moe->experts,
                                    [MOE_TOP_K] = moe->top_k,
                                    [MOE_HIDDEN] = moe->hidden,
                                    [MOE_INTERMEDIATE] = moe->intermediate,
                                    [MOE_DTYPE] = moe->dtype,
                                    [MOE_ROUTING] = moe->routing}};
    return true;
}

rocke_status rocke_moe_plan(rocke_library *library, const rocke_moe *moe, size_t workspace_limit, rocke_plan *plan,
                            rocke_error *error) {
    static const char kind;
    rocke_error cause;
    rocke_moe copy;
    const struct rk_plan_key key = {&kind, RK_PUBLIC_STRUCT(rocke_moe, routing, moe, &copy, &cause), sizeof copy,
                                    workspace_limit};
    return rk_public_status(rk_public_plan(library, &key, make_problem, plan, &cause), &cause, error);
}

static bool launch(const struct rk_plan *plan, const rocke_moe_operands *given, void *stream, rocke_error *error) {
    rocke_moe_operands copy;
    given = RK_PUBLIC_STRUCT(rocke_moe_operands, middle_scale, given, &copy, error);
    if (!given)
        return false;
    if (moe_is_scaled(&plan->problem) &&
        !(isnormal(given->x_scale) && isnormal(given->middle_scale) && given->middle_scale > 0))
        return rk_fail(error, ROCKE_BAD_INPUT,
                       "x_scale is %g and middle_scale %g, but FP8 needs both, and the second positive", given->x_scale,
                       given->middle_scale);
    if (!moe_is_scaled(&plan->problem) && given->scales)
        return rk_fail(error, ROCKE_BAD_INPUT, "there are scales, but only FP8 takes them");
    const struct rk_operands operands = {
        .buffer = {[MOE_X] = (void *)given->x,
                   [MOE_GATE_UP] = (void *)given->gate_up,
                   [MOE_DOWN] = (void *)given->down,
                   [MOE_IDS] = (void *)given->ids,
                   [MOE_WEIGHTS] = (void *)given->weights,
                   [MOE_OUT] = given->out,
                   [MOE_SCALES] = (void *)given->scales},
        .scalar = {[MOE_X_SCALE] = given->x_scale, [MOE_MIDDLE_SCALE] = given->middle_scale},
        .workspace = given->workspace};
    return rk_plan_launch(plan, &operands, given->workspace_bytes, stream, error);
}

rocke_status rocke_moe_launch(const rocke_plan *plan, const rocke_moe_operands *operands, void *stream,
                              rocke_error *error) {
    rocke_error cause;
    const struct rk_plan *inner = rk_public_plan_of(plan, &rk_moe, &cause);
    return rk_public_status(inner && launch(inner, operands, stream, &cause), &cause, error);
}
