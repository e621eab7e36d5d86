/* The cost formula. docs/cost-model.md states it in full. */
#include "models/cost.h"

#include "core/base/numbers.h"
#include "kernels/tile/host/stream_k.h"

#include <math.h>

enum { USUAL_RASTER_GROUP = 8 }; /* Tiles along M, which the tiling does not give. */

/* Sizes fit in 31 bits, and on many processors a division of 32 bits is several times quicker than one of 64. */
static int64_t ceil_div(int64_t value, int64_t divisor) {
    return divisor == 1 ? value : (uint32_t)(value + divisor - 1) / (uint32_t)divisor;
}

int64_t rk_tiles(const struct rk_tiling *tiling) {
    return ceil_div(tiling->m, tiling->tile_m) * ceil_div(tiling->n, tiling->tile_n);
}

int rk_cost_resident(const struct rk_constants *constants, const struct rk_tiling *tiling, const struct rk_arch *arch) {
    if (arch->vendor == RK_CPU)
        return 1;
    if (constants->value[RK_REAL_OCCUPANCY] > 0)
        return rk_tiling_resident(tiling, arch);
    return (int)rk_max(arch->unit_waves / tiling->waves, 1);
}

/* A cluster lies within one group of units (a GPC), and groups differ in size. The catalog gives those of the arch's
 * default device: a few large ones, one small one, and ordinary ones. Other devices are taken to be in proportion. */
int64_t rk_cost_slots(int resident, int cluster, const struct rk_target *target) {
    const struct rk_arch *arch = target->arch;
    if (cluster <= 2 || !arch->gpc_units)
        return rk_max((resident * target->units) & -cluster, cluster);
    int large = target->units * arch->large_gpcs / arch->default_units;
    int ordinary = target->units / arch->large_gpc_units - large;
    int clusters = large * (arch->large_gpc_units * resident / cluster) +
                   ordinary * (arch->gpc_units * resident / cluster) + arch->small_gpc_units * resident / cluster;
    return rk_max(clusters, 1) * cluster;
}

static int64_t tiles_along(int64_t size, int tile, int multicast) {
    return ceil_div(size, (int64_t)tile * multicast) * multicast;
}

int64_t rk_cost_workgroups(const struct rk_tiling *tiling) {
    return tiles_along(tiling->m, tiling->tile_m, tiling->multicast_b) *
           tiles_along(tiling->n, tiling->tile_n, tiling->multicast_a) * tiling->batch;
}

/* The sum of ceil(rows / tile) over every number of rows from 1 to `most`. */
static double sum_of_tiles(int64_t most, int tile) {
    int64_t whole = most / tile;
    return (double)(whole + 1) * ((double)most - (double)(whole * tile) / 2);
}

/* The rows of tiles in the whole batch, of which one product has `rows`, or that on average if M varies. */
static int64_t rows_in_batch(const struct rk_tiling *tiling, int64_t rows) {
    int64_t m = tiling->m, spread = rk_min(tiling->m_spread, m - 1);
    if (!spread)
        return rows * tiling->batch;
    double sum = sum_of_tiles(m + spread, tiling->tile_m) - sum_of_tiles(m - spread - 1, tiling->tile_m);
    return llround(sum / (double)(2 * spread + 1) * (double)tiling->batch);
}

static int doublings(int count) {
    return 31 - __builtin_clz(2 * (unsigned)count - 1);
}

