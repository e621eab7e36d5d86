/* The problems that a command line names. */
#ifndef RK_TOOLS_PROBLEMS_H
#define RK_TOOLS_PROBLEMS_H

#include "tools/command.h"
#include "tuner/workload/workload.h"

/* The dtype of problems that name none: that of --dtype if it was given, or else the usual one on the arch. */
rocke_dtype problems_dtype(rocke_dtype given, const struct rk_arch *arch);

/* Adds those of --shape and of --workload, and tells the user what was assumed or skipped. */
bool problems_read(const struct words *shapes, const struct words *files, const struct rk_workload_options *options,
                   struct rk_workload *workload, rocke_error *error);

#endif
