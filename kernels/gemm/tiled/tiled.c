/* The host half of the portable GEMM kernel: its parameters and its launches. */
#include "core/arch/mx.h"
#include "core/base/numbers.h"
#include "core/shared/preshuffle.h"
#include "kernels/gemm/call.h"
#include "kernels/gemm/tiled/arguments.h"
#include "kernels/tile/host/parameters.h"

enum {
    LDS_PAD = SHARED_PARAMETER_COUNT,
    TRANSPOSE,
    WAVES_PER_EU,
    SPLIT_K,
    GROUP_HEIGHT,
    DIES,
    PREFETCH_KB,
    GENERIC,
    CAN_STREAM,
    STREAM_K,
    ROLLING,
    REGISTER_STAGES,
    FUSED_REDUCE,
    PARAMETER_COUNT
};

enum { MOST_FUSED_SLICES = 16 }; /* One workgroup adds up a tile's. */

/* Where an operand that is not K-major is turned: as it is read from LDS, or by an earlier launch. */
enum { IN_LDS, BY_REPACKING };
static const char *const transposes[] = {"lds", "repack", NULL};

static const struct rk_field parameters[PARAMETER_COUNT] = {
    [ATOM] = {"atom", RK_SHAPE, RK_COMPILED, 0, 0, NULL},
    [TILE_M] = {"tile_m", RK_INTEGER, RK_COMPILED, 16, 512, NULL},
    [TILE_N] = {"tile_n", RK_INTEGER, RK_COMPILED, 16, 512, NULL},
    [TILE_K] = {"tile_k", RK_INTEGER, RK_COMPILED, 16, 512, NULL},
    [WAVES_M] = {"waves_m", RK_INTEGER, RK_COMPILED, 1, 8, NULL},
    [WAVES_N] = {"waves_n", RK_INTEGER, RK_COMPILED, 1, 8, NULL},
    [WAVES_K] = {"waves_k", RK_INTEGER, RK_COMPILED, 1, 8, NULL},
    [DIRECT_TO_LDS] = {"direct_to_lds", RK_INTEGER, RK_COMPILED, 0, 1, NULL},
    [STAGES] = {"stages", RK_INTEGER, RK_COMPILED, 1, 16, NULL},
    [SWIZZLE] = {"swizzle", RK_INTEGER, RK_COMPILED, 0, 1, NULL},
    [LDS_PAD] = {"lds_pad", RK_INTEGER, RK_COMPILED, 0, 64, NULL},
    [TRANSPOSE] = {"transpose", RK_CHOICE, RK_COMPILED, 0, 0, transposes},
    [WAVES_PER_EU] = {"waves_per_eu", RK_INTEGER, RK_COMPILED, 1, 8, NULL},
    [SPLIT_K] = {"split_k", RK_INTEGER, 0, 1, 1024, NULL},
    [GROUP_HEIGHT] = {"band", RK_INTEGER, 0, 1, 64, NULL}, /* Of a raster group, in tiles. */
    [DIES] = {"dies", RK_INTEGER, 0, 1, 16, NULL},
    [PREFETCH_KB] = {"prefetch_kb", RK_INTEGER, 0, 0, 1024, NULL},
    [GENERIC] = GEMM_GENERIC_PARAMETER,
    [CAN_STREAM] = RK_CAN_STREAM_PARAMETER,
    [STREAM_K] = RK_STREAM_K_PARAMETER,
    [ROLLING] = RK_ROLLING_PARAMETER,
    [REGISTER_STAGES] = RK_REGISTER_STAGES_PARAMETER,
    [FUSED_REDUCE] = {"fused_reduce", RK_INTEGER, RK_COMPILED | RK_ADDED | RK_QUIET, 0, 1, NULL},
};

/* A narrow type that is not K-major is always turned by the repack. */
static bool repacks_to_k_major(const struct rk_problem *problem, const int32_t *value) {
    return value[TRANSPOSE] == BY_REPACKING || IS_NARROW(problem->value[GEMM_DTYPE]);
}

static void generalise(struct rk_problem *problem, int level) {
    gemm_generalise(problem, level);
    if (IS_NARROW(problem->value[GEMM_DTYPE]))
        gemm_generalise_layout(problem);
    if (level == GEMM_ANY_SCALES && gemm_has_mx(problem)) {
        problem->value[GEMM_DTYPE] = IS_MX(problem->value[GEMM_DTYPE]) ? RK_ANY : problem->value[GEMM_DTYPE];
        problem->value[GEMM_DTYPE_B] = RK_ANY;
    }
}

