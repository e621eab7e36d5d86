/* A stand-in for libhipblaslt, with the constants and layouts of hipblaslt.h. It multiplies on the host, column-major,
 * in fp32 and fp64, and refuses whatever that header does not allow. hipblaslt.h beside it lists its solutions. */
#include "tests/tuner/peer/hipblaslt.h"

#include <dlfcn.h>
#include <math.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { INVALID_VALUE = 3, NOT_SUPPORTED = 7, ANSWERS = 3, OP_N = 111, OP_T = 112, R_32F = 0, R_64F = 1 };
enum { COMPUTE_32F = 2, COMPUTE_64F = 7, DEFAULT = 1, RELU = 2, BIAS = 4, GELU = 32, SWISH = 65536 };

struct layout {
    int type;
    int32_t batches;
    int64_t rows, columns, ld, stride;
};

struct operation {
    int compute_type, scale_type;
    int32_t transpose_a, transpose_b, epilogue, bias_type;
    const void *bias;
};

struct result {
    struct algorithm {
        int32_t index, unused[3];
        size_t most_workspace;
    } algorithm;
    size_t workspace;
    int state;
    float waves;
    int reserved[4];
};

struct vector {
    void *begin, *end, *end_of_storage;
};

struct string {
    char *data;
    size_t length, unused[2];
};

struct tuning {
    int split_k, wgm;
};

/* A hipblaslt_ext::Gemm. */
struct gemm {
    void (*const *virtual_table)(struct gemm *gemm);
    const void *handle, *alpha, *beta, *a, *b, *c;
    void *d, *workspace;
    const struct operation *operation;
    const struct layout *layouts[4];
    struct algorithm algorithm;
    struct tuning tuning;
};

__attribute__((visibility("default"))) struct stand_in hipblaslt_stand_in;

static int create(void *address, const void *initial, size_t bytes) {
    void *object = memcpy(malloc(bytes), initial, bytes);
    memcpy(address, &object, sizeof object);
    return 0;
}

static int destroy(void *object) {
    free(object);
    return 0;
}

static int set(void *member, size_t member_bytes, const void *value, size_t bytes) {
    if (bytes != member_bytes)
        return INVALID_VALUE;
    memcpy(member, value, bytes);
    return 0;
}

static double get(const struct layout *layout, const void *base, int64_t index) {
    return layout->type == R_64F ? ((const double *)base)[index] : ((const float *)base)[index];
}

static double element(const struct layout *layout, const void *base, int op, int batch, int64_t row, int64_t column) {
    return get(layout, base,
               batch * layout->stride + (op == OP_T ? row * layout->ld + column : column * layout->ld + row));
}

static double activate(int epilogue, double x) {
    if (epilogue & GELU)
        return x / 2 * (1 + tanh(sqrt(2 / M_PI) * (x + 0.044715 * x * x * x)));
    return epilogue & SWISH ? x / (1 + exp(-x)) : epilogue & RELU ? fmax(x, 0) : x;
}

static bool fits(const struct layout *layout, int op, int64_t rows, int64_t columns, int batches) {
    return (op == OP_N || op == OP_T) && layout->rows == (op == OP_N ? rows : columns) &&
           layout->columns == (op == OP_N ? columns : rows) && layout->ld >= layout->rows && layout->batches == batches;
}

static size_t workspace_of(int index, int split_k) {
    return (index == NEEDS_WORKSPACE ? STAND_IN_WORKSPACE : 0) + (size_t)split_k * STAND_IN_WORKSPACE;
}

static struct result result_of(int index, size_t most_workspace) {
    return (struct result){{index, {0}, most_workspace}, workspace_of(index, 0), 0, 1, {0}};
}

/* As C++ would allocate, since a sanitizer brings the two operators and checks that they match. */
static void *operator_new(size_t bytes) {
    void *(*allocate)(size_t) = (void *(*)(size_t))dlsym(RTLD_DEFAULT, "_Znwm");
    return allocate ? allocate(bytes) : malloc(bytes);
}

static void fill(struct vector *results, int first, int count) {
    struct result *items = results->begin = operator_new((size_t)count * sizeof *items);
    for (int at = 0; at < count; at++)
        items[at] = result_of(first + at, SIZE_MAX);
    results->end = results->end_of_storage = items + count;
}

static int supports(const struct layout *d, const struct algorithm *algorithm, int split_k, size_t *workspace) {
    *workspace = workspace_of(algorithm->index, split_k);
    bool declines = d->type > R_64F || (algorithm->index == FEW_ROWS_ONLY && d->columns > STAND_IN_FEW_ROWS);
    return declines || *workspace > algorithm->most_workspace ? INVALID_VALUE : 0;
}

