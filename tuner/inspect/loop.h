/* Finds a function's main loop: the way that a wave takes through one iteration. */
#pragma once

#include "tuner/inspect/listing.h"

enum { RK_MAX_LOOP_INSTRUCTIONS = 16384, RK_MAX_BACKWARD_BRANCHES = 1024 };

/* The instructions from `first` up to `end`, as indices. */
struct rk_code_range {
    const struct rk_instruction *code;
    size_t first, end;
};

/* Empty when zeroed. Free `path.items` when done. */
struct rk_loop {
    RK_ARRAY(size_t) path; /* Indices of instructions. The last is the branch back to the first. */
    int choices;           /* The function's innermost loops that multiply, this one included. */
    int number;            /* Which of them it is, from 1, in the listing's order. */
    int open_branches;     /* Conditional branches on the way, which may go the other way at run time. */
    int inner_loops;       /* Those of them that close a loop within this one, which the path runs once. */
    bool loads;            /* From global memory. */
    bool is_staggered;     /* Some waves pass one more barrier before it, and so run it one barrier behind. */
};

/* Takes loop number `wanted`, or for 0 the one with the most matrix instructions. Loops that load from global memory
 * hide those that do not. A conditional branch falls through unless that leaves the loop. The path stays empty if no
 * loop multiplies. A function past the limits above is ROCKE_UNAVAILABLE. */
bool rk_loop_find(struct rk_code_range function, int wanted, struct rk_loop *loop, rocke_error *error);

/* True if the path's instruction at `step` is a branch that is taken. */
bool rk_loop_jumps(const struct rk_loop *loop, const struct rk_instruction *code, size_t step);
