/* The list of built-in families. */
#include "kernels/gemm/gemm.h"
#include "kernels/norm/norm.h"

const struct rk_family *const rk_families[] = {
    &rk_gemm,
    &rk_norm,
    NULL,
};
