/* The host half of GEMM on Hopper; tile/host/hopper.h explains P and Q. */
#include "core/base/numbers.h"
#include "kernels/gemm/hopper/geometry.h"
#include "kernels/source.h"

#include <rocke/formats.h>

/* As tables name BY_LATER_LAUNCH, BY_FRAGMENTS and BY_STRIPS. */
static const char *const reductions[] = {"fold", "cluster", "strips", NULL};

static const struct rk_field parameters[] = {
    [SWAP] = {"swap", RK_INTEGER, RK_COMPILED, 0, 1, NULL},
    [TILE_P] = {"tile_p", RK_INTEGER, RK_COMPILED, 8, 256, NULL},
    [TILE_Q] = {"tile_q", RK_INTEGER, RK_COMPILED, 8, 256, NULL},
    [WARPGROUPS] = {"warpgroups", RK_INTEGER, RK_COMPILED, 1, 3, NULL},
    [CLUSTER_P] = {"cluster_p", RK_INTEGER, RK_COMPILED, 1, 8, NULL},
    [CLUSTER_Q] = {"cluster_q", RK_INTEGER, RK_COMPILED, 1, 8, NULL},
    [REDUCE] = {"reduce", RK_CHOICE, RK_COMPILED, 0, 0, reductions},
    [REPACK] = {"repack", RK_INTEGER, RK_COMPILED, 0, 1, NULL}, /* Whether the code object has one. */
    [SPLIT_K] = {"split_k", RK_INTEGER, 0, 1, 1024, NULL},
    [RESIDENT] = {"resident", RK_INTEGER, 0, 1, 4, NULL}, /* Workgroups that share a unit, and so its LDS. */
    [K_BLOCKS] = {"k_blocks", RK_INTEGER, 0, 1, 4, NULL},
    [PREFETCH_KB] = {"prefetch_kb", RK_INTEGER, 0, 0, 1024, NULL}, /* Into L2, by each workgroup, before it waits. */
    [GROUP_HEIGHT] = {"band", RK_INTEGER, 0, 1, 64, NULL},         /* Of a raster group, in tiles. */
    [DEFER] = {"defer", RK_INTEGER, RK_COMPILED | RK_ADDED, 0, 1, NULL},
    [LOOKAHEAD] = {"lookahead", RK_INTEGER, RK_ADDED, 0, 64, NULL},
    [GENERIC] = GEMM_GENERIC_PARAMETER,
    [CAN_STREAM] = RK_CAN_STREAM_PARAMETER,
    [STREAM_K] = RK_STREAM_K_PARAMETER,
};

#define TILE "tile_p tile_q warpgroups "

static const struct rk_size sizes[] = {
    RK_HOPPER_SIZE(promotes, "generic"),
    RK_HOPPER_SIZE(decodes, ""),
    RK_HOPPER_SIZE(block_k, ""),
    RK_HOPPER_SIZE(q_k_major, "swap"),
    RK_HOPPER_SIZE(strips, "tile_p warpgroups"),
    RK_HOPPER_SIZE(accumulators, TILE),
    RK_HOPPER_SIZE(max_k_blocks, "swap tile_p tile_q cluster_p cluster_q"),
    RK_SIZE(struct geometry, registers, TILE "defer generic"),
    RK_SIZE(struct geometry, max_resident, TILE "defer generic"),
    RK_SIZE(struct geometry, panels, TILE "swap reduce aligned_c generic"),
    RK_SIZE(struct geometry, cluster, "cluster_p cluster_q reduce split_k"),
    {0},
};

static const struct rk_size macros[] = {
    RK_SIZE(struct geometry, producer_warps, NULL), RK_SIZE(struct geometry, max_resident, NULL),
    RK_SIZE(struct geometry, panels, NULL),         RK_SIZE(struct geometry, panel_bytes, NULL),
    RK_SIZE(struct geometry, team_warps, NULL),     {0},
};

RK_HOPPER_HOOKS(hopper_geometry, macros)

