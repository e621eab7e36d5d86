/* The host half of the portable GEMM kernel: its parameters, its use of LDS and its launches. */
#include "kernels/arch/atom.h"
#include "kernels/gemm/mx.h"
#include "kernels/gemm/steps.h"
#include "kernels/gemm/tiled_arguments.h"
#include "library/base/numbers.h"

enum {
    ATOM,
    TILE_M,
    TILE_N,
    TILE_K,
    WAVES_M,
    WAVES_N,
    WAVES_K,
    DIRECT_TO_LDS,
    STAGES,
    SWIZZLE,
    LDS_PAD,
    TRANSPOSE,
    WAVES_PER_EU,
    SPLIT_K,
    BAND,
    DIES,
    PREFETCH_KB,
    PARAMETER_COUNT
};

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
    [BAND] = {"band", RK_INTEGER, 0, 1, 64, NULL},
    [DIES] = {"dies", RK_INTEGER, 0, 1, 16, NULL},
    [PREFETCH_KB] = {"prefetch_kb", RK_INTEGER, 0, 0, 1024, NULL},
};

/* One operand's tile in a stage; see tiled_operand.h. */
struct tile_layout {
    bool k_major;
    int line_bytes, passes, bytes;
};

/* What follows from the parameters, for both the launch and the device code. */
struct layout {
    struct rk_matrix_unit unit;
    int waves, threads, element_bytes;
    struct tile_layout tile[2];
    int band_blocks, band_pitch; /* See tiled_output.h. */
    int stage_bytes, lds_bytes;
};

static bool is_power_of_two(int value) {
    return (value & (value - 1)) == 0;
}

static int piece_bytes(const int32_t *value, const struct rk_arch *arch) {
    return value[DIRECT_TO_LDS] && arch->vendor == RK_AMD ? arch->direct_to_lds_bytes : 16;
}

static bool check_parameters(const int32_t *value, const struct rk_arch *arch, const struct layout *layout,
                             rocke_error *error) {
    int block = layout->unit.block;
    if (!is_power_of_two(layout->waves) || layout->threads > 1024)
        return rk_fail(error, ROCKE_REJECTED, "a workgroup cannot have %d waves", layout->waves);
    if (value[TILE_M] % (value[WAVES_M] * block) || value[TILE_N] % (value[WAVES_N] * block) ||
        value[TILE_K] % (value[WAVES_K] * layout->unit.slice_k) || !is_power_of_two(value[TILE_K]))
        return rk_fail(error, ROCKE_REJECTED, "the waves cannot share the tile in whole atoms");
    if (!piece_bytes(value, arch))
        return rk_fail(error, ROCKE_REJECTED, "%s has no direct loads to LDS", arch->name);
    if (value[TILE_K] * layout->element_bytes > layout->threads * piece_bytes(value, arch) ||
        value[TILE_N] > layout->threads * 4)
        return rk_fail(error, ROCKE_REJECTED, "the workgroup has too few threads to move a row of the tile at once");
    if (value[DIRECT_TO_LDS] ? value[STAGES] < 2 || value[LDS_PAD] : value[LDS_PAD] % 16)
        return rk_fail(error, ROCKE_REJECTED, "padding is whole chunks; direct loads need none, and two stages");
    return true;
}

/* A narrow type that is not K-major is always turned by the repack. */
static bool repacks_to_k_major(const struct rk_problem *problem, const int32_t *value) {
    return value[TRANSPOSE] == BY_REPACKING || IS_NARROW(problem->value[GEMM_DTYPE]);
}

