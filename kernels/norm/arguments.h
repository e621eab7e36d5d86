/* The arguments of the norm kernels, shared by the host halves and the device code. A change raises NORM_ABI.
 *
 * Compile-time inputs: none. */
#pragma once

enum { NORM_ABI = 1, NORM_THREADS = 256 /* Of the general and the reference kernel. */ };

/* In the order of the "kind" field's choices. */
enum norm_kind { NORM_RMS, NORM_LAYER };

/* y may be x, and sum may be addend. */
struct norm_arguments {
    const void *x, *addend, *weight, *bias;
    void *y, *sum;
    int rows, cols;
    float epsilon, per_column; /* 1 / cols. */
    int dtype, kind, residual; /* For the kernels that are not compiled for them. */
    int task_rows;             /* That a workgroup of passes.hip takes at a time. */
    int prefetching_groups;    /* Of held.hip: those that can start before the previous kernel ends. */
};

/* The outputs of `norm` are where their expected values go. */
struct norm_reference_arguments {
    struct norm_arguments norm;
    double slack; /* Relative to the terms of an output. */
};
