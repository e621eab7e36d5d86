/* The list of built-in families. */
#include "kernels/gemm/gemm.h"
#include "kernels/moe/moe.h"
#include "kernels/norm/norm.h"

const struct rk_family *const rk_families[] = {
    &rk_gemm,
    &rk_norm,
    &rk_moe,
    NULL,
};