/* A narrow type that the arch has no atom for is decoded to bf16; see tiled_narrow.h. */
static bool find_unit(const struct rk_problem *problem, const int32_t *value, const struct rk_arch *arch,
                      struct rk_matrix_unit *unit, rocke_error *error) {
    rocke_dtype a = gemm_dtype(problem, GEMM_A), b = gemm_dtype(problem, GEMM_B);
    bool decodes = IS_NARROW(b) && !rk_matrix_unit_takes(arch, b);
    if (decodes && value[DIRECT_TO_LDS])
        return rk_fail(error, ROCKE_REJECTED, "a type that is decoded must pass through registers");
    if (gemm_has_block_scales(problem) && value[TILE_K] > 128)
        return rk_fail(error, ROCKE_REJECTED, "a tile would straddle two blocks of scales");
    return rk_matrix_unit_find(arch, decodes ? ROCKE_BF16 : a, decodes ? ROCKE_BF16 : b, value[ATOM], unit, error);
}

static struct tile_layout lay_out_tile(const struct rk_problem *problem, const int32_t *value,
                                       const struct rk_arch *arch, const struct layout *layout, enum gemm_buffer side) {
    struct tile_layout tile = {.k_major = gemm_is_k_major(problem, side) || repacks_to_k_major(problem, value)};
    int outer_bytes = value[TILE_M + side] * layout->element_bytes;
    int pass_bytes = layout->threads * piece_bytes(value, arch);
    tile.line_bytes =
        tile.k_major ? value[TILE_K] * layout->element_bytes : (int)rk_min(outer_bytes & -outer_bytes, 256);
    /* The last pass is whole too, so that every wave has the same number of loads to wait for. */
    tile.passes = (int)rk_ceil_div(outer_bytes * value[TILE_K], pass_bytes);
    tile.bytes = tile.passes * pass_bytes / tile.line_bytes * (tile.line_bytes + value[LDS_PAD]);
    return tile;
}

static bool lay_out(const struct rk_problem *problem, const int32_t *value, const struct rk_arch *arch,
                    struct layout *layout, rocke_error *error) {
    rocke_dtype dtype = problem->value[GEMM_DTYPE];
    layout->waves = value[WAVES_M] * value[WAVES_N] * value[WAVES_K];
    layout->threads = layout->waves * arch->wave;
    if (!find_unit(problem, value, arch, &layout->unit, error))
        return false;
    layout->element_bytes = rk_dtype_bits(layout->unit.dtype) / 8;
    if (!check_parameters(value, arch, layout, error))
        return false;
    for (enum gemm_buffer side = GEMM_A; side <= GEMM_B; side++)
        layout->tile[side] = lay_out_tile(problem, value, arch, layout, side);
    layout->stage_bytes = layout->tile[GEMM_A].bytes + layout->tile[GEMM_B].bytes;

    /* Rows are padded so that the runs of sums that are written together fall in different banks. */
    layout->band_pitch = value[TILE_N] + (arch->vendor == RK_AMD && layout->unit.atom ? 4 : 8);
    int rows = value[WAVES_M] * layout->unit.block, blocks = value[TILE_M] / rows;
    int block_bytes = value[WAVES_K] * rows * layout->band_pitch * (dtype == ROCKE_FP64 ? 8 : 4);
    layout->lds_bytes = (int)rk_max(value[STAGES] * layout->stage_bytes, block_bytes);
    layout->band_blocks = blocks;
    while (blocks % layout->band_blocks || layout->band_blocks * block_bytes > layout->lds_bytes)
        layout->band_blocks--;
    if (layout->lds_bytes > arch->lds_bytes)
        return rk_fail(error, ROCKE_REJECTED, "it needs %d bytes of LDS, and %s has %d", layout->lds_bytes, arch->name,
                       arch->lds_bytes);
    return true;
}

