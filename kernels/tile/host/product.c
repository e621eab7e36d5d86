/* Lays out a product's tiles in LDS, checks it, and writes it for the device code. */
#include "kernels/tile/host/product.h"

#include "core/arch/mx.h"
#include "core/base/numbers.h"
#include "core/shared/any.h"
#include "core/shared/scale_layout.h"
#include "kernels/source.h"

enum { MAX_THREADS = 1024, BY_BLOCK = 3 };

#define WAVES "waves_m waves_n waves_k "
#define TILES "tile_m tile_n tile_k direct_to_lds rolling register_stages generic mx_load tdm " WAVES
#define STAGE TILES "transpose lds_pad "

const struct rk_size rk_product_sizes[] = {
    RK_SIZE(struct rk_product, waves_m, NULL),
    RK_SIZE(struct rk_product, waves_n, NULL),
    RK_SIZE(struct rk_product, waves_k, NULL),
    RK_SIZE(struct rk_product, stages, NULL),
    RK_SIZE(struct rk_product, direct, NULL),
    RK_SIZE(struct rk_product, rolling, NULL),
    RK_SIZE(struct rk_product, register_stages, NULL),
    RK_SIZE(struct rk_product, group_rows, NULL),
    RK_SIZE(struct rk_product, pins_sums, NULL),
    RK_SIZE(struct rk_product, threads, NULL),
    RK_SIZE(struct rk_product, resident, NULL),
    RK_SIZE(struct rk_product, blocks_m, NULL),
    RK_SIZE(struct rk_product, blocks_n, NULL),
    RK_SIZE(struct rk_product, slices, NULL),
    RK_SIZE(struct rk_product, slab_blocks, NULL),
    RK_SIZE(struct rk_product, slab_pitch, NULL),
    RK_SIZE(struct rk_product, passes, TILES),
    RK_SIZE(struct rk_product, registers, TILES "atom"),
    RK_SIZE(struct rk_product, stage_bytes, STAGE),
    RK_SIZE(struct rk_product, step_bytes, STAGE),
    RK_SIZE(struct rk_product, lds_bytes, STAGE "atom stages extra_stages"),
    {"block", offsetof(struct rk_product, mma.block), "atom"},
    {"slice_k", offsetof(struct rk_product, mma.slice_k), "atom"},
    {"decodes", offsetof(struct rk_product, tile[1].decodes), ""},
    {0},
};

#define TILE_SIZE(member) RK_SIZE(struct rk_tile, member, NULL)

static const struct rk_size tile_sizes[] = {
    TILE_SIZE(dtype),    TILE_SIZE(rows),         TILE_SIZE(k_major),
    TILE_SIZE(scale),    TILE_SIZE(scale_layout), TILE_SIZE(by_tdm),
    TILE_SIZE(side),     TILE_SIZE(depth),        TILE_SIZE(threads),
    TILE_SIZE(direct),   TILE_SIZE(swizzled),     TILE_SIZE(register_stages),
    TILE_SIZE(waves),    TILE_SIZE(in_registers), TILE_SIZE(decodes),
    TILE_SIZE(bits),     TILE_SIZE(line_bytes),   TILE_SIZE(pitch),
    TILE_SIZE(lines),    TILE_SIZE(piece_bytes),  TILE_SIZE(passes),
    TILE_SIZE(start),    TILE_SIZE(scales_start), TILE_SIZE(scale_passes),
    TILE_SIZE(adjacent), TILE_SIZE(preshuffled),  {0},
};

static bool may_have_block_scales(const struct rk_tile *tile) {
    return tile->scale == BY_BLOCK || tile->scale == RK_ANY;
}

/* Returns the bytes that the tile's scales take of a stage. */
static int lay_out_scales(struct rk_tile *tile, const struct rk_product *product) {
    int words = product->takes_mx ? tile->rows * tile->depth / MX_BLOCK / 4 : 0;
    if (product->rolling && may_have_block_scales(tile))
        words = tile->side ? tile->rows / product->mma.block : tile->rows;
    tile->scale_passes = product->rolling ? (int)rk_ceil_div(words, tile->threads) : 0;
    return 4 * (product->rolling ? tile->scale_passes * tile->threads : words);
}