/* The faults of some solutions. */
static double spoil(int index, double sum) {
    if (index == NOT_REPEATABLE && sum != round(4 * sum) / 4)
        return nextafterf((float)sum, hipblaslt_stand_in.launches % 2 ? INFINITY : -INFINITY);
    return index == INEXACT ? sum * (1 + 0x1p-9) : sum;
}

static void destroy_gemm(struct gemm *gemm) {
    (void)gemm;
    hipblaslt_stand_in.objects--;
}

#pragma GCC diagnostic ignored "-Wmissing-prototypes"
#pragma GCC visibility push(default)

int hipblasLtCreate(void **handle) {
    if (hipblaslt_stand_in.captures)
        exit(EXIT_FAILURE); /* As the real one does, when it cannot clear its counters. */
    hipblaslt_stand_in.handles++;
    return create(handle, "", 1);
}

int hipblasLtGetVersion(const void *handle, int *version) {
    *version = 100201;
    return handle ? 0 : INVALID_VALUE;
}

int hipblasLtGetGitRevision(const void *handle, char *revision) {
    memcpy(revision, "abc123", sizeof "abc123");
    return handle ? 0 : INVALID_VALUE;
}

int hipblasLtMatrixLayoutCreate(struct layout **layout, int type, uint64_t rows, uint64_t columns, int64_t ld) {
    return create(layout, &(struct layout){type, 1, (int64_t)rows, (int64_t)columns, ld, 0}, sizeof **layout);
}

int hipblasLtMatrixLayoutSetAttribute(struct layout *layout, int attribute, const void *value, size_t bytes) {
    return attribute == 0   ? set(&layout->batches, sizeof layout->batches, value, bytes)
           : attribute == 1 ? set(&layout->stride, sizeof layout->stride, value, bytes)
                            : INVALID_VALUE;
}

int hipblasLtMatmulDescCreate(struct operation **operation, int compute_type, int scale_type) {
    return create(operation, &(struct operation){compute_type, scale_type, OP_N, OP_N, DEFAULT, -1, NULL},
                  sizeof **operation);
}

int hipblasLtMatmulDescSetAttribute(struct operation *operation, int attribute, const void *value, size_t bytes) {
    int32_t *const words[] = {&operation->transpose_a, &operation->transpose_b, &operation->epilogue};
    if (attribute == 4)
        return set(&operation->bias_type, sizeof operation->bias_type, value, bytes);
    if (attribute == 3)
        return set(&operation->bias, sizeof operation->bias, value, bytes);
    return attribute >= 0 && attribute < 3 ? set(words[attribute], sizeof(int32_t), value, bytes) : INVALID_VALUE;
}

int hipblasLtMatmulPreferenceCreate(uint64_t **workspace) {
    return create(workspace, &(uint64_t){0}, sizeof **workspace);
}

int hipblasLtMatmulPreferenceSetAttribute(uint64_t *workspace, int attribute, const void *value, size_t bytes) {
    return attribute == 1 ? set(workspace, sizeof *workspace, value, bytes) : INVALID_VALUE;
}

int hipblasLtDestroy(void *object) __attribute__((alias("destroy")));
int hipblasLtMatrixLayoutDestroy(void *object) __attribute__((alias("destroy")));
int hipblasLtMatmulDescDestroy(void *object) __attribute__((alias("destroy")));
int hipblasLtMatmulPreferenceDestroy(void *object) __attribute__((alias("destroy")));

int hipblasLtMatmulAlgoGetHeuristic(const void *handle, const struct operation *operation, const struct layout *a,
                                    const struct layout *b, const struct layout *c, const struct layout *d,
                                    const uint64_t *workspace, int wanted, struct result *results, int *count) {
    int64_t depth = operation->transpose_a == OP_N ? a->columns : a->rows;
    int activation = operation->epilogue & ~BIAS;
    if (!handle || !fits(a, operation->transpose_a, d->rows, depth, d->batches) ||
        !fits(b, operation->transpose_b, depth, d->columns, d->batches) ||
        !fits(c, OP_N, d->rows, d->columns, d->batches) || operation->epilogue == (DEFAULT | BIAS) ||
        (operation->epilogue & BIAS && operation->bias_type != d->type) || !operation->epilogue ||
        (activation & (activation - 1)))
        return INVALID_VALUE;
    if (a->type > R_64F || b->type != a->type || d->type != a->type || operation->scale_type != a->type ||
        operation->compute_type != (a->type == R_64F ? COMPUTE_64F : COMPUTE_32F))
        return NOT_SUPPORTED;
    for (*count = 0; *count < wanted && *count < ANSWERS; ++*count)
        results[*count] = result_of(ATOMIC + *count, *workspace);
    return 0;
}

