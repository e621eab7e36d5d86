/* The parameters with which the `tiled` kernels of GEMM and MoE both begin. Each kernel gives their limits, and numbers
 * its own from SHARED_PARAMETER_COUNT. */
#pragma once

#include "kernels/tile/host/product.h"

enum {
    ATOM,
    TILE_M,
    TILE_N,
    TILE_K,
    WAVES_M,
    WAVES_N,
    WAVES_K,
    DIRECT_TO_LDS,
    STAGES,
    SWIZZLE,
    SHARED_PARAMETER_COUNT
};

/* A product with those choices, for the caller to give its tiles and any others, and then lay out. */
static inline struct rk_product rk_product_from_parameters(const int32_t *value) {
    return (struct rk_product){.atom = value[ATOM],
                               .depth = value[TILE_K],
                               .waves_m = value[WAVES_M],
                               .waves_n = value[WAVES_N],
                               .waves_k = value[WAVES_K],
                               .stages = value[STAGES],
                               .direct = value[DIRECT_TO_LDS],
                               .swizzled = value[SWIZZLE]};
}
