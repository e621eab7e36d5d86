/* Works out the Hopper main loop's sizes, and its use of shared memory. */
#include "kernels/gemm/hopper/geometry.h"

#include "kernels/gemm/hopper/hopper.h"
#include "library/base/numbers.h"

#include <rocke/formats.h>

enum { DECODING_STAGES = 6 };

struct geometry hopper_geometry(const struct rk_problem *problem, const int32_t *value) {
    struct geometry geometry = {.element_bytes = (int)rk_dtype_bytes(problem->value[GEMM_DTYPE], 1)};
    geometry.promotes = IS_MINIFLOAT(problem->value[GEMM_DTYPE]) || gemm_has_block_scales(problem);
    geometry.decodes = gemm_has_mx(problem);
    geometry.q_boxes = geometry.decodes ? 4 : 1;
    geometry.block_k = geometry.q_boxes * HOPPER_ROW_BYTES / geometry.element_bytes;
    /* wgmma transposes 16-bit elements only; others are transposed by the repack. */
    geometry.p_is_k_major = geometry.element_bytes != 2 || gemm_is_k_major(problem, operand_p(value));
    geometry.q_is_k_major = geometry.element_bytes != 2 || gemm_is_k_major(problem, operand_q(value));
    /* Each part of a shared tile starts on a period of the swizzle, 8 rows. */
    geometry.p_rows = (int)rk_round_up(value[TILE_P], geometry.p_is_k_major ? 8 * value[CLUSTER_Q] : 64);
    geometry.q_rows = (int)rk_round_up(value[TILE_Q], geometry.q_is_k_major ? 8 * value[CLUSTER_P] : 64);
    geometry.strips = (int)rk_ceil_div(value[TILE_P], 64 * value[WARPGROUPS]);
    geometry.block_rows = geometry.p_rows + geometry.q_boxes * geometry.q_rows;
    geometry.max_k_blocks = geometry.block_rows <= 192 && !geometry.decodes ? 4 : 1;
    int accumulators = geometry.strips * value[TILE_Q] / 2;
    int registers = accumulators + (geometry.promotes ? value[TILE_Q] / 2 : geometry.decodes ? 48 : 0);
    registers += value[DEFER] * accumulators / 2;
    geometry.max_resident = registers <= (value[WARPGROUPS] == 1 ? 128 : value[WARPGROUPS] == 2 ? 48 : 0) ? 2 : 1;
    if (geometry.decodes && value[WARPGROUPS] == 1 && accumulators <= 16)
        geometry.max_resident = 3; /* Decoding keeps a unit busy, so finer shares of it even out better. */
    geometry.producer_warps = value[WARPGROUPS] > 1 && registers * value[WARPGROUPS] > 208 ? 4 : 1;
    geometry.units = (int)rk_ceil_div(value[TILE_P], 16) * value[TILE_Q] / 8;
    bool aligned = problem->value[GEMM_ALIGNED_C];
    bool staged = value[REDUCE] != BY_UNITS && rk_dtype_bits(problem->value[GEMM_OUT_DTYPE]) == 16 &&
                  (value[SWAP] ? aligned && value[TILE_Q] >= 64 && !geometry.decodes : value[TILE_Q] >= 32);
    bool has_two = aligned && !value[SWAP] && accumulators > 64 && accumulators <= 128 && value[WARPGROUPS] < 3;
    geometry.panels = staged ? 1 + has_two : 0;
    geometry.panel_bytes = aligned ? 16 * 64 * 2 : 8 * (2 * value[TILE_Q] + 16);
    geometry.team_warps = staged && value[SWAP] ? 4 : 1;
    return geometry;
}

/* A small inbox lies behind the ring, so that nobody need wait to send to it. Stored code objects that reduce by units
 * have this answer compiled in. */
static bool inbox_is_in_ring(const int32_t *value, const struct geometry *geometry, int bytes) {
    return value[REDUCE] == BY_UNITS ? geometry->units * HOPPER_UNIT_BYTES > 16384 : bytes > 32768;
}

/* What the other slices send to one workgroup. */
static int inbox_bytes(const int32_t *value, const struct geometry *geometry) {
    if (value[REDUCE] != BY_STRIPS)
        return value[REDUCE] == BY_UNITS ? (int)rk_round_up(geometry->units, value[SPLIT_K]) * HOPPER_UNIT_BYTES : 0;
    int warps = (int)rk_ceil_div(4 * value[WARPGROUPS] / geometry->team_warps, value[SPLIT_K]) * geometry->team_warps;
    return warps * (value[SPLIT_K] - 1) * geometry->strips * value[TILE_Q] / 8 * HOPPER_UNIT_BYTES;
}

int hopper_lay_out(const struct gemm_call *call, const int32_t *value, const struct geometry *geometry,
                   struct hopper_arguments *arguments) {
    const struct rk_arch *arch = call->target->arch;
    const struct gemm_arguments *gemm = &call->arguments;
    int rows = geometry->block_rows, stage_bytes = rows * HOPPER_ROW_BYTES * value[K_BLOCKS];
    bool one_tile = value[REDUCE] != BY_FOLD || (arguments->clusters == gemm->works && !value[DEFER]);
    int inbox = inbox_bytes(value, geometry);
    int panels = gemm->partials || !geometry->panels ? 0 : one_tile ? 2 : geometry->panels;
    int panel_bytes = 4 * value[WARPGROUPS] * panels * geometry->panel_bytes;
    arguments->inbox_is_in_ring = inbox_is_in_ring(value, geometry, inbox);
    int after_ring = (one_tile ? 0 : panel_bytes) + (arguments->inbox_is_in_ring ? 0 : inbox);
    /* wgmma reads 64 rows even of a shorter tile, which spoils only sums that are never stored. */
    int overread = (int)rk_max(64 * geometry->strips * value[WARPGROUPS] - rows, 0) * HOPPER_ROW_BYTES;
    int tail = (int)rk_max(overread, after_ring);
    int budget = (int)rk_min(arch->lds_bytes, arch->unit_lds_bytes / value[RESIDENT] - HOPPER_RESERVED_LDS_BYTES);
    int fitting = (budget - HOPPER_RING_OFFSET - tail) / stage_bytes;
    int useful = one_tile ? (int)rk_min(gemm->steps + 1, HOPPER_MAX_STAGES) : HOPPER_MAX_STAGES;
    /* Decoding is slower than memory, so a deeper ring only takes room from the cache that holds its scales. */
    arguments->stages = (int)rk_min(fitting, geometry->decodes ? rk_min(useful, DECODING_STAGES) : useful);
    int ring_end = HOPPER_RING_OFFSET + arguments->stages * stage_bytes;
    /* The panels of a last tile overlay the ring, and an inbox there follows them. */
    int panels_offset = one_tile ? HOPPER_RING_OFFSET : ring_end, panels_end = panels_offset + panel_bytes;
    arguments->inbox_offset = arguments->inbox_is_in_ring ? panels_end : (int)rk_max(ring_end, panels_end);
    arguments->output_offset = value[REDUCE] == BY_UNITS ? arguments->inbox_offset : panels_offset;
    int bytes = (int)rk_max(ring_end + tail, arguments->inbox_offset + inbox);
    return fitting >= 3 && bytes <= budget ? bytes : 0;
}
