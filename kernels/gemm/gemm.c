/* GEMM problems: their fields, defaults and operands. */
#include "kernels/gemm/gemm.h"

#include "core/base/numbers.h"
#include "core/shared/preshuffle.h"
#include "kernels/gemm/types.h"

#include <inttypes.h>

/* Kernels round sizes up to a tile in 32 bits. Offsets are 64 bits wide. */
#define MAX_SIZE INT64_C(2000000000)
#define MAX_ELEMENTS (INT64_C(1) << 44)

static const char *const layouts[] = {"rcr", "rrr", "ccr", "crr", "preshuffled", NULL};
static const char *const activations[] = {"none", "relu", "gelu", "silu", NULL};
static const char *const scales[] = {"none", "tensor", "row", "block", NULL};

static const struct rk_field fields[GEMM_FIELD_COUNT] = {
    [GEMM_M] = {"m", RK_INTEGER, RK_IN_SHAPE, 1, MAX_SIZE, NULL},
    [GEMM_N] = {"n", RK_INTEGER, RK_IN_SHAPE, 1, MAX_SIZE, NULL},
    [GEMM_K] = {"k", RK_INTEGER, RK_IN_SHAPE, 1, MAX_SIZE, NULL},
    [GEMM_DTYPE] = {"dtype", RK_CHOICE, RK_COMPILED | RK_SHOWN, 0, 0, rk_dtype_names},
    [GEMM_LAYOUT] = {"layout", RK_CHOICE, RK_COMPILED | RK_SHOWN, 0, 0, layouts},
    [GEMM_BATCH] = {"batch", RK_INTEGER, 0, 1, MAX_SIZE, NULL},
    [GEMM_OUT_DTYPE] = {"out_dtype", RK_CHOICE, RK_COMPILED, 0, 0, rk_dtype_names},
    [GEMM_BETA] = {"beta", RK_INTEGER, RK_COMPILED, 0, 1, NULL},
    [GEMM_BIAS] = {"bias", RK_INTEGER, RK_COMPILED, 0, 1, NULL},
    [GEMM_ACTIVATION] = {"activation", RK_CHOICE, RK_COMPILED, 0, 0, activations},
    [GEMM_LDA] = {"lda", RK_INTEGER, 0, 1, MAX_SIZE, NULL},
    [GEMM_LDB] = {"ldb", RK_INTEGER, 0, 1, MAX_SIZE, NULL},
    [GEMM_LDC] = {"ldc", RK_INTEGER, 0, 1, MAX_SIZE, NULL},
    [GEMM_STRIDE_A] = {"stride_a", RK_INTEGER, 0, -1, MAX_ELEMENTS, NULL},
    [GEMM_STRIDE_B] = {"stride_b", RK_INTEGER, 0, -1, MAX_ELEMENTS, NULL},
    [GEMM_STRIDE_C] = {"stride_c", RK_INTEGER, 0, 1, MAX_ELEMENTS, NULL},
    [GEMM_ALIGN] = {"align", RK_INTEGER, 0, 1, 16, NULL},
    [GEMM_DTYPE_B] = {"dtype_b", RK_CHOICE, RK_COMPILED, 0, 0, rk_dtype_names},
    [GEMM_SCALE_A] = {"scale_a", RK_CHOICE, RK_COMPILED, 0, 0, scales},
    [GEMM_SCALE_B] = {"scale_b", RK_CHOICE, RK_COMPILED, 0, 0, scales},
    [GEMM_ALIGNED_C] = {"aligned_c", RK_INTEGER, RK_COMPILED | RK_DERIVED | RK_SHORTCUT, 0, 1, NULL},
    [GEMM_ALIGNED_AB] = {"aligned_ab", RK_INTEGER, RK_DERIVED, 0, 1, NULL},
};

struct rk_buffer gemm_buffer(const struct rk_problem *problem, enum gemm_buffer which) {
    static const char *const names[] = {"a", "b", "c", "bias"};
    if (which >= GEMM_SCALES)
        return gemm_scale_buffer(problem, (which - GEMM_SCALES) % 2, (int)(which - GEMM_SCALES) / 2 + 1);
    const int64_t *value = problem->value;
    struct rk_buffer buffer = {.name = names[which], .role = RK_IN, .alignment = (int)value[GEMM_ALIGN]};
    buffer.dtype = which <= GEMM_B ? gemm_dtype(problem, which) : value[GEMM_OUT_DTYPE];
    if (which == GEMM_BIAS_VECTOR) {
        buffer.role = value[GEMM_BIAS] ? RK_IN : RK_UNUSED;
        buffer.batches = buffer.rows = 1;
        buffer.columns = buffer.row_stride = value[GEMM_N];
        return buffer;
    }
    buffer.row_stride = value[GEMM_LDA + which];
    buffer.batch_stride = rk_max(value[GEMM_STRIDE_A + which], 0);
    buffer.batches = value[GEMM_STRIDE_A + which] < 0 ? 1 : value[GEMM_BATCH];
    if (which == GEMM_C) {
        buffer.role = value[GEMM_BETA] ? RK_IN_OUT : RK_OUT;
        buffer.rows = value[GEMM_M];
        buffer.columns = value[GEMM_N];
    } else {
        int64_t outer = value[which == GEMM_A ? GEMM_M : GEMM_N];
        buffer.rows = gemm_is_k_major(problem, which) ? outer : value[GEMM_K];
        buffer.columns = gemm_is_k_major(problem, which) ? value[GEMM_K] : outer;
    }
    return buffer;
}

bool gemm_is_chunked(const struct rk_buffer *buffer) {
    int64_t elements = buffer->columns | buffer->row_stride | (buffer->batches > 1 ? buffer->batch_stride : 0);
    return buffer->alignment >= 16 && elements % 128 * rk_dtype_bits(buffer->dtype) % 128 == 0;
}

