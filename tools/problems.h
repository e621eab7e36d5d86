/* The problems that a command line names. */
#ifndef RK_TOOLS_PROBLEMS_H
#define RK_TOOLS_PROBLEMS_H

#include "tools/command.h"
#include "tuner/workload/workload.h"

/* Rows of an option table, for a struct rk_precision_options at `offset` in the settings. */
#define PRECISION_OPTION(offset, name, member, placeholder, help) \
    {name, OPTION_TEXT, (offset) + offsetof(struct rk_precision_options, member), placeholder, help, false}
#define PRECISION_OPTIONS(offset)                                                                                   \
    PRECISION_OPTION(offset, "dtype-b", dtype_b, "T", "With --dtype: B's type, if it differs."),                    \
        PRECISION_OPTION(offset, "out-dtype", out_dtype, "T", "With --dtype: C's type."),                           \
        PRECISION_OPTION(offset, "scale-a", scale_a, "S", "With --dtype: A's scales; none, tensor, row or block."), \
        PRECISION_OPTION(offset, "scale-b", scale_b, "S", "With --dtype: B's scales.")

/* The dtype of problems that name none: that of --dtype if it was given, or else the usual one on the arch. */
rocke_dtype problems_dtype(rocke_dtype given, const struct rk_arch *arch);

/* Adds those of --shape and of --workload, and tells the user what was assumed or skipped. */
bool problems_read(const struct words *shapes, const struct words *files, const struct rk_workload_options *options,
                   struct rk_workload *workload, rocke_error *error);

#endif
