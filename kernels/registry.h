/* Finds families by name. */
#pragma once

#include "core/family.h"

/* The built-in families, ended by NULL. */
extern const struct rk_family *const rk_families[];

/* The error lists the families that there are. */
const struct rk_family *rk_family_find(const char *name, rocke_error *error);