/* wgmma transposes 16-bit elements only, so for other types the repack deals with the layout. */
static void generalise(struct rk_problem *problem, int level) {
    gemm_generalise(problem, level);
    if (rk_dtype_bits(problem->value[GEMM_DTYPE]) != 16)
        gemm_generalise_layout(problem);
}

static bool check_types(const struct rk_problem *problem, const int32_t *value, rocke_error *error) {
    if (!rk_wgmma_check(problem->value[GEMM_DTYPE], value[TILE_Q], error))
        return false;
    if (gemm_has_mx(problem) &&
        (problem->value[GEMM_DTYPE_B] != ROCKE_MXFP4 || problem->value[GEMM_LAYOUT] != GEMM_RCR || !value[SWAP]))
        return rk_fail(error, ROCKE_REJECTED, "of the MX types only mxfp4 is decoded, as P and in the layout rcr");
    for (enum gemm_buffer side = GEMM_A; side <= GEMM_B; side++) {
        struct rk_buffer scales = gemm_scale_buffer(problem, side, ROCKE_NO_SWIZZLE);
        if (rk_buffer_span(&scales) > UINT32_MAX)
            return rk_fail(error, ROCKE_REJECTED, "the scales take more than 4 GiB");
    }
    return problem->value[GEMM_SCALE_B] != GEMM_BY_BLOCK || value[SWAP] || 128 % value[TILE_Q] == 0 ||
           rk_fail(error, ROCKE_REJECTED, "a tile would straddle two blocks of B's scales");
}

static bool check(const int32_t *value, const struct geometry *geometry, const struct rk_arch *arch,
                  rocke_error *error) {
    const struct rk_hopper_product *product = &geometry->product;
    if (value[TILE_P] % 8 || (!product->p_k_major && 8 % value[CLUSTER_Q]) ||
        (!product->q_k_major && 8 % value[CLUSTER_P]))
        return rk_fail(error, ROCKE_REJECTED, "a tile's parts must be multiples of 8 rows");
    if (geometry->cluster > arch->max_cluster || (value[REDUCE] != BY_LATER_LAUNCH && value[SPLIT_K] == 1))
        return rk_fail(error, ROCKE_REJECTED, "a cluster has at most %d workgroups, and reduces two slices or more",
                       arch->max_cluster);
    if (value[DEFER] && (!geometry->panels || value[SPLIT_K] > 1 || IS_NARROW(product->p_dtype)))
        return rk_fail(error, ROCKE_REJECTED, "defer needs a wide, unsplit tile, 16-bit outputs and no narrow operand");
    if (value[GENERIC] && (value[DEFER] || value[TILE_P] % 16))
        return rk_fail(error, ROCKE_REJECTED, "a generic kernel does not defer, and its tile_p is a multiple of 16");
    if (value[CAN_STREAM] && value[REDUCE] != BY_LATER_LAUNCH)
        return rk_fail(error, ROCKE_REJECTED, "a cluster that reduces has no stream-K");
    if (value[K_BLOCKS] > product->max_k_blocks || value[RESIDENT] > geometry->max_resident)
        return rk_fail(error, ROCKE_REJECTED, "the tile is too large for that k_blocks or resident");
    return true;
}

/* A launch has at most one resident wave of clusters, unless they reduce. */
static void share_out(const struct gemm_call *call, const int32_t *value, const struct geometry *geometry,
                      struct hopper_arguments *arguments) {
    const struct rk_arch *arch = call->target->arch;
    const int works = call->arguments.grid.works, units = call->target->units, size = geometry->cluster;
    /* A cluster lies within one group of units, and groups are uneven: only pairs always fit. */
    const int usable = size > 2 ? units * arch->large_cluster_units / arch->default_units : units;
    const int room = (int)rk_max(usable * value[RESIDENT] / size, 1), waves = size * geometry->product.warps;
    const int sum_bytes = waves * arch->wave * geometry->product.accumulators * (int)sizeof(float);
    const int streaming = rk_stream_divide(&arguments->stream, &call->arguments.grid, room, waves, sum_bytes,
                                           call->operands, call->schedule);
    arguments->clusters =
        value[REDUCE] != BY_LATER_LAUNCH ? works / value[SPLIT_K] : (int)rk_min(rk_max(works, streaming), room);
}

