/* What `tune` prints, for people and as JSON. A JSON value is NULL when memory runs out. */
#pragma once

#include "tools/tune/request.h"

/* The plan. Its JSON is the start of the other two, and lists the jobs only if asked. */
void output_print_exclusions(const struct request *request, FILE *file, size_t most);
void output_print_jobs(const struct request *request);
json_t *output_plan_json(const struct request *request, bool with_jobs);

void output_print_build(const struct request *request, const struct rk_build_report *report);
json_t *output_build_json(const struct request *request, const struct rk_build_report *report);

void output_print_ranges(const struct rk_run_report *report);
void output_print_run(const struct request *request, const struct rk_run_report *report, double seconds);
json_t *output_run_json(const struct request *request, const struct rk_run_report *report, double seconds);
