/* Problems and configurations as text, to pass to printf: `rk_problem_name(problem).text` lasts until the end of the
 * statement. A name that does not fit, or for which there is no memory, ends in "...". */
#pragma once

#include "tuner/space/space.h"

struct rk_name {
    char text[4096];
};

/* As from rk_problem_format and rk_config_format. */
struct rk_name rk_problem_name(const struct rk_problem *problem);
struct rk_name rk_config_name(const struct rk_config *config);

/* With the family first: "gemm 16x4096x4096 bf16 rcr". */
struct rk_name rk_problem_full_name(const struct rk_problem *problem);

/* A configuration at a glance, as in "hopper tile 128x256 split 4 cluster_p=2": the kernel, its parameters called
 * tile_*, its split factor, and each other parameter that differs from the kernel's default for the problem. */
struct rk_name rk_config_summary(const struct rk_config *config, const struct rk_space *space,
                                 const struct rk_problem *problem, const struct rk_target *target);
