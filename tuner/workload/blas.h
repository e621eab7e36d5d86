/* One logged BLAS call, D(m x n) = op(A)(m x k) op(B)(k x n), in the terms that all such logs share. */
#pragma once

#include "tuner/workload/reader.h"

/* PyTorch's profile writes this for a scale of any kind. */
#define TORCH_SCALE "f32_r"

enum blas_operand { BLAS_A, BLAS_B, BLAS_C, BLAS_D, BLAS_OPERANDS };

/* The texts are borrowed, and NULL where the log does not say. */
struct blas_call {
    const char *function; /* "matmul", "gemm_ex", "rocblas_sgemm_strided_batched". */
    const char *m, *n, *k, *batch, *calls;
    const char *precision; /* The type of operands that have none of their own. */
    const char *compute, *math_mode, *beta, *bias, *bias_type, *activation;
    struct blas_matrix {
        const char *type, *ld, *stride;
        const char *transpose; /* "N", "T" or "C". */
        const char *scale;     /* One of hipBLASLt's numbers or cuBLASLt's names, or TORCH_SCALE. */
        bool row_major;
    } matrix[BLAS_OPERANDS];
    const char *torch_activation; /* In PyTorch's profile, this key is the only sign that a call adds a bias. */
    const char *unsupported;      /* The name of a feature that it uses and GEMM lacks. */
    bool garbled;
    bool fp8_unstated; /* The log's names for FP8 do not tell OCP from FNUZ. */
};

/* Takes an option of a bench line or a key of a YAML profile. Those on how to time a call are passed over. */
void rk_blas_set(struct blas_call *call, const char *key, const char *text);

/* Submits the row-major GEMM that computes the same bytes, or skips the call with the reason. */
void rk_blas_submit(struct rk_reader *reader, const char *format, const struct blas_call *call);
