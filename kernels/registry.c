/* The list of built-in families. */
#include "kernels/gemm/gemm.h"

const struct rk_family *const rk_families[] = {
    &rk_gemm,
    NULL,
};
