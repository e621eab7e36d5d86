/* Whether an untuned GEMM should go to the vendor's first choice, going by how that did on the nearest tuned ones. */
#pragma once

#include "library/tables/table.h"

struct rk_comparison;

/* The tuned problems on which the vendor's library was tried, sorted by N, K and M. Empty when zeroed. */
struct rk_routes {
    RK_ARRAY(struct rk_comparison) comparisons;
    double us_per_byte, us_per_flop; /* At the target's peak rates. */
};

bool rk_routes_open(struct rk_routes *routes, const struct rk_table *table, rocke_error *error);
void rk_routes_close(struct rk_routes *routes);

/* `own_us` is the predicted time of our choice: 0 if unknown, and INFINITY for the general kernel. `is_base` says that
 * it is a base kernel. Pure, and free of allocation. */
bool rk_routes_to_vendor(const struct rk_routes *routes, const struct rk_problem *problem, double own_us, bool is_base);