/* Returns the bytes that the tile takes of a stage. */
static int lay_out_tile(struct rk_tile *tile, const struct rk_product *product, const struct rk_arch *arch) {
    int row_bits = tile->rows * tile->bits, padding = tile->preshuffled ? 0 : product->padding;
    tile->line_bytes = tile->k_major ? tile->depth * tile->bits / 8 : (int)rk_min((row_bits & -row_bits) / 8, 256);
    tile->piece_bytes = tile->direct && arch->direct_to_lds_bytes ? arch->direct_to_lds_bytes : 16;
    if (tile->bits == 6) { /* Its blocks are aligned to 8 bytes, and the mover pads only lines of a power of two. */
        tile->piece_bytes = 8;
        padding = tile->by_tdm ? 0 : 8;
    }
    int pass_bytes = tile->threads * tile->piece_bytes;
    tile->pitch = tile->line_bytes + padding;
    tile->passes = (int)rk_ceil_div(row_bits * tile->depth / 8, pass_bytes);
    /* Otherwise the last pass is whole too, so that every wave has the same number of loads to wait for. */
    tile->lines =
        product->takes_mx && !tile->direct ? tile->rows : tile->passes * pass_bytes / (int)rk_max(tile->line_bytes, 1);
    tile->scales_start = tile->start + tile->lines * tile->pitch;
    return tile->in_registers ? 0 : tile->lines * tile->pitch + lay_out_scales(tile, product);
}

/* A slab is as many rows of blocks as fit where the stages were, and at least one. */
static void lay_out_slabs(struct rk_product *product, const struct rk_arch *arch) {
    /* Rows are padded so that the runs of sums that are written together fall in different banks. */
    product->slab_pitch = product->tile[1].rows + (arch->vendor == RK_AMD && product->mma.atom ? 4 : 8);
    int block_bytes = product->waves_k * product->waves_m * product->mma.block * product->slab_pitch *
                      (product->mma.dtype == ROCKE_FP64 ? 8 : 4);
    product->lds_bytes = (int)rk_max(product->lds_bytes, block_bytes);
    product->slab_blocks = (int)rk_max(product->blocks_m, 1);
    while (product->blocks_m % product->slab_blocks || product->slab_blocks * block_bytes > product->lds_bytes)
        product->slab_blocks--;
}

/* Pinning pays for over 128 registers of sums, in a wave that has a SIMD to itself. Sums that are promoted need
 * ordinary registers, and the plain MX loop spills if its sums are pinned. */
static bool should_pin_sums(const struct rk_product *product, const struct rk_arch *arch) {
    const int words = product->mma.block * product->mma.block * (product->mma.dtype == ROCKE_FP64 ? 2 : 1);
    if (may_have_block_scales(&product->tile[0]) || may_have_block_scales(&product->tile[1]) ||
        (product->takes_mx && !product->rolling))
        return false;
    return arch->wave == 64 && product->threads * product->resident <= 4 * arch->wave &&
           product->blocks_m * product->blocks_n * words > 128 * arch->wave;
}

/* What compilers give a lane of the register loop, to within about a tenth. NVIDIA's hold each pass's address in 64
 * bits, and reorder A's fragments; its FP8 takes more for conversions. */
static int estimate_registers(const struct rk_product *product, const struct rk_arch *arch) {
    const int sums = product->blocks_m * product->blocks_n * product->mma.block * product->mma.block / arch->wave;
    const bool has_factors = may_have_block_scales(&product->tile[0]) || may_have_block_scales(&product->tile[1]);
    const int stage = 4 * product->passes + has_factors * (2 * product->blocks_m + product->blocks_n);
    const int others = arch->vendor == RK_AMD
                           ? product->passes
                           : 5 * product->passes + 8 * product->blocks_m + 96 * IS_MINIFLOAT(product->mma.dtype);
    return sums + product->register_stages * stage + others + 32;
}

