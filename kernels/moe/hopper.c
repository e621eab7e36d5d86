/* The host half of MoE on Hopper. */
#include "kernels/tile/host/hopper.h"
#include "core/base/numbers.h"
#include "kernels/moe/call.h"
#include "kernels/source.h"

enum { TILE_Q, STRIP_ROWS, WARPGROUPS, RESIDENT, K_BLOCKS, PREFETCH_KB };
enum { STRIPS = 2, LEAST_STAGES = 3 };

static const struct rk_field parameters[] = {
    [TILE_Q] = {"tile_q", RK_INTEGER, RK_COMPILED, 8, 192, NULL},         /* Slots. */
    [STRIP_ROWS] = {"strip_rows", RK_INTEGER, RK_COMPILED, 16, 64, NULL}, /* Of weights; a warpgroup has two strips. */
    [WARPGROUPS] = {"warpgroups", RK_INTEGER, RK_COMPILED, 1, 2, NULL},
    [RESIDENT] = {"resident", RK_INTEGER, 0, 1, 2, NULL},
    [K_BLOCKS] = {"k_blocks", RK_INTEGER, 0, 1, 4, NULL},
    [PREFETCH_KB] = {"prefetch_kb", RK_INTEGER, 0, 0, 1024, NULL}, /* Of the down weights, by each workgroup. */
};

struct geometry {
    struct rk_hopper_product product;
    int producer_warps, max_resident, trades_registers;
};

static const struct rk_size sizes[] = {
    RK_HOPPER_SIZE(tile_p, "strip_rows warpgroups"),
    RK_HOPPER_SIZE(block_k, ""),
    RK_HOPPER_SIZE(registers, "tile_q"),
    RK_HOPPER_SIZE(max_k_blocks, "tile_q strip_rows warpgroups"),
    RK_SIZE(struct geometry, max_resident, "tile_q warpgroups"),
    {0},
};

static const struct rk_size macros[] = {RK_SIZE(struct geometry, producer_warps, NULL),
                                        RK_SIZE(struct geometry, max_resident, NULL),
                                        RK_SIZE(struct geometry, trades_registers, NULL),
                                        {0}};

static struct geometry geometry_of(const struct rk_problem *problem, const int32_t *value) {
    struct geometry geometry = {.product = {.p_dtype = problem->value[MOE_DTYPE],
                                            .q_dtype = problem->value[MOE_DTYPE],
                                            .tile_p = STRIPS * value[STRIP_ROWS] * value[WARPGROUPS],
                                            .tile_q = value[TILE_Q],
                                            .warpgroups = value[WARPGROUPS],
                                            .strip_rows = value[STRIP_ROWS],
                                            .cluster_p = 1,
                                            .cluster_q = 1,
                                            .p_k_major = true,
                                            .q_k_major = true,
                                            .deep_rows = 224}};
    rk_hopper_lay_out(&geometry.product);
    geometry.producer_warps = value[TILE_Q] <= 16 ? 1 : 4;
    geometry.max_resident = value[WARPGROUPS] == 1 && geometry.product.registers <= 80 ? 2 : 1;
    geometry.trades_registers = value[WARPGROUPS] == 2 && geometry.product.registers > 112;
    return geometry;
}

RK_HOPPER_HOOKS(geometry_of, macros)

/* A gated projection has each expert's gate and up as batches of their own. */
static void add_weights_map(const struct rk_problem *problem, const struct moe_projection *projection, int box_rows,
                            struct rk_step *step) {
    const struct rk_buffer shape = {.dtype = problem->value[MOE_DTYPE],
                                    .batches = problem->value[MOE_EXPERTS] << projection->gated,
                                    .rows = projection->n,
                                    .columns = projection->k};
    rk_hopper_add_map(step, offsetof(struct moe_hopper_arguments, weights), &shape,
                      (struct strided_matrix){projection->weights, projection->k, 0}, box_rows);
}

static bool describe(const struct rk_problem *problem, const struct rk_config *config, const struct rk_target *target,
                     const struct rk_operands *operands, struct rk_schedule *schedule, rocke_error *error) {
    const int32_t *value = config->value;
    const struct geometry geometry = geometry_of(problem, value);
    const struct rk_hopper_product *product = &geometry.product;
    if (!rk_wgmma_check(product->q_dtype, value[TILE_Q], error))
        return false;
    if (value[STRIP_ROWS] % 16)
        return rk_fail(error, ROCKE_REJECTED, "strip_rows must be a multiple of 16");
    int fixed_bytes = HOPPER_STAGES_OFFSET + rk_hopper_overread_bytes(product),
        stage_bytes = product->block_bytes * value[K_BLOCKS];
    int stages = (int)rk_min((rk_hopper_lds_budget(target->arch, value[RESIDENT]) - fixed_bytes) / stage_bytes,
                             HOPPER_MAX_STAGES);
    if (value[K_BLOCKS] > product->max_k_blocks || value[RESIDENT] > geometry.max_resident || stages < LEAST_STAGES)
        return rk_fail(error, ROCKE_REJECTED, "the tile is too large for that k_blocks or resident");
    struct moe_call call;
    const struct moe_tile tile = {
        value[TILE_Q], {product->tile_p / 2, product->tile_p}, .depth = product->block_k * value[K_BLOCKS]};
    if (!moe_begin(&call, problem, target, operands, tile, schedule, error))
        return false;
    for (int index = 0; index < 2; index++) {
        const struct moe_projection *projection = &call.projections[index];
        const struct moe_hopper_arguments arguments = {
            .stages = stages,
            .k_blocks = value[K_BLOCKS],
            .projection = *projection,
            .steps = (int)rk_ceil_div(projection->k, product->block_k * value[K_BLOCKS]),
            .prefetch_blocks =
                projection->gated ? 0 : value[PREFETCH_KB] * 1024 / (product->tile_p * HOPPER_ROW_BYTES)};
        struct rk_step *step =
            rk_schedule_add(schedule, MOE_PROJECT, rk_min(call.most_works[index], target->units * value[RESIDENT]),
                            32 * (product->warps + geometry.producer_warps), &arguments, sizeof arguments);
        step->shared_bytes = (uint32_t)(fixed_bytes + stages * stage_bytes);
        step->overlaps = true;
        add_weights_map(problem, projection, value[STRIP_ROWS], step);
    }
    struct rk_tiling *tiling = &schedule->tiling;
    tiling->issued_n = STRIPS * 64 * value[WARPGROUPS];
    tiling->wave_m = value[TILE_Q];
    tiling->wave_n = 64;
    tiling->waves = product->warps + 1;
    tiling->stages = stages;
    tiling->lds_bytes = fixed_bytes + stages * stage_bytes;
    tiling->resident = value[RESIDENT];
    moe_end(&call, schedule);
    return true;
}

const struct rk_kernel rk_moe_hopper = {
    .name = "hopper",
    .source = "kernels/moe/hopper.hip",
    .space = "spaces/moe/hopper.json",
    .abi = MOE_ABI,
    .functions = MOE_FUNCTIONS("moe_hopper"),
    .parameters = parameters,
    .parameter_count = RK_COUNT(parameters),
    .describe = describe,
    .define = define,
    .sizes = sizes,
    .find_size = find_size,
};
