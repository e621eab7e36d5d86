/* The cost model: the microseconds that a tiled kernel takes. docs/cost-model.md has the formula.
 * A model is a plain value; functions that take it as const are thread-safe. */
#ifndef RK_PREDICT_H
#define RK_PREDICT_H

#include "core/base/files.h"
#include "core/family.h"
#include "models/constants.h"

enum { RK_MODEL_FORMAT = 1, RK_MAX_MODEL_KERNELS = 8, RK_MODEL_NAME = 32 };

enum rk_model_origin {
    RK_NO_MODEL,  /* Estimates from the catalog rank tiles, and rules choose split factors. */
    RK_PUBLISHED, /* Likewise for tiles; another project's unitless constants choose split factors. */
    RK_FITTED
};

struct rk_model {
    enum rk_model_origin origin;
    struct rk_constants estimated; /* For every kernel without constants of its own. */
    struct rk_constants published;
    int kernel_count;
    struct rk_kernel_model {
        char name[RK_MODEL_NAME];
        struct rk_constants constants;
    } kernels[RK_MAX_MODEL_KERNELS];
};

/* "none", "published" and "fitted". */
extern const char *const rk_model_origins[];

enum { RK_MODEL_BYTES = 1 << 20 }; /* A larger file is refused. */

/* Of the target's model, within a results folder or a bundle. Returns `name`. */
char *rk_model_name(const struct rk_target *target, char name[RK_NAME_BYTES]);

/* The target's model under a results folder, which may be NULL; else the one shipped for its arch; else no model.
 * Only a damaged file fails. */
bool rk_model_open(const char *folder, const struct rk_target *target, struct rk_model *model, rocke_error *error);

/* The same from a model file's text, or from NULL. `name` is for messages. */
bool rk_model_parse(const char *name, const char *text, size_t length, const struct rk_target *target,
                    struct rk_model *model, rocke_error *error);

/* From a file that must exist. */
bool rk_model_read(const char *path, const struct rk_target *target, struct rk_model *model, rocke_error *error);

/* No model, even where one is shipped. */
void rk_model_none(const struct rk_target *target, struct rk_model *model);

/* Gives a kernel fitted constants. */
bool rk_model_set(struct rk_model *model, const char *kernel, const struct rk_constants *constants, rocke_error *error);

/* The kernel's fitted constants, or else the estimated ones. */
const struct rk_constants *rk_model_constants(const struct rk_model *model, const struct rk_kernel *kernel);

/* Always answers, with or without a model; 0 for a kernel that is not tiled. */
double rk_predict(const struct rk_model *model, const struct rk_kernel *kernel, const struct rk_tiling *tiling,
                  const struct rk_target *target);

/* The split factor for a tiling, whose own factor is ignored: at most `limit`, the tiles of K, and what the grid
 * allows. Partial sums are taken to be folded, unless the tiling is split and does not fold. */
int rk_choose_split(const struct rk_model *model, const struct rk_kernel *kernel, const struct rk_tiling *tiling,
                    const struct rk_target *target, int limit);

/* True if predicted times choose split factors: with a fitted model, and on a CPU, for which the rules were not made.
 */
static inline bool rk_prices_splits(const struct rk_model *model, const struct rk_target *target) {
    return model->origin == RK_FITTED || target->arch->vendor == RK_CPU;
}

/* The fitted model's way to that factor, in two steps, so that dispatch can spend the second on a few tilings only.
 * Each sets the tiling's factor and returns its cost. The first fills the units once, within its limit, and the second
 * goes on from there. */
double rk_split_roughly(const struct rk_constants *constants, struct rk_tiling *tiling, const struct rk_target *target,
                        int limit);
double rk_split_finely(const struct rk_constants *constants, struct rk_tiling *tiling, const struct rk_target *target,
                       int limit, double rough_cost);

/* The two rules of thumb: a slice for each 512 of K while there are few tiles, and enough slices to fill the device. */
int rk_split_by_depth(const struct rk_tiling *tiling);
int rk_split_to_fill(const struct rk_tiling *tiling, const struct rk_target *target);

/* The rule that applies where there is no model: the first for one matrix, and the second for a batch. */
int rk_split_by_rule(const struct rk_tiling *tiling, const struct rk_target *target);

#endif