static void count_rounds(const struct rk_constants *constants, const struct rk_tiling *tiling,
                         const struct rk_target *target, int64_t workgroups, struct rk_counts *counts) {
    int multicast = tiling->multicast_a * tiling->multicast_b,
        cluster = multicast * (tiling->reduces_in_workspace ? 1 : tiling->split_k);
    int room = rk_cost_resident(constants, tiling, target->arch);
    /* Workgroups that reduce in a cluster are not persistent, so as many are resident as fit. */
    int resident = tiling->resident && cluster == multicast ? (int)rk_min(room, tiling->resident) : room;
    int64_t slots = rk_cost_slots(resident, cluster, target);
    int64_t rounds = workgroups < slots ? 0 : workgroups / slots, rest = workgroups - rounds * slots;
    int last_resident = rest <= target->units ? 1 : (int)ceil_div(rest, target->units);
    while (cluster > 2 && last_resident < resident && rest > rk_cost_slots(last_resident, cluster, target))
        last_resident++;
    /* Units come in pairs. Rather than split a pair between two odd clusters, the device puts two workgroups on a unit.
     */
    if (cluster > 2 && cluster % 2 && last_resident == 1 && resident > 1 &&
        rest * (cluster + 1) > cluster * rk_cost_slots(1, cluster + 1, target))
        last_resident = 2;
    counts->workgroups = (double)workgroups;
    counts->cluster_doublings = doublings(cluster);
    counts->multicast_doublings = doublings(multicast);
    counts->starts_late = (rounds ? resident : last_resident) >= room && !tiling->reduces_in_workspace;
    counts->full = (struct rk_round){(double)rounds, (double)slots, resident, 1};
    counts->last = (struct rk_round){rest > 0, (double)rest, last_resident, 1};
    if (!tiling->streams)
        return;
    const struct rk_stream_cuts cut =
        rk_stream_cut(tiling, (int)rest / cluster, (int)slots / cluster, (int)ceil_div(tiling->k, tiling->tile_k));
    if (cut.cuts) {
        int64_t busy = rest + (int64_t)cut.helpers * cluster;
        counts->last = (struct rk_round){1, (double)busy, (double)ceil_div(busy, target->units), cut.share};
    }
}

/* A CPU's loops end where the problem does, so its tiles are as large as the average one, in whole register blocks. */
static void trim(struct rk_tiling *tiling) {
    int64_t slice = ceil_div(tiling->k, tiling->split_k), most_m = tiling->m + tiling->m_spread;
    tiling->tile_m = (int)ceil_div(most_m, ceil_div(most_m, tiling->tile_m));
    tiling->tile_n = (int)ceil_div(tiling->n, ceil_div(tiling->n, tiling->tile_n));
    tiling->tile_k = (int)ceil_div(slice, ceil_div(slice, tiling->tile_k));
    tiling->issued_m = (int)rk_round_up(tiling->tile_m, rk_max(tiling->wave_m, 1));
    tiling->issued_n = (int)rk_max(rk_round_up(tiling->tile_n, rk_max(tiling->wave_n, 1)), tiling->issued_n);
}

/* The share of a tile's loads that reach the cache. Besides what multicast saves, neighbouring units' reads of one tile
 * merge, and more of them do when fewer `tiles` are in flight. */
static float fetched_share(const struct rk_arch *arch, int multicast, float tiles) {
    float merged = (float)arch->tma_merging_units / tiles;
    return 1 / __builtin_sqrtf((float)(multicast * multicast) + merged * merged);
}

/* The rows of A and B that the cache serves for one workgroup, in a grid of `rows` x `columns` tiles. */
static double merged_rows(const struct rk_tiling *tiling, const struct rk_target *target, int64_t rows,
                          int64_t columns) {
    int units = target->units;
    float layers = (float)(tiling->batch * tiling->split_k);
    float tiles_a = (float)rows * layers, tiles_b = (float)columns * layers;
    if (tiles_a * (float)columns > (float)(2 * units)) {
        tiles_a = (float)rk_min(rows, (int64_t)USUAL_RASTER_GROUP * tiling->multicast_b);
        tiles_b = (float)columns * tiles_a < (float)units ? (float)columns : (float)units / tiles_a;
    }
    return (float)rk_min(tiling->tile_m, tiling->m) * fetched_share(target->arch, tiling->multicast_a, tiles_a) +
           (float)rk_min(tiling->tile_n, tiling->n) * fetched_share(target->arch, tiling->multicast_b, tiles_b);
}

