/* A GEMM tune on the simulator. */
#pragma once

#include "tests/support/testing.h"
#include "tests/tuner/run/simulator.h"
#include "tuner/run/run.h"

struct scene {
    const char *folder, *shapes, *devices, *tokens;
    struct rk_run_options options;
    bool may_fail;

    struct rk_workload workload;
    struct rk_jobs jobs;
    struct rk_run_report report;
    rocke_error error;
    double seconds;
};

/* Resets the simulation to one device of that arch. */
void use_device(const char *arch);

/* A scene may be played again, which resumes it. */
bool play(struct scene *scene);
void end(struct scene *scene);

/* The least true time of any candidate in the space. */
double best_true_us(const struct rk_problem *problem, const struct rk_target *target);
