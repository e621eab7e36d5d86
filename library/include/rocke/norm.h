/* RMSNorm and LayerNorm of each row of a packed matrix, with an optional residual added first:
 *
 *   sum = x + residual, rounded to the dtype     or, without a residual, x itself
 *   RMSNorm:   y = sum / sqrt(mean(sum^2) + epsilon) * weight
 *   LayerNorm: y = (sum - mean(sum)) / sqrt(variance(sum) + epsilon) * weight + bias */
#ifndef ROCKE_NORM_H
#define ROCKE_NORM_H

#include <rocke/rocke.h>

#ifdef __cplusplus
extern "C" {
#endif

typedef enum rocke_norm_kind { ROCKE_RMSNORM = 0, ROCKE_LAYERNORM = 1 } rocke_norm_kind;

/* What to compute. The sizes and `dtype` are required. */
typedef struct rocke_norm {
    size_t size;
    int64_t rows, cols;
    int32_t dtype;    /* A rocke_dtype, of every operand: bf16, fp16 or fp32. */
    int32_t kind;     /* A rocke_norm_kind. */
    int32_t residual; /* 1 to add a residual, and to store the sum. */
    int32_t in_place; /* 1 if y is always x, and sum always residual. Any plan allows that; this one is tuned for it. */
} rocke_norm;

/* Device pointers, aligned to 16 bytes; NULL where the problem has no such operand. Two may be the same, as above; any
 * other overlap of an output is refused. */
typedef struct rocke_norm_operands {
    size_t size;
    const void *x, *residual;  /* [rows][cols] */
    const void *weight, *bias; /* [cols] */
    void *y, *sum;             /* [rows][cols] */
} rocke_norm_operands;

/* These work as rocke_gemm_plan and rocke_gemm_launch do. A norm needs no workspace. */
ROCKE_API rocke_status rocke_norm_plan(rocke_library *library, const rocke_norm *norm, rocke_plan *plan,
                                       rocke_error *error);
ROCKE_API rocke_status rocke_norm_launch(const rocke_plan *plan, const rocke_norm_operands *operands, double epsilon,
                                         void *stream, rocke_error *error);

#ifdef __cplusplus
}
#endif

#endif
