/* The norm family: RMSNorm or LayerNorm of each row of x, or of x + residual. */
#pragma once

#include "core/family.h"
#include "kernels/norm/arguments.h"

enum norm_field {
    NORM_ROWS,
    NORM_COLS,
    NORM_KIND,
    NORM_DTYPE,
    NORM_RESIDUAL, /* 1 to add a residual first, and to store that sum too. */
    NORM_IN_PLACE, /* 1 if y replaces x, and the sum the residual. */
    NORM_ALIGNED,  /* Derived: rows are whole 16-byte chunks. */
    NORM_FIELD_COUNT
};

enum norm_buffer { NORM_X, NORM_ADDEND, NORM_WEIGHT, NORM_BIAS, NORM_Y, NORM_SUM, NORM_BUFFER_COUNT };
enum norm_scalar { NORM_EPSILON, NORM_SCALAR_COUNT };

extern const struct rk_family rk_norm;
extern const struct rk_kernel rk_norm_held, rk_norm_cpu, rk_norm_general, rk_norm_reference;

/* The buffer that holds NORM_Y or NORM_SUM: that one, or the input that it replaces. */
enum norm_buffer norm_output(const struct rk_problem *problem, enum norm_buffer output);

struct norm_arguments norm_arguments(const struct rk_problem *problem, const struct rk_operands *operands);

/* The work for the cost model, of a workgroup that takes `rows` at a time and `columns` of each in a step. */
struct rk_tiling norm_tiling(const struct rk_problem *problem, int rows, int columns);