/* `live` counts a tile's outputs. */
static void count_stores(const struct rk_tiling *tiling, const struct rk_target *target, double live,
                         struct rk_counts *counts) {
    double output = tiling->output_bits / 8.0, sum = rk_tiling_sum_bytes(tiling);
    double outputs = (double)tiling->batch * (double)tiling->m * (double)tiling->n;
    bool split = tiling->split_k > 1, via_workspace = split && tiling->reduces_in_workspace;
    counts->store_bytes = live * (via_workspace ? sum : output / tiling->split_k);
    if (tiling->defers_stores) /* All but the last round's stores are hidden. */
        counts->store_bytes /= counts->full.count + counts->last.count;
    bool is_usual = tiling->stores_via_lds && !tiling->ragged && tiling->output_bits == 16 && !tiling->slow_steps;
    counts->finish_bytes =
        counts->store_bytes * (via_workspace ? 0 : tiling->slow_steps + (tiling->is_generic && !is_usual));
    counts->ragged_bytes = tiling->ragged && !via_workspace ? counts->store_bytes : 0;
    if (tiling->uses_tma && !tiling->ragged && !split &&
        tiling->tile_n * tiling->output_bits & (8 * target->arch->store_line_bytes - 1))
        counts->ragged_bytes = counts->store_bytes / 2; /* It shares lines of C with its neighbours. */
    bool is_transposed_back = tiling->uses_tma && tiling->stores_via_lds && !via_workspace;
    counts->swapped_bytes = tiling->swapped && !is_transposed_back ? counts->store_bytes : 0;
    counts->cluster_reduce_bytes = split && !via_workspace ? live * sum : 0;
    if (tiling->reduces_by_strips) /* Two slices move half of the sums, but more leave the adding to fewer waves. */
        counts->cluster_reduce_bytes *= tiling->split_k / 4.0;
    counts->workspace_reduce_bytes = via_workspace ? outputs * (2 * sum + output) : 0;
    counts->partial_bytes = via_workspace ? counts->workgroups * counts->store_bytes : 0;
}

/* The second launch's slices need no launch to add them: one that copies reads them, and the first has paid for that.
 */
static void leave_sums_to_copy(struct rk_counts *counts) {
    counts->copied_bytes = counts->partial_bytes;
    counts->copy_share = counts->workspace_reduce_bytes = counts->partial_bytes = 0;
}

