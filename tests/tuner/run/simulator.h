/* Made-up devices and compilers on a clock that can be moved on, so that the run's scheduling and decisions can be
 * tested quickly against known answers. Nothing here is a measurement. */
#pragma once

#include "tuner/measure/outcome.h"

enum { SIMULATED_DEVICES = 4, SIMULATED_COMPILERS = 15, SIMULATED_SOLUTIONS = 300 };

enum simulated_step { SIMULATED_SCREEN, SIMULATED_RACE, SIMULATED_VERIFY, SIMULATED_LIBRARY, SIMULATED_STEPS };

struct simulated_device {
    const char *arch, *name; /* Its ID is "sim:INDEX". */
    int units;
    int lost_after; /* This many problems; 0 for never. */

    int problems; /* Counted as it works. */
};

/* Zero it, and set the devices, before each scenario. */
extern struct simulation {
    struct simulated_device devices[SIMULATED_DEVICES];
    const char *compiler;
    double compile_seconds;
    double noise; /* Of one sample, as a share of the time. */
    /* Optional: may change a candidate's true time or its verdict. */
    void (*meddle)(const struct rk_problem *problem, const struct rk_config *config, enum simulated_step step,
                   double *time_us, enum rk_verdict *verdict);
    double (*peer_us)(
        const struct rk_problem *problem); /* Optional: the vendor's library, which offers no solutions. */
    bool (*spills)(const struct rk_config *config);

    /* Optional: a vendor's library, whose kernels have the indices from 1 to SIMULATED_SOLUTIONS. Its heuristic
     * suggests the first three, and ten in a row have one tile. This gives a solution's true time, and may change its
     * verdict. */
    double (*solve)(const struct rk_solution *solution, enum simulated_step step, enum rk_verdict *verdict);
    const char *vendor_build;

    _Atomic int64_t steps[SIMULATED_STEPS];
    _Atomic int64_t timed_while_compiling;
} simulation;

/* What the cost model predicts before anything is fitted. */
double simulated_modelled_us(const struct rk_problem *problem, const struct rk_config *config,
                             const struct rk_target *target);

/* A time that follows the cost model only loosely, as a real one does. */
double simulated_time_us(const struct rk_problem *problem, const struct rk_config *config,
                         const struct rk_target *target);

void simulated_wait(double seconds);
bool simulated_compilers_are_busy(void);

/* The linker sends the calls of these functions here. */
struct timespec;
int __real_clock_gettime(int clock, struct timespec *now);
int __wrap_clock_gettime(int clock, struct timespec *now);
int __wrap_usleep(unsigned microseconds);
