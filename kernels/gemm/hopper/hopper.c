/* The host half of the Hopper main loop; roles.h explains P, Q and clusters. */
#include "kernels/gemm/hopper/hopper.h"

#include "kernels/gemm/hopper/geometry.h"
#include "library/base/numbers.h"

#include <rocke/formats.h>

enum { MAX_CLUSTER = 16 };

static const char *const reductions[] = {"fold", "cluster", "strips", NULL};

static const struct rk_field parameters[] = {
    [SWAP] = {"swap", RK_INTEGER, RK_COMPILED, 0, 1, NULL},
    [TILE_P] = {"tile_p", RK_INTEGER, RK_COMPILED, 8, 256, NULL},
    [TILE_Q] = {"tile_q", RK_INTEGER, RK_COMPILED, 8, 256, NULL},
    [WARPGROUPS] = {"warpgroups", RK_INTEGER, RK_COMPILED, 1, 3, NULL},
    [CLUSTER_P] = {"cluster_p", RK_INTEGER, RK_COMPILED, 1, 8, NULL},
    [CLUSTER_Q] = {"cluster_q", RK_INTEGER, RK_COMPILED, 1, 8, NULL},
    [REDUCE] = {"reduce", RK_CHOICE, RK_COMPILED, 0, 0, reductions},
    [REPACK] = {"repack", RK_INTEGER, RK_COMPILED, 0, 1, NULL}, /* It is a third of a small tile's compile time. */
    [SPLIT_K] = {"split_k", RK_INTEGER, 0, 1, 1024, NULL},
    [RESIDENT] = {"resident", RK_INTEGER, 0, 1, 4, NULL}, /* The ring is as deep as lets this many share a unit. */
    [K_BLOCKS] = {"k_blocks", RK_INTEGER, 0, 1, 4, NULL},
    [PREFETCH_KB] = {"prefetch_kb", RK_INTEGER, 0, 0, 1024, NULL}, /* Into L2, by each workgroup, before it waits. */
    [BAND] = {"band", RK_INTEGER, 0, 1, 64, NULL},
    [DEFER] = {"defer", RK_INTEGER, RK_COMPILED | RK_ADDED, 0, 1, NULL},
    [LOOKAHEAD] = {"lookahead", RK_INTEGER, RK_ADDED, 0, 64, NULL},
};

/* NULL where wgmma has no form. */
static const char *const wgmma_types[RK_DTYPE_COUNT] = {[ROCKE_BF16] = "bf16", [ROCKE_FP16] = "f16",
                                                        [ROCKE_TF32] = "tf32", [ROCKE_INT8] = "s8",
                                                        [ROCKE_FP8] = "e4m3",  [ROCKE_BF8] = "e5m2"};

/* An instruction's operands cannot be an array, so its text is written for the tile's width. P is a descriptor, or four
 * registers if it is decoded. */
static void define_wgmma(const struct rk_problem *problem, const int32_t *value, const struct geometry *geometry,
                         struct rk_text *source) {
    const char *q_type = wgmma_types[gemm_dtype(problem, operand_q(value))];
    const char *p_type = geometry->decodes ? q_type : wgmma_types[gemm_dtype(problem, operand_p(value))];
    bool integers = problem->value[GEMM_DTYPE] == ROCKE_INT8;
    int sums = value[TILE_Q] / 2;
    if (!p_type || !q_type)
        return;
    rk_text_printf(source, "#define WGMMA(d, p, q, accumulate) asm volatile(\"{.reg .pred a; setp.ne.b32 a, %%%d, 0; ",
                   sums);
    rk_text_printf(source, "wgmma.mma_async.sync.aligned.m64n%dk%d.%s.%s.%s {", value[TILE_Q],
                   32 / geometry->element_bytes, integers ? "s32" : "f32", p_type, q_type);
    for (int index = 0; index < sums; index++)
        rk_text_printf(source, "%s%%%d", index ? "," : "", index);
    if (geometry->decodes)
        rk_text_printf(source, "}, {%%%d, %%%d, %%%d, %%%d}", sums + 2, sums + 3, sums + 4, sums + 5);
    else
        rk_text_printf(source, "}, %%%d", sums + 2);
    rk_text_printf(source, ", %%%d, a%s", sums + 1, integers ? "" : ", 1, 1");
    if (geometry->element_bytes == 2 && !geometry->decodes)
        rk_text_printf(source, ", %d", !geometry->p_is_k_major);
    if (geometry->element_bytes == 2)
        rk_text_printf(source, ", %d", !geometry->q_is_k_major);
    rk_text_printf(source, ";}\" : ");
    for (int index = 0; index < sums; index++)
        rk_text_printf(source, "%sPRODUCT_REGISTER((d)[%d])", index ? "," : "", index);
    rk_text_printf(source, " : \"r\"(accumulate), \"l\"(q), %s)\n",
                   geometry->decodes ? "\"r\"((p)[0]), \"r\"((p)[1]), \"r\"((p)[2]), \"r\"((p)[3])" : "\"l\"(p)");
}

