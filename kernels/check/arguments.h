/* The arguments of the kernels that make data and check results, shared by the host and the device code.
 *
 * Compile-time inputs: none. */
#pragma once

enum {
    CHECK_THREADS = 256,
    CHECK_SEGMENT = 4096, /* The elements of one row that a workgroup takes at a time. */
    CHECK_BLOCK = 1024,   /* Likewise, 16-byte chunks. */
    CHECK_SUMS = 64
};

/* Memory that a launch must leave as it was. */
enum check_region { CHECK_OPERANDS, CHECK_BEFORE_WORKSPACE, CHECK_AFTER_WORKSPACE, CHECK_REGION_COUNT };

/* Wrong outputs that the comparison must reject, lest it prove nothing. */
enum check_fake { CHECK_UNTOUCHED, CHECK_ZEROS, CHECK_4_PERCENT_OFF };

/* What one check found; all zero beforehand. A first position is kept as its complement, so that zero means none. */
struct check_findings {
    unsigned long long misses, first_miss;
    unsigned long long first_change[CHECK_REGION_COUNT]; /* A byte offset. */
    unsigned long long worst;                            /* A float's bits: the largest share of a slack in use. */
    unsigned long long sums[CHECK_SUMS];                 /* Together, a checksum of the outputs. */
    double found, value, tolerance;                      /* Of the element that check_explain was asked about. */
    unsigned long long peak;                             /* From check_survey, a double's bits: the largest size. */
    unsigned long long differs;                          /* Not all that check_fake wrote is the expected value. */
};

/* A buffer, as segments of its rows. Strides count elements. */
struct check_matrix {
    void *data;
    long long rows, columns, row_stride, batch_stride;
    long long row_segments, segments;
    int dtype;
};

struct check_fill_arguments {
    struct check_matrix matrix;
    unsigned long long seed;
    int small_integers;
    double scale, offset;
    int scale_layout; /* See rk_buffer. */
};

struct check_compare_arguments {
    struct check_matrix matrix;
    const void *expected;
    const void *original; /* Elements that pass get these bits back, which readies them for the next candidate. */
    struct check_findings *findings;
    long long first_index; /* Added to the position of a miss, to tell one output from another. */
    long long index;       /* For check_explain: the element, in packed order. */
    int fake;              /* For check_fake. */
    int plain, scaled;     /* See rk_buffer.plain_expected and scaled_tolerance. */
    int sums, small_integers;
    double absolute, relative; /* Added to each element's slack. */
    double peak;               /* For a scaled tolerance: what check_survey found. */

    /* The output's type: half a unit in the last place of 1 and of 0, and the value past which it overflows. */
    double rounding, least_rounding, largest;
};

/* Whole, aligned chunks: check_copy writes `from` to `to`, and check_same compares them. */
struct check_range_arguments {
    void *to;
    const void *from; /* NULL stands for `word`, repeated. */
    long long chunks;
    unsigned word;
    unsigned delay;                   /* For check_copy: steps of idle arithmetic before it starts. */
    unsigned long long *first_change; /* For check_same. */
};
