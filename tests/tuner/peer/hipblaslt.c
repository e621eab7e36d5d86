/* A stand-in for libhipblaslt, with the constants and layouts of hipblaslt.h. It multiplies on the host, column-major,
 * in fp32 and fp64, and refuses whatever that header does not allow. Its heuristic has three answers. */
#include <math.h>
#include <stdbool.h>
#include <stdint.h>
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
    int32_t transpose_a, transpose_b, epilogue;
    const void *bias;
};

struct result {
    struct algorithm {
        uint8_t data[16];
        size_t most_workspace;
    } algorithm;
    size_t workspace;
    int state;
    float waves;
    int reserved[4];
};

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

#pragma GCC diagnostic ignored "-Wmissing-prototypes"
#pragma GCC visibility push(default)

int hipblasLtCreate(void **handle) {
    return create(handle, "", 1);
}

int hipblasLtGetVersion(const void *handle, int *version) {
    *version = 100201;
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
    return create(operation, &(struct operation){compute_type, scale_type, OP_N, OP_N, DEFAULT, NULL},
                  sizeof **operation);
}

int hipblasLtMatmulDescSetAttribute(struct operation *operation, int attribute, const void *value, size_t bytes) {
    int32_t *const words[] = {&operation->transpose_a, &operation->transpose_b, &operation->epilogue};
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
        !operation->epilogue || (activation & (activation - 1)))
        return INVALID_VALUE;
    if (a->type > R_64F || b->type != a->type || d->type != a->type || operation->scale_type != a->type ||
        operation->compute_type != (a->type == R_64F ? COMPUTE_64F : COMPUTE_32F))
        return NOT_SUPPORTED;
    for (*count = 0; *count < wanted && *count < ANSWERS; ++*count)
        results[*count] = (struct result){{"stand-in", *workspace}, *workspace, 0, 1, {0}};
    return 0;
}

int hipblasLtMatmul(const void *handle, const struct operation *operation, const void *alpha, const void *a,
                    const struct layout *a_layout, const void *b, const struct layout *b_layout, const void *beta,
                    const void *c, const struct layout *c_layout, void *d, const struct layout *layout,
                    const struct algorithm *algorithm, const void *workspace, size_t workspace_bytes,
                    const void *stream) {
    if (!handle || stream || strcmp((const char *)algorithm->data, "stand-in") != 0 || !workspace ||
        workspace_bytes < algorithm->most_workspace)
        return INVALID_VALUE;
    int64_t depth = operation->transpose_a == OP_N ? a_layout->columns : a_layout->rows;
    for (int64_t index = 0; index < layout->batches * layout->columns * layout->rows; index++) {
        int64_t row = index % layout->rows, column = index / layout->rows % layout->columns;
        int batch = (int)(index / layout->rows / layout->columns);
        double sum = 0;
        for (int64_t k = 0; k < depth; k++)
            sum += element(a_layout, a, operation->transpose_a, batch, row, k) *
                   element(b_layout, b, operation->transpose_b, batch, k, column);
        sum = get(layout, alpha, 0) * sum + get(layout, beta, 0) * element(c_layout, c, OP_N, batch, row, column);
        sum = activate(operation->epilogue, sum + (operation->epilogue & BIAS ? get(layout, operation->bias, row) : 0));
        int64_t at = batch * layout->stride + column * layout->ld + row;
        if (layout->type == R_64F)
            ((double *)d)[at] = sum;
        else
            ((float *)d)[at] = (float)sum;
    }
    return 0;
}

#pragma GCC visibility pop
