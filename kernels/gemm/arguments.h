/* The arguments of GEMM's kernels, shared by the host halves and the device code. Stored code objects depend on these
 * layouts: a change raises GEMM_ABI. */
#ifndef RK_GEMM_ARGUMENTS_H
#define RK_GEMM_ARGUMENTS_H

enum { GEMM_ABI = 1, GEMM_FOLD_THREADS = 256, GEMM_REPACK_THREADS = 256, GEMM_REPACK_CHUNKS = 2 /* a thread */ };

/* Divides numbers below 2^31 by `value` with one multiplication. */
struct divider {
    unsigned value, multiplier, shift;
};

/* A or B. Its rows run along K if it is "K-major"; otherwise there are K rows, along M or N. Strides count elements. */
struct gemm_operand {
    const void *data;
    long long row_stride, batch_stride;
};

/* An operand's scales: floats, or E8M0 bytes for an MX type. See kernels/scale_layout.h. */
struct gemm_scales {
    const void *data; /* NULL if it has none. */
    long long batch_stride;
    int rows, columns, layout;
    short row_shift, k_shift; /* From an element's row and k to its scale's row and column. */
};

struct gemm_arguments {
    struct gemm_operand a, b;
    void *c;
    long long ldc, stride_c;
    const void *bias;
    void *partials; /* Accumulators, [batch][slice][m][partial_pitch]; NULL unless a fold follows. */
    double alpha, beta;
    int m, n, k, partial_pitch;

    /* A work item is one K slice of one tile of one batch. Tiles are walked in bands along M, to share the cache. */
    int works, tiles_m;
    struct divider tiles, slices, band, last_band, band_tiles;
    int steps, longer; /* Each slice has `steps` K tiles, and the first `longer` slices one more. */

    struct gemm_scales scale_a, scale_b;
};

struct gemm_fold_arguments {
    struct gemm_arguments gemm;
    long long vectors; /* Runs of four outputs, over all batches. */
    int team_shift;    /* 2^team_shift threads share the slices of one vector. */
};

/* One operand's copy into rows of whole, aligned chunks, with zeros after each row's last element. */
struct gemm_repack {
    struct gemm_operand from;
    void *to;
    long long chunks;     /* Over all rows and batches; 0 if the operand is used in place. */
    long long from_bytes; /* From the source's first byte to its last. */
    int rows, columns, row_chunks;
    struct divider inner, outer; /* Chunks are read along the source's rows: rows and row_chunks, in that order. */
    int transposes;              /* The copy's rows are the source's columns. */
};

struct gemm_repack_arguments {
    struct gemm_repack operand[2];
    unsigned groups_a; /* The workgroups that copy A; the rest copy B. */
};

#endif
