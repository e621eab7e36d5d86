/* The issue model: the waves of one compute unit run a loop, and compete for its pipes and queues. It knows no
 * addresses and no registers, so it gives shares of cycles and never a time. docs/inspect.md has its rules. */
#pragma once

#include "tuner/inspect/machine.h"

enum { RK_MAX_UNIT_WAVES = 32 };

/* Why a matrix pipe stands idle. */
enum rk_stall {
    RK_STALL_MEMORY_WAIT,
    RK_STALL_MEMORY_QUEUE,
    RK_STALL_LDS_WAIT,
    RK_STALL_LDS_QUEUE,
    RK_STALL_LDS_WRITES,
    RK_STALL_ACCESSES,
    RK_STALL_VECTOR,
    RK_STALL_SCALAR,
    RK_STALL_NOPS,
    RK_STALL_BARRIER,
    RK_STALL_NO_WAVE,
    RK_STALLS
};

extern const struct rk_stall_name {
    const char *key, *words;
} rk_stall_names[RK_STALLS];

struct rk_scenario {
    int waves, workgroups; /* Of one workgroup; on the unit. Their product is from 1 to RK_MAX_UNIT_WAVES. */
    bool is_staggered;     /* The second half of a workgroup's waves runs one barrier behind the first. */
    int memory_latency;
    double lds_conflicts; /* The factor by which bank conflicts lengthen LDS accesses; 1 for none. */
};

struct rk_pipe_use {
    int memory_latency;
    double cycles;            /* Of an iteration of the first waves. Without a barrier, the others may lag. */
    double busy;              /* From 0 to 1. */
    double stalls[RK_STALLS]; /* With `busy`, they add up to 1. */
    enum rk_stall main_stall;
};

/* `idle` may be NULL. Otherwise it gets, for each operation, the cycles of an iteration that a pipe idles for it. */
bool rk_simulate(const struct rk_machine *machine, const struct rk_operation *loop, size_t length,
                 const struct rk_scenario *scenario, struct rk_pipe_use *use, double *idle, rocke_error *error);
