/* The host half of MoE on Hopper. */
#include "kernels/gemm/hopper/hopper.h"
#include "kernels/gemm/gemm.h"
#include "kernels/moe/steps.h"
#include "kernels/source.h"
#include "library/base/numbers.h"

enum { TILE_Q, STRIP_ROWS, WARPGROUPS, RESIDENT, K_BLOCKS, PREFETCH_KB };
enum { STRIPS = 2, MAX_K_BLOCKS = 4, LEAST_STAGES = 3 };

static const struct rk_field parameters[] = {
    [TILE_Q] = {"tile_q", RK_INTEGER, RK_COMPILED, 8, 192, NULL},         /* Slots. */
    [STRIP_ROWS] = {"strip_rows", RK_INTEGER, RK_COMPILED, 16, 64, NULL}, /* Of weights; a warpgroup has two strips. */
    [WARPGROUPS] = {"warpgroups", RK_INTEGER, RK_COMPILED, 1, 2, NULL},
    [RESIDENT] = {"resident", RK_INTEGER, 0, 1, 2, NULL},
    [K_BLOCKS] = {"k_blocks", RK_INTEGER, 0, 1, MAX_K_BLOCKS, NULL},
    [PREFETCH_KB] = {"prefetch_kb", RK_INTEGER, 0, 0, 1024, NULL}, /* Of the down weights, by each workgroup. */
};

static int weight_rows(const int32_t *value) {
    return STRIPS * value[STRIP_ROWS] * value[WARPGROUPS];
}

static int producer_warps(const int32_t *value) {
    return value[TILE_Q] <= 16 ? 1 : 4;
}

static int element_bytes(const struct rk_problem *problem) {
    return moe_is_scaled(problem) ? 1 : 2;
}

/* FP8 sums each strip's block apart, before it adds that in. */
static int sum_registers(const struct rk_problem *problem, const int32_t *value) {
    return value[TILE_Q] / 2 * (STRIPS + moe_is_scaled(problem));
}

static int max_resident(const struct rk_problem *problem, const int32_t *value) {
    return value[WARPGROUPS] == 1 && sum_registers(problem, value) <= 80 ? 2 : 1;
}

static int max_k_blocks(const int32_t *value) {
    return weight_rows(value) + value[TILE_Q] <= 224 ? MAX_K_BLOCKS : 1;
}

static void define(const struct rk_problem *problem, const struct rk_config *config, const struct rk_arch *arch,
                   struct rk_text *source) {
    (void)arch;
    const int32_t *value = config->value;
    const struct {
        const char *name;
        int value;
    } macros[] = {
        {"SWAP", 1},
        {"REDUCE", 0},
        {"DECODES", 0},
        {"Q_BOXES", 1},
        {"CLUSTER_P", 1},
        {"CLUSTER_Q", 1},
        {"P_IS_K_MAJOR", 1},
        {"Q_IS_K_MAJOR", 1},
        {"BLOCK_K", HOPPER_ROW_BYTES / element_bytes(problem)},
        {"PROMOTES", 1},
        {"STRIPS", STRIPS},
        {"TILE_P", weight_rows(value)},
        {"P_ROWS", weight_rows(value)},
        {"Q_ROWS", value[TILE_Q]},
        {"PRODUCER_WARPS", producer_warps(value)},
        {"MAX_K_BLOCKS", max_k_blocks(value)},
        {"MAX_RESIDENT", max_resident(problem, value)},
        {"TRADES_REGISTERS", value[WARPGROUPS] == 2 && sum_registers(problem, value) > 112},
    };
    for (int index = 0; index < RK_COUNT(macros); index++)
        rk_source_define(source, "", macros[index].name, "", macros[index].value);
    const struct rk_problem gemm = moe_borrow(&rk_gemm_hopper, problem, config, 16, 16, 16).problem;
    for (int index = 0; index < rk_gemm.field_count; index++)
        rk_source_define_field(source, &rk_gemm.fields[index], gemm.value[index]);
    hopper_define_product(&gemm, value[TILE_Q], source);
}

