/* The list that --gpu-targets gives. */
#pragma once

#include "core/arch/catalog.h"
#include "core/base/error.h"

enum { RK_MAX_ARCHS = 32 };

struct rk_archs {
    int count;
    const struct rk_arch *items[RK_MAX_ARCHS];
};

/* Reads archs or target IDs separated by semicolons, commas or spaces. Each arch is kept once; none is an error. */
bool rk_archs_parse(const char *list, struct rk_archs *archs, rocke_error *error);

/* Sets the error for a name that the catalog lacks, with the nearest that it has, and returns false. */
bool rk_archs_refuse(const char *name, rocke_error *error);
