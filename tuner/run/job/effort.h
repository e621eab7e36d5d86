/* How hard a job is searched when neither --evals nor --budget says, and how its leaders race. */
#ifndef RK_EFFORT_H
#define RK_EFFORT_H

#include "core/arch/catalog.h"

struct effort_limits {
    int least_picks, most_picks;
    int trusted_picks; /* Before these, the search's own word that it is done does not count. */
    double seconds;    /* Of screening, after which `least_picks` are enough. */
    /* Compiles are what is scarce, and later jobs find the earlier ones' code objects. So the Nth job of a class of
     * problems may order first_orders / sqrt(N) new ones, but always `least_orders`. */
    int first_compiles, least_compiles;
    /* Seconds. A job that has waited for compilers for `patience` orders no more than `least_orders`. While a device
     * has waited that long, and `patience_per_job` for each job, new jobs get a fraction of their orders. */
    double patience, patience_per_job;
    int most_idle_picks; /* Further candidates, screened only while the device would wait for compilers. */
    int swept_leaders;
    int racers;          /* Besides the default, the incumbent and the peer. */
    double within;       /* How far behind the best a racer may have been in screening. */
    double race_seconds; /* It goes on for this long, if its least rounds take less. */
};

static inline const struct effort_limits *effort_limits_of(const struct rk_arch *arch) {
    static const struct effort_limits cpu = {.least_picks = 24,
                                             .most_picks = 96,
                                             .trusted_picks = 48,
                                             .seconds = 2,
                                             .first_compiles = 12,
                                             .least_compiles = 4,
                                             .patience = 10,
                                             .swept_leaders = 1,
                                             .racers = 4,
                                             .within = 0.25,
                                             .race_seconds = 0.6};
    static const struct effort_limits gpu = {.least_picks = 24,
                                             .most_picks = 128,
                                             .trusted_picks = 64,
                                             .seconds = 0.3,
                                             .first_compiles = 96,
                                             .least_compiles = 16,
                                             .patience = 2,
                                             .patience_per_job = 0.15,
                                             .most_idle_picks = 256,
                                             .swept_leaders = 2,
                                             .racers = 6,
                                             .within = 0.04,
                                             .race_seconds = 0.08};
    return arch->vendor == RK_CPU ? &cpu : &gpu;
}

#endif
