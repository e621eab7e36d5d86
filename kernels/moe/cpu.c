/* The host half of MoE on the CPU. A tile's M counts slots, and its N outputs. */
#include "kernels/tile/host/cpu.h"
#include "core/base/numbers.h"
#include "kernels/moe/call.h"
#include "kernels/tile/host/grid.h"

static const struct rk_field parameters[] = {RK_CPU_PARAMETERS};

static bool add_projection(const struct rk_problem *problem, const int32_t *value, const struct rk_arch *arch,
                           struct moe_projection projection, int64_t works, struct rk_schedule *schedule,
                           rocke_error *error) {
    const rocke_dtype dtype = problem->value[MOE_DTYPE];
    const struct rk_tiles tile = {value[CPU_TILE_M], value[CPU_TILE_N], value[CPU_TILE_K], 1, 1};
    struct moe_cpu_arguments arguments = {.tile.product = {.a.row_stride = projection.k,
                                                           .b.row_stride = projection.k,
                                                           .out = {.m = tile.m, .n = tile.n, .k = projection.k}},
                                          .projection = projection};
    int64_t bytes;
    if (!rk_cpu_lay_out(value, dtype, arch, &arguments.tile, &bytes, error) ||
        !rk_grid_divide(&arguments.tile.product, 1, tile, arch, error))
        return false;
    arguments.up_offset = (int)rk_round_up(bytes, 64);
    arguments.tokens_offset = 2 * arguments.up_offset - arguments.tile.sums_offset;
    bytes = arguments.tokens_offset + projection.gated * rk_dtype_bytes(dtype, (int64_t)tile.m * projection.k);
    return rk_cpu_launch(MOE_PROJECT, works, bytes, &arguments, sizeof arguments, arch, schedule, error);
}

static bool describe(const struct rk_problem *problem, const struct rk_config *config, const struct rk_target *target,
                     const struct rk_operands *operands, struct rk_schedule *schedule, rocke_error *error) {
    struct moe_call call;
    const struct moe_tile tile = {config->value[CPU_TILE_M],
                                  {config->value[CPU_TILE_N], config->value[CPU_TILE_N]},
                                  .depth = config->value[CPU_TILE_K]};
    if (!moe_begin(&call, problem, target, operands, tile, schedule, error))
        return false;
    for (int index = 0; index < 2; index++)
        if (!add_projection(problem, config->value, target->arch, call.projections[index], call.most_works[index],
                            schedule, error))
            return false;
    rk_cpu_note_tiling(config->value, problem->value[MOE_DTYPE], target->arch, &schedule->tiling);
    moe_end(&call, schedule);
    return true;
}

const struct rk_kernel rk_moe_cpu = {
    .name = "cpu",
    .source = "kernels/moe/cpu.hip",
    .space = "spaces/moe/cpu.json",
    .abi = MOE_ABI,
    .functions = MOE_FUNCTIONS("moe_cpu"),
    .parameters = parameters,
    .parameter_count = RK_COUNT(parameters),
    .describe = describe,
};
