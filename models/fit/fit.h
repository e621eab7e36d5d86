/* Fits the cost model to measurements, and judges a model by them. */
#ifndef RK_FIT_H
#define RK_FIT_H

#include "models/predict.h"

/* One verified time. Samples of one problem have the same `problem` hash. */
struct rk_sample {
    uint64_t problem;
    uint64_t curve; /* Equal for configurations that differ in the split factor alone. */
    const struct rk_kernel *kernel;
    struct rk_tiling tiling;
    double time_us;
};

/* False if the kernel is not tiled, or cannot run the problem. */
bool rk_sample_make(const struct rk_problem *problem, const struct rk_config *config, const struct rk_target *target,
                    double time_us, struct rk_sample *sample);

/* The measured time of a pick over the best measured time. All zero where there was nothing to choose. */
struct rk_regret {
    int count;
    double geomean, p90, worst;
};

struct rk_verdict {
    int shapes;
    double time_error;                  /* The root mean square of log(predicted / measured). */
    struct rk_regret split;             /* Of the model's split factor, over each shape's curves. */
    struct rk_regret by_depth, to_fill; /* Of the two rules, over the same curves. */
    struct rk_regret config;            /* Of the model's pick among all that were timed for a shape. */
};

struct rk_fit {
    struct rk_model model;
    int shapes, samples;
    struct rk_verdict held_out; /* Each shape is judged by a model that was fitted without it. */
};

/* Too little data is ROCKE_REJECTED, with what is lacking. It reorders the samples, as does rk_judge. */
bool rk_fit(struct rk_sample *samples, size_t count, const struct rk_target *target, struct rk_fit *fit,
            rocke_error *error);

bool rk_judge(const struct rk_model *model, struct rk_sample *samples, size_t count, const struct rk_target *target,
              struct rk_verdict *verdict, rocke_error *error);

#endif