void rk_product_lay_out(struct rk_product *product, const struct rk_arch *arch) {
    const rocke_dtype a = product->tile[0].dtype, b = product->tile[1].dtype;
    const bool decodes = IS_NARROW(b) && !product->takes_mx && !rk_arch_multiplies(arch, b);
    const int waves = product->waves_m * product->waves_n * product->waves_k;
    product->mma = rk_mma_of(arch, decodes ? ROCKE_BF16 : a, decodes ? ROCKE_BF16 : b, product->atom);
    product->threads = waves * arch->wave;
    product->resident = (int)rk_max(product->waves_per_simd * 4 / waves, 1); /* Every GPU's unit has four SIMDs. */
    product->blocks_m = product->tile[0].rows / (product->waves_m * product->mma.block);
    product->blocks_n = product->tile[1].rows / (product->waves_n * product->mma.block);
    product->slices = product->depth / (product->waves_k * product->mma.slice_k);
    product->pins_sums = should_pin_sums(product, arch);
    /* There must be two groups, and with the fewest stages three, for loads to be spread. */
    const int least_groups = product->stages > 1 + product->direct ? 2 : 3;
    product->group_rows = product->blocks_m >= 2 * least_groups && product->blocks_m % 2 == 0 ? 2 : 1;
    product->stage_bytes = product->passes = 0;
    for (int side = 0; side < 2; side++) {
        struct rk_tile *tile = &product->tile[side];
        tile->side = side;
        tile->depth = product->depth;
        tile->threads = product->threads;
        tile->direct = product->direct;
        tile->register_stages = product->register_stages;
        tile->waves = side ? product->waves_n : product->waves_m;
        tile->in_registers = side == 1 && product->register_stages;
        tile->swizzled = product->swizzled && !tile->in_registers && !tile->preshuffled;
        tile->decodes = decodes && IS_NARROW(tile->dtype);
        tile->bits = tile->decodes ? 16 : rk_dtype_bits(tile->dtype);
        /* A word of MX scales serves two blocks, and CDNA stores two blocks of a row at once. */
        tile->adjacent = product->takes_mx || tile->in_registers || (side == 1 && arch->wave == 64);
        tile->start = product->stage_bytes;
        product->stage_bytes += lay_out_tile(tile, product, arch);
        product->passes += tile->passes + tile->scale_passes;
    }
    const struct rk_tile *weights = &product->tile[1];
    product->step_bytes = product->stage_bytes + weights->in_registers * weights->rows * weights->line_bytes;
    product->registers = product->register_stages ? estimate_registers(product, arch) : 0;
    product->lds_bytes = product->stages * product->stage_bytes;
    if (!product->takes_mx)
        lay_out_slabs(product, arch);
}

static bool is_power_of_two(int value) {
    return (value & (value - 1)) == 0;
}

static bool check_mx_tile(const struct rk_product *product, const struct rk_tile *tile, rocke_error *error) {
    const struct mx_geometry *geometry = mx_geometry_of(tile->dtype, error);
    if (!geometry)
        return false;
    if (product->mma.block != geometry->instruction_m || product->mma.slice_k != geometry->instruction_k)
        return rk_fail(error, ROCKE_REJECTED, "the scale geometry %s is for another atom", geometry->name);
    /* A word of HostPreSwizzle holds two scale tiles down and two along K. */
    int tiles = tile->scale_layout == ROCKE_HOST_PRE_SWIZZLE ? geometry->tiles_a_read / 2 : 1;
    return ((tile->side ? product->blocks_n : product->blocks_m) % tiles == 0 && product->slices % tiles == 0) ||
           rk_fail(error, ROCKE_REJECTED, "the waves cannot share the tile in whole words of scales");
}

static bool check_copies(const struct rk_product *product, const struct rk_arch *arch, rocke_error *error) {
    const struct rk_tile *a = &product->tile[0], *b = &product->tile[1];
    if (!is_power_of_two(product->threads))
        return rk_fail(error, ROCKE_REJECTED, "the number of waves must be a power of two");
    if (product->direct && (b->decodes || (arch->vendor == RK_AMD && !arch->direct_to_lds_bytes)))
        return rk_fail(error, ROCKE_REJECTED, "%s has no direct loads to LDS for that type", arch->name);
    if (product->direct ? product->stages < 2 || product->padding : product->padding % 16)
        return rk_fail(error, ROCKE_REJECTED, "padding is whole chunks; direct loads need none, and two stages");
    if (product->depth * a->bits / 8 > product->threads * a->piece_bytes || b->rows > product->threads * 4)
        return rk_fail(error, ROCKE_REJECTED, "the workgroup has too few threads to move a row of the tile at once");
    return (a->scale != BY_BLOCK && b->scale != BY_BLOCK) || product->depth <= SCALE_BLOCK ||
           rk_fail(error, ROCKE_REJECTED, "a tile would straddle two blocks of scales");
}

