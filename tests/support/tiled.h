/* Configurations of the portable GEMM kernel, for the tests that emulate, compile or trace it. */
#pragma once

#include "core/family.h"

/* M and N of 16-bit problems whose default on gfx942 and gfx950 has square tiles of these sizes. */
enum { TEST_SIZE_FOR_128_TILES = 2048, TEST_SIZE_FOR_256_TILES = 8192 };

/* The arch with its default number of units. */
struct rk_target test_tiled_target(const char *arch);

/* The kernel's default, changed by JSON in which ' stands for ", as in "{'split_k': 2}". */
RK_PRINTF(3)
struct rk_config test_tiled_config(const struct rk_problem *problem, const char *arch, const char *format, ...);

int test_tiled_parameter(const struct rk_config *config, const char *name);

/* Any configuration of the space's values that passes its constraints, whatever its policy says. */
struct rk_config test_tiled_random_config(const struct rk_problem *problem, const char *arch, uint64_t *seed);
