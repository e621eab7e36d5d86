/* A mixture-of-experts layer, from each token's chosen experts and their weights:
 *
 *   out[t] = sum over j of weights[t][j] * down[e] (SiLU(gate[e] x[t]) * (up[e] x[t])), where e = ids[t][j]
 *
 * A choice whose id is below 0, or not below `experts`, adds nothing. Sums are in fp32, and the two products are
 * rounded to the dtype. The same inputs give the same bits. */
#ifndef ROCKE_MOE_H
#define ROCKE_MOE_H

#include <rocke/rocke.h>

#ifdef __cplusplus
extern "C" {
#endif

typedef enum rocke_routing {
    ROCKE_UNIFORM = 0,
    ROCKE_SKEWED = 1,
    ROCKE_EMPTY_EXPERTS = 2,
    ROCKE_ALL_TO_ONE = 3
} rocke_routing;

/* What to compute. The sizes and `dtype` are required. */
typedef struct rocke_moe {
    size_t size;
    int64_t tokens, experts, top_k; /* At most 2^24, 1024 and 32. */
    int64_t hidden, intermediate;   /* Multiples of 8, or of 16 with FP8, up to 2^17. */
    int32_t dtype;                  /* A rocke_dtype: bf16, fp16, fp32, fp8 or fp8_fnuz. With FP8, `out` is bf16. */
    int32_t routing;                /* A rocke_routing: which tuned row to prefer. Any plan is right for any ids. */
} rocke_moe;

/* Device pointers to packed arrays. Those of the dtype are aligned to 16 bytes. `out` may be `x`, except with FP8; any
 * other overlap of `out` or the workspace is refused. */
typedef struct rocke_moe_operands {
    size_t size;
    const void *x;        /* [tokens][hidden] */
    const void *gate_up;  /* [experts][2][intermediate][hidden]: an expert's gate, and then its up. */
    const void *down;     /* [experts][hidden][intermediate] */
    const int32_t *ids;   /* [tokens][top_k] */
    const float *weights; /* [tokens][top_k] */
    void *out;            /* [tokens][hidden] */
    void *workspace;      /* Launches that may run at the same time each need their own. */
    size_t workspace_bytes;

    /* FP8 only. A value is its code times its scale. The gated product is rounded to FP8, and saturates. */
    const float *scales; /* [experts][3]: of the gate, up and down. */
    float x_scale, middle_scale;
} rocke_moe_operands;

/* These work as rocke_gemm_plan and rocke_gemm_launch do, but every plan needs a workspace. The host never reads the
 * ids, so a captured launch may be replayed with others. */
ROCKE_API rocke_status rocke_moe_plan(rocke_library *library, const rocke_moe *moe, size_t workspace_limit,
                                      rocke_plan *plan, rocke_error *error);
ROCKE_API rocke_status rocke_moe_launch(const rocke_plan *plan, const rocke_moe_operands *operands, void *stream,
                                        rocke_error *error);

#ifdef __cplusplus
}
#endif

#endif
