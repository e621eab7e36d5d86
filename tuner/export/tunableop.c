/* PyTorch's TunableOp results file: the validators, and then "OPERATION,SIZES,SOLUTION,MILLISECONDS" for each call.
 * The first two fields are its key, and follow the Signature functions of ATen/cuda/tunable. */
#include "core/arch/target.h"
#include "core/base/hash.h"
#include "core/base/map.h"
#include "core/base/numbers.h"
#include "tuner/export/rows.h"
#include "tuner/export/validators.h"

#include <ctype.h>
#include <inttypes.h>

/* The releases of PyTorch from which keys have leading dimensions, tell tf32 from float, and have the activation. */
enum { OLDEST_RELEASE = 207, NAMES_TF32 = 208, NAMES_ACTIVATION = 216 };

/* NULL for a type that TunableOp lacks. */
static const char *type_name(rocke_dtype dtype) {
    static const char *const names[] = {[ROCKE_BF16] = "BFloat16",
                                        [ROCKE_FP16] = "Half",
                                        [ROCKE_FP32] = "float",
                                        [ROCKE_TF32] = "tf32",
                                        [ROCKE_FP64] = "double",
                                        [ROCKE_FP8] = "Float8_e4m3fn",
                                        [ROCKE_BF8] = "Float8_e5m2",
                                        [ROCKE_FP8_FNUZ] = "Float8_e4m3fnuz",
                                        [ROCKE_BF8_FNUZ] = "Float8_e5m2fnuz"};
    return (int)dtype < RK_COUNT(names) ? names[dtype] : NULL;
}

static bool is_scaled_call(const struct blas_gemm *call) {
    return rk_dtype_bits(call->a.dtype) == 8 && rk_dtype_bits(call->b.dtype) == 8;
}

/* This and the next return NULL if PyTorch makes such a call. */
static const char *why_not_scaled_mm(const int64_t *value) {
    if (value[GEMM_SCALE_A] != value[GEMM_SCALE_B] ||
        (value[GEMM_SCALE_A] != GEMM_BY_TENSOR && value[GEMM_SCALE_A] != GEMM_BY_ROW))
        return "TunableOp's FP8 calls scale both operands by tensor, or both by row";
    if (value[GEMM_BATCH] > 1 || value[GEMM_BETA] || value[GEMM_ACTIVATION])
        return "TunableOp's FP8 calls have no batch, beta or activation";
    return value[GEMM_BIAS] && rk_dtype_bits(value[GEMM_OUT_DTYPE]) != 16 ? "TunableOp's FP8 calls take a 16-bit bias"
                                                                          : NULL;
}

static const char *why_not_called(const int64_t *value, const struct blas_gemm *call, int release) {
    if (!type_name(call->a.dtype) || !type_name(call->b.dtype) || !type_name(call->d.dtype))
        return "TunableOp lacks its types";
    if (is_scaled_call(call))
        return why_not_scaled_mm(value);
    if (call->a.dtype != call->b.dtype || call->d.dtype != (call->a.dtype == ROCKE_TF32 ? ROCKE_FP32 : call->a.dtype))
        return "TunableOp's unscaled calls have one type for A, B and C";
    if (call->a.dtype == ROCKE_TF32 && release < NAMES_TF32)
        return "before PyTorch 2.8, a tf32 solution would also serve fp32 calls";
    if (value[GEMM_BIAS] && (value[GEMM_BATCH] > 1 || value[GEMM_BETA]))
        return "TunableOp's calls with a bias have no batch or beta";
    if (value[GEMM_ACTIVATION] && (!value[GEMM_BIAS] || value[GEMM_ACTIVATION] == GEMM_SILU))
        return "TunableOp's activations are relu and gelu, after a bias";
    return NULL;
}

