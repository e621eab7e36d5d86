/* A series is the problems that differ only in their first size, such as M, and in the defaults that follow from it,
 * such as packed strides: one layer at every token count. */
#pragma once

#include "core/family.h"

static inline int64_t rk_first_size(const struct rk_problem *problem) {
    return problem->value[0];
}

/* Equal, within one process, for the problems of one series. */
uint64_t rk_series_key(const struct rk_problem *problem);

/* The problem of the same series with another first size. */
bool rk_problem_resize(const struct rk_problem *problem, int64_t size, struct rk_problem *resized, rocke_error *error);

/* The key "range_from", with which files give the least size of an interval that ends at a problem's own. */
struct rk_field rk_range_field(const struct rk_problem *problem);
