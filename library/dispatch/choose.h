/* Choosing a shipped kernel for a problem that has no row of its own. */
#ifndef RK_CHOOSE_H
#define RK_CHOOSE_H

#include "library/dispatch/shelf.h"

struct rk_choice {
    const struct rk_entry *entry; /* Whose code object runs. */
    struct rk_config config;      /* Its configuration, with this problem's split factor. */
    size_t workspace_bytes;
    double time_us; /* Predicted; 0 if the kernel is not tiled. */
};

/* False if no shipped kernel runs the problem within the limit. Pure, and free of allocation. */
bool rk_choose(const struct rk_shelf *shelf, const struct rk_problem *problem, const struct rk_place *place,
               size_t workspace_limit, struct rk_choice *choice);

#endif
