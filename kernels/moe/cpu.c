/* The host half of MoE on GEMM's CPU loop, which checks the parameters and lays out its part of the scratch memory. */
#include "kernels/gemm/gemm.h"
#include "kernels/moe/steps.h"
#include "kernels/source.h"
#include "library/base/numbers.h"

#include <string.h>

enum { SWAP, ROWS, VECTORS, TILE_M, TILE_N, TILE_K };

static const struct rk_field parameters[] = {
    [SWAP] = {"swap", RK_INTEGER, RK_COMPILED, 0, 1, NULL},
    [ROWS] = {"rows", RK_INTEGER, RK_COMPILED, 1, 16, NULL},
    [VECTORS] = {"vectors", RK_INTEGER, RK_COMPILED, 1, 8, NULL},
    [TILE_M] = {"tile_m", RK_INTEGER, 0, 1, 4096, NULL}, /* Slots. */
    [TILE_N] = {"tile_n", RK_INTEGER, 0, 4, 4096, NULL}, /* Outputs. */
    [TILE_K] = {"tile_k", RK_INTEGER, 0, 1, 16384, NULL},
};

static void define(const struct rk_problem *problem, const struct rk_config *config, const struct rk_arch *arch,
                   struct rk_text *source) {
    struct moe_loan loan = moe_borrow(&rk_gemm_cpu, problem, config, 8, 8, 8);
    rk_source_define_kernel(&loan.problem, &loan.config, arch, source);
}

static bool add_product(const struct rk_problem *problem, const struct rk_config *config,
                        const struct rk_target *target, struct moe_product product, int64_t works,
                        struct rk_schedule *schedule, rocke_error *error) {
    const int32_t *value = config->value;
    struct moe_loan loan = moe_borrow(&rk_gemm_cpu, problem, config, value[TILE_M], value[TILE_N], product.k);
    struct rk_schedule lent;
    if (!rk_describe(&loan.problem, &loan.config, target, NULL, &lent, error))
        return false;
    struct moe_cpu_arguments arguments = {.product = product};
    memcpy(&arguments.gemm, lent.steps[0].arguments, sizeof arguments.gemm);
    arguments.gate_offset = (int)rk_round_up(lent.steps[0].shared_bytes, 64);
    arguments.tokens_offset = 2 * arguments.gate_offset - arguments.gemm.sums_offset;
    int64_t bytes = arguments.tokens_offset +
                    product.gated * rk_dtype_bytes(problem->value[MOE_DTYPE], (int64_t)value[TILE_M] * product.k);
    if (bytes > target->arch->lds_bytes)
        return rk_fail(error, ROCKE_REJECTED, "the tile does not fit in a thread's scratch memory");
    rk_schedule_add(schedule, MOE_PRODUCT, works, 1, &arguments, sizeof arguments)->shared_bytes = (uint32_t)bytes;
    return true;
}

static bool describe(const struct rk_problem *problem, const struct rk_config *config, const struct rk_target *target,
                     const struct rk_operands *operands, struct rk_schedule *schedule, rocke_error *error) {
    struct moe_call call;
    const struct moe_tile tile = {config->value[TILE_M], {config->value[TILE_N], config->value[TILE_N]}};
    if (!moe_begin(&call, problem, target, operands, tile, schedule, error))
        return false;
    for (int index = 0; index < 2; index++)
        if (!add_product(problem, config, target, call.products[index], call.most_works[index], schedule, error))
            return false;
    moe_end(&call, schedule);
    return true;
}

const struct rk_kernel rk_moe_cpu = {
    .name = "cpu",
    .source = "kernels/moe/cpu.hip",
    .space = "spaces/moe/cpu.json",
    .abi = MOE_ABI,
    .functions = MOE_FUNCTIONS("moe_cpu"),
    .parameters = parameters,
    .parameter_count = RK_COUNT(parameters),
    .describe = describe,
    .define = define,
};
