/* One family's verified times on one device, arranged by shape. */
#pragma once

#include "core/base/array.h"
#include "core/family.h"

struct rk_sample {
    uint64_t problem, curve; /* Hashes: of the problem, and from rk_config_curve. */
    const struct rk_kernel *kernel;
    struct rk_tiling tiling;
    double time_us;
    bool on_curve;     /* It is a point of its shape's split curve. */
    bool is_duplicate; /* A faster sample has the same tiling: they differ in what the model cannot see. */
};

/* A shape's split curve is one configuration timed at three or more split factors: of those that come within a quarter
 * of the shape's best time, the one with the most points. A shape may have none. */
struct rk_shape {
    const struct rk_sample *samples; /* The fastest first. */
    size_t count;
};

/* Zero it and set the family and the target. */
struct rk_dataset {
    const struct rk_family *family;
    struct rk_target target;
    RK_ARRAY(struct rk_sample) samples;
    RK_ARRAY(struct rk_shape) shapes; /* In an order that is arbitrary, but the same in every run. */
};

/* Passes over a kernel that does not describe its work or cannot run the problem. Both fail only when memory runs out.
 */
bool rk_dataset_add(struct rk_dataset *data, const struct rk_problem *problem, const struct rk_config *config,
                    double time_us, rocke_error *error);

/* Call it once, after the last addition. It drops the samples whose time is not above 0. */
bool rk_dataset_arrange(struct rk_dataset *data, rocke_error *error);

void rk_dataset_free(struct rk_dataset *data);
