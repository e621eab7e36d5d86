/* The host half of MoE on any GPU. */
#include "core/base/numbers.h"
#include "kernels/moe/call.h"
#include "kernels/tile/host/parameters.h"

enum { ROLLING = SHARED_PARAMETER_COUNT, REGISTER_STAGES, FUSED_GROUP, DOWN_SPLIT_K };

static const struct rk_field parameters[] = {
    [ATOM] = {"atom", RK_SHAPE, RK_COMPILED, 0, 0, NULL},
    [TILE_M] = {"tile_m", RK_INTEGER, RK_COMPILED, 16, 256, NULL}, /* Slots. */
    [TILE_N] = {"tile_n", RK_INTEGER, RK_COMPILED, 16, 256, NULL}, /* Rows of weights. */
    [TILE_K] = {"tile_k", RK_INTEGER, RK_COMPILED, 16, 256, NULL},
    [WAVES_M] = {"waves_m", RK_INTEGER, RK_COMPILED, 1, 4, NULL},
    [WAVES_N] = {"waves_n", RK_INTEGER, RK_COMPILED, 1, 4, NULL},
    [WAVES_K] = {"waves_k", RK_INTEGER, RK_COMPILED, 1, 4, NULL},
    [DIRECT_TO_LDS] = {"direct_to_lds", RK_INTEGER, RK_COMPILED, 0, 1, NULL},
    [STAGES] = {"stages", RK_INTEGER, RK_COMPILED, 1, 8, NULL},
    [SWIZZLE] = {"swizzle", RK_INTEGER, RK_COMPILED, 0, 1, NULL},
    [ROLLING] = RK_ROLLING_PARAMETER,
    [REGISTER_STAGES] = RK_REGISTER_STAGES_PARAMETER,
    [FUSED_GROUP] = {"fused_group", RK_INTEGER, RK_COMPILED | RK_ADDED | RK_QUIET, 0, 1, NULL},
    /* Not "split_k", which dispatch may change and the cost model applies to both projections. */
    [DOWN_SPLIT_K] = {"down_split_k", RK_INTEGER, RK_COMPILED | RK_ADDED | RK_QUIET, 0, 8, NULL},
};

static struct rk_product product_of(const struct rk_problem *problem, const struct rk_config *config,
                                    const struct rk_arch *arch) {
    const int32_t *value = config->value;
    const rocke_dtype dtype = problem->value[MOE_DTYPE];
    struct rk_product product = rk_product_from_parameters(value);
    product.rolling = value[ROLLING];
    product.register_stages = value[REGISTER_STAGES];
    product.waves_per_simd = 1;
    for (int side = 0; side < 2; side++)
        product.tile[side] = (struct rk_tile){dtype, value[TILE_M + side], .k_major = true};
    rk_product_lay_out(&product, arch);
    return product;
}

RK_PRODUCT_HOOKS(product_of)

/* Where this fails, fused_group takes the grouping launch, so that a row tuned for few tokens also serves more. */
static bool can_group(const struct rk_problem *problem, const struct rk_product *product) {
    return problem->value[MOE_SLOTS] <= MOE_FEW_SLOTS && product->threads >= MOE_FEW_SLOTS &&
           product->lds_bytes >= (int)sizeof(struct moe_few_groups);
}

static bool describe(const struct rk_problem *problem, const struct rk_config *config, const struct rk_target *target,
                     const struct rk_operands *operands, struct rk_schedule *schedule, rocke_error *error) {
    const int64_t *size = problem->value;
    /* The loop's offsets have 31 bits. */
    int64_t rows = rk_max(size[MOE_TOKENS], size[MOE_INTERMEDIATE] + config->value[TILE_N]);
    if (rk_dtype_bytes(size[MOE_DTYPE], rows * size[MOE_HIDDEN] + parameters[TILE_K].maximum) > INT32_MAX)
        return rk_fail(error, ROCKE_REJECTED, "x, or one expert's gate, spans more than 2 GiB");
    const struct rk_product product = product_of(problem, config, target->arch);
    if (product.tile[0].decodes)
        return rk_fail(error, ROCKE_REJECTED, "%s has no atom for that type", target->arch->name);
    struct moe_call call;
    const struct moe_tile tile = {.slots = config->value[TILE_M],
                                  .outputs = {config->value[TILE_N] / 2, config->value[TILE_N]},
                                  .depth = product.depth,
                                  .down_slices = config->value[DOWN_SPLIT_K],
                                  .groups_itself = config->value[FUSED_GROUP] && can_group(problem, &product)};
    if (!rk_product_check(&product, target->arch, error) ||
        !moe_begin(&call, problem, target, operands, tile, schedule, error))
        return false;
    for (int index = 0; index < 2; index++) {
        const struct moe_tiled_arguments arguments = {call.projections[index], call.grouping, tile.groups_itself};
        rk_product_launch(&product, MOE_PROJECT, call.most_works[index], &arguments, sizeof arguments, schedule);
    }
    rk_product_note_tiling(&product, target->arch, &schedule->tiling);
    moe_end(&call, schedule);
    return true;
}

const struct rk_kernel rk_moe_tiled = {
    .name = "tiled",
    .source = "kernels/moe/tiled.hip",
    .space = "spaces/moe/tiled.json",
    .abi = MOE_ABI,
    .functions = MOE_FUNCTIONS("moe_tiled"),
    .parameters = parameters,
    .parameter_count = RK_COUNT(parameters),
    .describe = describe,
    .define = define,
    .sizes = rk_product_sizes,
    .find_size = find_size,
};
