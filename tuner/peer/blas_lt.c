/* cuBLASLt and hipBLASLt as a GPU's peer. Their calls mirror each other, and a table holds what differs.
 *
 * Both are column-major, so they are asked for C^T = B^T A^T: their first operand is our B. */
#include "core/base/array.h"
#include "core/base/numbers.h"
#include "core/device/loader.h"
#include "core/shared/scale_layout.h"
#include "kernels/gemm/types.h"
#include "tuner/measure/outcome.h"
#include "tuner/peer/peer.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* The same in both. */
enum { PREFER_WORKSPACE = 1, EPILOGUE_NONE = 1, EPILOGUE_BIAS = 4, MOST_RESULT_BYTES = 96, FULL_ALIGNMENT = 256 };
enum { SET_SCALE_MODE = 31 /* Of the first operand, and then the second. */, SCALE_BY_VECTOR = 3 };
static const int data_types[] = {[ROCKE_BF16] = 14,       [ROCKE_FP16] = 2,       [ROCKE_FP32] = 0, [ROCKE_TF32] = 0,
                                 [ROCKE_FP64] = 1,        [ROCKE_INT8] = 3,       [ROCKE_FP8] = 28, [ROCKE_BF8] = 29,
                                 [ROCKE_FP8_FNUZ] = 1000, [ROCKE_BF8_FNUZ] = 1001};

struct dialect {
    const char *name, *prefix;
    const char *files[4];
    int64_t workspace_bytes;
    int compute_fp32, compute_tf32, compute_fp64;
    int no_transpose, transpose;
    int set_transpose_a, set_transpose_b, set_epilogue, set_bias;
    int set_scale; /* Of the first operand, and then the second. */
    int set_batches, set_batch_stride;
    int prefer_alignment; /* The first of four attributes; 0 where the library has none. */
    int activations[4];   /* By enum gemm_activation; 0 where it has none. */
    size_t algorithm_bytes;
};

static const struct dialect dialects[] = {
    [RK_NVIDIA] = {.name = "cuBLASLt",
                   .prefix = "cublasLt",
                   .files = {"libcublasLt.so.13", "libcublasLt.so.12", "libcublasLt.so"},
                   .workspace_bytes = 64 << 20,
                   .compute_fp32 = 68,
                   .compute_tf32 = 77,
                   .compute_fp64 = 70,
                   .no_transpose = 0,
                   .transpose = 1,
                   .set_transpose_a = 3,
                   .set_transpose_b = 4,
                   .set_epilogue = 7,
                   .set_bias = 8,
                   .set_scale = 17,
                   .set_batches = 5,
                   .set_batch_stride = 6,
                   .prefer_alignment = 5,
                   .activations = {[GEMM_RELU] = 2, [GEMM_GELU] = 32},
                   .algorithm_bytes = 64},
    [RK_AMD] = {.name = "hipBLASLt",
                .prefix = "hipblasLt",
                .files = {"libhipblaslt.so.1", "libhipblaslt.so.0", "libhipblaslt.so"},
                .workspace_bytes = 128 << 20,
                .compute_fp32 = 2,
                .compute_tf32 = 6,
                .compute_fp64 = 7,
                .no_transpose = 111,
                .transpose = 112,
                .set_transpose_a = 0,
                .set_transpose_b = 1,
                .set_epilogue = 2,
                .set_bias = 3,
                .set_scale = 5,
                .set_batches = 0,
                .set_batch_stride = 1,
                .activations = {[GEMM_RELU] = 2, [GEMM_GELU] = 32, [GEMM_SILU] = 65536},
                .algorithm_bytes = 24},
};

/* What follows the algorithm in a heuristic's result. */
struct result_tail {
    size_t workspace_bytes;
    int state;
    float waves;
    int reserved[4];
};

typedef int set_attribute(void *object, int attribute, const void *value, size_t bytes);