static void add_operand_map(const struct gemm_call *call, enum gemm_buffer which, bool k_major, struct rk_step *step,
                            size_t offset, int box_rows) {
    struct rk_buffer buffer = gemm_buffer(call->problem, which);
    if (k_major && !gemm_is_k_major(call->problem, which)) { /* The repack has transposed it. */
        buffer.rows = buffer.columns;
        buffer.columns = call->arguments.out.k;
    }
    rk_hopper_add_map(step, offset, &buffer, which == GEMM_A ? call->arguments.a : call->arguments.b, box_rows);
}

static bool stages_outputs(const struct rk_problem *problem, const int32_t *value, const struct geometry *geometry) {
    if (!value[GENERIC])
        return geometry->panels > 0;
    return geometry->panels == 2 && problem->value[GEMM_ALIGNED_C] &&
           rk_dtype_bits(problem->value[GEMM_OUT_DTYPE]) == 16;
}

static void add_tensor_maps(const struct gemm_call *call, const int32_t *value, const struct geometry *geometry,
                            struct rk_step *step) {
    const struct rk_hopper_product *product = &geometry->product;
    add_operand_map(call, operand_p(value), product->p_k_major, step, offsetof(struct hopper_arguments, p),
                    (product->p_k_major ? product->p_rows : 64) / value[CLUSTER_Q]);
    add_operand_map(call, operand_q(value), product->q_k_major, step, offsetof(struct hopper_arguments, q),
                    (product->q_k_major ? product->q_rows : 64) / value[CLUSTER_P]);
    if (stages_outputs(call->problem, value, geometry) && call->problem->value[GEMM_ALIGNED_C] &&
        !call->schedule->tiling.reduces_in_workspace) {
        struct rk_buffer c = gemm_buffer(call->problem, GEMM_C);
        struct strided_matrix output = {call->arguments.out.c, c.row_stride, c.batch_stride};
        rk_hopper_add_map(step, offsetof(struct hopper_arguments, c), &c, output, 16);
    }
}

static void note_tiling(struct rk_tiling *tiling, const int32_t *value, const struct geometry *geometry) {
    int issued_p = 64 * geometry->product.strips * value[WARPGROUPS];
    tiling->issued_m = value[SWAP] ? value[TILE_Q] : issued_p;
    tiling->issued_n = value[SWAP] ? issued_p : value[TILE_Q];
    tiling->wave_m = value[SWAP] ? value[TILE_Q] : 64;
    tiling->wave_n = value[SWAP] ? 64 : value[TILE_Q];
    tiling->swapped = value[SWAP];
    tiling->stages_ahead = value[LOOKAHEAD] / value[K_BLOCKS];
    tiling->uses_tma = true;
    tiling->is_generic = value[GENERIC];
    tiling->defers_stores = value[DEFER];
    tiling->reduces_by_strips = value[REDUCE] == BY_STRIPS;
    tiling->mn_major_rows = (geometry->product.p_k_major ? 0 : geometry->product.p_rows) +
                            (geometry->product.q_k_major ? 0 : geometry->product.q_rows);
    tiling->resident = value[RESIDENT];
    tiling->tile_m = value[value[SWAP] ? TILE_Q : TILE_P];
    tiling->tile_n = value[value[SWAP] ? TILE_P : TILE_Q];
    tiling->multicast_a = value[value[SWAP] ? CLUSTER_P : CLUSTER_Q];
    tiling->multicast_b = value[value[SWAP] ? CLUSTER_Q : CLUSTER_P];
    tiling->waves = 4 * value[WARPGROUPS] + 1;
}

