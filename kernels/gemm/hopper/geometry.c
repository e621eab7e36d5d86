/* Works out the Hopper main loop's sizes, and its use of shared memory. */
#include "kernels/gemm/hopper/geometry.h"

#include "core/base/numbers.h"

enum { LEAST_STAGES = 3, DECODING_STAGES = 6, SMALL_RECEIVE_BYTES = 32768, FEW_FRAGMENTS = 32 };

static struct rk_hopper_product product_of(const struct rk_problem *problem, const int32_t *value) {
    /* wgmma transposes 16-bit elements only; others are transposed by the repack. */
    bool is_repacked = rk_dtype_bits(problem->value[GEMM_DTYPE]) != 16;
    /* MXFP4 is valid only as P, but sizes are asked for before that is settled. */
    enum gemm_buffer p = gemm_has_mx(problem) ? GEMM_B : operand_p(value), q = p == GEMM_A ? GEMM_B : GEMM_A;
    struct rk_hopper_product product = {
        .p_dtype = gemm_dtype(problem, p),
        .q_dtype = gemm_dtype(problem, q),
        .tile_p = value[TILE_P],
        .tile_q = value[TILE_Q],
        .warpgroups = value[WARPGROUPS],
        .strip_rows = 64,
        .cluster_p = value[CLUSTER_P],
        .cluster_q = value[CLUSTER_Q],
        .p_k_major = is_repacked || gemm_is_k_major(problem, p),
        .q_k_major = is_repacked || gemm_is_k_major(problem, q),
        .promotes = gemm_has_block_scales(problem) ||
                    (value[GENERIC] == GEMM_ANY_SCALES && IS_NARROW(problem->value[GEMM_DTYPE])),
        .deep_rows = 192};
    rk_hopper_lay_out(&product);
    return product;
}

struct geometry hopper_geometry(const struct rk_problem *problem, const int32_t *value) {
    struct geometry geometry = {.product = product_of(problem, value)};
    const int accumulators = geometry.product.accumulators, warpgroups = value[WARPGROUPS];
    const bool decodes = geometry.product.decodes, aligned = problem->value[GEMM_ALIGNED_C];
    geometry.registers = geometry.product.registers + value[DEFER] * accumulators / 2;
    geometry.max_resident = geometry.registers <= (warpgroups == 1 ? 128 : warpgroups == 2 ? 48 : 0) ? 2 : 1;
    if (decodes && warpgroups == 1 && accumulators <= 16)
        geometry.max_resident = 3; /* Decoding keeps a unit busy, so finer shares of it even out better. */
    geometry.producer_warps =
        warpgroups > 1 && (geometry.registers + (value[GENERIC] ? 32 : 0)) * warpgroups > 208 ? 4 : 1;
    geometry.cluster = value[CLUSTER_P] * value[CLUSTER_Q] * (value[REDUCE] == BY_LATER_LAUNCH ? 1 : value[SPLIT_K]);
    geometry.fragments = (int)rk_ceil_div(value[TILE_P], 16) * value[TILE_Q] / 8;
    if (value[GENERIC]) {
        /* A warp has room for 16 rows of sums, of as many columns as divide the tile. It may be two panels of outputs.
         */
        const int part_q = (int)rk_min(value[TILE_Q] & -value[TILE_Q], 64);
        const bool may_stage = part_q == 64 && accumulators >= 64 && !value[SWAP] &&
                               value[TILE_P] == 64 * geometry.product.strips * warpgroups;
        geometry.panels = value[REDUCE] == BY_FRAGMENTS ? 0 : 1 + may_stage;
        geometry.panel_bytes = 16 * part_q * (int)sizeof(float) / (1 + may_stage);
        geometry.team_warps = 1;
        return geometry;
    }
    bool staged = value[REDUCE] != BY_FRAGMENTS && rk_dtype_bits(problem->value[GEMM_OUT_DTYPE]) == 16 &&
                  (value[SWAP] ? aligned && value[TILE_Q] >= 64 && !decodes : value[TILE_Q] >= 32);
    bool has_two = aligned && !value[SWAP] && accumulators > 64 && accumulators <= 128 && warpgroups < 3;
    geometry.panels = staged ? 1 + has_two : 0;
    geometry.panel_bytes = aligned ? 16 * 64 * 2 : 8 * (2 * value[TILE_Q] + 16);
    geometry.team_warps = staged && value[SWAP] ? 4 : 1;
    return geometry;
}

