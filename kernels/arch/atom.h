/* Hands one of the catalog's matrix instructions to the device code of kernels/arch/matrix.h. */
#pragma once

#include "core/family.h"

/* The value of an `atom` parameter that stands for plain multiply-adds, where the arch has no matrix instruction. */
#define RK_PLAIN_ATOM RK_SHAPE_OF(1, 1, 1)

/* How kernels/arch/matrix.h uses an atom: it multiplies square blocks, one slice of K at a time. */
struct rk_mma {
    const struct rk_atom *atom; /* NULL for plain multiply-adds. */
    int shape;
    rocke_dtype dtype, dtype_b; /* As the atom takes them. */
    int block, slice_k;
};

/* Whether the arch multiplies the type as it is, without MX scales. */
bool rk_arch_multiplies(const struct rk_arch *arch, rocke_dtype dtype);

struct rk_mma rk_mma_of(const struct rk_arch *arch, rocke_dtype dtype, rocke_dtype dtype_b, int shape);

/* ROCKE_REJECTED if the arch has no atom of that shape and those types, or the device code cannot use it. */
bool rk_mma_check(const struct rk_mma *mma, const struct rk_arch *arch, rocke_error *error);

/* Writes the macros that kernels/arch/matrix.h needs besides those of the parameter `atom`. */
void rk_mma_define(const struct rk_mma *mma, struct rk_text *source);
