/* The calls of rocke/gemm.h. */
#include "core/arch/mx.h"
#include "core/shared/preshuffle.h"
#include "kernels/gemm/types.h"
#include "library/api/api.h"
#include "library/dispatch/overlap.h"

#include <rocke/gemm.h>
#include <string.h>

_Static_assert((int)ROCKE_PRESHUFFLED == GEMM_PRESHUFFLED && (int)ROCKE_SILU == GEMM_SILU &&
                   (int)ROCKE_BY_BLOCK == GEMM_BY_BLOCK,
               "public choices are the fields' own");

/* A newer header may give that member a meaning. */
static bool check_reserved(const char *type, int32_t reserved, rocke_error *error) {
    return !reserved || rk_fail(error, ROCKE_UNAVAILABLE, "the %s sets `reserved`, which must be 0", type);
}

static bool make_problem(const void *request, struct rk_problem *problem, rocke_error *error) {
    const rocke_gemm *gemm = request;
    *problem = (struct rk_problem){&rk_gemm,
                                   {[GEMM_M] = gemm->m,
                                    [GEMM_N] = gemm->n,
                                    [GEMM_K] = gemm->k,
                                    [GEMM_DTYPE] = gemm->dtype,
                                    [GEMM_LAYOUT] = gemm->layout,
                                    [GEMM_BATCH] = gemm->batch,
                                    [GEMM_OUT_DTYPE] = gemm->out_dtype,
                                    [GEMM_BETA] = gemm->beta,
                                    [GEMM_BIAS] = gemm->bias,
                                    [GEMM_ACTIVATION] = gemm->activation,
                                    [GEMM_LDA] = gemm->lda,
                                    [GEMM_LDB] = gemm->ldb,
                                    [GEMM_LDC] = gemm->ldc,
                                    [GEMM_STRIDE_A] = gemm->stride_a,
                                    [GEMM_STRIDE_B] = gemm->stride_b,
                                    [GEMM_STRIDE_C] = gemm->stride_c,
                                    [GEMM_ALIGN] = gemm->align,
                                    [GEMM_DTYPE_B] = gemm->dtype_b,
                                    [GEMM_SCALE_A] = gemm->scale_a,
                                    [GEMM_SCALE_B] = gemm->scale_b}};
    return check_reserved("rocke_gemm", gemm->reserved, error);
}

static bool note_scale_layout(const rocke_library *library, const rocke_gemm *gemm, rocke_plan *plan,
                              rocke_error *error) {
    struct mx_transport transport;
    if (!IS_MX(gemm->dtype) && !IS_MX(gemm->dtype_b))
        return true;
    const struct rk_plan *inner = rk_public_plan_of(plan, NULL, error);
    if (!inner || !mx_transport_of(&inner->config, library->target.arch, &transport, error))
        return false;
    plan->scale_layout = (int32_t)transport.format;
    return true;
}

rocke_status rocke_gemm_plan(rocke_library *library, const rocke_gemm *gemm, size_t workspace_limit, rocke_plan *plan,
                             rocke_error *error) {
    _Static_assert(sizeof *gemm <= RK_MAX_FIELDS * sizeof(uint64_t), "it must fit the cache's key");
    static const char kind;
    rocke_error cause;
    rocke_gemm copy;
    gemm = RK_PUBLIC_STRUCT(rocke_gemm, scale_b, gemm, &copy, &cause);
    const struct rk_plan_key key = {&kind, gemm, sizeof *gemm, workspace_limit};
    bool planned = rk_public_plan(library, &key, make_problem, plan, &cause);
    return rk_public_status(planned && gemm && note_scale_layout(library, gemm, plan, &cause), &cause, error);
}

