/* The host half of the kernels that make data and check results. */
#include "kernels/check/check.h"

#include "core/base/numbers.h"

#include <float.h>

const struct rk_kernel rk_check_kernel = {
    .name = "check",
    .source = "kernels/check/check.hip",
    .abi = 1,
    .functions = {"check_fill", "check_compare", "check_explain", "check_survey", "check_fake", "check_copy",
                  "check_same"},
};

/* A type that is not listed is compared exactly. */
static const struct {
    double rounding, least_rounding, largest;
} formats[RK_DTYPE_COUNT] = {
    [ROCKE_BF16] = {0x1p-8, FLT_MIN, 0},  [ROCKE_FP16] = {0x1p-11, 0x1p-25, 65504},
    [ROCKE_FP32] = {0x1p-24, FLT_MIN, 0}, [ROCKE_TF32] = {0x1p-11, FLT_MIN, 0},
    [ROCKE_FP64] = {0x1p-53, DBL_MIN, 0},
};

struct check_matrix check_matrix(const struct rk_buffer *buffer, void *data) {
    struct check_matrix matrix = {.data = data,
                                  .rows = buffer->rows,
                                  .columns = buffer->columns,
                                  .row_stride = buffer->row_stride,
                                  .batch_stride = buffer->batch_stride,
                                  .dtype = buffer->dtype};
    /* Rows without padding become one long row, so that narrow ones keep a workgroup busy. */
    int64_t batches = buffer->batches;
    if (matrix.row_stride == matrix.columns && !buffer->scale_layout) {
        matrix.columns *= matrix.rows;
        matrix.rows = 1;
    }
    if (matrix.rows == 1 && matrix.batch_stride == matrix.columns && !buffer->scale_layout) {
        matrix.columns *= batches;
        batches = 1;
    }
    matrix.row_segments = rk_ceil_div(matrix.columns, CHECK_SEGMENT);
    matrix.segments = batches * matrix.rows * matrix.row_segments;
    return matrix;
}

struct check_compare_arguments check_comparison(const struct rk_buffer *buffer, void *data) {
    double largest = formats[buffer->dtype].largest;
    int roundings = buffer->scaled_tolerance ? 2 : 1; /* Plain expected values were rounded too. */
    return (struct check_compare_arguments){.matrix = check_matrix(buffer, data),
                                            .plain = buffer->plain_expected,
                                            .scaled = buffer->scaled_tolerance,
                                            .absolute = buffer->absolute_tolerance,
                                            .relative = buffer->relative_tolerance,
                                            .rounding = roundings * formats[buffer->dtype].rounding,
                                            .least_rounding = roundings * formats[buffer->dtype].least_rounding,
                                            .largest = largest > 0 ? largest : DBL_MAX};
}

int64_t check_expected_bytes(const struct rk_buffer *buffer) {
    if (buffer->plain_expected)
        return rk_buffer_span(buffer);
    int64_t pair = 2 * (buffer->dtype == ROCKE_FP64 ? sizeof(double) : sizeof(float));
    return buffer->batches * buffer->rows * buffer->columns * pair;
}
