/* The MoE family: an expert layer, from given ids and weights. rocke/moe.h has the formula. */
#pragma once

#include "core/family.h"

enum moe_field {
    MOE_TOKENS,
    MOE_EXPERTS,
    MOE_TOP_K,
    MOE_HIDDEN,
    MOE_INTERMEDIATE,
    MOE_DTYPE,
    MOE_ROUTING, /* The ids that it is timed on. Every kernel is right for any ids. */
    MOE_SLOTS,   /* Derived, like those below: tokens x top_k. A slot is one of a token's choices. */
    MOE_BUSY,    /* The most experts that get any slots. */
    MOE_LOAD,    /* The slots that one of those typically gets. */
    MOE_FIELD_COUNT
};

enum moe_routing { MOE_UNIFORM, MOE_SKEWED, MOE_EMPTY_EXPERTS, MOE_ALL_TO_ONE };
enum moe_buffer { MOE_X, MOE_GATE_UP, MOE_DOWN, MOE_IDS, MOE_WEIGHTS, MOE_OUT, MOE_SCALES, MOE_BUFFER_COUNT };
enum moe_scalar { MOE_X_SCALE, MOE_MIDDLE_SCALE, MOE_SCALAR_COUNT }; /* Like MOE_SCALES, only for FP8. */

extern const struct rk_family rk_moe;
extern const struct rk_kernel rk_moe_hopper, rk_moe_tiled, rk_moe_cpu, rk_moe_general, rk_moe_reference;

static inline bool moe_is_scaled(const struct rk_problem *problem) {
    return problem->value[MOE_DTYPE] == ROCKE_FP8 || problem->value[MOE_DTYPE] == ROCKE_FP8_FNUZ;
}

static inline rocke_dtype moe_out_dtype(const struct rk_problem *problem) {
    return moe_is_scaled(problem) ? ROCKE_BF16 : (rocke_dtype)problem->value[MOE_DTYPE];
}

/* The experts that the routing can give tokens to, from a problem's values. */
int moe_reachable_experts(const int64_t *value);

/* The ids of the problem's routing, some out of range unless they are `timed`; and the weights that they leave idle. */
void moe_make_ids(const struct rk_problem *problem, uint64_t seed, bool timed, int32_t *ids);
double moe_idle_bytes(const struct rk_problem *problem);
