/* The structs that host halves fill for the tile library's device code. Stored code objects depend on these layouts: a
 * change raises the ABI of every kernel that takes them.
 *
 * Compile-time inputs: none. */
#pragma once

enum { SPLIT_K_THREADS = 256, REPACK_THREADS = 256, REPACK_CHUNKS = 2 /* a thread */ };

/* In epilogue/last_arrival.h each word of the partial sums has a mark beside it. */
enum { MARKED_SUM_GROWTH = 2 };

/* Divides numbers below 2^31 by `value` with one multiplication. */
struct divider {
    unsigned value, multiplier, shift;
};

/* A or B. Its rows run along K if it is "K-major"; otherwise there are K rows, along M or N. Strides count elements. */
struct strided_matrix {
    const void *data;
    long long row_stride, batch_stride;
};

/* An operand's scales: floats, or E8M0 bytes for an MX type. See core/shared/scale_layout.h. */
struct scales {
    const void *data; /* NULL if it has none. */
    long long batch_stride;
    int rows, columns, layout;
    short row_shift, k_shift; /* From an element's row and k to its scale's row and column. */
};

/* What an epilogue needs: C, and the sizes of the product that goes there. */
struct output {
    void *c;
    long long ldc, stride_c;
    const void *bias;
    void *partials; /* Sums, [batch][slice][m][partial_pitch]; NULL unless a split-K reduction follows. */
    double alpha, beta;
    int m, n, k, partial_pitch;
};

/* A work item is one K slice of one tile of one batch. Tiles are walked in raster groups, each a few tiles high and as
 * wide as C, so that those in flight together share the cache. */
struct tile_grid {
    int works, tiles_m;
    struct divider tiles, slices, group_height, last_group_height, group_tiles;
    int steps, longer; /* Each slice has `steps` K tiles, and the first `longer` slices one more. */
};

/* Each die has `works` work items, and the first `fuller` dies one more. */
struct die_order {
    struct divider dies;
    int works, fuller;
};

/* Stream-K shares out the tiles of a part-filled last wave. Each has an owner, which takes the start of K, and `cuts`
 * tails of `tail_steps` K tiles, which helpers take in turn. Unlike equal ranges of all the work, this keeps workgroups
 * at the same place in K, where they share the cache. Work items are the `whole` tiles, all tails, and the starts. */
struct stream_k {
    int whole, tails, end; /* The tiles that are not cut; the tails; all the items. */
    int helpers, cuts, tail_steps;
    struct divider tiles;      /* Those that are cut. */
    void *sums;                /* A slot for each wave of each tail... */
    unsigned long long *flags; /* ...and a flag. */
};

/* What a generic kernel is not compiled for. It has no bias if that is NULL, and no beta if that is 0. */
struct output_form {
    unsigned char dtype, activation, is_aligned;
};

struct product_arguments {
    struct strided_matrix a, b;
    struct output out;
    struct tile_grid grid;
    struct output_form form; /* Where older code objects have padding. */
    struct scales scale_a, scale_b;
};

struct split_k_arguments {
    struct product_arguments product;
    long long vectors; /* Runs of four outputs, over all batches. */
    int team_shift;    /* 2^team_shift threads share the slices of one vector. */
};

/* One operand's copy into rows of whole, aligned chunks, with zeros after each row's last element. */
struct repack {
    struct strided_matrix from;
    void *to;
    long long chunks;     /* Over all rows and batches; 0 if the operand is used in place. */
    long long from_bytes; /* From the source's first byte to its last. */
    int rows, columns, row_chunks;
    struct divider inner, outer; /* Chunks are read along the source's rows: rows and row_chunks, in that order. */
    int transposes;              /* The copy's rows are the source's columns. */
};

struct repack_arguments {
    struct repack operand[2];
    unsigned groups_a; /* The workgroups that copy A; the rest copy B. */
};