void rk_cost_count(const struct rk_constants *constants, const struct rk_tiling *tiling, const struct rk_target *target,
                   bool next, struct rk_counts *counts) {
    struct rk_tiling own;
    if (next || target->arch->vendor == RK_CPU) {
        own = *tiling;
        own.n = next ? tiling->next_n : tiling->n;
        own.k = next ? tiling->next_k : tiling->k;
        if (next && tiling->next_split_k > 1) {
            own.split_k = tiling->next_split_k;
            own.reduces_in_workspace = true;
        }
        if (target->arch->vendor == RK_CPU)
            trim(&own);
        tiling = &own;
    }
    int64_t rows = tiles_along(tiling->m, tiling->tile_m, tiling->multicast_b);
    int64_t columns = tiles_along(tiling->n, tiling->tile_n, tiling->multicast_a);
    count_rounds(constants, tiling, target, rows_in_batch(tiling, rows) * columns * tiling->split_k, counts);
    double m = (double)tiling->m, n = (double)tiling->n, batch = (double)tiling->batch;
    double operand = tiling->operand_bits / 8.0, row_bytes = tiling->tile_k * operand;
    /* Padding is multiplied, but is neither loaded nor stored. */
    double live_m = (double)rk_min(tiling->tile_m, tiling->m), live_n = (double)rk_min(tiling->tile_n, tiling->n);
    if (tiling->m_spread) /* That of the average tile. */
        live_m = m * batch * (double)(columns * tiling->split_k) / counts->workgroups;
    double issued = (double)rk_max(tiling->issued_m, tiling->tile_m) * (double)rk_max(tiling->issued_n, tiling->tile_n);

    counts->steps = (double)ceil_div(tiling->k, rk_min((int64_t)tiling->tile_k * tiling->split_k, tiling->k));
    int64_t tail = tiling->tail_k ? rk_max(tiling->k - tiling->tile_k, 0) : 0; /* Which is read again. */
    if (tail)
        counts->steps = 1 + (double)ceil_div(tail, tiling->tail_k);
    counts->depth = tiling->stall_cycles ? tiling->stall_cycles : tiling->tile_k;
    counts->is_short_lived = tiling->is_short_lived;
    counts->has_block_scales = tiling->has_block_scales;
    counts->stage_share = tiling->stages > 1 ? 1 / (tiling->stages + tiling->stages_ahead - 0.5) : 1;
    counts->wave_share = 1.0 / tiling->waves;
    counts->flop_cost = tiling->dtype == ROCKE_TF32   ? RK_TF32_FLOP_US
                        : tiling->dtype == ROCKE_FP32 ? RK_FP32_FLOP_US
                        : tiling->dtype == ROCKE_FP64 ? RK_FP64_FLOP_US
                                                      : RK_FLOP_US;
    counts->flops = 2 * issued * tiling->tile_k * (operand < 2 ? operand / 2 : 1); /* Narrow types are faster. */
    counts->load_bytes = (live_m + live_n) * row_bytes;
    counts->straddling_bytes =
        (live_m * tiling->straddling[0] / tiling->multicast_a + live_n * tiling->straddling[1] / tiling->multicast_b) *
        row_bytes;
    counts->mn_major_bytes = tiling->mn_major_rows * row_bytes;
    if (tiling->uses_tma) {
        counts->edge_bytes = (tiling->tile_m - live_m + tiling->tile_n - live_n) * row_bytes;
        counts->cache_bytes = merged_rows(tiling, target, rows, columns) * row_bytes;
    } else {
        counts->edge_bytes =
            rows > 1 ? (double)rk_min(rows * tiling->tile_m - tiling->m, tiling->tile_m) * row_bytes : 0;
        counts->cache_bytes = (live_m / tiling->multicast_a + live_n / tiling->multicast_b) * row_bytes;
    }
    int wave_area = tiling->wave_m * tiling->wave_n;
    counts->lds_bytes = wave_area ? issued * (tiling->wave_m + tiling->wave_n) / wave_area * row_bytes : 0;
    double each = 1 / (counts->workgroups * counts->steps), line = batch * (double)tiling->k * operand;
    /* Outside clusters, the workgroups that read one tile of B are neighbours, and their reads merge on the way. */
    double reread = m * (1 - (double)tiling->multicast_a / (double)columns) +
                    (counts->cluster_doublings > 0 ? n * (1 - (double)tiling->multicast_b / (double)rows) : 0);
    if (tiling->m_spread) /* Each further tile of a product's rows fetches B again. */
        reread = n * (m / live_m - 1);
    counts->memory_bytes = ((m + n) * line + batch * m * n * tiling->output_bits / 8) * each;
    counts->reread_bytes = (reread * line + m * (double)tail * operand) * each;
    counts->copied_bytes = (double)tiling->copied_bytes;
    counts->copy_share = tiling->fuses_a_copy ? 0.5 : 1;
    count_stores(tiling, target, live_m * live_n, counts);
    if (next)
        leave_sums_to_copy(counts);
}

/* The time of two things that go on at once: from the longer of them, without contention, to their sum. */
static double overlap(double one, double other, double contention) {
    double gap = one - other;
    return (one + other + __builtin_sqrt(gap * gap + 4 * contention * contention * one * other)) / 2;
}

static double larger(double one, double other) {
    return one > other ? one : other;
}