struct functions {
    int (*create)(void **handle), (*destroy)(void *handle);
    union {
        size_t (*cuda)(void);
        int (*hip)(void *handle, int *version);
    } version;
    int (*layout_create)(void **layout, int type, uint64_t rows, uint64_t columns, int64_t ld);
    int (*operation_create)(void **operation, int compute_type, int scale_type);
    int (*preference_create)(void **preference);
    set_attribute *layout_set, *operation_set, *preference_set;
    int (*layout_destroy)(void *), (*operation_destroy)(void *), (*preference_destroy)(void *);
    int (*heuristic)(void *handle, void *operation, void *a, void *b, void *c, void *d, void *preference, int wanted,
                     void *results, int *count);
    int (*multiply)(void *handle, void *operation, const void *alpha, const void *a, void *a_layout, const void *b,
                    void *b_layout, const void *beta, const void *c, void *c_layout, void *d, void *d_layout,
                    const void *algorithm, void *workspace, size_t workspace_bytes, void *stream);
};

/* Each name follows the dialect's prefix. */
static const struct rk_symbol symbols[] = {
    {"Create", offsetof(struct functions, create), false},
    {"Destroy", offsetof(struct functions, destroy), false},
    {"GetVersion", offsetof(struct functions, version), false},
    {"MatrixLayoutCreate", offsetof(struct functions, layout_create), false},
    {"MatrixLayoutSetAttribute", offsetof(struct functions, layout_set), false},
    {"MatrixLayoutDestroy", offsetof(struct functions, layout_destroy), false},
    {"MatmulDescCreate", offsetof(struct functions, operation_create), false},
    {"MatmulDescSetAttribute", offsetof(struct functions, operation_set), false},
    {"MatmulDescDestroy", offsetof(struct functions, operation_destroy), false},
    {"MatmulPreferenceCreate", offsetof(struct functions, preference_create), false},
    {"MatmulPreferenceSetAttribute", offsetof(struct functions, preference_set), false},
    {"MatmulPreferenceDestroy", offsetof(struct functions, preference_destroy), false},
    {"MatmulAlgoGetHeuristic", offsetof(struct functions, heuristic), false},
    {"Matmul", offsetof(struct functions, multiply), false},
};

/* One answer of the heuristic. */
struct choices {
    bool asked;
    int count;
    alignas(8) unsigned char results[RK_MAX_PEER_CHOICES * MOST_RESULT_BYTES];
};

struct blas_lt {
    struct rk_peer peer;
    const struct dialect *dialect;
    struct functions call;
    void *handle;

    /* Of the problem. The first choice is what a caller that asks for one gets, as frameworks do. */
    struct rk_problem problem;
    void *operation, *preference, *layouts[GEMM_C + 1];
    struct choices first, all;
};

static bool check(const struct blas_lt *lt, int status, const char *function, rocke_error *error) {
    return status == 0 ||
           rk_fail(error, ROCKE_UNAVAILABLE, "%s%s failed with status %d", lt->dialect->prefix, function, status);
}

static void forget_problem(struct blas_lt *lt) {
    for (enum gemm_buffer which = GEMM_A; which <= GEMM_C; which++) {
        if (lt->layouts[which])
            lt->call.layout_destroy(lt->layouts[which]);
        lt->layouts[which] = NULL;
    }
    if (lt->operation)
        lt->call.operation_destroy(lt->operation);
    if (lt->preference)
        lt->call.preference_destroy(lt->preference);
    lt->operation = lt->preference = NULL;
    lt->first.asked = lt->all.asked = false;
    lt->problem.family = NULL;
}

