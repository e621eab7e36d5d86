/* The list that --gpu-targets gives. */
#pragma once

#include "core/arch/catalog.h"
#include "core/base/error.h"

struct rk_archs {
    int count;
    const struct rk_arch *items[RK_CATALOG_CAPACITY];
};

/* Reads archs or target IDs separated by semicolons, commas or spaces. Each arch is kept once; none is an error. */
bool rk_archs_parse(const char *list, struct rk_archs *archs, rocke_error *error);

/* True if the list has the arch, or is empty and so stands for all. */
bool rk_archs_admit(const struct rk_archs *archs, const struct rk_arch *arch);
