/* Candidates with planted faults, for a GEMM on the CPU in the rcr layout, bf16 or fp32, of one batch. */
#pragma once

#include "tests/support/faults.h"
#include "tests/support/testing.h"
#include "tuner/measure/outcome.h"

/* For a measurer in this process. All faults share a code object. */
struct rk_candidate test_planted(const struct rk_problem *problem, enum fault fault);

/* For a worker, which knows only the family's kernels: it passes for the general one, and so has no workspace. */
struct rk_candidate test_planted_general(const struct rk_problem *problem, enum fault fault);

/* Writes a clang for ROCKE_CLANG that edits each source with a sed script, and returns its path. Use it with a
 * ROCKE_CACHE of its own. */
const char *test_editing_clang(const char *name, const char *script);