void hopper_define_product(const struct rk_problem *problem, int width, struct rk_text *source) {
    const int32_t value[RK_MAX_PARAMETERS] = {[SWAP] = 1,       [TILE_P] = 64,   [TILE_Q] = width,
                                              [WARPGROUPS] = 1, [CLUSTER_P] = 1, [CLUSTER_Q] = 1};
    const struct geometry geometry = hopper_geometry(problem, value);
    define_wgmma(problem, value, &geometry, source);
}

static void define(const struct rk_problem *problem, const struct rk_config *config, const struct rk_arch *arch,
                   struct rk_text *source) {
    (void)arch;
    struct geometry geometry = hopper_geometry(problem, config->value);
    const struct {
        const char *name;
        int value;
    } macros[] = {
        {"BLOCK_K", geometry.block_k},
        {"P_IS_K_MAJOR", geometry.p_is_k_major},
        {"Q_IS_K_MAJOR", geometry.q_is_k_major},
        {"P_ROWS", geometry.p_rows},
        {"Q_ROWS", geometry.q_rows},
        {"PROMOTES", geometry.promotes},
        {"DECODES", geometry.decodes},
        {"Q_BOXES", geometry.q_boxes},
        {"STRIPS", geometry.strips},
        {"PRODUCER_WARPS", geometry.producer_warps},
        {"MAX_K_BLOCKS", geometry.max_k_blocks},
        {"MAX_RESIDENT", geometry.max_resident},
        {"PANELS", geometry.panels},
        {"PANEL_BYTES", geometry.panel_bytes},
        {"TEAM_WARPS", geometry.team_warps},
    };
    for (int index = 0; index < RK_COUNT(macros); index++)
        rk_text_printf(source, "#define %s %d\n", macros[index].name, macros[index].value);
    define_wgmma(problem, config->value, &geometry, source);
}

static int cluster_size(const int32_t *value) {
    return value[CLUSTER_P] * value[CLUSTER_Q] * (value[REDUCE] == BY_FOLD ? 1 : value[SPLIT_K]);
}

static bool check_types(const struct rk_problem *problem, const int32_t *value, rocke_error *error) {
    rocke_dtype dtype = problem->value[GEMM_DTYPE];
    if (!wgmma_types[dtype])
        return rk_fail(error, ROCKE_REJECTED, "wgmma has no form for %s", rk_dtype_names[dtype]);
    if (gemm_has_mx(problem) &&
        (problem->value[GEMM_DTYPE_B] != ROCKE_MXFP4 || problem->value[GEMM_LAYOUT] != GEMM_RCR || !value[SWAP]))
        return rk_fail(error, ROCKE_REJECTED, "of the MX types only mxfp4 is decoded, as P and in the layout rcr");
    if (dtype == ROCKE_INT8 && value[TILE_Q] > 32 && value[TILE_Q] % 16)
        return rk_fail(error, ROCKE_REJECTED, "wgmma has no int8 form of that width");
    for (enum gemm_buffer side = GEMM_A; side <= GEMM_B; side++) {
        struct rk_buffer scales = gemm_scale_buffer(problem, side, ROCKE_NO_SWIZZLE);
        if (rk_buffer_span(&scales) > UINT32_MAX)
            return rk_fail(error, ROCKE_REJECTED, "the scales take more than 4 GiB");
    }
    return problem->value[GEMM_SCALE_B] != GEMM_BY_BLOCK || value[SWAP] || 128 % value[TILE_Q] == 0 ||
           rk_fail(error, ROCKE_REJECTED, "a tile would straddle two blocks of B's scales");
}