static bool describe_layout(struct blas_lt *lt, const struct rk_problem *problem, enum gemm_buffer which,
                            rocke_error *error) {
    struct rk_buffer buffer = gemm_buffer(problem, which);
    int32_t batches = (int32_t)problem->value[GEMM_BATCH];
    void **layout = &lt->layouts[which];
    int status = lt->call.layout_create(layout, data_types[buffer.dtype], (uint64_t)buffer.columns,
                                        (uint64_t)buffer.rows, buffer.row_stride);
    if (!check(lt, status, "MatrixLayoutCreate", error))
        return false;
    if (batches > 1 && !(status = lt->call.layout_set(*layout, lt->dialect->set_batches, &batches, sizeof batches)))
        status = lt->call.layout_set(*layout, lt->dialect->set_batch_stride, &buffer.batch_stride, sizeof(int64_t));
    return check(lt, status, "MatrixLayoutSetAttribute", error);
}

static bool set_option(struct blas_lt *lt, int attribute, int32_t value, rocke_error *error) {
    return check(lt, lt->call.operation_set(lt->operation, attribute, &value, sizeof value), "MatmulDescSetAttribute",
                 error);
}

static bool set_pointer(struct blas_lt *lt, int attribute, const void *pointer, rocke_error *error) {
    return check(lt, lt->call.operation_set(lt->operation, attribute, &pointer, sizeof pointer),
                 "MatmulDescSetAttribute", error);
}

/* FP8's fast accumulation stays off, as it is by default, so that the library's sums are as accurate as ours. */
static bool describe_scales(struct blas_lt *lt, const struct rk_problem *problem, rocke_error *error) {
    for (enum gemm_buffer side = GEMM_A; side <= GEMM_B; side++) {
        enum gemm_scale kind = problem->value[GEMM_SCALE_A + side];
        int theirs = side == GEMM_A;
        if (kind && (kind == GEMM_BY_BLOCK || problem->value[GEMM_DTYPE] == ROCKE_INT8 ||
                     (kind == GEMM_BY_ROW && problem->value[GEMM_BATCH] > 1)))
            return rk_fail(error, ROCKE_UNAVAILABLE, "%s is not timed with these scales", lt->dialect->name);
        if (kind == GEMM_BY_ROW && !set_option(lt, SET_SCALE_MODE + theirs, SCALE_BY_VECTOR, error))
            return false;
        /* The heuristic needs the pointer to be set, but does not read through it. */
        if (kind && !set_pointer(lt, lt->dialect->set_scale + theirs, (const void *)FULL_ALIGNMENT, error))
            return false;
    }
    return true;
}

static int alignment_of(const struct rk_problem *problem, enum gemm_buffer which) {
    struct rk_buffer buffer = gemm_buffer(problem, which);
    return buffer.alignment < 16 ? (int)rk_max(buffer.alignment, rk_dtype_bytes(buffer.dtype, 1)) : FULL_ALIGNMENT;
}

static bool describe_operation(struct blas_lt *lt, const struct rk_problem *problem, rocke_error *error) {
    const struct dialect *dialect = lt->dialect;
    const int64_t *value = problem->value;
    int epilogue = dialect->activations[value[GEMM_ACTIVATION]];
    if (value[GEMM_ACTIVATION] && !epilogue)
        return rk_fail(error, ROCKE_UNAVAILABLE, "%s lacks this activation", dialect->name);
    epilogue |= value[GEMM_BIAS] ? EPILOGUE_BIAS : 0;
    bool wide = value[GEMM_DTYPE] == ROCKE_FP64;
    int compute = wide                              ? dialect->compute_fp64
                  : value[GEMM_DTYPE] == ROCKE_TF32 ? dialect->compute_tf32
                                                    : dialect->compute_fp32;
    int first = gemm_is_k_major(problem, GEMM_B) ? dialect->transpose : dialect->no_transpose;
    int second = gemm_is_k_major(problem, GEMM_A) ? dialect->no_transpose : dialect->transpose;
    /* The heuristic looks at how the bias is aligned, and does not read it. */
    const void *bias = (const void *)(uintptr_t)(FULL_ALIGNMENT + alignment_of(problem, GEMM_BIAS_VECTOR));
    int status = lt->call.operation_create(&lt->operation, compute, data_types[wide ? ROCKE_FP64 : ROCKE_FP32]);
    return check(lt, status, "MatmulDescCreate", error) && set_option(lt, dialect->set_transpose_a, first, error) &&
           set_option(lt, dialect->set_transpose_b, second, error) &&
           set_option(lt, dialect->set_epilogue, epilogue ? epilogue : EPILOGUE_NONE, error) &&
           (!value[GEMM_BIAS] || set_pointer(lt, dialect->set_bias, bias, error)) &&
           describe_scales(lt, problem, error);
}

