/* The ids that a MoE problem is checked and timed on. A seed only renames the experts, so that a problem's load is the
 * same in every run, and in tools/peers/moe.py, which draws the same numbers. */
#include "core/base/numbers.h"
#include "kernels/moe/arguments.h"
#include "kernels/moe/moe.h"

enum { STRAY_PERIOD = 11 };

int moe_reachable_experts(const int64_t *value) {
    if (value[MOE_ROUTING] == MOE_EMPTY_EXPERTS)
        return (int)rk_max(value[MOE_EXPERTS] / 4, value[MOE_TOP_K]);
    return value[MOE_ROUTING] == MOE_ALL_TO_ONE ? 1 : (int)value[MOE_EXPERTS];
}

static bool is_among(int id, const int32_t *ids, int count) {
    while (count > 0 && ids[count - 1] != id)
        count--;
    return count > 0;
}

/* A token's experts differ, where there are enough. Skewed routing cubes a uniform fraction, so that an eighth of the
 * experts gets half of the draws. */
static void route_token(const int64_t *value, uint64_t *state, int32_t *ids) {
    int reachable = moe_reachable_experts(value);
    for (int choice = 0; choice < value[MOE_TOP_K]; choice++) {
        do {
            *state = *state * UINT64_C(6364136223846793005) + 1;
            double fraction = (double)(*state >> 32) * 0x1p-32;
            ids[choice] =
                (int32_t)(reachable * (value[MOE_ROUTING] == MOE_SKEWED ? fraction * fraction * fraction : fraction));
        } while (choice < reachable && is_among(ids[choice], ids, choice));
    }
}

void moe_make_ids(const struct rk_problem *problem, uint64_t seed, bool timed, int32_t *ids) {
    const int64_t *value = problem->value;
    const int32_t strays[] = {-1, (int32_t)value[MOE_EXPERTS], INT32_MAX, INT32_MIN};
    uint64_t state = 1;
    for (int64_t token = 0; token < value[MOE_TOKENS]; token++)
        route_token(value, &state, ids + token * value[MOE_TOP_K]);
    for (int64_t slot = 0; slot < problem->value[MOE_SLOTS]; slot++)
        ids[slot] = !timed && slot % STRAY_PERIOD == 1
                        ? strays[slot / STRAY_PERIOD % RK_COUNT(strays)]
                        : (int32_t)((ids[slot] + (uint32_t)seed / 2) % value[MOE_EXPERTS]);
}

double moe_idle_bytes(const struct rk_problem *problem) {
    const int64_t *value = problem->value;
    bool is_busy[MOE_MAX_EXPERTS] = {false};
    int32_t ids[MOE_MAX_EXPERTS];
    uint64_t state = 1;
    int busy = 0;
    for (int64_t token = 0; token < value[MOE_TOKENS] && busy < moe_reachable_experts(value); token++) {
        route_token(value, &state, ids);
        for (int choice = 0; choice < value[MOE_TOP_K]; choice++) {
            busy += !is_busy[ids[choice]];
            is_busy[ids[choice]] = true;
        }
    }
    return (double)(value[MOE_EXPERTS] - busy) *
           (double)rk_dtype_bytes(value[MOE_DTYPE], 3 * value[MOE_HIDDEN] * value[MOE_INTERMEDIATE]);
}
