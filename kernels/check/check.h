/* The kernel, of no family, that makes data and checks results. */
#pragma once

#include "core/family.h"
#include "kernels/check/arguments.h"

enum check_function { CHECK_FILL, CHECK_COMPARE, CHECK_EXPLAIN, CHECK_SURVEY, CHECK_FAKE, CHECK_COPY, CHECK_SAME };

extern const struct rk_kernel rk_check_kernel;

struct check_matrix check_matrix(const struct rk_buffer *buffer, void *data);

/* All but the pointers `expected`, `original` and `findings`, and `peak`, which the caller sets. */
struct check_compare_arguments check_comparison(const struct rk_buffer *buffer, void *data);

/* What an output's expected values take. */
int64_t check_expected_bytes(const struct rk_buffer *buffer);
