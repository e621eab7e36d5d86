/* The host half of the CPU's main loop for pairs of bf16. */
#include "core/base/numbers.h"
#include "kernels/gemm/cpu/call.h"

enum { AMX, SWAP, COPY, PREFETCH, TILE_M, TILE_N, TILE_K, SPLIT_K };

static const struct rk_field parameters[] = {
    {"amx", RK_INTEGER, RK_COMPILED, 0, 1, NULL},
    {"swap", RK_INTEGER, RK_COMPILED, 0, 1, NULL},
    {"copy", RK_INTEGER, 0, 0, 1, NULL},
    {"prefetch", RK_CHOICE, 0, 0, 0, gemm_cpu_prefetches},
    {"tile_m", RK_INTEGER, 0, 16, 4096, NULL},
    {"tile_n", RK_INTEGER, 0, 16, 16384, NULL},
    {"tile_k", RK_INTEGER, 0, 32, 16384, NULL},
    {"split_k", RK_INTEGER, 0, 1, 1024, NULL},
    GEMM_GENERIC_PARAMETER,
};

/* The scratch memory holds a line that names Q's block, its squares, a strip of P, and the sums: the tile's, or one
 * panel's if K is one block. */
static int64_t lay_out(struct rk_tiles tiles, bool swap, int64_t k, struct cpu_arguments *arguments) {
    const int64_t p = swap ? tiles.n : tiles.m, q = swap ? tiles.m : tiles.n;
    arguments->strip_offset = (int)(64 + q * tiles.k * 2);
    arguments->sums_offset = arguments->strip_offset + PAIR_STRIP_ROWS * tiles.k * 2;
    return arguments->sums_offset + (k > tiles.k ? p : PAIR_STRIP_ROWS) * q * 4;
}

/* A tile with few rows of P pays only if a thread packs Q once for all its tasks. Otherwise, as when a configuration
 * serves a larger problem than it was tuned for, the tile is given more. */
static struct rk_tiles largest_tiles(const int64_t *problem, const int32_t *value) {
    enum { AMORTISING_ROWS = 256 };
    struct rk_tiles tiles = {value[TILE_M], value[TILE_N], value[TILE_K], .split_k = value[SPLIT_K]};
    const bool has_one_q = value[SWAP] ? problem[GEMM_M] <= tiles.m : problem[GEMM_N] <= tiles.n;
    int *p = value[SWAP] ? &tiles.n : &tiles.m;
    if (!has_one_q || problem[GEMM_K] > tiles.k)
        *p = (int)rk_max(*p, AMORTISING_ROWS);
    return tiles;
}

static bool describe(const struct rk_problem *problem, const struct rk_config *config, const struct rk_target *target,
                     const struct rk_operands *operands, struct rk_schedule *schedule, rocke_error *error) {
    const int32_t *value = config->value;
    const bool swap = value[SWAP];
    const struct rk_tiles most = largest_tiles(problem->value, value);
    const struct rk_tiles least = {swap ? SQUARE_ROWS : PAIR_STRIP_ROWS, swap ? PAIR_STRIP_ROWS : SQUARE_ROWS,
                                   .k = SQUARE_K};
    const struct rk_tiles tiles = gemm_cpu_share_evenly(problem, target->units, most, least);
    struct cpu_bf16_arguments arguments = {.prefetch = value[PREFETCH], .copies = value[COPY]};
    const int64_t scratch_bytes = lay_out(tiles, swap, problem->value[GEMM_K], &arguments.tile);
    struct gemm_call call;
    gemm_begin(&call, problem, target, operands, schedule);
    if (!gemm_cpu_check_bf16(problem, error) ||
        !gemm_cpu_launch(&call, tiles, &arguments.tile, sizeof arguments, scratch_bytes, error))
        return false;
    schedule->tiling.tile_m = most.m; /* What holds for any M. The cost model evens tiles out itself. */
    schedule->tiling.swapped = swap;
    schedule->tiling.wave_m = least.m;
    schedule->tiling.wave_n = least.n;
    return true;
}

const struct rk_kernel rk_gemm_cpu_pairs = {
    .name = "cpu_pairs",
    .source = "kernels/gemm/cpu/pairs.hip",
    .space = "spaces/gemm/cpu_pairs.json",
    .abi = GEMM_ABI,
    .functions = {"gemm_cpu_pairs", "gemm_fold"},
    .parameters = parameters,
    .parameter_count = RK_COUNT(parameters),
    .describe = describe,
    .generalise = gemm_generalise,
};
