/* Judges a model by measurements. */
#pragma once

#include "models/fit/dataset.h"
#include "models/predict.h"

#include <jansson.h>

/* The measured time of a pick over the best measured time, over shapes. NaN if no shape offered a choice. */
struct rk_regret {
    int count;
    double geomean, p90, worst;
};

enum rk_pick {
    RK_PICK_TILING,   /* The model's, among all the tilings that were timed for a shape, each at its best. */
    RK_PICK_SPLIT,    /* The model's, among the factors on the shape's split curve. */
    RK_PICK_BY_DEPTH, /* The two rules', on that curve: the factor nearest to the one that they give. */
    RK_PICK_TO_FILL,
    RK_PICK_COUNT
};

struct rk_judgement {
    int shapes;
    double time_error; /* The median of predicted over measured time, or of its inverse where that is larger, less 1. */
    struct rk_regret regret[RK_PICK_COUNT];
};

/* Shape number i is judged by models[i % model_count]. It fails only when memory runs out. */
bool rk_judge(const struct rk_dataset *data, const struct rk_model *models, size_t model_count,
              struct rk_judgement *judgement, rocke_error *error);

/* NULL when memory runs out. */
json_t *rk_judgement_to_json(const struct rk_judgement *judgement);
