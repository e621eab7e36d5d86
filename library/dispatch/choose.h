/* Choosing a shipped kernel for a problem that has no row of its own. */
#pragma once

#include "library/dispatch/selector.h"

struct rk_choice {
    const struct rk_entry *entry; /* Whose code object runs. */
    struct rk_config config;      /* Its configuration, with this problem's split factor. */
    size_t workspace_bytes;
    double time_us;       /* Predicted; 0 if the kernel does not describe its work. */
    bool drops_shortcuts; /* Its code runs the problem only as rk_problem_drop_shortcuts leaves it. */
};

/* False if no shipped kernel runs the problem within the limit. Pure, and free of allocation. */
bool rk_choose(const struct rk_selector *selector, const struct rk_problem *problem, size_t workspace_limit,
               struct rk_choice *choice);
