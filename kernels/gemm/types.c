/* Which types and scales go together in a GEMM, and how its scales lie in memory. */
#include "kernels/gemm/types.h"

#include "core/base/numbers.h"
#include "core/shared/scale_layout.h"

#include <inttypes.h>

enum { WHOLE = 31, BY_128 = 7, BY_32 = 5 }; /* Shifts from an element's index to its scale's. */

static bool check_pair(rocke_dtype a, rocke_dtype b, rocke_error *error) {
    if (!IS_NARROW(a) && (a < ROCKE_BF16 || a > ROCKE_FP64))
        return rk_fail(error, ROCKE_BAD_INPUT,
                       "dtype is %s, but GEMM takes bf16, fp16, fp32, tf32, fp64, int8, an FP8 type or an MX type",
                       rk_dtype_names[a]);
    if (a == b || (rk_fp8_kind_of_dtype(a) & rk_fp8_kind_of_dtype(b)) || ((IS_MX(a) || a == ROCKE_BF16) && IS_MX(b)))
        return true;
    return rk_fail(error, ROCKE_BAD_INPUT,
                   "dtype_b is %s, which does not go with %s: two types must be both OCP FP8, both FNUZ, both MX, or "
                   "bf16 with MX as dtype_b",
                   rk_dtype_names[b], rk_dtype_names[a]);
}

static bool complete_output(int64_t *value, rocke_error *error) {
    rocke_dtype dtype = value[GEMM_DTYPE];
    rocke_dtype usual = dtype == ROCKE_TF32 ? ROCKE_FP32 : IS_NARROW(dtype) ? ROCKE_BF16 : dtype;
    if (!value[GEMM_OUT_DTYPE])
        value[GEMM_OUT_DTYPE] = usual;
    rocke_dtype out = value[GEMM_OUT_DTYPE];
    if (out != usual && (dtype == ROCKE_FP64 || out > ROCKE_FP32))
        return rk_fail(error, ROCKE_BAD_INPUT, "out_dtype is %s, but a GEMM of %s writes %s", rk_dtype_names[out],
                       rk_dtype_names[dtype], dtype == ROCKE_FP64 ? "fp64" : "bf16, fp16 or fp32");
    if (!value[GEMM_ALIGN])
        value[GEMM_ALIGN] = 16;
    int64_t align = value[GEMM_ALIGN], least = rk_min(rk_dtype_bits(dtype), rk_dtype_bits(out)) / 8;
    if ((align & (align - 1)) || align < least)
        return rk_fail(error, ROCKE_BAD_INPUT,
                       "align is %" PRId64 ", but must be a power of two from %" PRId64 " to 16", align, least);
    return true;
}

static bool complete_scale(struct rk_problem *problem, enum gemm_buffer side, rocke_error *error) {
    int64_t *value = problem->value, *scale = &value[GEMM_SCALE_A + side];
    rocke_dtype dtype = gemm_dtype(problem, side);
    char name = side == GEMM_A ? 'a' : 'b';
    if (IS_MX(dtype) && *scale == GEMM_BY_BLOCK) /* It says what the type says already. */
        *scale = GEMM_UNSCALED;
    if (*scale && (IS_MX(dtype) || !IS_NARROW(dtype)))
        return rk_fail(error, ROCKE_BAD_INPUT, "scale_%c is set, but %s %s", name, rk_dtype_names[dtype],
                       IS_MX(dtype) ? "has its own scales" : "takes no scales");
    if (!IS_MX(dtype))
        return true;
    int64_t strides = value[GEMM_LDA + side] | (value[GEMM_BATCH] > 1 ? rk_max(value[GEMM_STRIDE_A + side], 0) : 0);
    if ((value[GEMM_K] | strides) % MX_BLOCK)
        return rk_fail(error, ROCKE_BAD_INPUT, "%s comes in blocks, so k, ld%c and stride_%c must be multiples of 32",
                       rk_dtype_names[dtype], name, name);
    return (gemm_is_k_major(problem, side) && value[GEMM_ALIGN] == 16) ||
           rk_fail(error, ROCKE_BAD_INPUT, "%c is %s, so its rows must run along K, as in rcr, and align must be 16",
                   name, rk_dtype_names[dtype]);
}

bool gemm_complete_types(struct rk_problem *problem, rocke_error *error) {
    int64_t *value = problem->value;
    if (!value[GEMM_DTYPE_B])
        value[GEMM_DTYPE_B] = value[GEMM_DTYPE];
    return check_pair(value[GEMM_DTYPE], value[GEMM_DTYPE_B], error) && complete_output(value, error) &&
           complete_scale(problem, GEMM_A, error) && complete_scale(problem, GEMM_B, error);
}

struct scales gemm_scales_of(const struct rk_problem *problem, enum gemm_buffer side, int layout) {
    const int64_t *value = problem->value;
    enum gemm_scale kind = value[GEMM_SCALE_A + side];
    struct scales scales = {.layout = layout};
    scales.row_shift = kind == GEMM_BY_TENSOR ? WHOLE : kind == GEMM_BY_BLOCK && side == GEMM_B ? BY_128 : 0;
    scales.k_shift = IS_MX(gemm_dtype(problem, side)) ? BY_32 : kind == GEMM_BY_BLOCK ? BY_128 : WHOLE;
    scales.rows = (int)((value[GEMM_M + side] - 1) >> scales.row_shift) + 1;
    scales.columns = (int)((value[GEMM_K] - 1) >> scales.k_shift) + 1;
    if (kind != GEMM_BY_TENSOR && value[GEMM_BATCH] > 1 && value[GEMM_STRIDE_A + side] >= 0)
        scales.batch_stride = scale_count(layout, scales.rows, scales.columns);
    return scales;
}

struct rk_buffer gemm_scale_buffer(const struct rk_problem *problem, enum gemm_buffer side, int layout) {
    struct rk_buffer buffer = {.name = side == GEMM_A ? "scale_a" : "scale_b", .dtype = ROCKE_FP32};
    bool is_mx = IS_MX(gemm_dtype(problem, side));
    if (!is_mx && (!problem->value[GEMM_SCALE_A + side] || layout != NO_SWIZZLE))
        return buffer;
    struct scales scales = gemm_scales_of(problem, side, layout);
    buffer.role = RK_IN;
    buffer.dtype = is_mx ? ROCKE_E8M0 : ROCKE_FP32;
    buffer.batches = scales.batch_stride ? problem->value[GEMM_BATCH] : 1;
    buffer.rows = scales.rows;
    buffer.columns = buffer.row_stride = scales.columns;
    buffer.batch_stride = scales.batch_stride;
    buffer.alignment = is_mx ? 16 : (int)sizeof(float);
    buffer.scale_layout = layout;
    return buffer;
}
