/* Low-precision GEMMs whose answers are known: random codes, and scales that vary along rows and K. */
#pragma once

#include "kernels/gemm/types.h"

struct test_narrow {
    struct rk_problem problem;   /* Its output is fp32, without beta, bias or activation. */
    struct rk_operands operands; /* With the scales in every layout, padded with NaNs. */
    double *values[2];           /* Of A and B with their scales, as [batch][row][k]. */
};

/* Memory comes from `allocate`, zeroed, and is the caller's to release; test_narrow_check releases the rest. With
 * `every_code`, B runs through all codes and MX scales, NaNs too, and A is the identity. */
struct test_narrow test_narrow_make(const struct rk_problem *problem, bool every_code, void *(*allocate)(size_t bytes));
bool test_narrow_check(struct test_narrow *gemm, rocke_error *error);

/* Where a scale lies, by the layouts' published formulas. */
int64_t test_scale_offset(int layout, int64_t rows, int64_t columns, int64_t row, int64_t column);
