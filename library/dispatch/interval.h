/* Dispatch for a problem that has no row of its own, but lies in a tuned interval. */
#pragma once

#include "library/dispatch/choose.h"

/* False if no interval holds the problem; or if its kernel cannot run that within the limit, and then `why_not`, which
 * must come as NULL, says why. The time is the row's, scaled as the cost model predicts. */
bool rk_choose_interval(const struct rk_selector *selector, const struct rk_problem *problem, size_t workspace_limit,
                        struct rk_choice *choice, const char **why_not);
