/* The host half of tile/scheduler.h and epilogue/split_k.h: work items, and the launch that adds up slices of K. */
#pragma once

#include "core/family.h"
#include "kernels/tile/arguments.h"

/* HIP counts a grid's threads in 32 bits, and a workgroup has at most 1024 of them. */
enum { MAX_HIP_WORKGROUPS = 1 << 22 };

struct rk_tiles {
    int m, n, k; /* The extent of a work item's tile, and of one step along K. */
    int split_k;
    int group_height; /* Of a raster group, in tiles. */
};

struct divider rk_divider(int64_t value);

/* Fills the grid of `batch` products with the sizes in `product->out`. ROCKE_REJECTED if one launch cannot take it. */
bool rk_grid_divide(struct product_arguments *product, int64_t batch, struct rk_tiles tiles, const struct rk_arch *arch,
                    rocke_error *error);

struct die_order rk_die_order(int works, int dies);

/* Reserves the partial sums, of `sum_bytes` each, if K is split. */
bool rk_split_k_reserve(struct product_arguments *product, int sum_bytes, const struct rk_operands *operands,
                        struct rk_schedule *schedule, rocke_error *error);

/* Reserves the counters with which the main launch sums them; see epilogue/last_arrival.h. */
unsigned long long *rk_split_k_reserve_counters(const struct tile_grid *grid, const struct rk_operands *operands,
                                                struct rk_schedule *schedule);

/* Adds the launch of `function` that sums them instead. Where the output is small, threads share a sum, `terms` slices
 * each. */
void rk_split_k_add(const struct product_arguments *product, int function, unsigned terms,
                    const struct rk_target *target, struct rk_schedule *schedule);
