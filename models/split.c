/* Chooses split factors: by predicted times, or by published constants. Also the two rules that `fit` compares with. */
#include "core/base/numbers.h"
#include "models/cost.h"
#include "models/predict.h"

#include <math.h>

enum { GRID_LIMIT = 65535, LARGEST_SPLIT = 1024, MOST_RESIDENT = 6 };

struct priced {
    int split;
    double cost;
};

/* Published constants were fitted on powers of two, so another factor must beat those by this much. */
#define POWER_MARGIN 1.05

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

/* Cost falls only where a slice gets shorter, and rises in a jump where one more round starts. */
static bool may_be_cheapest(const struct rk_tiling *tiling, int64_t split, int64_t units, int64_t slots) {
    int64_t steps = rk_ceil_div(tiling->k, tiling->tile_k), tiles = rk_tiles(tiling) * tiling->batch;
    return units % split == 0 || split % units == 0 || rk_ceil_div(steps, split) < rk_ceil_div(steps, split - 1) ||
           rk_ceil_div(tiles * (split + 1), units) > rk_ceil_div(tiles * split, units) ||
           rk_ceil_div(tiles * (split + 1), slots) > rk_ceil_div(tiles * split, slots);
}

/* rocKE's procedure, for its constants. */
static int published_split(const struct rk_constants *constants, struct rk_tiling tiling,
                           const struct rk_target *target, int limit) {
    int64_t step = die_step(&tiling, target->arch);
    int64_t slots = (int64_t)target->units * rk_cost_resident(constants, &tiling, target->arch);
    struct priced power = {1, INFINITY}, other = power;
    double growth = 0; /* What each slice adds to the cost, whatever it saves. */
    tiling.reduces_in_workspace = true;
    for (int split = 1; split <= limit && split * growth < power.cost; split++) {
        bool is_power = (split & (split - 1)) == 0;
        if (!is_power && (step > 1 ? split % step != 0 : !may_be_cheapest(&tiling, split, target->units, slots)))
            continue;
        struct rk_counts counts;
        tiling.split_k = split;
        rk_cost_count(constants, &tiling, target, false, &counts);
        struct priced priced = {split, rk_cost_price(constants, &counts)}, *best = is_power ? &power : &other;
        *best = priced.cost < best->cost ? priced : *best;
        growth = (counts.workgroups * constants->value[RK_WORKGROUP_US] +
                  counts.partial_bytes * constants->value[RK_PARTIAL_BYTE_US]) /
                 split;
    }
    return power.cost <= POWER_MARGIN * other.cost ? power.split : other.split;
}

static int split_limit(const struct rk_tiling *tiling, const struct rk_target *target, int limit) {
    if (tiling->defers_stores)
        return 1;
    if (rk_reduces_in_cluster(tiling))
        limit = (int)rk_min(limit, target->arch->max_cluster / (tiling->multicast_a * tiling->multicast_b));
    return (int)rk_max(rk_min(rk_min(limit, LARGEST_SPLIT), largest_split(tiling)), 1);
}

/* The largest factor that puts no more than `resident` workgroups on a unit, if there are `tiles` without a split. */
static int filling_split(const struct rk_tiling *tiling, const struct rk_target *target, int64_t tiles, int resident,
                         int limit) {
    int64_t room = (int64_t)resident * target->units;
    int multicast = tiling->multicast_a * tiling->multicast_b, least = rk_reduces_in_cluster(tiling) ? 2 : 1;
    int split = tiles * least >= room ? least : (int)rk_max(rk_min((uint32_t)room / (uint32_t)tiles, limit), least);
    while (split > least && (least > 1 || multicast > 2) &&
           tiles * split > rk_cost_slots(resident, multicast * (least > 1 ? split : 1), target))
        split--;
    return split;
}

/* Keeps the factor if it is the cheapest so far, and says so. */
static bool try_split(const struct rk_constants *constants, struct rk_tiling *tiling, const struct rk_target *target,
                      int split, struct priced *best) {
    tiling->split_k = split;
    struct priced priced = {split, split == best->split ? INFINITY : rk_cost(constants, tiling, target)};
    *best = priced.cost < best->cost ? priced : *best;
    return isfinite(priced.cost) && best->split == split;
}

double rk_split_roughly(const struct rk_constants *constants, struct rk_tiling *tiling, const struct rk_target *target,
                        int limit) {
    int split = filling_split(tiling, target, rk_cost_workgroups(tiling), 1, split_limit(tiling, target, limit));
    tiling->reduces_in_workspace = !rk_reduces_in_cluster(tiling);
    tiling->split_k = split;
    return rk_cost(constants, tiling, target);
}

/* The factors that put exactly 1, 2, 3... workgroups on each unit are the local minima of cost, and there is one more
 * below the first of them. So this goes down from the first while that pays, or else tries the next few. */
double rk_split_finely(const struct rk_constants *constants, struct rk_tiling *tiling, const struct rk_target *target,
                       int limit, double rough_cost) {
    const struct rk_tiling rough = *tiling;
    const int64_t tiles = rk_cost_workgroups(tiling), steps = rk_ceil_div(rough.k, rough.tile_k);
    struct priced best = {rough.split_k, rough_cost};
    int least = rk_reduces_in_cluster(&rough) ? 2 : 1;
    limit = split_limit(&rough, target, limit);
    for (int split = best.split * 2 / 3; split >= least && try_split(constants, tiling, target, split, &best);)
        split = split * 2 / 3;
    if (best.split == rough.split_k)
        for (int resident = 1, last = best.split; resident <= MOST_RESIDENT; resident++) {
            int split = filling_split(&rough, target, tiles, resident, limit);
            if (split != last && !try_split(constants, tiling, target, split, &best) && resident > 2)
                break;
            last = split;
        }
    int64_t slice = rk_ceil_div(steps, best.split);
    if (best.split > least) /* The smallest factor whose slices are no longer than these. */
        try_split(constants, tiling, target, (int)rk_max(rk_ceil_div(steps, slice), least), &best);
    if (best.split > least && rough.split_k > least)
        try_split(constants, tiling, target, least, &best);
    tiling->split_k = best.split;
    return best.cost;
}

int rk_choose_split(const struct rk_model *model, const struct rk_kernel *kernel, const struct rk_tiling *tiling,
                    const struct rk_target *target, int limit) {
    if (!tiling->tile_k)
        return 1;
    limit = split_limit(tiling, target, limit);
    const struct rk_constants *constants = rk_model_split_constants(model, kernel);
    if (model->origin == RK_PUBLISHED)
        return published_split(constants, *tiling, target, limit);
    struct rk_tiling split = *tiling;
    rk_split_finely(constants, &split, target, limit, rk_split_roughly(constants, &split, target, limit));
    return split.split_k;
}
