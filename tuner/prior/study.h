/* Sets published winners against our own candidates: to fit a prior to them, and to judge a model by them. */
#pragma once

#include "models/predict.h"
#include "tuner/prior/winners.h"
#include "tuner/space/space.h"

/* Fits the arch's prior to those of its winners that are neither held out nor preshuffled, and sets `used` to how many
 * it could use. They must have been thinned. Too few is ROCKE_REJECTED. */
bool rk_prior_fit(const struct rk_space *space, const rk_winners *winners, const struct rk_arch *arch,
                  struct rk_constants *constants, size_t *used, rocke_error *error);

/* How a model does on one winner. */
struct rk_verdict {
    int tiles;       /* The different tiles that the space offers for the problem; 0 if it cannot run it. */
    double best_us;  /* The least time predicted for any candidate. */
    double own_us;   /* The least for the winner's tile at the winner's split factor; 0 if the space lacks that tile. */
    int pick;        /* The first of the search's opening picks that has that tile, from 1; 0 if none has. */
    bool is_default; /* The space's default has that tile. A tune times it too, but it is no pick. */
};

/* The picks are those of a tune's own search, on its first shape, before any time is known. */
bool rk_prior_judge(const struct rk_space *space, const struct rk_model *model, const struct rk_winner *winner,
                    struct rk_verdict *verdict, rocke_error *error);