static bool describe_preference(struct blas_lt *lt, const struct rk_problem *problem, rocke_error *error) {
    static const enum gemm_buffer theirs[] = {GEMM_B, GEMM_A, GEMM_C, GEMM_C};
    if (!check(lt, lt->call.preference_create(&lt->preference), "MatmulPreferenceCreate", error))
        return false;
    int status = lt->call.preference_set(lt->preference, PREFER_WORKSPACE, &lt->peer.workspace_bytes, sizeof(int64_t));
    for (int index = 0; lt->dialect->prefer_alignment && !status && index < RK_COUNT(theirs); index++) {
        int32_t bytes = alignment_of(problem, theirs[index]);
        status = lt->call.preference_set(lt->preference, lt->dialect->prefer_alignment + index, &bytes, sizeof bytes);
    }
    return check(lt, status, "MatmulPreferenceSetAttribute", error);
}

static bool describe(struct blas_lt *lt, const struct rk_problem *problem, rocke_error *error) {
    forget_problem(lt);
    if (problem->family != &rk_gemm)
        return rk_fail(error, ROCKE_UNAVAILABLE, "%s has no %s", lt->dialect->name, problem->family->name);
    if (problem->value[GEMM_DTYPE_B] >= RK_COUNT(data_types))
        return rk_fail(error, ROCKE_UNAVAILABLE, "%s is not timed on this dtype", lt->dialect->name);
    for (enum gemm_buffer which = GEMM_A; which <= GEMM_C; which++)
        if (!describe_layout(lt, problem, which, error))
            return false;
    if (!describe_operation(lt, problem, error) || !describe_preference(lt, problem, error))
        return false;
    lt->problem = *problem;
    return true;
}

static const unsigned char *result_of(const struct blas_lt *lt, int choice) {
    const struct choices *choices = choice ? &lt->all : &lt->first;
    return choices->results + (size_t)choice * (lt->dialect->algorithm_bytes + sizeof(struct result_tail));
}

static bool ask(struct blas_lt *lt, int wanted, struct choices *choices, rocke_error *error) {
    int status =
        lt->call.heuristic(lt->handle, lt->operation, lt->layouts[GEMM_B], lt->layouts[GEMM_A], lt->layouts[GEMM_C],
                           lt->layouts[GEMM_C], lt->preference, wanted, choices->results, &choices->count);
    return choices->asked = check(lt, status, "MatmulAlgoGetHeuristic", error);
}

static bool time_heuristic(struct rk_peer *peer, const struct rk_problem *problem, int calls, double *seconds,
                           rocke_error *error) {
    struct blas_lt *lt = (struct blas_lt *)peer;
    bool asked = describe(lt, problem, error);
    double start = rk_seconds();
    while (asked && calls--)
        asked = ask(lt, 1, &lt->first, error);
    *seconds = rk_seconds() - start;
    return asked;
}

static bool plan(struct rk_peer *peer, const struct rk_problem *problem, int choice, rocke_error *error) {
    struct blas_lt *lt = (struct blas_lt *)peer;
    if (memcmp(&lt->problem, problem, sizeof *problem) != 0 && !describe(lt, problem, error))
        return false;
    struct choices *choices = choice ? &lt->all : &lt->first;
    if (!choices->asked) {
        *choices = (struct choices){0};
        if (!ask(lt, choice ? RK_MAX_PEER_CHOICES : 1, choices, error))
            return false;
    }
    if (choice >= choices->count)
        return rk_fail(error, ROCKE_UNAVAILABLE, "%s has %d kernels for this problem", lt->dialect->name,
                       choices->count);
    const struct result_tail *tail = (const void *)(result_of(lt, choice) + lt->dialect->algorithm_bytes);
    return check(lt, tail->state, "MatmulAlgoGetHeuristic", error);
}