static bool complete_strides(struct rk_problem *problem, enum gemm_buffer which, rocke_error *error) {
    int64_t *ld = &problem->value[GEMM_LDA + which], *stride = &problem->value[GEMM_STRIDE_A + which];
    struct rk_buffer buffer = gemm_buffer(problem, which);
    if (!*ld)
        *ld = buffer.columns;
    if (*ld < buffer.columns)
        return rk_fail(error, ROCKE_BAD_INPUT, "%s is %" PRId64 ", but a row of %s has %" PRId64 " elements",
                       fields[GEMM_LDA + which].name, *ld, buffer.name, buffer.columns);
    int64_t packed = buffer.rows * *ld, batch = problem->value[GEMM_BATCH];
    if (!*stride || batch == 1)
        *stride = packed;
    if (packed > MAX_ELEMENTS || (double)*stride * (double)batch > (double)MAX_ELEMENTS)
        return rk_fail(error, ROCKE_BAD_INPUT, "%s would span more than 2^44 elements", buffer.name);
    /* Batches of C either follow one another or interleave within its rows, as attention heads do. */
    bool apart = *stride >= packed - *ld + buffer.columns;
    bool interleaved = *stride >= buffer.columns && (batch - 1) * *stride + buffer.columns <= *ld;
    if (which == GEMM_C && !apart && !interleaved)
        return rk_fail(error, ROCKE_BAD_INPUT, "stride_c is %" PRId64 ", so the batches of c would overlap", *stride);
    return true;
}

static bool check_preshuffled(const struct rk_buffer *b, rocke_error *error) {
    if (IS_MX(b->dtype) || rk_dtype_bits(b->dtype) > 16)
        return rk_fail(error, ROCKE_BAD_INPUT, "preshuffled weights are bf16, fp16, int8 or an FP8 type, and not %s",
                       rk_dtype_names[b->dtype]);
    const int chunk = 128 / rk_dtype_bits(b->dtype);
    if (b->rows % PRESHUFFLED_ROWS || b->columns % chunk)
        return rk_fail(error, ROCKE_BAD_INPUT,
                       "preshuffled weights of %s need an n that is a multiple of %d, and a k that is one of %d",
                       rk_dtype_names[b->dtype], PRESHUFFLED_ROWS, chunk);
    return (b->row_stride == b->columns && gemm_is_chunked(b)) ||
           rk_fail(error, ROCKE_BAD_INPUT,
                   "preshuffled weights need an ldb of k, an align of 16, and a stride_b that is a multiple of %d",
                   chunk);
}

static bool complete(struct rk_problem *problem, rocke_error *error) {
    if (!problem->value[GEMM_BATCH])
        problem->value[GEMM_BATCH] = 1;
    if (!gemm_complete_types(problem, error))
        return false;
    for (enum gemm_buffer which = GEMM_A; which <= GEMM_C; which++)
        if (!complete_strides(problem, which, error))
            return false;
    struct rk_buffer a = gemm_buffer(problem, GEMM_A), b = gemm_buffer(problem, GEMM_B),
                     c = gemm_buffer(problem, GEMM_C);
    problem->value[GEMM_ALIGNED_AB] = gemm_is_chunked(&a) && gemm_is_chunked(&b);
    problem->value[GEMM_ALIGNED_C] = gemm_is_chunked(&c);
    return !gemm_is_preshuffled(problem, GEMM_B) || check_preshuffled(&b, error);
}

static bool runs_on(const struct rk_problem *problem, const struct rk_arch *arch, rocke_error *error) {
    rocke_dtype dtype = problem->value[GEMM_DTYPE];
    /* Every device has plain fp32 and fp64 arithmetic, and can decode narrow types; tf32 exists only as a matrix
     * instruction. */
    if (dtype != ROCKE_TF32)
        return true;
    for (int index = 0; index < arch->atom_count; index++)
        if (arch->atoms[index].a == dtype)
            return true;
    return rk_fail(error, ROCKE_UNAVAILABLE, "%s has no %s instruction", arch->name, rk_dtype_names[dtype]);
}

static void buffers(const struct rk_problem *problem, struct rk_buffer *list) {
    for (enum gemm_buffer which = GEMM_A; which < GEMM_BUFFER_COUNT; which++)
        list[which] = gemm_buffer(problem, which);
}

static void sample_scalars(const struct rk_problem *problem, double *scalars) {
    /* Not 1, which would hide a kernel that ignores them. */
    scalars[GEMM_ALPHA_VALUE] = -0.5;
    scalars[GEMM_BETA_VALUE] = problem->value[GEMM_BETA] ? 0.5 : 0;
}

static double flops(const struct rk_problem *problem) {
    const int64_t *value = problem->value;
    return 2.0 * (double)value[GEMM_M] * (double)value[GEMM_N] * (double)value[GEMM_K] * (double)value[GEMM_BATCH];
}

static const struct rk_kernel *const kernels[] = {
    &rk_gemm_hopper, &rk_gemm_scaled, &rk_gemm_tiled, &rk_gemm_cpu_dot, &rk_gemm_cpu_pairs, &rk_gemm_cpu, NULL,
};

const struct rk_family rk_gemm = {
    .name = "gemm",
    .fields = fields,
    .field_count = GEMM_FIELD_COUNT,
    .kernels = kernels,
    .general = &rk_gemm_general,
    .reference = &rk_gemm_reference,
    .buffer_count = GEMM_BUFFER_COUNT,
    .scalar_count = GEMM_SCALAR_COUNT,
    .complete = complete,
    .runs_on = runs_on,
    .buffers = buffers,
    .sample_scalars = sample_scalars,
    .flops = flops,
};
