/* Derives a tiling's few numbers from the cost formula, by pricing a full device with and without each part. */
#include "models/quick.h"

#include "kernels/tile/host/stream_k.h"
#include "models/cost.h"

#include <math.h>

static double price(const struct rk_constants *constants, struct rk_counts counts, double steps, double resident,
                    double workgroups) {
    counts.steps = steps;
    counts.full = (struct rk_round){1, workgroups * resident, resident, 1};
    counts.last.count = counts.memory_bytes = counts.reread_bytes = counts.copied_bytes = 0;
    return rk_cost_price(constants, &counts);
}

void rk_quick_derive(struct rk_quick_models *models, int lane, const struct rk_constants *constants,
                     struct rk_tiling tiling, const struct rk_target *target) {
    models->stream_steps[lane] = INFINITY;
    if (!tiling.tile_k) {
        models->launch_us[lane] = models->least_split[lane] = 1;
        return;
    }
    bool in_cluster = rk_reduces_in_cluster(&tiling);
    int multicast = tiling.multicast_a * tiling.multicast_b;
    struct rk_counts whole, split;
    tiling.m = (int64_t)tiling.tile_m * tiling.multicast_b;
    tiling.n = (int64_t)tiling.tile_n * tiling.multicast_a;
    tiling.k = 2 * (int64_t)tiling.tile_k;
    tiling.batch = tiling.split_k = 1;
    tiling.m_spread = 0;
    tiling.straddling[0] = tiling.straddling[1] = 0;
    tiling.slow_steps = 0;
    if (tiling.streams) /* That of one tile for two workers, less its half of the steps. */
        models->stream_steps[lane] = 1024 * rk_stream_cut(&tiling, 1, 2, 1024).share - 512;
    tiling.reduces_in_workspace = false;
    rk_cost_count(constants, &tiling, target, false, &whole);
    tiling.split_k = 2;
    tiling.reduces_in_workspace = !in_cluster;
    rk_cost_count(constants, &tiling, target, false, &split);

    double units = (double)rk_cost_slots(1, in_cluster ? 4 : multicast, target);
    double empty = price(constants, whole, 0, 1, units), resident = whole.full.resident;
    double launch = constants->value[RK_LAUNCH_US] + constants->value[RK_LATE_START_US] * whole.starts_late;
    double shared_us = price(constants, whole, 1, resident, units) - price(constants, whole, 0, resident, units);
    models->per_m[lane] = 1.0F / (float)tiling.m;
    models->per_n[lane] = 1.0F / (float)tiling.n;
    models->per_k[lane] = 1.0F / (float)tiling.tile_k;
    models->clusters[lane] = (float)(units / multicast);
    models->per_cluster[lane] = (float)(multicast / units);
    models->least_split[lane] = in_cluster ? 2 : 1;
    models->most_split[lane] = in_cluster ? (float)target->arch->max_cluster / (float)multicast : (float)units;
    if (tiling.defers_stores)
        models->most_split[lane] = 1;
    models->launch_us[lane] = (float)launch;
    models->tile_us[lane] = (float)(empty - launch);
    models->lone_step_us[lane] = (float)(price(constants, whole, 1, 1, units) - empty);
    models->shared_step_us[lane] = (float)(shared_us / resident);
    models->split_us[lane] = (float)(price(constants, split, 0, 1, units) - empty);
    models->slice_us[lane] = (float)(split.partial_bytes / 2 * constants->value[RK_PARTIAL_BYTE_US]);
    models->element_us[lane] = (float)(constants->value[RK_MEMORY_BYTE_US] * tiling.operand_bits / 8);
}

static inline rk_floats pick(rk_masks first, rk_floats one, rk_floats other) {
    return (rk_floats)(((rk_masks)one & first) | ((rk_masks)other & ~first));
}

static inline rk_floats smaller(rk_floats one, rk_floats other) {
    return pick(one < other, one, other);
}

/* Adding 2^23 leaves a float no bits for a fraction. A larger number is merely left inexact. */
static inline rk_floats rounded(rk_floats number) {
    return number + 0x1p23F - 0x1p23F;
}

/* Takes the divisor's reciprocal. */
static inline rk_floats ceil_div(rk_floats size, rk_floats per_divisor) {
    return rounded((size - 0.5F) * per_divisor + 0.5F);
}

static inline rk_floats time_at(const struct rk_quick_models *models, rk_floats tiles, rk_floats steps, rk_floats split,
                                rk_floats memory_us) {
    rk_floats clusters = tiles * split, rounds = ceil_div(clusters, models->per_cluster);
    rk_floats step_us = pick(rounds > 1, models->shared_step_us, models->lone_step_us);
    rk_floats loop_us = step_us * smaller(rounds * ceil_div(steps, 1 / split),
                                          tiles * models->per_cluster * steps + models->stream_steps);
    /* The longer of the two, plus an eighth of the shorter, which ranks the tilings that are all bound by memory. */
    rk_floats time_us = loop_us + memory_us - 0.875F * smaller(loop_us, memory_us);
    time_us += models->launch_us + rounds * models->tile_us;
    return pick(split > 1, time_us + models->split_us + clusters * models->slice_us, time_us);
}

void rk_quick_predict(const struct rk_quick_models *models, size_t count, const struct rk_tiling *sizes,
                      struct rk_quick_times *times) {
    const rk_floats zero = {0}, m = zero + (float)sizes->m, n = zero + (float)sizes->n, k = zero + (float)sizes->k;
    const rk_floats batch = zero + (float)sizes->batch, elements = batch * (m + n) * k;
    for (const struct rk_quick_models *four = models; four < models + count; four++, times++) {
        rk_floats tiles = ceil_div(m, four->per_m) * ceil_div(n, four->per_n) * batch;
        rk_floats steps = ceil_div(k, four->per_k), memory_us = elements * four->element_us;
        rk_floats split = rounded(smaller(smaller(four->clusters / tiles, four->most_split), steps) - 0.499F);
        split = pick(split > four->least_split, split, four->least_split);
        rk_floats least_us = time_at(four, tiles, steps, four->least_split, memory_us);
        rk_floats split_us = time_at(four, tiles, steps, split, memory_us);
        *times = (struct rk_quick_times){smaller(split_us, least_us), split_us < least_us};
    }
}