static bool launch(struct rk_peer *peer, int choice, const struct rk_operands *operands, void *stream,
                   rocke_error *error) {
    struct blas_lt *lt = (struct blas_lt *)peer;
    const double *wide = operands->scalar;
    const float narrow[] = {(float)wide[GEMM_ALPHA_VALUE], (float)wide[GEMM_BETA_VALUE]};
    bool is_wide = lt->problem.value[GEMM_DTYPE] == ROCKE_FP64;
    const void *alpha = is_wide ? (const void *)&wide[GEMM_ALPHA_VALUE] : &narrow[0];
    const void *beta = is_wide ? (const void *)&wide[GEMM_BETA_VALUE] : &narrow[1];
    void *const *buffer = operands->buffer, *const *layouts = lt->layouts;
    if (lt->problem.value[GEMM_BIAS] && !set_pointer(lt, lt->dialect->set_bias, buffer[GEMM_BIAS_VECTOR], error))
        return false;
    for (enum gemm_buffer side = GEMM_A; side <= GEMM_B; side++)
        if (lt->problem.value[GEMM_SCALE_A + side] && !set_pointer(lt, lt->dialect->set_scale + (side == GEMM_A),
                                                                   buffer[gemm_scale_index(side, NO_SWIZZLE)], error))
            return false;
    int status =
        lt->call.multiply(lt->handle, lt->operation, alpha, buffer[GEMM_B], layouts[GEMM_B], buffer[GEMM_A],
                          layouts[GEMM_A], beta, buffer[GEMM_C], layouts[GEMM_C], buffer[GEMM_C], layouts[GEMM_C],
                          result_of(lt, choice), operands->workspace, (size_t)peer->workspace_bytes, stream);
    return check(lt, status, "Matmul", error);
}

static void close_peer(struct rk_peer *peer) {
    struct blas_lt *lt = (struct blas_lt *)peer;
    forget_problem(lt);
    if (lt->handle)
        lt->call.destroy(lt->handle);
    free(lt);
}

void rk_peer_preload(enum rk_vendor vendor) {
    rk_library_open(vendor, dialects[vendor].files, NULL);
}

static bool bind(struct blas_lt *lt, enum rk_vendor vendor, rocke_error *error) {
    void *library = rk_library_open(vendor, lt->dialect->files, error);
    for (int index = 0; library && index < RK_COUNT(symbols); index++) {
        char name[64];
        snprintf(name, sizeof name, "%s%s", lt->dialect->prefix, symbols[index].name);
        const struct rk_symbol one[] = {{name, symbols[index].offset, false}, {0}};
        if (!rk_library_bind(library, one, &lt->call, error))
            return false;
    }
    return library != NULL;
}

struct rk_peer *rk_blas_lt_open(enum rk_vendor vendor, rocke_error *error) {
    struct blas_lt *lt = rk_allocate(sizeof *lt, error);
    if (!lt)
        return NULL;
    lt->dialect = &dialects[vendor];
    lt->peer = (struct rk_peer){"", lt->dialect->workspace_bytes, plan, launch, close_peer, time_heuristic};
    if (!bind(lt, vendor, error) || !check(lt, lt->call.create(&lt->handle), "Create", error)) {
        close_peer(&lt->peer);
        return NULL;
    }
    int version = 0, major = vendor == RK_AMD ? 100000 : 10000;
    if (vendor == RK_AMD)
        lt->call.version.hip(lt->handle, &version);
    else
        version = (int)lt->call.version.cuda();
    snprintf(lt->peer.name, sizeof lt->peer.name, "%s %d.%d.%d", lt->dialect->name, version / major,
             version % major / 100, version % 100);
    return &lt->peer;
}
