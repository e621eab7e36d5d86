/* The table of element types. */
#include "core/dtype.h"

#include <stddef.h>
#include <strings.h>

const char *const rk_dtype_names[RK_DTYPE_COUNT + 1] = {
    [ROCKE_DTYPE_DEFAULT] = "default",
    [ROCKE_BF16] = "bf16",
    [ROCKE_FP16] = "fp16",
    [ROCKE_FP32] = "fp32",
    [ROCKE_TF32] = "tf32",
    [ROCKE_FP64] = "fp64",
    [ROCKE_INT8] = "int8",
    [ROCKE_INT32] = "int32",
    [ROCKE_FP8] = "fp8",
    [ROCKE_BF8] = "bf8",
    [ROCKE_FP8_FNUZ] = "fp8_fnuz",
    [ROCKE_BF8_FNUZ] = "bf8_fnuz",
    [ROCKE_MXFP8] = "mxfp8",
    [ROCKE_MXBF8] = "mxbf8",
    [ROCKE_MXFP6] = "mxfp6",
    [ROCKE_MXBF6] = "mxbf6",
    [ROCKE_MXFP4] = "mxfp4",
    [ROCKE_E8M0] = "e8m0",
};

static const unsigned char bits[RK_DTYPE_COUNT] = {
    [ROCKE_BF16] = 16,    [ROCKE_FP16] = 16,  [ROCKE_FP32] = 32, [ROCKE_TF32] = 32, [ROCKE_FP64] = 64,
    [ROCKE_INT8] = 8,     [ROCKE_INT32] = 32, [ROCKE_FP8] = 8,   [ROCKE_BF8] = 8,   [ROCKE_FP8_FNUZ] = 8,
    [ROCKE_BF8_FNUZ] = 8, [ROCKE_MXFP8] = 8,  [ROCKE_MXBF8] = 8, [ROCKE_MXFP6] = 6, [ROCKE_MXBF6] = 6,
    [ROCKE_MXFP4] = 4,    [ROCKE_E8M0] = 8,
};

int rk_dtype_bits(rocke_dtype dtype) {
    return bits[dtype];
}

int64_t rk_dtype_bytes(rocke_dtype dtype, int64_t count) {
    return count / 8 * bits[dtype] + (count % 8 * bits[dtype] + 7) / 8;
}

rocke_dtype rk_dtype_find(const char *name) {
    for (int dtype = 1; dtype < RK_DTYPE_COUNT; dtype++)
        if (strcasecmp(name, rk_dtype_names[dtype]) == 0)
            return dtype;
    return ROCKE_DTYPE_DEFAULT;
}

unsigned rk_fp8_kind_of_dtype(rocke_dtype dtype) {
    if (dtype == ROCKE_FP8_FNUZ || dtype == ROCKE_BF8_FNUZ)
        return RK_FP8_FNUZ;
    return dtype == ROCKE_FP8 || dtype == ROCKE_BF8 ? RK_FP8_OCP : 0;
}
