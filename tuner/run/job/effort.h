/* How hard a job is searched when neither --evals nor --budget says, and how its leaders race. */
#ifndef RK_EFFORT_H
#define RK_EFFORT_H

#include "core/arch/catalog.h"

struct rk_habit {
    int least_picks, most_picks;
    int trusted_picks; /* Before these, the search's own word that it is done does not count. */
    double seconds;    /* Of screening, after which `least_picks` are enough. */
    /* Compiles are what is scarce, and later jobs find the earlier ones' code objects. So the Nth job of a class of
     * problems may order first_orders / sqrt(N) new ones, but always `least_orders`. */
    int first_orders, least_orders;
    /* Seconds. A job that has waited for compilers for `patience` orders no more than `least_orders`. While a device
     * has waited that long, and `patience_per_job` for each job, new jobs get a fraction of their orders. */
    double patience, patience_per_job;
    int most_fillers; /* Further candidates, screened only while the device would wait for compilers. */
    int swept_leaders;
    int racers;          /* Besides the default, the incumbent and the peer. */
    double within;       /* How far behind the best a racer may have been in screening. */
    double race_seconds; /* It goes on for this long, if its least rounds take less. */
};

static inline const struct rk_habit *rk_habit_of(const struct rk_arch *arch) {
    static const struct rk_habit cpu = {.least_picks = 24,
                                        .most_picks = 96,
                                        .trusted_picks = 48,
                                        .seconds = 2,
                                        .first_orders = 12,
                                        .least_orders = 4,
                                        .patience = 10,
                                        .swept_leaders = 1,
                                        .racers = 4,
                                        .within = 0.25,
                                        .race_seconds = 0.6};
    static const struct rk_habit gpu = {.least_picks = 24,
                                        .most_picks = 128,
                                        .trusted_picks = 64,
                                        .seconds = 0.3,
                                        .first_orders = 96,
                                        .least_orders = 16,
                                        .patience = 2,
                                        .patience_per_job = 0.15,
                                        .most_fillers = 256,
                                        .swept_leaders = 2,
                                        .racers = 6,
                                        .within = 0.04,
                                        .race_seconds = 0.08};
    return arch->vendor == RK_CPU ? &cpu : &gpu;
}

#endif
