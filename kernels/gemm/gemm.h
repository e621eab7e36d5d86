/* The GEMM family: C = activation(alpha A B + beta C + bias), row-major, in strided batches. */
#pragma once

#include "core/family.h"

/* Indices into a problem's values. Strides count elements; a batch stride of -1 shares one matrix among all batches. */
enum gemm_field {
    GEMM_M,
    GEMM_N,
    GEMM_K,
    GEMM_DTYPE,
    GEMM_LAYOUT,
    GEMM_BATCH,
    GEMM_OUT_DTYPE, /* Of C and the bias. */
    GEMM_BETA,      /* 1 if C is read. */
    GEMM_BIAS,      /* 1 to add a vector of N elements to each row. */
    GEMM_ACTIVATION,
    GEMM_LDA,
    GEMM_LDB,
    GEMM_LDC,
    GEMM_STRIDE_A,
    GEMM_STRIDE_B,
    GEMM_STRIDE_C,
    GEMM_ALIGN, /* The bytes to which all pointers are aligned, up to 16. */
    GEMM_DTYPE_B,
    GEMM_SCALE_A,
    GEMM_SCALE_B,
    GEMM_ALIGNED_C,  /* Derived: C's rows are whole, aligned 16-byte chunks. */
    GEMM_ALIGNED_AB, /* Derived: so are those of A and B. */
    GEMM_FIELD_COUNT
};

enum { GEMM_ABI = 1 };

/* Row- or column-major, for A, B and C. Bit 0 is set where B is not K-major, and bit 1 where A is not. The last
 * is GEMM_RCR with B as in core/shared/preshuffle.h. */
enum gemm_layout { GEMM_RCR, GEMM_RRR, GEMM_CCR, GEMM_CRR, GEMM_PRESHUFFLED };
enum gemm_activation { GEMM_NO_ACTIVATION, GEMM_RELU, GEMM_GELU, GEMM_SILU };
enum gemm_scale { GEMM_UNSCALED, GEMM_BY_TENSOR, GEMM_BY_ROW, GEMM_BY_BLOCK };

/* The scales of A and of B come once for each rocke_scale_layout, so that kernels which differ in that share their
 * data. */
enum gemm_buffer { GEMM_A, GEMM_B, GEMM_C, GEMM_BIAS_VECTOR, GEMM_SCALES, GEMM_BUFFER_COUNT = GEMM_SCALES + 6 };
enum gemm_scalar { GEMM_ALPHA_VALUE, GEMM_BETA_VALUE, GEMM_SCALAR_COUNT };

extern const struct rk_family rk_gemm;
extern const struct rk_kernel rk_gemm_hopper, rk_gemm_scaled, rk_gemm_tiled, rk_gemm_cpu_dot, rk_gemm_cpu_pairs,
    rk_gemm_cpu, rk_gemm_general, rk_gemm_reference;

static inline bool gemm_is_k_major(const struct rk_problem *problem, enum gemm_buffer operand) {
    return !(problem->value[GEMM_LAYOUT] & (operand == GEMM_A ? 2 : 1));
}

static inline bool gemm_is_preshuffled(const struct rk_problem *problem, enum gemm_buffer operand) {
    return operand == GEMM_B && problem->value[GEMM_LAYOUT] == GEMM_PRESHUFFLED;
}

/* How one operand lies in memory. */
struct rk_buffer gemm_buffer(const struct rk_problem *problem, enum gemm_buffer which);

/* True if every row of the buffer is whole, aligned 16-byte chunks. */
bool gemm_is_chunked(const struct rk_buffer *buffer);
