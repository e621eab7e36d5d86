/* What `tune` prints, for people and as JSON. A JSON value is NULL when memory runs out. */
#pragma once

#include "tuner/run/run.h"

/* The plan. Its JSON is the start of the other two, and lists the jobs only if asked. */
void output_print_exclusions(const struct rk_jobs *jobs, FILE *file, size_t most);
void output_print_jobs(const struct rk_jobs *jobs);
json_t *output_plan_json(const struct rk_jobs *jobs, bool with_jobs);

void output_print_build(const struct rk_jobs *jobs, const struct rk_build_report *report);
json_t *output_build_json(const struct rk_jobs *jobs, const struct rk_build_report *report);

void output_print_run(const struct rk_run_options *options, const struct rk_run_report *report, double seconds);
json_t *output_run_json(const struct rk_jobs *jobs, const struct rk_run_report *report, double seconds);