static void define(const struct rk_problem *problem, const struct rk_config *config, const struct rk_arch *arch,
                   struct rk_text *source) {
    struct layout layout;
    rocke_error error;
    struct mx_transport transport;
    if (!lay_out(problem, config->value, arch, &layout, &error) || !mx_transport_of(config, arch, &transport, &error)) {
        rk_text_printf(source, "#error %s\n", error.message);
        return;
    }
    rk_matrix_unit_define(&layout.unit, source);
    rk_text_printf(source, "#define SCALE_LAYOUT %d\n", transport.format);
    for (enum gemm_buffer side = GEMM_A; side <= GEMM_B; side++) {
        const struct tile_layout *tile = &layout.tile[side];
        char name = side == GEMM_A ? 'A' : 'B';
        rk_text_printf(source, "#define K_MAJOR_%c %d\n#define LINE_BYTES_%c %d\n", name, tile->k_major, name,
                       tile->line_bytes);
        rk_text_printf(source, "#define PASSES_%c %d\n#define TILE_BYTES_%c %d\n", name, tile->passes, name,
                       tile->bytes);
    }
    /* A workgroup's waves are spread over four SIMDs on every GPU. */
    rk_text_printf(source, "#define BAND_BLOCKS %d\n#define BAND_PITCH %d\n#define RESIDENT %d\n", layout.band_blocks,
                   layout.band_pitch, (int)rk_max(config->value[WAVES_PER_EU] * 4 / layout.waves, 1));
}

/* A tile's corner has a 64-bit address, and its other elements 31-bit offsets from there. */
static bool check_reach(const struct gemm_call *call, const int32_t *value, const struct layout *layout,
                        rocke_error *error) {
    for (enum gemm_buffer side = GEMM_A; side <= GEMM_B; side++) {
        const struct gemm_operand *operand = side == GEMM_A ? &call->arguments.a : &call->arguments.b;
        int axis = layout->tile[side].k_major ? (int)side : 2;
        int64_t rows = rk_min(value[TILE_M + axis], call->problem->value[GEMM_M + axis]);
        if (((rows - 1) * operand->row_stride + parameters[TILE_K].maximum) * layout->element_bytes > INT32_MAX)
            return rk_fail(error, ROCKE_REJECTED, "the rows of one tile span more than 2 GiB");
    }
    return true;
}

static bool describe(const struct rk_problem *problem, const struct rk_config *config, const struct rk_target *target,
                     const struct rk_operands *operands, struct rk_schedule *schedule, rocke_error *error) {
    const int32_t *value = config->value;
    struct gemm_tiles tiles = {value[TILE_M], value[TILE_N], value[TILE_K], value[SPLIT_K], value[BAND]};
    struct layout layout;
    struct gemm_call call;
    gemm_begin(&call, problem, target, operands, schedule);
    if (!lay_out(problem, value, target->arch, &layout, error) || !gemm_divide(&call, tiles, error) ||
        !gemm_add_scales(&call, config, error) || !gemm_check_integer_sums(&call, error) ||
        !gemm_add_repack(&call, repacks_to_k_major(problem, value), error) ||
        !check_reach(&call, value, &layout, error) || !gemm_reserve_partials(&call, error))
        return false;
    int works = call.arguments.works;
    struct tiled_arguments arguments = {call.arguments, gemm_divider(value[DIES]), works / value[DIES],
                                        works % value[DIES], value[PREFETCH_KB] * 1024 / layout.stage_bytes};
    struct rk_step *step = rk_schedule_add(schedule, GEMM_MAIN, works, layout.threads, &arguments, sizeof arguments);
    step->shared_bytes = (uint32_t)layout.lds_bytes;
    step->overlaps = true;
    gemm_add_fold(&call);
    schedule->tiling.waves = layout.waves;
    schedule->tiling.stages = value[STAGES] + !value[DIRECT_TO_LDS];
    schedule->tiling.lds_bytes = layout.lds_bytes;
    schedule->tiling.wave_m = value[TILE_M] / value[WAVES_M];
    schedule->tiling.wave_n = value[TILE_N] / value[WAVES_N];
    return true;
}

const struct rk_kernel rk_gemm_tiled = {
    .name = "tiled",
    .source = "kernels/gemm/tiled.hip",
    .space = "spaces/gemm/tiled.json",
    .abi = GEMM_ABI,
    .functions = GEMM_FUNCTIONS("gemm_tiled"),
    .parameters = parameters,
    .parameter_count = PARAMETER_COUNT,
    .describe = describe,
    .define = define,
};