static bool check(const int32_t *value, const struct geometry *geometry, rocke_error *error) {
    if (value[TILE_P] % 8 || value[TILE_Q] % 8 || (!geometry->p_is_k_major && 8 % value[CLUSTER_Q]) ||
        (!geometry->q_is_k_major && 8 % value[CLUSTER_P]))
        return rk_fail(error, ROCKE_REJECTED, "a tile's parts must be multiples of 8 rows");
    if (cluster_size(value) > MAX_CLUSTER || (value[REDUCE] != BY_FOLD && value[SPLIT_K] == 1))
        return rk_fail(error, ROCKE_REJECTED, "a cluster has at most 16 workgroups, and reduces two slices or more");
    if (value[DEFER] && (!geometry->panels || value[SPLIT_K] > 1 || geometry->element_bytes == 1 || geometry->decodes))
        return rk_fail(error, ROCKE_REJECTED, "defer needs a wide, unsplit tile, 16-bit outputs and no narrow operand");
    if (value[K_BLOCKS] > geometry->max_k_blocks || value[RESIDENT] > geometry->max_resident)
        return rk_fail(error, ROCKE_REJECTED, "the tile is too large for that k_blocks or resident");
    return true;
}

/* A launch has at most one resident wave of clusters, unless they reduce. */
static int count_clusters(const struct gemm_call *call, const int32_t *value) {
    if (value[REDUCE] != BY_FOLD)
        return call->arguments.works / value[SPLIT_K];
    /* A cluster lies within one group of units, and groups are uneven: only pairs always fit. */
    int size = cluster_size(value), usable = size > 2 ? call->target->units * 10 / 11 : call->target->units;
    return (int)rk_min(call->arguments.works, rk_max(usable * value[RESIDENT] / size, 1));
}

static struct rk_tensor_map tensor_map(const struct rk_buffer *buffer, struct gemm_operand operand, size_t offset,
                                       int box_rows) {
    int element_bytes = rk_dtype_bits(buffer->dtype) / 8;
    int64_t batch_stride = operand.batch_stride ? operand.batch_stride : buffer->rows * operand.row_stride;
    return (struct rk_tensor_map){
        .argument_offset = (int)offset,
        .element_bytes = element_bytes,
        .rounds_to_tf32 = buffer->dtype == ROCKE_TF32,
        .base = operand.data,
        .extent = {(uint64_t)buffer->columns, (uint64_t)buffer->rows, (uint64_t)buffer->batches},
        .stride_bytes = {(uint64_t)(operand.row_stride * element_bytes), (uint64_t)(batch_stride * element_bytes)},
        .box = {(uint32_t)(HOPPER_ROW_BYTES / element_bytes), (uint32_t)box_rows},
    };
}

static struct rk_tensor_map operand_map(const struct gemm_call *call, enum gemm_buffer which, bool k_major,
                                        size_t offset, int box_rows) {
    struct rk_buffer buffer = gemm_buffer(call->problem, which);
    if (k_major && !gemm_is_k_major(call->problem, which)) { /* The repack has transposed it. */
        buffer.rows = buffer.columns;
        buffer.columns = call->arguments.k;
    }
    struct gemm_operand operand = which == GEMM_A ? call->arguments.a : call->arguments.b;
    if (buffer.dtype == ROCKE_MXFP4) { /* It is copied as bytes. */
        buffer.dtype = ROCKE_INT8;
        buffer.columns /= 2;
        operand.row_stride /= 2;
        operand.batch_stride /= 2;
    }
    return tensor_map(&buffer, operand, offset, box_rows);
}

static void add_tensor_maps(const struct gemm_call *call, const int32_t *value, const struct geometry *geometry,
                            struct rk_step *step) {
    step->tensor_maps[step->tensor_map_count++] =
        operand_map(call, operand_p(value), geometry->p_is_k_major, offsetof(struct hopper_arguments, p),
                    (geometry->p_is_k_major ? geometry->p_rows : 64) / value[CLUSTER_Q]);
    step->tensor_maps[step->tensor_map_count++] =
        operand_map(call, operand_q(value), geometry->q_is_k_major, offsetof(struct hopper_arguments, q),
                    (geometry->q_is_k_major ? geometry->q_rows : 64) / value[CLUSTER_P]);
    if (geometry->panels && call->problem->value[GEMM_ALIGNED_C] && !call->arguments.partials) {
        struct rk_buffer c = gemm_buffer(call->problem, GEMM_C);
        struct gemm_operand output = {call->arguments.c, c.row_stride, c.batch_stride};
        step->tensor_maps[step->tensor_map_count++] = tensor_map(&c, output, offsetof(struct hopper_arguments, c), 16);
    }
}

