/* Writes Hopper's wgmma instruction. Its operands cannot be an array, so each width needs a text of its own. */
#pragma once

#include "core/family.h"

/* Adds P (64 rows) times Q (`width` rows), over 32 bytes of K. */
struct rk_wgmma {
    rocke_dtype p_dtype, q_dtype;
    int width;
    bool p_in_registers; /* Four a lane. Otherwise P is a descriptor, as Q is. */
    bool p_k_major, q_k_major;
};

/* ROCKE_REJECTED if it has no form for that type and width. */
bool rk_wgmma_check(rocke_dtype dtype, int width, rocke_error *error);

/* Writes, for the inside of a struct, the type `sum` and the function wgmma(sums, p, q, accumulate). */
void rk_wgmma_define(struct rk_wgmma wgmma, struct rk_text *source);
