/* Chooses split factors: by a model's costs, or by rule where there is no model. */
#include "library/base/numbers.h"
#include "models/cost.h"
#include "models/predict.h"

#include <math.h>

enum { GRID_LIMIT = 65535, LARGEST_SPLIT = 1024 };

/* Published constants were fitted on powers of two, so another factor must beat those by this much. */
#define LADDER_MARGIN 1.05

static int64_t largest_split(const struct rk_tiling *tiling) {
    return rk_max(rk_min(rk_ceil_div(tiling->k, tiling->tile_k), GRID_LIMIT / tiling->batch), 1);
}

/* Workgroups go to the dies in turn. With a multiple of this factor, every matrix of a batch starts on the same die. */
static int64_t die_step(const struct rk_tiling *tiling, const struct rk_arch *arch) {
    int64_t step = 1, tiles = rk_tiles(tiling);
    while (tiling->batch > 1 && arch->dies > 1 && tiles * step % arch->dies)
        step++;
    return step;
}

int rk_split_by_depth(const struct rk_tiling *tiling) {
    if (rk_tiles(tiling) * tiling->batch >= 128 || tiling->k % tiling->tile_k)
        return 1;
    int64_t steps = tiling->k / tiling->tile_k;
    int64_t split = rk_max(rk_min(llrint((double)tiling->k / 512), largest_split(tiling)), 1);
    while (steps % split)
        split--;
    return (int)split;
}

int rk_split_to_fill(const struct rk_tiling *tiling, const struct rk_target *target) {
    int64_t resident = tiling->batch > 1 ? rk_max(16 / tiling->waves, 1) : 2;
    int64_t largest = largest_split(tiling), step = die_step(tiling, target->arch);
    int64_t split = rk_min(rk_max(target->units * resident / (rk_tiles(tiling) * tiling->batch), 1), largest);
    return (int)(split >= step ? split - split % step : step <= largest ? step : split);
}

int rk_split_by_rule(const struct rk_tiling *tiling, const struct rk_target *target) {
    return tiling->batch > 1 ? rk_split_to_fill(tiling, target) : rk_split_by_depth(tiling);
}

/* Cost falls only where a slice gets shorter, and rises in a jump where one more round starts. */
static bool is_at_an_edge(const struct rk_tiling *tiling, int64_t split, int64_t units, int64_t slots) {
    int64_t steps = rk_ceil_div(tiling->k, tiling->tile_k), tiles = rk_tiles(tiling) * tiling->batch;
    return units % split == 0 || split % units == 0 || rk_ceil_div(steps, split) < rk_ceil_div(steps, split - 1) ||
           rk_ceil_div(tiles * (split + 1), units) > rk_ceil_div(tiles * split, units) ||
           rk_ceil_div(tiles * (split + 1), slots) > rk_ceil_div(tiles * split, slots);
}

static int cheapest_split(const struct rk_constants *constants, struct rk_tiling tiling, const struct rk_target *target,
                          int limit, double margin) {
    int64_t step = die_step(&tiling, target->arch);
    int64_t slots = (int64_t)target->units * rk_cost_resident(constants, &tiling, target->arch);
    struct {
        int split;
        double cost;
    } ladder = {1, INFINITY}, other = ladder;
    tiling.folds = tiling.folds || tiling.split_k == 1;
    for (int split = 1; split <= limit; split++) {
        bool on_ladder = (split & (split - 1)) == 0;
        if (!on_ladder && (step > 1 ? split % step != 0 : !is_at_an_edge(&tiling, split, target->units, slots)))
            continue;
        tiling.split_k = split;
        double cost = rk_cost(constants, &tiling, target);
        __typeof__(ladder) *best = on_ladder ? &ladder : &other;
        if (cost < best->cost)
            *best = (__typeof__(ladder)){split, cost};
    }
    return ladder.cost <= margin * other.cost ? ladder.split : other.split;
}

int rk_choose_split(const struct rk_model *model, const struct rk_kernel *kernel, const struct rk_tiling *tiling,
                    const struct rk_target *target, int limit) {
    if (!tiling->tile_k)
        return 1;
    limit = (int)rk_max(rk_min(rk_min(limit, LARGEST_SPLIT), largest_split(tiling)), 1);
    if (model->origin == RK_PUBLISHED)
        return cheapest_split(&model->published, *tiling, target, limit, LADDER_MARGIN);
    if (model->origin == RK_FITTED)
        return cheapest_split(rk_model_constants(model, kernel), *tiling, target, limit, 1);
    return (int)rk_min(rk_split_by_rule(tiling, target), limit);
}
