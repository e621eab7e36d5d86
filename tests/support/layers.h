/* Norm and MoE problems in host memory, with expected outputs that are worked out here, in doubles. */
#pragma once

#include "tests/support/testing.h"

struct test_layer {
    struct rk_problem problem;
    struct rk_buffer buffers[RK_MAX_BUFFERS];
    struct rk_operands operands;
    double *expected[RK_MAX_BUFFERS], *slack[RK_MAX_BUFFERS];
};

/* Gives zeroed memory, aligned to 16 bytes, which stays the caller's. */
typedef void *test_allocator(size_t bytes);

/* Fills the inputs, and sets the outputs to NaNs. A norm's x lies around `mean`. */
void test_norm_make(struct test_layer *layer, struct rk_problem problem, double mean, test_allocator *allocate);

/* Likewise, with the ids of the problem's routing, some out of range, or else with `ids`. Only the experts that they
 * name are touched. */
void test_moe_make(struct test_layer *layer, struct rk_problem problem, const int32_t *ids, test_allocator *allocate);

/* Compares the outputs, names the first wrong element, and releases the expected values. */
bool test_layer_check(struct test_layer *layer, rocke_error *error);

/* One of the configurations that tuning would try, or for a NULL `seed` the default. `kernel` may be NULL for any. */
struct rk_config test_layer_config(const struct rk_problem *problem, const struct rk_target *target, const char *kernel,
                                   uint64_t *seed);

/* One of those that tuning would try with these `settings`, which are as for --set and end with NULL. */
struct rk_config test_layer_config_with(const struct rk_problem *problem, const struct rk_target *target,
                                        const char *const *settings, uint64_t *seed);
