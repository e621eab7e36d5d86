/* A family's cost model on one target: the microseconds that its kernels take. docs/cost-model.md has the formula.
 * A model is a plain value; functions that take it as const are thread-safe. */
#pragma once

#include "core/base/files.h"
#include "core/family.h"
#include "models/constants.h"

#include <jansson.h>

enum { RK_MODEL_BYTES = 1 << 20 }; /* A larger file is refused. */
enum { RK_MODEL_FORMAT = 2, RK_MAX_MODEL_KERNELS = 8, RK_MODEL_NAME = 32, RK_PRIOR_SOURCE = 96 };

enum rk_model_origin {
    RK_NO_MODEL,  /* Estimates rank tiles and choose split factors. */
    RK_PUBLISHED, /* Estimates rank tiles; another project's unitless constants choose split factors. */
    RK_FITTED
};

struct rk_model {
    enum rk_model_origin origin;
    /* For every kernel without constants of its own: from the catalog, or else a prior that was fitted to the times
     * that `prior_source` published. */
    struct rk_constants estimated;
    char prior_source[RK_PRIOR_SOURCE];
    struct rk_constants published;
    struct rk_constants catalog; /* The estimates without the prior. */
    int kernel_count;
    struct rk_kernel_model {
        char name[RK_MODEL_NAME];
        struct rk_constants constants;
    } kernels[RK_MAX_MODEL_KERNELS];
};

/* The origin of a prior's entry in a model file. A prior replaces the estimates, and leaves a model's origin alone. */
#define RK_PRIOR_ORIGIN "prior"

/* "none", "published" and "fitted". */
extern const char *const rk_model_origins[];

/* The name of the target's model file within a results folder or a bundle. Returns `name`. */
char *rk_model_name(const struct rk_target *target, char name[RK_NAME_BYTES]);

/* The family's model from a results folder; else the one shipped for the arch; else no model. Each comes with the
 * arch's prior, if one is shipped. Only a damaged file fails. The second takes a file, and the third its text and a
 * name for messages. Folder, path and text may be NULL. */
bool rk_model_open(const char *folder, const struct rk_family *family, const struct rk_target *target,
                   struct rk_model *model, rocke_error *error);
bool rk_model_read(const char *path, const struct rk_family *family, const struct rk_target *target,
                   struct rk_model *model, rocke_error *error);
bool rk_model_parse(const char *name, const char *text, size_t length, const struct rk_family *family,
                    const struct rk_target *target, struct rk_model *model, rocke_error *error);

/* A model file's text as JSON, migrated to today's format, for the caller to release; NULL after a failure. */
json_t *rk_model_json(const char *name, const char *text, size_t length, const struct rk_arch *arch,
                      rocke_error *error);

/* No model and no prior, even where one is shipped. */
void rk_model_none(const struct rk_target *target, struct rk_model *model);

/* Gives a kernel fitted constants. */
bool rk_model_set(struct rk_model *model, const char *kernel, const struct rk_constants *constants, rocke_error *error);

/* The kernel's fitted constants, or else the estimated ones. */
const struct rk_constants *rk_model_constants(const struct rk_model *model, const struct rk_kernel *kernel);

/* Those that choose its split factors. Winners say too little of splitting, so a prior never does. */
const struct rk_constants *rk_model_split_constants(const struct rk_model *model, const struct rk_kernel *kernel);

/* Whose published times the kernel's constants were fitted to, if they are a prior; else NULL. For a NULL kernel, only
 * if that holds of every kernel. */
const char *rk_model_prior_source(const struct rk_model *model, const struct rk_kernel *kernel);

/* Makes `constants` the estimates, and credits them to `source`. */
bool rk_model_set_prior(struct rk_model *model, const char *source, const struct rk_constants *constants,
                        rocke_error *error);

/* Always answers, with or without a model; 0 for a kernel that does not describe its work. */
double rk_predict(const struct rk_model *model, const struct rk_kernel *kernel, const struct rk_tiling *tiling,
                  const struct rk_target *target);

/* The same for a configuration; 0 also if it cannot run the problem. */
double rk_predict_config(const struct rk_model *model, const struct rk_problem *problem, const struct rk_config *config,
                         const struct rk_target *target);

/* The split factor for a tiling, whose own factor is ignored: at most `limit`, the tiles of K, and what the grid
 * allows. Partial sums go through the workspace, unless the tiling already reduces them in a cluster. */
int rk_choose_split(const struct rk_model *model, const struct rk_kernel *kernel, const struct rk_tiling *tiling,
                    const struct rk_target *target, int limit);

/* rk_choose_split by predicted times, in two steps, so that dispatch can run the second on a few tilings only. Each
 * sets the tiling's factor and returns its cost. The first takes the factor that fills the units once; the second
 * searches from there. */
double rk_split_roughly(const struct rk_constants *constants, struct rk_tiling *tiling, const struct rk_target *target,
                        int limit);
double rk_split_finely(const struct rk_constants *constants, struct rk_tiling *tiling, const struct rk_target *target,
                       int limit, double rough_cost);

/* The two rules of thumb that a model is judged against; nothing dispatches by them. One takes a slice for each 512 of
 * K while there are few tiles, and the other enough slices to fill the device. */
int rk_split_by_depth(const struct rk_tiling *tiling);
int rk_split_to_fill(const struct rk_tiling *tiling, const struct rk_target *target);