static void note_tiling(struct rk_tiling *tiling, const int32_t *value, const struct geometry *geometry, int stages,
                        int lds_bytes) {
    int issued_p = 64 * geometry->strips * value[WARPGROUPS];
    tiling->issued_m = value[SWAP] ? value[TILE_Q] : issued_p;
    tiling->issued_n = value[SWAP] ? issued_p : value[TILE_Q];
    tiling->wave_m = value[SWAP] ? value[TILE_Q] : 64;
    tiling->wave_n = value[SWAP] ? 64 : value[TILE_Q];
    tiling->swapped = value[SWAP];
    tiling->stages_stores = geometry->panels > 0;
    tiling->stages_ahead = value[LOOKAHEAD] / value[K_BLOCKS];
    tiling->copies_tiles = true;
    tiling->defers_stores = value[DEFER];
    tiling->reduces_in_turn = value[REDUCE] == BY_STRIPS;
    tiling->crossed_rows =
        (geometry->p_is_k_major ? 0 : geometry->p_rows) + (geometry->q_is_k_major ? 0 : geometry->q_rows);
    tiling->resident = value[RESIDENT];
    tiling->tile_m = value[value[SWAP] ? TILE_Q : TILE_P];
    tiling->tile_n = value[value[SWAP] ? TILE_P : TILE_Q];
    tiling->share_a = value[value[SWAP] ? CLUSTER_P : CLUSTER_Q];
    tiling->share_b = value[value[SWAP] ? CLUSTER_Q : CLUSTER_P];
    tiling->waves = 4 * value[WARPGROUPS] + 1;
    tiling->stages = stages;
    tiling->lds_bytes = lds_bytes;
}

static bool describe(const struct rk_problem *problem, const struct rk_config *config, const struct rk_target *target,
                     const struct rk_operands *operands, struct rk_schedule *schedule, rocke_error *error) {
    const int32_t *value = config->value;
    struct geometry geometry = hopper_geometry(problem, value);
    if (!check_types(problem, value, error) || !check(value, &geometry, error))
        return false;
    struct gemm_call call;
    gemm_begin(&call, problem, target, operands, schedule);
    call.loads_end_rows = true;
    call.fold_terms = 8; /* Fewer workgroups then share a unit with the next launch's prefetch. */
    int span_p = value[TILE_P] * value[CLUSTER_P], span_q = value[TILE_Q] * value[CLUSTER_Q];
    struct gemm_tiles tiles = {value[SWAP] ? span_q : span_p, value[SWAP] ? span_p : span_q,
                               geometry.block_k * value[K_BLOCKS], value[SPLIT_K], value[BAND]};
    if (!gemm_add_scales(&call, config, error) || !gemm_divide(&call, tiles, error) ||
        !gemm_check_integer_sums(&call, error) || !gemm_add_repack(&call, geometry.element_bytes != 2, error) ||
        (value[REDUCE] == BY_FOLD && !gemm_reserve_partials(&call, error)))
        return false;
    if (schedule->tiling.repacked_bytes && !value[REPACK])
        return rk_fail(error, ROCKE_REJECTED, "the operands need a repack, which this code object lacks");

    struct hopper_arguments arguments = {.gemm = call.arguments};
    arguments.clusters = count_clusters(&call, value);
    arguments.k_blocks = value[K_BLOCKS];
    arguments.tiles_p = (int)rk_ceil_div(value[SWAP] ? call.arguments.n : call.arguments.m, span_p);
    arguments.tiles_q = (int)call.arguments.tiles.value / arguments.tiles_p;
    /* A workgroup prefetches its part of one block in tiles_q of P, and in tiles_p of Q. */
    double share_rows = (double)geometry.p_rows / (value[CLUSTER_Q] * arguments.tiles_q) +
                        (double)(geometry.q_boxes * geometry.q_rows) / (value[CLUSTER_P] * arguments.tiles_p);
    arguments.prefetch_blocks = (int)rk_min((int64_t)(value[PREFETCH_KB] * 1024 / (share_rows * HOPPER_ROW_BYTES)), 64);
    arguments.lookahead = value[LOOKAHEAD];
    int lds_bytes = hopper_lay_out(&call, value, &geometry, &arguments);
    if (!lds_bytes)
        return rk_fail(error, ROCKE_REJECTED, "shared memory has no room for three stages and the outputs");

    struct rk_step *step =
        rk_schedule_add(schedule, GEMM_MAIN, (int64_t)arguments.clusters * cluster_size(value),
                        128 * value[WARPGROUPS] + 32 * geometry.producer_warps, &arguments, sizeof arguments);
    step->cluster[0] = (uint32_t)cluster_size(value);
    step->shared_bytes = (uint32_t)lds_bytes;
    step->overlaps = true;
    add_tensor_maps(&call, value, &geometry, step);
    note_tiling(&schedule->tiling, value, &geometry, arguments.stages, lds_bytes);
    gemm_add_fold(&call);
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
    .define = define,
};