int hipblasLtMatmul(const void *handle, const struct operation *operation, const void *alpha, const void *a,
                    const struct layout *a_layout, const void *b, const struct layout *b_layout, const void *beta,
                    const void *c, const struct layout *c_layout, void *d, const struct layout *layout,
                    const struct algorithm *algorithm, const void *workspace, size_t workspace_bytes,
                    const void *stream) {
    (void)stream;
    size_t needed;
    if (!handle || supports(layout, algorithm, 0, &needed) || workspace_bytes < needed || (needed && !workspace))
        return INVALID_VALUE;
    hipblaslt_stand_in.launches++;
    hipblaslt_stand_in.last_handle = handle;
    hipblaslt_stand_in.last_index = algorithm->index;
    hipblaslt_stand_in.last_split_k = 0;
    int64_t depth = operation->transpose_a == OP_N ? a_layout->columns : a_layout->rows;
    for (int64_t index = 0; index < layout->batches * layout->columns * layout->rows; index++) {
        int64_t row = index % layout->rows, column = index / layout->rows % layout->columns;
        int batch = (int)(index / layout->rows / layout->columns);
        double sum = 0;
        for (int64_t k = 0; k < depth; k++)
            sum += element(a_layout, a, operation->transpose_a, batch, row, k) *
                   element(b_layout, b, operation->transpose_b, batch, k, column);
        sum = get(layout, alpha, 0) * spoil(algorithm->index, sum);
        if (get(layout, beta, 0) != 0)
            sum += get(layout, beta, 0) * element(c_layout, c, OP_N, batch, row, column);
        sum = activate(operation->epilogue, sum + (operation->epilogue & BIAS ? get(layout, operation->bias, row) : 0));
        int64_t at = batch * layout->stride + column * layout->ld + row;
        if (layout->type == R_64F)
            ((double *)d)[at] = sum;
        else
            ((float *)d)[at] = (float)sum;
    }
    return 0;
}

/* The C++ interface, under the names that hipBLASLt 1.2 exports. */
#pragma GCC diagnostic ignored "-Wunused-parameter"
// NOLINTBEGIN(misc-unused-parameters)
#define EXPORT(name, result, function, ...)     \
    result function(__VA_ARGS__) __asm__(name); \
    result function(__VA_ARGS__)

EXPORT("_ZdlPv", void, operator_delete, void *memory) {
    free(memory);
}

EXPORT("_ZN13hipblaslt_ext11getAllAlgosEPvNS_8GemmTypeE18hipblasOperation_tS2_11hipDataTypeS3_S3_S3_"
       "20hipblasComputeType_tRSt6vectorI33_hipblasLtMatmulHeuristicResult_tSaIS6_EE",
       int, get_all, void *handle, int kind, int op_a, int op_b, int a, int b, int c, int d, int compute,
       struct vector *results) {
    fill(results, ATOMIC, SOLUTIONS_END - ATOMIC);
    return 0;
}

EXPORT("_ZN13hipblaslt_ext16getIndexFromAlgoER22_hipblasLtMatmulAlgo_t", int, get_index,
       const struct algorithm *algorithm) {
    return algorithm->index;
}

EXPORT("_ZN13hipblaslt_ext17getAlgosFromIndexEPvRSt6vectorIiSaIiEERS1_I33_hipblasLtMatmulHeuristicResult_tSaIS5_EE",
       int, get_by_index, void *handle, const struct vector *indices, struct vector *results) {
    int index = *(const int *)indices->begin;
    if (index < ATOMIC || index >= SOLUTIONS_END)
        return INVALID_VALUE;
    fill(results, index, 1);
    return 0;
}

EXPORT("_ZN13hipblaslt_ext21matmulIsAlgoSupportedEPvP27hipblasLtMatmulDescOpaque_tPKvP29hipblasLtMatrixLayoutOpaque_"
       "tS6_S4_S6_S6_R22_hipblasLtMatmulAlgo_tRm",
       int, is_supported, void *handle, void *operation, const void *alpha, void *a, void *b, const void *beta, void *c,
       const struct layout *d, const struct algorithm *algorithm, size_t *workspace) {
    return supports(d, algorithm, 0, workspace);
}