/* What the other slices send to one workgroup. */
static int receive_bytes(const int32_t *value, const struct geometry *geometry) {
    if (value[REDUCE] != BY_STRIPS)
        return value[REDUCE] == BY_FRAGMENTS
                   ? (int)rk_round_up(geometry->fragments, value[SPLIT_K]) * HOPPER_FRAGMENT_BYTES
                   : 0;
    int warps = (int)rk_ceil_div(geometry->product.warps / geometry->team_warps, value[SPLIT_K]) * geometry->team_warps;
    return warps * (value[SPLIT_K] - 1) * geometry->product.strips * value[TILE_Q] / 8 * HOPPER_FRAGMENT_BYTES;
}

int hopper_lay_out(const struct gemm_call *call, const int32_t *value, const struct geometry *geometry,
                   struct hopper_arguments *arguments) {
    const struct rk_hopper_product *product = &geometry->product;
    const struct tile_grid *grid = &call->arguments.grid;
    bool one_tile = value[REDUCE] != BY_LATER_LAUNCH || (arguments->clusters >= grid->works && !value[DEFER]);
    int stage_bytes = product->block_bytes * value[K_BLOCKS], received = receive_bytes(value, geometry);
    int panels = call->schedule->tiling.reduces_in_workspace || !geometry->panels ? 0 : one_tile ? 2 : geometry->panels;
    panels = value[GENERIC] ? geometry->panels : panels; /* Its partial sums pass through them too. */
    int panel_bytes = product->warps * panels * geometry->panel_bytes;
    int budget = rk_hopper_lds_budget(call->target->arch, value[RESIDENT]);
    /* A small receive buffer has room of its own if it can, so that no sender need wait for the stages to be free.
     * That of a few fragments must have it: stored code objects may send those without waiting. */
    int free_bytes = budget - HOPPER_STAGES_OFFSET - LEAST_STAGES * stage_bytes;
    arguments->receives_in_stages = received > rk_min(free_bytes, SMALL_RECEIVE_BYTES) &&
                                    (value[REDUCE] != BY_FRAGMENTS || geometry->fragments > FEW_FRAGMENTS);
    int after_stages = (one_tile ? 0 : panel_bytes) + (arguments->receives_in_stages ? 0 : received);
    int tail = (int)rk_max(rk_hopper_overread_bytes(product), after_stages);
    int fitting = (budget - HOPPER_STAGES_OFFSET - tail) / stage_bytes;
    int useful = one_tile ? (int)rk_min(grid->steps + 1, HOPPER_MAX_STAGES) : HOPPER_MAX_STAGES;
    /* Decoding is slower than memory, so more stages only take room from the cache that holds its scales. */
    arguments->stages = (int)rk_min(fitting, product->decodes ? rk_min(useful, DECODING_STAGES) : useful);
    int stages_end = HOPPER_STAGES_OFFSET + arguments->stages * stage_bytes;
    /* The panels of a workgroup's only tile overlay the stages, and a receive buffer there follows them. */
    int staging_offset = one_tile ? HOPPER_STAGES_OFFSET : stages_end, panels_end = staging_offset + panel_bytes;
    arguments->receive_offset = arguments->receives_in_stages ? panels_end : (int)rk_max(stages_end, panels_end);
    arguments->staging_offset = value[REDUCE] == BY_FRAGMENTS ? arguments->receive_offset : staging_offset;
    int bytes = (int)rk_max(stages_end + tail, arguments->receive_offset + received);
    return fitting >= LEAST_STAGES && bytes <= budget ? bytes : 0;
}
