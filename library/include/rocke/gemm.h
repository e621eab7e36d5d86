/* GEMM: C[M,N] = activation(alpha A[M,K] B[K,N] + beta C + bias), in strided batches. */
#ifndef ROCKE_GEMM_H
#define ROCKE_GEMM_H

#include <rocke/formats.h>
#include <rocke/rocke.h>

#ifdef __cplusplus
extern "C" {
#endif

/* Row- or column-major, for A, B and C. ROCKE_RCR stores B as [N,K], as a linear layer does.
 * ROCKE_PRESHUFFLED is ROCKE_RCR with B as rocke_preshuffle writes it. */
typedef enum rocke_layout {
    ROCKE_RCR = 0,
    ROCKE_RRR = 1,
    ROCKE_CCR = 2,
    ROCKE_CRR = 3,
    ROCKE_PRESHUFFLED = 4
} rocke_layout;

/* GELU is the tanh form. */
typedef enum rocke_activation {
    ROCKE_NO_ACTIVATION = 0,
    ROCKE_RELU = 1,
    ROCKE_GELU = 2,
    ROCKE_SILU = 3
} rocke_activation;

/* The floats that an FP8 or int8 operand is multiplied by. They are packed and row-major, and each of the operand's
 * batches has its own, except by tensor. An MX type always has scales of its own: see rocke/formats.h. */
typedef enum rocke_scale {
    ROCKE_UNSCALED = 0,
    ROCKE_BY_TENSOR = 1, /* One. */
    ROCKE_BY_ROW = 2,    /* M for A; N for B. */
    ROCKE_BY_BLOCK = 3   /* [M, K / 128] for A; [N / 128, K / 128] for B; both rounded up. */
} rocke_scale;

/* What to compute. The sizes and `dtype` are required; zero elsewhere asks for the default. */
typedef struct rocke_gemm {
    size_t size;
    int64_t m, n, k;
    int32_t dtype;      /* A rocke_dtype: of A, and by default of B. */
    int32_t out_dtype;  /* Of C and the bias; the same by default, or bf16 for a narrow type. */
    int32_t layout;     /* A rocke_layout. */
    int32_t activation; /* A rocke_activation. */
    int32_t beta;       /* 1 if launches may pass a beta other than 0. */
    int32_t bias;       /* 1 to add a vector of N elements to each row. */
    int64_t batch;
    /* A stride of 0 means packed. Unlike in BLAS it does not share a matrix among the batches: -1 does, for A or B. */
    int64_t lda, ldb, ldc;                /* Elements from one stored row to the next. */
    int64_t stride_a, stride_b, stride_c; /* From one batch to the next. */
    int64_t align;                        /* The bytes to which every pointer is aligned: 16 by default, or less. */
    int32_t dtype_b;          /* FP8 goes with FP8 of its own kind, OCP or FNUZ; MX with MX, or with bf16 as A. */
    int32_t scale_a, scale_b; /* Each a rocke_scale. */
    int32_t reserved;
} rocke_gemm;

/* Device pointers. A launch is refused if C or the workspace shares a byte with another operand; views may interleave,
 * as column slices of one matrix do. Float scales need only a float's alignment. */
typedef struct rocke_gemm_operands {
    size_t size;
    const void *a, *b;
    void *c;
    const void *bias;
    void *workspace; /* Launches that may run at the same time each need their own. */
    size_t workspace_bytes;
    const void *scale_a, *scale_b;
    int32_t scale_layout; /* The rocke_scale_layout that MX scales are in. If it is not the plan's, launching fails. */
    int32_t reserved;
} rocke_gemm_operands;

/* Chooses a kernel that needs at most `workspace_limit` bytes, which may be 0 or ROCKE_ANY_WORKSPACE. The first plan
 * that uses a kernel loads it, so plan before you capture a graph. */
ROCKE_API rocke_status rocke_gemm_plan(rocke_library *library, const rocke_gemm *gemm, size_t workspace_limit,
                                       rocke_plan *plan, rocke_error *error);

/* Queues the work on `stream`, a hipStream_t or cudaStream_t, or NULL for the default one. It does not wait, and can be
 * captured in a graph. It allocates nothing, though a vendor's library may. On the CPU the work is done when it
 * returns. */
ROCKE_API rocke_status rocke_gemm_launch(const rocke_plan *plan, const rocke_gemm_operands *operands, double alpha,
                                         double beta, void *stream, rocke_error *error);

/* Reorders packed weights [n,k] for ROCKE_PRESHUFFLED, from one buffer on the host into another of the same size. The
 * dtype has 8 or 16 bits and is no MX type, n is a multiple of 16, and a row is a multiple of 16 bytes. For a batch,
 * pass all its rows as n. Scales keep their order. */
ROCKE_API rocke_status rocke_preshuffle(rocke_dtype dtype, int64_t n, int64_t k, const void *from, void *to,
                                        rocke_error *error);

#ifdef __cplusplus
}
#endif

#endif
