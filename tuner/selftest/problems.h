/* Seeded, awkward problems of any family, made from its fields alone. */
#pragma once

#include "core/family.h"

struct rk_rng {
    uint64_t seed, draws;
};

/* From 0 to `count` - 1. */
int64_t rk_rng_below(struct rk_rng *rng, int64_t count);

/* The plainest problem that has the dtype, which is ignored by a family without one. With a `shape` it has that. */
bool rk_problem_plain(const struct rk_family *family, rocke_dtype dtype, const char *shape, struct rk_problem *problem,
                      rocke_error *error);

/* A problem like `plain` with other compiled fields, such as the layout and the epilogue. */
struct rk_problem rk_problem_variant(const struct rk_problem *plain, struct rk_rng *rng);

/* The same with the sizes of real work, in one of a series of proportions. */
struct rk_problem rk_problem_enlarge(const struct rk_problem *variant, int proportions);

/* A problem with the compiled fields that `variant` was given, and its own strides and alignment; also its own sizes,
 * unless `keep_shape`. False if this draw gave none, or one of more than `most_flops`. */
bool rk_problem_vary(const struct rk_problem *variant, bool keep_shape, double most_flops, struct rk_rng *rng,
                     struct rk_problem *problem);

/* Turns a plain mxfp4 GEMM into one with bf16 as A, which has code of its own; false for any other problem. */
bool rk_problem_widen_a(struct rk_problem *problem);