EXPORT("_ZN13hipblaslt_ext23getSolutionNameFromAlgoB5cxx11EPvR22_hipblasLtMatmulAlgo_t", struct string, get_name,
       void *handle, const struct algorithm *algorithm) {
    enum { CAPACITY = 200 };
    struct string name = {.data = operator_new(CAPACITY)};
    name.length = (size_t)snprintf(name.data, CAPACITY, "Cijk_MT%dx16x32_GSU2_GSUA%s_%0100d", algorithm->index,
                                   algorithm->index == ATOMIC ? "SB" : "MB", 0);
    return name;
}

EXPORT("_ZN13hipblaslt_ext10GemmTuningC1Ev", void, create_tuning, struct tuning *tuning) {
    hipblaslt_stand_in.objects++;
}

EXPORT("_ZN13hipblaslt_ext10GemmTuningD1Ev", void, destroy_tuning, struct tuning *tuning) {
    hipblaslt_stand_in.objects--;
}

EXPORT("_ZN13hipblaslt_ext10GemmTuning9setSplitKEt", void, set_split_k, struct tuning *tuning, uint16_t split_k) {
    tuning->split_k = split_k;
}

EXPORT("_ZN13hipblaslt_ext10GemmTuning6setWgmEs", void, set_wgm, struct tuning *tuning, int16_t wgm) {
    tuning->wgm = wgm;
}

EXPORT("_ZN13hipblaslt_ext4GemmC1EPv18hipblasOperation_tS2_11hipDataTypeS3_S3_S3_20hipblasComputeType_t", void,
       create_gemm, struct gemm *gemm, void *handle, int op_a, int op_b, int a, int b, int c, int d, int compute) {
    static void (*const virtual_table[])(struct gemm *) = {destroy_gemm};
    *gemm = (struct gemm){virtual_table, .handle = handle};
    hipblaslt_stand_in.objects++;
}

EXPORT("_ZN13hipblaslt_ext4Gemm10setProblemEP27hipblasLtMatmulDescOpaque_tPKvS4_P29hipblasLtMatrixLayoutOpaque_tS4_S6_"
       "S4_S4_S6_PvS6_",
       int, set_problem, struct gemm *gemm, const struct operation *operation, const void *alpha, const void *a,
       const struct layout *a_layout, const void *b, const struct layout *b_layout, const void *beta, const void *c,
       const struct layout *c_layout, void *d, const struct layout *layout) {
    *gemm = (struct gemm){gemm->virtual_table,
                          gemm->handle,
                          alpha,
                          beta,
                          a,
                          b,
                          c,
                          d,
                          .operation = operation,
                          .layouts = {a_layout, b_layout, c_layout, layout}};
    return a && b && d ? 0 : INVALID_VALUE;
}

EXPORT("_ZN13hipblaslt_ext12GemmInstance15isAlgoSupportedER22_hipblasLtMatmulAlgo_tRNS_10GemmTuningERm", int,
       gemm_supports, struct gemm *gemm, const struct algorithm *algorithm, const struct tuning *tuning,
       size_t *workspace) {
    return supports(gemm->layouts[3], algorithm, tuning->split_k, workspace);
}

EXPORT("_ZN13hipblaslt_ext12GemmInstance10initializeERK22_hipblasLtMatmulAlgo_tRNS_10GemmTuningEPvbP12ihipStream_t",
       int, initialize, struct gemm *gemm, const struct algorithm *algorithm, const struct tuning *tuning,
       void *workspace, bool uses_user_arguments, void *stream) {
    gemm->algorithm = *algorithm;
    gemm->tuning = *tuning;
    gemm->workspace = workspace;
    return uses_user_arguments ? NOT_SUPPORTED : 0;
}

EXPORT("_ZN13hipblaslt_ext12GemmInstance3runEP12ihipStream_tP11ihipEvent_tS4_", int, run, struct gemm *gemm,
       void *stream, void *start, void *stop) {
    size_t bytes = workspace_of(gemm->algorithm.index, gemm->tuning.split_k);
    const struct layout *const *layouts = gemm->layouts;
    if (bytes)
        memset(gemm->workspace, 0, bytes);
    int status = hipblasLtMatmul(gemm->handle, gemm->operation, gemm->alpha, gemm->a, layouts[0], gemm->b, layouts[1],
                                 gemm->beta, gemm->c, layouts[2], gemm->d, layouts[3], &gemm->algorithm,
                                 gemm->workspace, bytes, stream);
    hipblaslt_stand_in.last_split_k = gemm->tuning.split_k;
    return status;
}

// NOLINTEND(misc-unused-parameters)
#pragma GCC visibility pop
