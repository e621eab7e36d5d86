/* hipBLASLt's override file: a line with the git revision, and then a header line and a line of values for each call.
 *
 * ROCm 7 finds the columns by name, but only in this order. ROCm 6 goes by position, and wants exactly these 37. */
#include "core/base/numbers.h"
#include "tuner/export/rows.h"

#include <inttypes.h>

static const char header[] =
    "transA,transB,grouped_gemm,batch_count,m,n,k,alpha,lda,stride_a,beta,ldb,stride_b,ldc,stride_c,ldd,stride_d,"
    "a_type,b_type,c_type,d_type,compute_type,scaleA,scaleB,scaleC,scaleD,amaxD,activation_type,bias_vector,bias_type,"
    "rotating_buffer,hipblaslt-Gflops,hipblaslt-GB/s,us,solution_index,gcnArchName,CUs\n";

/* NULL for a type that hipBLASLt has no name for. */
static const char *type_name(rocke_dtype dtype) {
    static const char *const names[] = {
        [ROCKE_BF16] = "bf16_r", [ROCKE_FP16] = "f16_r",         [ROCKE_FP32] = "f32_r",
        [ROCKE_TF32] = "f32_r",  [ROCKE_FP64] = "f64_r",         [ROCKE_FP8] = "f8_r",
        [ROCKE_BF8] = "bf8_r",   [ROCKE_FP8_FNUZ] = "f8_fnuz_r", [ROCKE_BF8_FNUZ] = "bf8_fnuz_r"};
    return (int)dtype < RK_COUNT(names) ? names[dtype] : NULL;
}

static const char *why_unwritable(const struct rk_export *result, const struct rk_row *row,
                                  const struct blas_gemm *call) {
    if (!type_name(call->a.dtype) || !type_name(call->b.dtype) || !type_name(call->d.dtype))
        return "the file has no name for its types";
    if (rk_dtype_bits(call->a.dtype) == 8 && rk_starts_with(result->build, "0."))
        return "the names of FP8 types changed in the course of ROCm 6";
    return row->vendor.plain_index > 0 ? NULL : "hipBLASLt ignores a solution index of 0 in this file";
}

static void write_row(const struct rk_table *table, const struct rk_row *row, const struct blas_gemm *call,
                      struct rk_text *text) {
    static const char *const activations[] = {
        [GEMM_NO_ACTIVATION] = "none", [GEMM_RELU] = "relu", [GEMM_GELU] = "gelu", [GEMM_SILU] = "swish"};
    const int64_t *value = row->problem.value;
    const char *out = type_name(call->d.dtype);
    const char *compute = call->a.dtype == ROCKE_FP64 ? "f64_r" : call->a.dtype == ROCKE_TF32 ? "xf32_r" : "f32_r";
    rk_text_printf(text, "%s%c,%c,0,%" PRId64 ",%" PRId64 ",%" PRId64 ",%" PRId64 ",", header, call->transpose_a,
                   call->transpose_b, call->batch, call->m, call->n, call->k);
    rk_text_printf(text, "1,%" PRId64 ",%" PRId64 ",%d,", call->a.row_stride, call->a.batch_stride,
                   (int)value[GEMM_BETA]);
    const struct rk_buffer *const rest[] = {&call->b, &call->d, &call->d};
    for (int index = 0; index < RK_COUNT(rest); index++)
        rk_text_printf(text, "%" PRId64 ",%" PRId64 ",", rest[index]->row_stride, rest[index]->batch_stride);
    rk_text_printf(text, "%s,%s,%s,%s,%s,", type_name(call->a.dtype), type_name(call->b.dtype), out, out, compute);
    /* Its numbers for no scale, a tensor's and a row's are ours. Nothing reads the two rates, so they are 0. */
    rk_text_printf(text, "%d,%d,0,0,0,%s,%d,%s,0,0,0,%g,%d,%s,%d\n", (int)value[GEMM_SCALE_B], (int)value[GEMM_SCALE_A],
                   activations[value[GEMM_ACTIVATION]], (int)value[GEMM_BIAS], out, row->vendor.plain_us,
                   row->vendor.plain_index, table->target.arch->name, table->target.units);
}

bool rk_export_override(const struct rk_table *table, struct rk_export *result, rocke_error *error) {
    if (!(result->build = rk_export_usual_build(table, error)))
        return false;
    /* A distribution's build may have an empty revision, which then is what the line must have. */
    const char *dash = strchr(result->build, '-'), *revision = dash ? dash + 1 : "";
    if (strpbrk(revision, "\r\n"))
        return rk_fail(error, ROCKE_BAD_INPUT, "the table's build of hipBLASLt has a line break in it");
    rk_text_printf(&result->text, "Git Version: %s\n", revision);
    for (size_t index = 0; index < table->rows.count; index++) {
        const struct rk_row *row = &table->rows.items[index];
        const struct blas_gemm call = rk_export_as_blas(&row->problem);
        const char *reason = rk_export_lack(result, row);
        if (!reason && !(reason = why_unwritable(result, row, &call)))
            write_row(table, row, &call, &result->text);
        if (!rk_export_count(result, row, reason, error))
            return false;
    }
    return true;
}
