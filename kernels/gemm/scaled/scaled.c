/* The host half of the MX main loop for scaled matrix instructions. */
#include "core/arch/mx.h"
#include "core/base/numbers.h"
#include "core/shared/scale_layout.h"
#include "kernels/gemm/call.h"
#include "kernels/gemm/scaled/arguments.h"

enum {
    ATOM,
    LOAD,
    FORMAT,
    TDM,
    TILE_M,
    TILE_N,
    TILE_K,
    WAVES_M,
    WAVES_N,
    SPLIT_K,
    GROUP_HEIGHT,
    GENERIC,
    ROLLING,
    EXTRA_STAGES,
    DIES
};

static const struct rk_field parameters[] = {
    [ATOM] = {"atom", RK_SHAPE, RK_COMPILED, 0, 0, NULL},
    [LOAD] = {"mx_load", RK_CHOICE, RK_COMPILED, 0, 0, mx_load_names},
    [FORMAT] = {"mx_format", RK_CHOICE, RK_COMPILED, 0, 0, mx_format_names},
    [TDM] = {"tdm", RK_INTEGER, RK_COMPILED, 0, 3, NULL},
    [TILE_M] = {"tile_m", RK_INTEGER, RK_COMPILED, 16, 512, NULL},
    [TILE_N] = {"tile_n", RK_INTEGER, RK_COMPILED, 16, 512, NULL},
    [TILE_K] = {"tile_k", RK_INTEGER, RK_COMPILED, 128, 256, NULL},
    [WAVES_M] = {"waves_m", RK_INTEGER, RK_COMPILED, 1, 4, NULL},
    [WAVES_N] = {"waves_n", RK_INTEGER, RK_COMPILED, 1, 4, NULL},
    [SPLIT_K] = {"split_k", RK_INTEGER, 0, 1, 1024, NULL},
    [GROUP_HEIGHT] = {"band", RK_INTEGER, 0, 1, 64, NULL}, /* Of a raster group, in tiles. */
    [GENERIC] = GEMM_GENERIC_PARAMETER,
    [ROLLING] = RK_ROLLING_PARAMETER,
    [EXTRA_STAGES] = {"extra_stages", RK_INTEGER, RK_COMPILED | RK_ADDED | RK_QUIET, 0, 6, NULL}, /* Beyond two. */
    [DIES] = {"dies", RK_INTEGER, RK_ADDED | RK_QUIET, 0, 16, NULL},
};

static struct rk_product product_of(const struct rk_problem *problem, const struct rk_config *config,
                                    const struct rk_arch *arch) {
    const int32_t *value = config->value;
    struct mx_transport transport;
    mx_transport_of(config, arch, &transport, NULL); /* gemm_add_scales refuses one that is not valid. */
    struct rk_product product = {.atom = value[ATOM],
                                 .depth = value[TILE_K],
                                 .waves_m = value[WAVES_M],
                                 .waves_n = value[WAVES_N],
                                 .waves_k = 1,
                                 .stages = 2 + value[EXTRA_STAGES],
                                 .rolling = value[ROLLING],
                                 .direct = value[ROLLING],
                                 .swizzled = value[ROLLING],
                                 .padding = value[ROLLING] ? 0 : 16,
                                 .takes_mx = true};
    for (enum gemm_buffer side = GEMM_A; side <= GEMM_B; side++) {
        product.tile[side] = gemm_tile(problem, side, value[TILE_M + side], transport.format);
        product.tile[side].by_tdm = transport.tdm >> side & 1;
    }
    rk_product_lay_out(&product, arch);
    return product;
}

RK_PRODUCT_HOOKS(product_of)

/* A tile's rows, and a batch's scales, are reached by 31-bit offsets. */
static bool check_reach(const struct gemm_call *call, const int32_t *value, rocke_error *error) {
    for (enum gemm_buffer side = GEMM_A; side <= GEMM_B; side++) {
        const struct scales *scales = side == GEMM_A ? &call->arguments.scale_a : &call->arguments.scale_b;
        if (rk_min(value[TILE_M + side], scales->rows) * call->problem->value[GEMM_LDA + side] > INT32_MAX - 16 ||
            scale_count(scales->layout, scales->rows, scales->columns) > INT32_MAX - 16)
            return rk_fail(error, ROCKE_REJECTED, "the rows of one tile, or the scales, span more than 2 GiB");
    }
    return true;
}

static bool describe(const struct rk_problem *problem, const struct rk_config *config, const struct rk_target *target,
                     const struct rk_operands *operands, struct rk_schedule *schedule, rocke_error *error) {
    const int32_t *value = config->value;
    const struct rk_tiles tiles = {value[TILE_M], value[TILE_N], value[TILE_K], value[SPLIT_K], value[GROUP_HEIGHT]};
    const struct rk_product product = product_of(problem, config, target->arch);
    struct gemm_call call;
    if (!gemm_has_mx(problem))
        return rk_fail(error, ROCKE_REJECTED, "it takes MX types only");
    gemm_begin(&call, problem, target, operands, schedule);
    if (!gemm_add_scales(&call, config, error) || !rk_product_check(&product, target->arch, error) ||
        !check_reach(&call, value, error) || !gemm_divide(&call, tiles, error) || !gemm_reserve_partials(&call, error))
        return false;
    const int works = call.arguments.grid.works;
    const struct scaled_arguments arguments = {call.arguments, rk_die_order(works, (int)rk_max(value[DIES], 1))};
    rk_product_launch(&product, GEMM_MAIN, works, &arguments, sizeof arguments, schedule)->overlaps = false;
    gemm_add_reduction(&call);
    rk_product_note_tiling(&product, target->arch, &schedule->tiling);
    return true;
}

const struct rk_kernel rk_gemm_scaled = {
    .name = "scaled",
    .source = "kernels/gemm/scaled/scaled.hip",
    .space = "spaces/gemm/scaled.json",
    .abi = GEMM_ABI,
    .functions = {"gemm_scaled", "gemm_fold"},
    .parameters = parameters,
    .parameter_count = RK_COUNT(parameters),
    .describe = describe,
    .generalise = gemm_generalise,
    .define = define,
    .sizes = rk_product_sizes,
    .find_size = find_size,
};
