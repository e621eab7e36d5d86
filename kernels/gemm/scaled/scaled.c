/* The host half of the MX main loop for scaled matrix instructions. */
#include "kernels/gemm/mx.h"
#include "kernels/gemm/steps.h"
#include "kernels/scale_layout.h"
#include "kernels/source.h"
#include "library/base/numbers.h"

enum { ATOM, LOAD, FORMAT, TDM, TILE_M, TILE_N, TILE_K, WAVES_M, WAVES_N, SPLIT_K, BAND };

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
    [BAND] = {"band", RK_INTEGER, 0, 1, 64, NULL},
};

/* What follows from the parameters; see stage.h. */
struct layout {
    const struct rk_atom *atom;
    struct mx_transport transport;
    int pitch[2], stage_bytes;
};

static bool lay_out_side(const struct rk_problem *problem, const int32_t *value, enum gemm_buffer side,
                         struct layout *layout, rocke_error *error) {
    const struct mx_geometry *geometry = mx_geometry_of(gemm_dtype(problem, side), error);
    if (!geometry)
        return false;
    if (layout->atom->m != geometry->instruction_m || layout->atom->k != geometry->instruction_k)
        return rk_fail(error, ROCKE_REJECTED, "the scale geometry %s is for another atom", geometry->name);
    /* A word of HostPreSwizzle holds two scale tiles down and two along K. */
    int tiles = layout->transport.format == ROCKE_HOST_PRE_SWIZZLE ? geometry->tiles_a_read / 2 : 1;
    if (value[TILE_M + side] % (value[WAVES_M + side] * geometry->tile_rows * tiles) ||
        value[TILE_K] % (geometry->tile_scales * MX_BLOCK * tiles))
        return rk_fail(error, ROCKE_REJECTED, "the waves cannot share the tile in whole words of scales");
    int bits = rk_dtype_bits(gemm_dtype(problem, side));
    /* The tensor data mover pads only lines whose length is a power of two. */
    int padding = bits != 6 ? 16 : layout->transport.tdm >> side & 1 ? 0 : 8;
    layout->pitch[side] = value[TILE_K] * bits / 8 + padding;
    layout->stage_bytes += value[TILE_M + side] * (layout->pitch[side] + value[TILE_K] / MX_BLOCK);
    return true;
}

static bool lay_out(const struct rk_problem *problem, const struct rk_config *config, const struct rk_arch *arch,
                    struct layout *layout, rocke_error *error) {
    const int32_t *value = config->value;
    int32_t shape = value[ATOM];
    *layout = (struct layout){.atom = rk_arch_atom(arch, gemm_dtype(problem, GEMM_B), gemm_dtype(problem, GEMM_A),
                                                   RK_SHAPE_M(shape), RK_SHAPE_N(shape), RK_SHAPE_K(shape))};
    if (!layout->atom || !gemm_has_mx(problem))
        return rk_fail(error, ROCKE_REJECTED, "%s has no such scaled atom for these types", arch->name);
    return mx_transport_of(config, arch, &layout->transport, error) &&
           lay_out_side(problem, value, GEMM_A, layout, error) && lay_out_side(problem, value, GEMM_B, layout, error) &&
           (2 * layout->stage_bytes <= arch->lds_bytes ||
            rk_fail(error, ROCKE_REJECTED, "two stages do not fit in LDS"));
}

static void define(const struct rk_problem *problem, const struct rk_config *config, const struct rk_arch *arch,
                   struct rk_text *source) {
    struct layout layout;
    rocke_error error;
    if (!lay_out(problem, config, arch, &layout, &error)) {
        rk_text_printf(source, "#error %s\n", error.message);
        return;
    }
    rk_text_printf(source, "#define ATOM_BUILTIN %s\n", layout.atom->builtin);
    rk_source_define(source, "", "scale_layout", "", layout.transport.format);
    rk_source_define(source, "", "tdm_sides", "", layout.transport.tdm);
    rk_source_define(source, "", "pitch_a", "", layout.pitch[GEMM_A]);
    rk_source_define(source, "", "pitch_b", "", layout.pitch[GEMM_B]);
    rk_source_define(source, "", "stage_bytes", "", layout.stage_bytes);
}

/* A tile's rows, and a batch's scales, are reached by 31-bit offsets. */
static bool check_reach(const struct gemm_call *call, const int32_t *value, rocke_error *error) {
    for (enum gemm_buffer side = GEMM_A; side <= GEMM_B; side++) {
        const struct gemm_scales *scales = side == GEMM_A ? &call->arguments.scale_a : &call->arguments.scale_b;
        if (rk_min(value[TILE_M + side], scales->rows) * call->problem->value[GEMM_LDA + side] > INT32_MAX - 16 ||
            scale_count(scales->layout, scales->rows, scales->columns) > INT32_MAX - 16)
            return rk_fail(error, ROCKE_REJECTED, "the rows of one tile, or the scales, span more than 2 GiB");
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
    if (!lay_out(problem, config, target->arch, &layout, error) || !gemm_add_scales(&call, config, error) ||
        !check_reach(&call, value, error) || !gemm_divide(&call, tiles, error) || !gemm_reserve_partials(&call, error))
        return false;
    struct rk_tiling *tiling = &schedule->tiling;
    tiling->waves = value[WAVES_M] * value[WAVES_N];
    tiling->stages = 2;
    tiling->lds_bytes = 2 * layout.stage_bytes;
    tiling->wave_m = value[TILE_M] / value[WAVES_M];
    tiling->wave_n = value[TILE_N] / value[WAVES_N];
    rk_schedule_add(schedule, GEMM_MAIN, call.arguments.works, tiling->waves * target->arch->wave, &call.arguments,
                    sizeof call.arguments)
        ->shared_bytes = (uint32_t)tiling->lds_bytes;
    gemm_add_fold(&call);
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
    .define = define,
};