static struct rk_product product_of(const struct rk_problem *given, const struct rk_config *config,
                                    const struct rk_arch *arch) {
    const int32_t *value = config->value;
    /* All MX types are decoded to the same tiles, so one stands for any. */
    struct rk_problem typed = *given, *problem = &typed;
    typed.value[GEMM_DTYPE] = given->value[GEMM_DTYPE] == RK_ANY ? ROCKE_MXFP8 : given->value[GEMM_DTYPE];
    typed.value[GEMM_DTYPE_B] = given->value[GEMM_DTYPE_B] == RK_ANY ? ROCKE_MXFP8 : given->value[GEMM_DTYPE_B];
    if (value[ROLLING] && value[GENERIC]) /* Its stages have room for the scales that it is compiled for. */
        gemm_generalise(problem, value[GENERIC]);
    struct mx_transport transport = {.format = ROCKE_NO_SWIZZLE};
    if (gemm_has_mx(problem))
        mx_transport_of(config, arch, &transport, NULL); /* Every arch's own is valid. */
    struct rk_product product = rk_product_from_parameters(value);
    product.rolling = value[ROLLING];
    product.register_stages = value[REGISTER_STAGES];
    product.padding = value[LDS_PAD];
    product.waves_per_simd = value[WAVES_PER_EU];
    for (enum gemm_buffer side = GEMM_A; side <= GEMM_B; side++) {
        product.tile[side] = gemm_tile(problem, side, value[TILE_M + side], transport.format);
        product.tile[side].k_major |= repacks_to_k_major(problem, value);
    }
    rk_product_lay_out(&product, arch);
    for (enum gemm_buffer side = GEMM_A; side <= GEMM_B; side++)
        product.tile[side].dtype = gemm_dtype(given, side);
    return product;
}

RK_PRODUCT_HOOKS(product_of)

/* A tile's corner has a 64-bit address, and its other elements 31-bit offsets from there. */
static bool check_reach(const struct gemm_call *call, const struct rk_product *product, rocke_error *error) {
    for (enum gemm_buffer side = GEMM_A; side <= GEMM_B; side++) {
        const struct strided_matrix *operand = side == GEMM_A ? &call->arguments.a : &call->arguments.b;
        const struct rk_tile *tile = &product->tile[side];
        int64_t rows = tile->k_major ? rk_min(tile->rows, call->problem->value[GEMM_M + side])
                                     : rk_min(tile->depth, call->arguments.out.k);
        const int64_t along = (int64_t)parameters[TILE_K].maximum * (tile->preshuffled ? PRESHUFFLED_ROWS : 1);
        if (((rows - 1) * operand->row_stride + along) * (tile->bits / 8) > INT32_MAX)
            return rk_fail(error, ROCKE_REJECTED, "the rows of one tile span more than 2 GiB");
    }
    return true;
}

static bool describe(const struct rk_problem *problem, const struct rk_config *config, const struct rk_target *target,
                     const struct rk_operands *operands, struct rk_schedule *schedule, rocke_error *error) {
    const int32_t *value = config->value;
    const struct rk_tiles tiles = {value[TILE_M], value[TILE_N], value[TILE_K], value[SPLIT_K], value[GROUP_HEIGHT]};
    const struct rk_product product = product_of(problem, config, target->arch);
    struct gemm_call call;
    gemm_begin(&call, problem, target, operands, schedule);
    call.reads_preshuffled = true;
    call.marks_partials = value[FUSED_REDUCE] && tiles.split_k > 1 && tiles.split_k <= MOST_FUSED_SLICES;
    if (!rk_product_check(&product, target->arch, error) || !gemm_divide(&call, tiles, error) ||
        !gemm_add_scales(&call, config, error) || !gemm_check_integer_sums(&call, error) ||
        !gemm_add_repack(&call, repacks_to_k_major(problem, value), error) || !check_reach(&call, &product, error) ||
        !gemm_reserve_partials(&call, error) || !gemm_allow_stream_k(&call, value[CAN_STREAM], value[STREAM_K], error))
        return false;
    const struct rk_tiling *tiling = &schedule->tiling;
    rk_product_note_tiling(&product, target->arch, &schedule->tiling);
    struct tiled_arguments arguments = {call.arguments,
                                        .prefetched_tiles = value[PREFETCH_KB] * 1024 / product.step_bytes,
                                        .dtype_a = gemm_dtype(problem, GEMM_A), .dtype_b = gemm_dtype(problem, GEMM_B)};
    int streaming = rk_stream_divide(
        &arguments.stream, &call.arguments.grid, target->units * rk_tiling_resident(tiling, target->arch),
        tiling->waves, tiles.m * tiles.n * value[WAVES_K] * rk_tiling_sum_bytes(tiling), operands, schedule);
    arguments.order = rk_die_order(arguments.stream.whole, value[DIES]);
    arguments.owner_order = rk_die_order(streaming - arguments.stream.helpers, value[DIES]);
    if (call.marks_partials)
        arguments.counters = rk_split_k_reserve_counters(&call.arguments.grid, operands, schedule);
    rk_product_launch(&product, GEMM_MAIN, arguments.stream.whole + streaming, &arguments, sizeof arguments, schedule)
        ->needs_order = streaming;
    if (!call.marks_partials)
        gemm_add_reduction(&call);
    return true;
}

const struct rk_kernel rk_gemm_tiled = {
    .name = "tiled",
    .source = "kernels/gemm/tiled/tiled.hip",
    .space = "spaces/gemm/tiled.json",
    .abi = GEMM_ABI,
    .functions = GEMM_FUNCTIONS("gemm_tiled"),
    .parameters = parameters,
    .parameter_count = PARAMETER_COUNT,
    .describe = describe,
    .generalise = generalise,
    .define = define,
    .sizes = rk_product_sizes,
    .find_size = find_size,
};