double rk_cost_price(const struct rk_constants *constants, const struct rk_counts *counts) {
    const double *cost = constants->value;
    double multiply =
        counts->flops * (cost[counts->flop_cost] + (counts->has_block_scales ? cost[RK_BLOCK_SCALED_FLOP_US] : 0));
    double load = counts->load_bytes * cost[RK_LOAD_BYTE_US] + counts->mn_major_bytes * cost[RK_MN_MAJOR_BYTE_US] +
                  counts->edge_bytes * cost[RK_EDGE_BYTE_US] + counts->straddling_bytes * cost[RK_STRADDLING_BYTE_US];
    load = larger(load, counts->memory_bytes * cost[RK_MISS_BYTE_US]);
    double feed = larger(load, counts->lds_bytes * cost[RK_LDS_BYTE_US]);
    double unit = overlap(multiply, feed, cost[RK_UNIT_CONTENTION]);
    double memory = counts->memory_bytes * cost[RK_MEMORY_BYTE_US] + counts->reread_bytes * cost[RK_REREAD_BYTE_US];
    double device = overlap(memory, counts->cache_bytes * cost[RK_CACHE_BYTE_US], cost[RK_MEMORY_CONTENTION]);
    double latency = cost[RK_LATENCY_US] + counts->multicast_doublings * cost[RK_MULTICAST_US];
    double chain = cost[RK_WAVE_FACTOR] * multiply * counts->wave_share + counts->depth * cost[RK_DEPTH_US];
    double wait =
        cost[RK_STEP_US] + (counts->is_short_lived ? latency + chain : larger(latency * counts->stage_share, chain));
    double finish = counts->store_bytes * cost[RK_STORE_BYTE_US] + counts->ragged_bytes * cost[RK_RAGGED_BYTE_US] +
                    counts->swapped_bytes * cost[RK_SWAPPED_BYTE_US] + counts->finish_bytes * cost[RK_FINISH_BYTE_US] +
                    counts->cluster_reduce_bytes * cost[RK_CLUSTER_REDUCE_BYTE_US];
    double tile = cost[RK_TILE_US] + (counts->cluster_reduce_bytes > 0 ? cost[RK_CLUSTER_REDUCE_US] : 0);

    double starting = counts->workgroups * cost[RK_WORKGROUP_US], running = 0;
    double time = cost[RK_LAUNCH_US] + counts->cluster_doublings * cost[RK_CLUSTER_US] +
                  counts->starts_late * cost[RK_LATE_START_US] + counts->load_bytes * cost[RK_FILL_BYTE_US];
    const struct rk_round *rounds[] = {&counts->full, &counts->last};
    for (int index = 0; index < RK_COUNT(rounds); index++) {
        const struct rk_round *round = rounds[index];
        if (round->count == 0)
            continue;
        double busy = overlap(round->resident * unit, round->workgroups * device, cost[RK_MEMORY_CONTENTION]);
        double step = overlap(wait, busy, cost[RK_LATENCY_CONTENTION]);
        running += round->count * (round->share * counts->steps * step + tile + round->resident * finish);
    }
    time += counts->is_short_lived ? larger(starting, running) : starting + running;
    if (counts->copied_bytes > 0)
        time += counts->copy_share * cost[RK_REPACK_US] + counts->copied_bytes * cost[RK_REPACK_BYTE_US];
    if (counts->workspace_reduce_bytes > 0)
        time += cost[RK_WORKSPACE_REDUCE_US] + counts->workspace_reduce_bytes * cost[RK_WORKSPACE_REDUCE_BYTE_US] +
                counts->partial_bytes * cost[RK_PARTIAL_BYTE_US];
    return time;
}

double rk_cost(const struct rk_constants *constants, const struct rk_tiling *tiling, const struct rk_target *target) {
    struct rk_counts counts;
    double time = 0;
    for (int launch = 0; launch < (tiling->next_k ? 2 : 1); launch++) {
        rk_cost_count(constants, tiling, target, launch, &counts);
        time += rk_cost_price(constants, &counts);
    }
    return time;
}