static void write_key(const int64_t *value, const struct blas_gemm *call, int release, struct rk_text *key) {
    const char *operation = value[GEMM_BIAS] ? "GemmAndBias" : call->batch > 1 ? "GemmStridedBatched" : "Gemm";
    if (is_scaled_call(call))
        rk_text_printf(key, "ScaledGemmTunableOp_%s_%s_%s", type_name(call->a.dtype), type_name(call->b.dtype),
                       type_name(call->d.dtype));
    else
        rk_text_printf(key, "%sTunableOp_%s", operation, type_name(call->a.dtype));
    rk_text_printf(key, "_%c%c,%c%c_%" PRId64 "_%" PRId64 "_%" PRId64, call->transpose_a, call->transpose_b,
                   tolower(call->transpose_a), tolower(call->transpose_b), call->m, call->n, call->k);
    if (call->batch > 1)
        rk_text_printf(key, "_B_%" PRId64, call->batch);
    rk_text_printf(key, "_ld_%" PRId64 "_%" PRId64 "_%" PRId64, call->a.row_stride, call->b.row_stride,
                   call->d.row_stride);
    if (is_scaled_call(call))
        rk_text_printf(key, "_rw_%d_bias_%s", value[GEMM_SCALE_A] == GEMM_BY_ROW,
                       value[GEMM_BIAS] ? type_name(call->d.dtype) : "None");
    else if (value[GEMM_ACTIVATION] && release >= NAMES_ACTIVATION)
        rk_text_printf(key, "_act_%s", value[GEMM_ACTIVATION] == GEMM_RELU ? "RELU" : "GELU");
}

/* `keys` has the hashes of those that are written. */
static bool add_row(const struct rk_row *row, int release, struct rk_map *keys, struct rk_export *result,
                    rocke_error *error) {
    const struct blas_gemm call = rk_export_as_blas(&row->problem);
    const char *reason = rk_export_lack(result, row);
    if (reason || (reason = why_not_called(row->problem.value, &call, release)))
        return rk_export_count(result, row, reason, error);
    struct rk_text key = {0};
    write_key(row->problem.value, &call, release, &key);
    uint64_t hash = rk_hash_string(rk_text_string(&key), 0);
    if (rk_map_get(keys, hash) >= 0)
        reason = "TunableOp cannot tell it from another row, which is written";
    else
        rk_text_printf(&result->text, "%s,Gemm_Hipblaslt_%d,%g\n", rk_text_string(&key), row->vendor.plain_index,
                       row->vendor.plain_us / 1000);
    result->text.failed |= key.failed || !rk_map_set(keys, hash, 0);
    rk_text_free(&key);
    return rk_export_count(result, row, reason, error);
}

/* Sets the export's build to PyTorch's. With another, the file would load and its indices would name other kernels. */
static bool check_suits(const struct rk_table *table, const struct rk_validators *torch, struct rk_export *result,
                        rocke_error *error) {
    const struct rk_arch *arch = rk_arch_resolve(torch->arch, NULL);
    if (torch->release < OLDEST_RELEASE)
        return rk_fail(error, ROCKE_UNAVAILABLE, "PyTorch %d.%d has other keys than 2.7 and later, which these are for",
                       torch->release / 100, torch->release % 100);
    if (arch != table->target.arch)
        return rk_fail(error, ROCKE_UNAVAILABLE, "PyTorch runs on %s, but the table is for %s", torch->arch,
                       table->target.arch->name);
    for (size_t index = 0; index < table->rows.count; index++)
        if (strcmp(table->rows.items[index].vendor.from.build, torch->built.build) == 0) {
            result->build = table->rows.items[index].vendor.from.build;
            return true;
        }
    return rk_fail(error, ROCKE_UNAVAILABLE,
                   "PyTorch has hipBLASLt %s, but the solutions are of %s, and mean nothing to another build. Tune "
                   "with ROCM_PATH set to the folder whose lib/ has the libhipblaslt that PyTorch loads",
                   torch->built.build, result->build);
}

bool rk_export_tunableop(const struct rk_table *table, const char *validators, struct rk_export *result,
                         rocke_error *error) {
    struct rk_validators torch = {0};
    struct rk_map keys = {0};
    bool fine = (result->build = rk_export_usual_build(table, error)) &&
                rk_validators_read(validators, &torch, error) && check_suits(table, &torch, result, error);
    rk_text_printf(&result->text, "%s", rk_text_string(&torch.lines));
    /* Where rows share a key, one with an activation goes first: its solution can also do without, but not the
     * reverse. */
    for (int activated = 1; activated >= 0; activated--)
        for (size_t index = 0; fine && index < table->rows.count; index++)
            if ((table->rows.items[index].problem.value[GEMM_ACTIVATION] != GEMM_NO_ACTIVATION) == activated)
                fine = add_row(&table->rows.items[index], torch.release, &keys, result, error);
    rk_map_free(&keys);
    rk_text_free(&torch.lines);
    return fine;
}
