/* Fits the cost model to measurements, and says how well it does on shapes that it has not seen. */
#pragma once

#include "models/fit/judge.h"

/* A fit of this many samples a kernel takes a fraction of a second. */
enum { RK_QUICK_FIT = 1200 };

struct rk_fit {
    struct rk_model model;
    int shapes, samples;
    struct rk_judgement held_out; /* Each shape is judged by a model that was fitted without it. */
};

/* Moves the constants of `start` as far as the data calls for, using about `most_samples` of each kernel's. A kernel
 * with too little data keeps what it has; if all do, that is ROCKE_REJECTED, with what is lacking. */
bool rk_fit(const struct rk_dataset *data, const struct rk_model *start, size_t most_samples, struct rk_fit *fit,
            rocke_error *error);
