/* How far a job is searched when neither --evals nor --budget says, and how its fastest candidates race. */
#pragma once

/* A pick is a candidate that the search chooses to time. */
struct effort_limits {
    int least_picks, most_picks;
    int trusted_picks;     /* The search may declare itself done only after this many. */
    double search_seconds; /* Once timing has taken this long, `least_picks` are enough. */
    int most_idle_picks;   /* Further ones, timed only while the device would be waiting for compilers. */

    /* Compiles are the bottleneck, and later jobs reuse the code objects of earlier ones. So the Nth job in a class of
     * problems gets first_compiles / sqrt(N) new ones, and at least `least_compiles`. */
    int first_compiles, least_compiles;

    /* A job that has waited for compilers for `wait_seconds` gets no more than `least_compiles`. New jobs get a quarter
     * of their compiles while the device's total wait is above that plus `wait_seconds_per_job` for each job so far. */
    double wait_seconds, wait_seconds_per_job;

    int swept;           /* How many of the fastest candidates are also timed at other split factors. */
    int racers;          /* How many race at most, besides the default, the incumbent and the peer. */
    double race_margin;  /* Only those race whose screening time is within this share of the best. */
    double race_seconds; /* A race adds rounds until it has lasted this long. */

    double slowest_anchor_us; /* A slower anchor of a range is a brief job, as all followers are. */
};

static const struct effort_limits cpu_effort = {.least_picks = 24,
                                                .most_picks = 96,
                                                .trusted_picks = 48,
                                                .search_seconds = 2,
                                                .first_compiles = 12,
                                                .least_compiles = 4,
                                                .wait_seconds = 10,
                                                .swept = 1,
                                                .racers = 4,
                                                .race_margin = 0.25,
                                                .race_seconds = 0.6,
                                                .slowest_anchor_us = 50000};

static const struct effort_limits gpu_effort = {.least_picks = 24,
                                                .most_picks = 128,
                                                .trusted_picks = 64,
                                                .search_seconds = 0.3,
                                                .most_idle_picks = 256,
                                                .first_compiles = 96,
                                                .least_compiles = 16,
                                                .wait_seconds = 2,
                                                .wait_seconds_per_job = 0.15,
                                                .swept = 2,
                                                .racers = 6,
                                                .race_margin = 0.04,
                                                .race_seconds = 0.08,
                                                .slowest_anchor_us = 400};

/* A brief job asks for no compiles but those of the cost model's favourites, and has the shortest race. */
static const struct effort_limits cpu_brief_effort = {
    .least_picks = 4, .most_picks = 16, .trusted_picks = 16, .search_seconds = 0.2, .racers = 3, .race_margin = 0.15};

static const struct effort_limits gpu_brief_effort = {.least_picks = 2,
                                                      .most_picks = 8,
                                                      .trusted_picks = 8,
                                                      .search_seconds = 0.016,
                                                      .most_idle_picks = 16,
                                                      .racers = 3,
                                                      .race_margin = 0.02};
