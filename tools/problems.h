/* The problems that a command line names. */
#pragma once

#include "tools/command.h"
#include "tuner/workload/workload.h"

/* Rows of an option table, for a struct rk_workload_options at `offset` in the settings. */
#define PROBLEM_OPTION(offset, name, kind, member, placeholder, help) \
    {name, kind, (offset) + offsetof(struct rk_workload_options, member), placeholder, help}
#define FIELD_OPTIONS(offset)                                                                                     \
    PROBLEM_OPTION(offset, "dtype", OPTION_DTYPE, dtype, "T",                                                     \
                   "For problems without one (default: bf16; fp32 on a CPU)."),                                   \
        PROBLEM_OPTION(offset, "dtype-b", OPTION_TEXT, dtype_b, "T", "With --dtype: B's type, if it differs."),   \
        PROBLEM_OPTION(offset, "out-dtype", OPTION_TEXT, out_dtype, "T", "With --dtype: C's type."),              \
        PROBLEM_OPTION(offset, "scale-a", OPTION_TEXT, scale_a, "S",                                              \
                       "With --dtype: A's scales; none, tensor, row or block."),                                  \
        PROBLEM_OPTION(offset, "scale-b", OPTION_TEXT, scale_b, "S", "With --dtype: B's scales."),                \
        PROBLEM_OPTION(offset, "layout", OPTION_TEXT, layout, "L", "For GEMMs without one (default: rcr)."),      \
        PROBLEM_OPTION(offset, "kind", OPTION_TEXT, kind, "K", "For norms: rmsnorm (the default) or layernorm."), \
        PROBLEM_OPTION(offset, "routing", OPTION_TEXT, routing, "R",                                              \
                       "For MoE: uniform (the default), skewed, empty_experts or all_to_one.")
#define MODEL_OPTIONS(offset)                                                                                          \
    PROBLEM_OPTION(offset, "tp", OPTION_COUNT, tp, "N", "A model's tensor-parallel size (default: 1)."),               \
        PROBLEM_OPTION(offset, "tokens", OPTION_TEXT, tokens, "LIST",                                                  \
                       "A model's token counts (default: 1,16,256,4096), or a range for any workload, as in 1-8192."), \
        PROBLEM_OPTION(offset, "unfused", OPTION_FLAG, unfused, NULL,                                                  \
                       "A model's q, k, v, gate and up run apart, as in transformers.")

/* The options for `family` on `arch`, with its usual dtype and its kind of FP8. Of several targets in turn, the last
 * gives the dtype, and each adds its kind. */
struct rk_workload_options problems_options(struct rk_workload_options given, const struct rk_family *family,
                                            const struct rk_arch *arch);

/* Both add those of --shape and of --workload. The second also tells the user what was assumed or skipped. */
bool problems_collect(const struct words *shapes, const struct words *files, const struct rk_workload_options *options,
                      struct rk_workload *workload, rocke_error *error);
bool problems_read(const struct words *shapes, const struct words *files, const struct rk_workload_options *options,
                   struct rk_workload *workload, rocke_error *error);
