/* How hard a job is searched when neither --evals nor --budget says. */
#ifndef RK_EFFORT_H
#define RK_EFFORT_H

#include "library/catalog.h"

struct rk_habit {
    int least_picks, most_picks;
    double seconds; /* Of screening, after which `least_picks` are enough. */
    /* Compiles are what is scarce, and later jobs find the earlier ones' code objects. So the Nth job of a class of
     * problems may order first_orders / sqrt(N) new ones, but always `least_orders`. */
    int first_orders, least_orders;
    int swept_leaders;
    int racers;          /* Besides the default, the incumbent and the peer. */
    double within;       /* How far behind the best a racer may have been in screening. */
    double race_seconds; /* Once the least rounds are done. */
};

static inline const struct rk_habit *rk_habit_of(const struct rk_arch *arch) {
    static const struct rk_habit cpu = {16, 48, 1.0, 12, 4, 1, 4, 0.25, 0.4};
    static const struct rk_habit gpu = {24, 96, 0.4, 76, 14, 2, 5, 0.06, 0.08};
    return arch->vendor == RK_CPU ? &cpu : &gpu;
}

#endif
