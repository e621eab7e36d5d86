/* Base kernels: a small set that between them run any problem of a family well, with no tuning. spaces/FAMILY/base.json
 * lists them, and docs/spaces.md has its format. */
#pragma once

#include "library/tables/table.h"

/* Appends the family's base kernels for the target, as rows without code, the most wanted first. With `only`, those of
 * that kernel alone. A family without the file has none. Free the list either way. */
bool rk_base_list(const struct rk_family *family, const struct rk_target *target, const struct rk_kernel *only,
                  rk_rows *rows, rocke_error *error);

/* The one among `rows` with the same problem and configuration; NULL if there is none. */
struct rk_row *rk_base_find(const rk_rows *rows, const struct rk_row *wanted);

/* True if `held` has nothing but some of the `wanted` kernels, as when a tune's budget ran out, or has none at all. */
bool rk_base_is_unfinished(const rk_rows *held, const rk_rows *wanted);
