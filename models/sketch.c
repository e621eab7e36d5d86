/* Reads a sketch off the cost formula, by pricing a full device with and without each part. */
#include "models/sketch.h"

#include "models/cost.h"

static double price(const struct rk_constants *constants, struct rk_counts counts, double steps, double resident,
                    double workgroups) {
    counts.steps = steps;
    counts.full = (struct rk_round){1, workgroups * resident, resident};
    counts.last.count = counts.memory_bytes = counts.reread_bytes = counts.repack_bytes = 0;
    return rk_cost_price(constants, &counts);
}

struct rk_sketch rk_sketch_make(const struct rk_constants *constants, struct rk_tiling tiling,
                                const struct rk_target *target) {
    bool in_cluster = rk_reduces_in_cluster(&tiling);
    int sharers = tiling.share_a * tiling.share_b;
    struct rk_counts whole, split;
    tiling.m = (int64_t)tiling.tile_m * tiling.share_b;
    tiling.n = (int64_t)tiling.tile_n * tiling.share_a;
    tiling.batch = tiling.split_k = 1;
    tiling.folds = false;
    rk_cost_count(constants, &tiling, target, &whole);
    tiling.split_k = 2;
    tiling.folds = !in_cluster;
    rk_cost_count(constants, &tiling, target, &split);

    double units = (double)rk_cost_slots(1, in_cluster ? 4 : sharers, target->units);
    double empty = price(constants, whole, 0, 1, units), crowd = whole.full.resident;
    double launch = constants->value[RK_LAUNCH_US] + constants->value[RK_LATE_START_US] * whole.starts_late;
    return (struct rk_sketch){
        .per_m = 1.0F / (float)tiling.m,
        .per_n = 1.0F / (float)tiling.n,
        .per_k = 1.0F / (float)tiling.tile_k,
        .groups = (float)(units / sharers),
        .per_group = (float)(sharers / units),
        .least_split = in_cluster ? 2 : 1,
        .most_split = in_cluster ? (float)RK_LARGEST_CLUSTER / (float)sharers : (float)units,
        .launch_us = (float)launch,
        .tile_us = (float)(empty - launch),
        .step_us = {(float)(price(constants, whole, 1, 1, units) - empty),
                    (float)((price(constants, whole, 1, crowd, units) - price(constants, whole, 0, crowd, units)) /
                            crowd)},
        .split_us = (float)(price(constants, split, 0, 1, units) - empty),
        .slice_us = (float)(split.partial_bytes / 2 * constants->value[RK_PARTIAL_BYTE_US]),
        .byte_us = (float)constants->value[RK_MEMORY_BYTE_US],
    };
}

/* A whole number over a divisor, rounded up. */
static float covering(float size, float per_divisor) {
    return (float)((int64_t)((size - 0.5F) * per_divisor) + 1);
}

static float smaller(float one, float other) {
    return one < other ? one : other;
}

static float time_at(const struct rk_sketch *sketch, float tiles, float steps, float split, float memory_us) {
    float rounds = covering(tiles * split, sketch->per_group);
    float loop_us = rounds * covering(steps, 1 / split) * sketch->step_us[rounds > 1];
    /* Of two kernels that wait for memory, the one with more time to spare is the faster. */
    float time_us = loop_us > memory_us ? loop_us + memory_us / 8 : memory_us + loop_us / 8;
    time_us += sketch->launch_us + rounds * sketch->tile_us;
    return split > 1 ? time_us + sketch->split_us + tiles * split * sketch->slice_us : time_us;
}

float rk_sketch_time(const struct rk_sketch *sketch, const struct rk_tiling *sizes, bool *splits) {
    float m = (float)sizes->m, n = (float)sizes->n, k = (float)sizes->k, batch = (float)sizes->batch;
    float tiles = covering(m, sketch->per_m) * covering(n, sketch->per_n) * batch, steps = covering(k, sketch->per_k);
    float memory_us = batch * (m + n) * k * (float)sizes->operand_bits / 8 * sketch->byte_us;
    float split = (float)(int)smaller(smaller(sketch->groups / tiles, sketch->most_split), steps);
    float least_us = time_at(sketch, tiles, steps, sketch->least_split, memory_us);
    float split_us = split > sketch->least_split ? time_at(sketch, tiles, steps, split, memory_us) : least_us;
    *splits = split_us < least_us;
    return smaller(least_us, split_us);
}
