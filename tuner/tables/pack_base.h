/* Gives a bundle the base kernels that its tables lack. */
#pragma once

#include "tuner/system/scratch.h"
#include "tuner/tables/pack.h"

/* Where some are lacking, it copies the tables for `archs` to a `scratch` folder, adds the kernels there, and replaces
 * `*store` by that folder. If they are required, every arch gets them, even one without tables, for which `*store` may
 * be NULL; and it is an error if one cannot be built. `scratch` starts zeroed; remove it if it has a path. */
bool rk_pack_add_base(struct rk_rebuilder *rebuilder, struct rk_store **store, const struct rk_archs *archs,
                      bool is_required, struct rk_scratch *scratch, rocke_error *error);
