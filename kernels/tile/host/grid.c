/* Divides products into work items, and describes split-K reductions. */
#include "kernels/tile/host/grid.h"

#include "core/base/numbers.h"

/* Except on HIP, a grid may have 2^31 workgroups, and a work item takes at most 16. */
enum { MAX_WORKS = 1 << 26 };

struct divider rk_divider(int64_t value) {
    unsigned shift = value > 1 ? 64 - (unsigned)__builtin_clzll((uint64_t)value - 1) : 0;
    uint64_t excess = (UINT64_C(1) << shift) - (uint64_t)value;
    return (struct divider){(unsigned)value, excess ? (unsigned)((excess << 32) / (uint64_t)value) + 1 : 0, shift};
}

bool rk_grid_divide(struct product_arguments *product, int64_t batch, struct rk_tiles tiles, const struct rk_arch *arch,
                    rocke_error *error) {
    struct output *out = &product->out;
    int64_t tiles_m = rk_ceil_div(out->m, tiles.m), tiles_n = rk_ceil_div(out->n, tiles.n);
    int64_t steps = rk_ceil_div(out->k, tiles.k), height = rk_min(tiles.group_height, tiles_m);
    if (tiles.split_k > steps)
        return rk_fail(error, ROCKE_REJECTED, "K has too few tiles to be split %d ways", tiles.split_k);
    if ((double)(tiles_m * tiles_n) * tiles.split_k * (double)batch >=
        (arch->vendor == RK_AMD ? MAX_HIP_WORKGROUPS : MAX_WORKS))
        return rk_fail(error, ROCKE_REJECTED, "the problem has too many tiles of %dx%d for one launch", tiles.m,
                       tiles.n);
    out->partial_pitch = (int)rk_round_up(out->n, 4);
    product->grid = (struct tile_grid){.works = (int)(tiles_m * tiles_n * tiles.split_k * batch),
                                       .tiles_m = (int)tiles_m,
                                       .tiles = rk_divider(tiles_m * tiles_n),
                                       .slices = rk_divider(tiles.split_k),
                                       .group_height = rk_divider(height),
                                       .last_group_height = rk_divider((tiles_m - 1) % height + 1),
                                       .group_tiles = rk_divider(height * tiles_n),
                                       .steps = (int)(steps / tiles.split_k),
                                       .longer = (int)(steps % tiles.split_k)};
    return true;
}

struct die_order rk_die_order(int works, int dies) {
    return (struct die_order){rk_divider(dies), works / dies, works % dies};
}

/* Runs of four outputs, over all batches. */
static int64_t output_vectors(const struct product_arguments *product) {
    int64_t batch = (unsigned)product->grid.works / (product->grid.tiles.value * product->grid.slices.value);
    return batch * product->out.m * (product->out.partial_pitch / 4);
}

bool rk_split_k_reserve(struct product_arguments *product, int sum_bytes, const struct rk_operands *operands,
                        struct rk_schedule *schedule, rocke_error *error) {
    unsigned slices = product->grid.slices.value;
    if (slices == 1)
        return true;
    int64_t vectors = output_vectors(product);
    if (vectors >= (int64_t)SPLIT_K_THREADS * MAX_HIP_WORKGROUPS)
        return rk_fail(error, ROCKE_REJECTED, "the output is too large for one split-K reduction");
    product->out.partials = rk_schedule_reserve(schedule, operands, (size_t)(vectors * slices * 4 * sum_bytes));
    schedule->tiling.reduces_in_workspace = true;
    return true;
}

unsigned long long *rk_split_k_reserve_counters(const struct tile_grid *grid, const struct rk_operands *operands,
                                                struct rk_schedule *schedule) {
    return rk_schedule_reserve(schedule, operands, (unsigned)grid->works / grid->slices.value * sizeof(long long));
}

void rk_split_k_add(const struct product_arguments *product, int function, unsigned terms,
                    const struct rk_target *target, struct rk_schedule *schedule) {
    if (!schedule->tiling.reduces_in_workspace)
        return;
    struct split_k_arguments arguments = {*product, output_vectors(product), 0};
    /* A small output would leave the GPU idle while a few threads each wait for many loads in turn. */
    if (target->arch->vendor != RK_CPU)
        while (arguments.team_shift < 5 && product->grid.slices.value > terms << arguments.team_shift &&
               arguments.vectors << arguments.team_shift < (int64_t)target->units * SPLIT_K_THREADS)
            arguments.team_shift++;
    int64_t groups = rk_ceil_div(arguments.vectors, SPLIT_K_THREADS >> arguments.team_shift);
    rk_schedule_add(schedule, function, groups, SPLIT_K_THREADS, &arguments, sizeof arguments)->overlaps = true;
}