static bool take_scales(const struct rk_problem *problem, int layout, const rocke_gemm_operands *given,
                        struct rk_operands *operands, rocke_error *error) {
    if (layout && given->scale_layout != layout)
        return rk_fail(
            error, ROCKE_BAD_INPUT,
            "the plan reads MX scales as %s (%d), but the operands' scale_layout is %d; see rocke_swizzle_scales",
            mx_format_names[layout & 3], layout, given->scale_layout);
    if (!layout && given->scale_layout > ROCKE_NO_SWIZZLE)
        return rk_fail(error, ROCKE_BAD_INPUT, "the operands' scale_layout is a swizzle, but only MX scales have one");
    for (enum gemm_buffer side = GEMM_A; side <= GEMM_B; side++) {
        const void *scales = side == GEMM_A ? given->scale_a : given->scale_b;
        if (scales && !problem->value[GEMM_SCALE_A + side] && !IS_MX(gemm_dtype(problem, side)))
            return rk_fail(error, ROCKE_BAD_INPUT, "there is a scale_%c, but the plan's rocke_gemm did not ask for one",
                           "ab"[side]);
        for (int any = ROCKE_NO_SWIZZLE; any <= ROCKE_IN_MEMORY_SWIZZLE; any++)
            operands->buffer[gemm_scale_index(side, any)] = (void *)scales;
    }
    return true;
}

static bool launch(const struct rk_plan *plan, int scale_layout, const rocke_gemm_operands *given, double alpha,
                   double beta, void *stream, rocke_error *error) {
    rocke_gemm_operands copy;
    given = RK_PUBLIC_STRUCT(rocke_gemm_operands, scale_layout, given, &copy, error);
    if (!given || !check_reserved("rocke_gemm_operands", given->reserved, error))
        return false;
    if (beta != 0 && !plan->problem.value[GEMM_BETA])
        return rk_fail(error, ROCKE_BAD_INPUT, "beta is %g, but the plan's rocke_gemm did not set beta to 1", beta);
    if (given->bias && !plan->problem.value[GEMM_BIAS])
        return rk_fail(error, ROCKE_BAD_INPUT, "there is a bias, but the plan's rocke_gemm did not set bias to 1");
    struct rk_operands operands = {.buffer = {[GEMM_A] = (void *)given->a,
                                              [GEMM_B] = (void *)given->b,
                                              [GEMM_C] = given->c,
                                              [GEMM_BIAS_VECTOR] = (void *)given->bias},
                                   .scalar = {[GEMM_ALPHA_VALUE] = alpha, [GEMM_BETA_VALUE] = beta},
                                   .workspace = given->workspace};
    return take_scales(&plan->problem, scale_layout, given, &operands, error) &&
           rk_plan_launch(plan, &operands, given->workspace_bytes, stream, error);
}

rocke_status rocke_gemm_launch(const rocke_plan *plan, const rocke_gemm_operands *operands, double alpha, double beta,
                               void *stream, rocke_error *error) {
    rocke_error cause;
    const struct rk_plan *inner = rk_public_plan_of(plan, &rk_gemm, &cause);
    return rk_public_status(inner && launch(inner, plan->scale_layout, operands, alpha, beta, stream, &cause), &cause,
                            error);
}

static bool preshuffle(rocke_dtype dtype, int64_t n, int64_t k, const char *from, char *to, rocke_error *error) {
    struct rk_problem problem = {
        &rk_gemm, {[GEMM_M] = 1, [GEMM_N] = n, [GEMM_K] = k, [GEMM_DTYPE] = dtype, [GEMM_LAYOUT] = GEMM_PRESHUFFLED}};
    if (!rk_problem_complete(&problem, error))
        return false;
    const int64_t row_bytes = rk_dtype_bytes(dtype, k);
    const size_t bytes = (size_t)(n * row_bytes);
    if (!from || !to || rk_spans_meet((uintptr_t)from, bytes, (uintptr_t)to, bytes))
        return rk_fail(error, ROCKE_BAD_INPUT, "preshuffling takes two buffers that do not overlap");
    for (int64_t row = 0; row < n; row++)
        for (int64_t byte = 0; byte < row_bytes; byte += 16)
            memcpy(to + preshuffled_offset(row_bytes, (unsigned)row, (uint64_t)byte), from + row * row_bytes + byte,
                   16);
    return true;
}

rocke_status rocke_preshuffle(rocke_dtype dtype, int64_t n, int64_t k, const void *from, void *to, rocke_error *error) {
    rocke_error cause;
    return rk_public_status(preshuffle(dtype, n, k, from, to, &cause), &cause, error);
}
