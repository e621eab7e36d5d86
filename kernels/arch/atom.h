/* Hands one of the catalog's matrix instructions to the device code of kernels/arch/matrix.h. */
#ifndef RK_ATOM_H
#define RK_ATOM_H

#include "kernels/family.h"

/* The value of an `atom` parameter that stands for plain multiply-adds, where the arch has no matrix instruction. */
#define RK_PLAIN_ATOM RK_SHAPE_OF(1, 1, 1)

/* How kernels/arch/matrix.h uses an atom: it multiplies square blocks, one slice of K at a time. */
struct rk_matrix_unit {
    const struct rk_atom *atom; /* NULL for plain multiply-adds. */
    rocke_dtype dtype;          /* Of A, as the atom takes it. */
    int block, slice_k;
};

/* Whether the arch multiplies the type as it is, without MX scales. */
bool rk_matrix_unit_takes(const struct rk_arch *arch, rocke_dtype dtype);

/* ROCKE_REJECTED if the arch has no atom of that shape and those types, or the device code cannot use it. */
bool rk_matrix_unit_find(const struct rk_arch *arch, rocke_dtype dtype, rocke_dtype dtype_b, int64_t shape,
                         struct rk_matrix_unit *unit, rocke_error *error);

/* Writes the macros that kernels/arch/matrix.h needs besides DTYPE and DTYPE_B. */
void rk_matrix_unit_define(const struct rk_matrix_unit *unit, struct rk_text *source);

#endif
