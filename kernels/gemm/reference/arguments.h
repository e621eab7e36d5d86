/* The arguments of GEMM's reference kernel, shared by its host half and its device code.
 *
 * Compile-time inputs: none. */
#pragma once

enum { REFERENCE_THREADS = 128, REFERENCE_TILE = 64, REFERENCE_DEPTH = 32 /* of K at a time */ };

/* A or B, as `extent` lines of K elements. Strides count elements. */
struct reference_operand {
    const void *data;
    long long line_stride, k_stride, batch_stride;
    long long extent, tiles;
    int dtype;
    int preshuffled_chunk;   /* The elements in 16 bytes, if it is preshuffled; otherwise 0. */
    int line_shift, k_shift; /* From an element's line and k to the row and column of its scale. */
    const void *scales;      /* Row-major; NULL if there are none. */
    long long scale_columns, scale_batch_stride;
};

struct reference_arguments {
    struct reference_operand a, b;
    const void *c, *bias; /* NULL where the problem does not read them. */
    long long ldc, stride_c;
    long long k, batches;
    long long slices, slice_k;
    double *partials; /* [slice][batch][m][n], if there are several slices. */
    void *expected;
    double alpha, beta;
    double sum_slack, epilogue_slack; /* Absolute, and as a share of the epilogue's terms. */
    int out_dtype, activation;
};
