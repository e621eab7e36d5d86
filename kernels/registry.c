/* The list of built-in families. */
#include "kernels/family.h"

extern const struct rk_family rk_gemm, rk_norm, rk_moe;

const struct rk_family *const rk_families[] = {&rk_gemm, &rk_norm, &rk_moe, NULL};