static bool describe(const struct rk_problem *problem, const struct rk_config *config, const struct rk_target *target,
                     const struct rk_operands *operands, struct rk_schedule *schedule, rocke_error *error) {
    const int32_t *value = config->value;
    const struct geometry geometry = hopper_geometry(problem, value);
    const struct rk_hopper_product *product = &geometry.product;
    if (!check_types(problem, value, error) || !check(value, &geometry, target->arch, error))
        return false;
    struct gemm_call call;
    gemm_begin(&call, problem, target, operands, schedule);
    call.loads_end_rows = true;
    int span_p = value[TILE_P] * value[CLUSTER_P], span_q = value[TILE_Q] * value[CLUSTER_Q];
    const struct rk_tiles tiles = {value[SWAP] ? span_q : span_p, value[SWAP] ? span_p : span_q,
                                   product->block_k * value[K_BLOCKS], value[SPLIT_K], value[GROUP_HEIGHT]};
    if (!gemm_add_scales(&call, config, error) || !gemm_divide(&call, tiles, error) ||
        !gemm_allow_stream_k(&call, value[CAN_STREAM], value[STREAM_K], error) ||
        !gemm_check_integer_sums(&call, error) ||
        !gemm_add_repack(&call, rk_dtype_bits(product->q_dtype) != 16, error) ||
        (value[REDUCE] == BY_LATER_LAUNCH && !gemm_reserve_partials(&call, error)))
        return false;
    if (schedule->tiling.copied_bytes && !value[REPACK])
        return rk_fail(error, ROCKE_REJECTED, "the operands need a repack, which this code object lacks");

    struct hopper_arguments arguments = {.product = call.arguments};
    note_tiling(&schedule->tiling, value, &geometry);
    schedule->tiling.stores_via_lds = stages_outputs(problem, value, &geometry);
    share_out(&call, value, &geometry, &arguments);
    arguments.k_blocks = value[K_BLOCKS];
    arguments.tiles_p = (int)rk_ceil_div(value[SWAP] ? call.arguments.out.n : call.arguments.out.m, span_p);
    arguments.tiles_q = (int)call.arguments.grid.tiles.value / arguments.tiles_p;
    /* A workgroup prefetches its part of one block in tiles_q of P, and in tiles_p of Q. */
    double share_rows = (double)product->p_rows / (value[CLUSTER_Q] * arguments.tiles_q) +
                        (double)(product->q_boxes * product->q_rows) / (value[CLUSTER_P] * arguments.tiles_p);
    arguments.prefetch_blocks = (int)rk_min((int64_t)(value[PREFETCH_KB] * 1024 / (share_rows * HOPPER_ROW_BYTES)), 64);
    arguments.lookahead = value[LOOKAHEAD];
    int lds_bytes = hopper_lay_out(&call, value, &geometry, &arguments);
    if (!lds_bytes)
        return rk_fail(error, ROCKE_REJECTED, "shared memory has no room for three stages and the outputs");

    struct rk_step *step =
        rk_schedule_add(schedule, GEMM_MAIN, (int64_t)arguments.clusters * geometry.cluster,
                        128 * value[WARPGROUPS] + 32 * geometry.producer_warps, &arguments, sizeof arguments);
    step->cluster[0] = (uint32_t)geometry.cluster;
    step->shared_bytes = (uint32_t)lds_bytes;
    step->overlaps = true;
    step->needs_order = arguments.stream.tails;
    add_tensor_maps(&call, value, &geometry, step);
    schedule->tiling.stages = arguments.stages;
    schedule->tiling.lds_bytes = lds_bytes;
    /* With more terms a thread, fewer of its workgroups share a unit with the next launch's prefetch. */
    rk_split_k_add(&call.arguments, GEMM_SPLIT_K, 8, target, schedule);
    return true;
}

const struct rk_kernel rk_gemm_hopper = {
    .name = "hopper",
    .source = "kernels/gemm/hopper/hopper.hip",
    .space = "spaces/gemm/hopper.json",
    .abi = GEMM_ABI,
    .functions = GEMM_FUNCTIONS("gemm_hopper"),
    .parameters = parameters,
    .parameter_count = RK_COUNT(parameters),
    .describe = describe,
    .generalise = generalise,
    .define = define,
    .sizes = sizes,
    .find_size = find_size,
};