static bool check_rolling(const struct rk_product *product, const struct rk_arch *arch, rocke_error *error) {
    for (const struct rk_tile *tile = product->tile; tile < product->tile + 2; tile++) {
        if (tile->decodes)
            return rk_fail(error, ROCKE_REJECTED, "the rolling loop does not decode");
        if (product->takes_mx && (tile->scale_layout != ROCKE_HOST_PRE_SWIZZLE || tile->bits == 6))
            return rk_fail(error, ROCKE_REJECTED, "the rolling loop takes MX types of 4 or 8 bits, in HostPreSwizzle");
        if (may_have_block_scales(tile) && (arch->vendor != RK_AMD || product->depth != SCALE_BLOCK))
            return rk_fail(error, ROCKE_REJECTED, "the rolling loop takes block scales on AMD, a block at a time");
    }
    return true;
}

static bool check_register_loop(const struct rk_product *product, const struct rk_arch *arch, rocke_error *error) {
    const struct rk_tile *a = &product->tile[0], *b = &product->tile[1];
    const struct rk_atom *atom = product->mma.atom;
    if (product->rolling || product->direct || product->stages != 2 || product->waves_m != 1)
        return rk_fail(error, ROCKE_REJECTED,
                       "register stages need rolling=0, direct_to_lds=0, stages=2 and waves_m=1");
    if (!a->k_major || !b->k_major || b->decodes || b->bits > 16)
        return rk_fail(error, ROCKE_REJECTED, "register stages take K-major operands of 8 or 16 bits, unconverted");
    if (atom->a_per_lane * arch->wave != atom->m * atom->k)
        return rk_fail(error, ROCKE_REJECTED, "register stages need an atom whose lanes all hold different elements");
    return b->line_bytes / product->waves_k >= 64 ||
           rk_fail(error, ROCKE_REJECTED, "with register stages each wave needs 64 bytes of a row");
}

bool rk_product_check(const struct rk_product *product, const struct rk_arch *arch, rocke_error *error) {
    const struct rk_mma *mma = &product->mma;
    if (!rk_mma_check(mma, arch, error))
        return false;
    if (product->threads > MAX_THREADS)
        return rk_fail(error, ROCKE_REJECTED, "a workgroup cannot have %d threads", product->threads);
    if (product->tile[0].rows % (product->waves_m * mma->block) ||
        product->tile[1].rows % (product->waves_n * mma->block) || product->depth % (product->waves_k * mma->slice_k) ||
        !is_power_of_two(product->depth))
        return rk_fail(error, ROCKE_REJECTED, "the waves cannot share the tile in whole atoms");
    if (product->takes_mx
            ? !check_mx_tile(product, &product->tile[0], error) || !check_mx_tile(product, &product->tile[1], error)
            : !check_copies(product, arch, error))
        return false;
    if ((product->rolling && !check_rolling(product, arch, error)) ||
        (product->register_stages && !check_register_loop(product, arch, error)))
        return false;
    return product->lds_bytes <= arch->lds_bytes ||
           rk_fail(error, ROCKE_REJECTED, "it needs %d bytes of LDS, and %s has %d", product->lds_bytes, arch->name,
                   arch->lds_bytes);
}

void rk_product_define(const struct rk_product *product, const char *name, struct rk_text *source) {
    rk_text_printf(source, "struct %s {\n", name);
    for (int side = 0; side < 2; side++) {
        rk_text_printf(source, "struct %c {\n", "ab"[side]);
        rk_source_define_constants(source, &product->tile[side], tile_sizes);
        rk_text_printf(source, "};\n");
    }
    rk_source_define_constants(source, product, rk_product_sizes);
    rk_text_printf(source, "};\n");
}

void rk_product_note_tiling(const struct rk_product *product, const struct rk_arch *arch, struct rk_tiling *tiling) {
    tiling->waves = product->threads / arch->wave;
    tiling->stages = product->stages + (!product->direct && !product->takes_mx); /* Registers hold one more. */
    tiling->lds_bytes = product->lds_bytes;
    tiling->wave_m = product->tile[0].rows / product->waves_m;
    tiling->wave_n = product->tile[1].rows / product->waves_n;
    tiling->registers = product->registers;
    if (product->register_stages)
        tiling->stages = product->register_stages;
}

struct rk_step *rk_product_launch(const struct rk_product *product, int function, int64_t workgroups,
                                  const void *arguments, size_t argument_bytes, struct rk_schedule *schedule) {
    struct rk_step *step = rk_schedule_add(schedule, function, workgroups, product->threads, arguments, argument_bytes);
    step->shared_bytes = (uint32_t)product->lds_bytes;
    step->overlaps = true;
    return step;
}
