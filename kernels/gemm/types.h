/* The types and scales of a GEMM problem. */
#pragma once

#include "core/shared/formats.h"
#include "kernels/gemm/gemm.h"
#include "kernels/tile/arguments.h"

/* Checks the types, the scales and `align`, and fills in their defaults. */
bool gemm_complete_types(struct rk_problem *problem, rocke_error *error);

/* Of A or B. */
static inline rocke_dtype gemm_dtype(const struct rk_problem *problem, enum gemm_buffer side) {
    return problem->value[side == GEMM_A ? GEMM_DTYPE : GEMM_DTYPE_B];
}

/* If either operand is MX, B is. */
static inline bool gemm_has_mx(const struct rk_problem *problem) {
    return IS_MX(problem->value[GEMM_DTYPE_B]);
}

static inline bool gemm_has_block_scales(const struct rk_problem *problem) {
    return problem->value[GEMM_SCALE_A] == GEMM_BY_BLOCK || problem->value[GEMM_SCALE_B] == GEMM_BY_BLOCK;
}

/* The buffer that holds the scales of A or B in a rocke_scale_layout. */
static inline enum gemm_buffer gemm_scale_index(enum gemm_buffer side, int layout) {
    return GEMM_SCALES + 2 * (layout - 1) + side;
}

/* Those scales, for the device code (without their address) and as a buffer. */
struct scales gemm_scales_of(const struct rk_problem *problem, enum gemm_buffer side, int layout);
struct rk_buffer gemm_scale_buffer(const struct rk_problem *problem, enum gemm_buffer side, int layout);