static struct rk_tensor_map weights_map(const struct rk_problem *problem, const struct moe_product *product,
                                        int box_rows) {
    uint64_t bytes = (uint64_t)element_bytes(problem), n = (uint64_t)product->n, k = (uint64_t)product->k;
    return (struct rk_tensor_map){.argument_offset = offsetof(struct moe_hopper_arguments, ring.p),
                                  .element_bytes = (int)bytes,
                                  .base = product->weights,
                                  .extent = {k, n, (uint64_t)problem->value[MOE_EXPERTS] << product->gated},
                                  .stride_bytes = {bytes * k, bytes * k * n},
                                  .box = {HOPPER_ROW_BYTES / (uint32_t)bytes, (uint32_t)box_rows}};
}

static bool describe(const struct rk_problem *problem, const struct rk_config *config, const struct rk_target *target,
                     const struct rk_operands *operands, struct rk_schedule *schedule, rocke_error *error) {
    _Static_assert(sizeof(struct moe_hopper_arguments) <= RK_MAX_ARGUMENT_BYTES, "a step must hold them");
    const int32_t *value = config->value;
    const struct rk_arch *arch = target->arch;
    rocke_dtype dtype = problem->value[MOE_DTYPE];
    if ((rk_dtype_bits(dtype) != 16 && dtype != ROCKE_FP8) || value[TILE_Q] % 8 || value[STRIP_ROWS] % 16)
        return rk_fail(error, ROCKE_REJECTED, "it takes fp8 and 16-bit types, slots by 8 and rows of weights by 16");
    /* wgmma reads 64 rows even of a shorter strip. */
    int fixed_bytes = HOPPER_RING_OFFSET + (64 - value[STRIP_ROWS]) * HOPPER_ROW_BYTES;
    int stage_bytes = (weight_rows(value) + value[TILE_Q]) * HOPPER_ROW_BYTES * value[K_BLOCKS];
    int64_t budget = rk_min(arch->lds_bytes, arch->unit_lds_bytes / value[RESIDENT] - HOPPER_RESERVED_LDS_BYTES);
    int stages = (int)rk_min((budget - fixed_bytes) / stage_bytes, HOPPER_MAX_STAGES);
    if (value[K_BLOCKS] > max_k_blocks(value) || value[RESIDENT] > max_resident(problem, value) ||
        stages < LEAST_STAGES)
        return rk_fail(error, ROCKE_REJECTED, "the tile is too large for that k_blocks or resident");
    struct moe_call call;
    const struct moe_tile tile = {value[TILE_Q], {weight_rows(value) / 2, weight_rows(value)}};
    if (!moe_begin(&call, problem, target, operands, tile, schedule, error))
        return false;
    for (int index = 0; index < 2; index++) {
        const struct moe_product *product = &call.products[index];
        const struct moe_hopper_arguments arguments = {
            .ring = {.stages = stages, .k_blocks = value[K_BLOCKS]},
            .product = *product,
            .steps = (int)rk_ceil_div(product->k * element_bytes(problem), HOPPER_ROW_BYTES * value[K_BLOCKS]),
            .prefetch_blocks =
                product->gated ? 0 : value[PREFETCH_KB] * 1024 / (weight_rows(value) * HOPPER_ROW_BYTES)};
        struct rk_step *step =
            rk_schedule_add(schedule, MOE_PRODUCT, rk_min(call.most_works[index], target->units * value[RESIDENT]),
                            128 * value[WARPGROUPS] + 32 * producer_warps(value), &arguments, sizeof arguments);
        step->shared_bytes = (uint32_t)(fixed_bytes + stages * stage_bytes);
        step->overlaps = true;
        step->tensor_maps[step->tensor_map_count++] = weights_map(problem, product, value[STRIP_ROWS]);
    }
    moe_end(&call, schedule);
    return true;
}

const struct rk_kernel rk_moe_hopper = {
    .name = "hopper",
    .source = "kernels/moe/hopper.hip",
    .space = "spaces/moe/hopper.json",
    .abi = MOE_ABI,
    .functions = MOE_FUNCTIONS("moe_hopper"),
    .parameters = parameters,
    .parameter_count = RK_COUNT(parameters),
    .describe = describe,
    .define = define,
};
