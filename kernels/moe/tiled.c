/* The host half of MoE on GEMM's portable loop, which checks the parameters and lays out LDS. */
#include "kernels/gemm/gemm.h"
#include "kernels/moe/steps.h"
#include "kernels/source.h"
#include "library/base/numbers.h"

enum { ATOM, TILE_M, TILE_N, TILE_K, WAVES_M, WAVES_N, WAVES_K, DIRECT_TO_LDS, STAGES, SWIZZLE };

static const struct rk_field parameters[] = {
    [ATOM] = {"atom", RK_SHAPE, RK_COMPILED, 0, 0, NULL},
    [TILE_M] = {"tile_m", RK_INTEGER, RK_COMPILED, 16, 256, NULL}, /* Slots. */
    [TILE_N] = {"tile_n", RK_INTEGER, RK_COMPILED, 16, 256, NULL}, /* Rows of weights. */
    [TILE_K] = {"tile_k", RK_INTEGER, RK_COMPILED, 16, 256, NULL},
    [WAVES_M] = {"waves_m", RK_INTEGER, RK_COMPILED, 1, 4, NULL},
    [WAVES_N] = {"waves_n", RK_INTEGER, RK_COMPILED, 1, 4, NULL},
    [WAVES_K] = {"waves_k", RK_INTEGER, RK_COMPILED, 1, 4, NULL},
    [DIRECT_TO_LDS] = {"direct_to_lds", RK_INTEGER, RK_COMPILED, 0, 1, NULL},
    [STAGES] = {"stages", RK_INTEGER, RK_COMPILED, 1, 8, NULL},
    [SWIZZLE] = {"swizzle", RK_INTEGER, RK_COMPILED, 0, 1, NULL},
};

static struct moe_loan borrow(const struct rk_problem *problem, const struct rk_config *config) {
    const int32_t *value = config->value;
    return moe_borrow(&rk_gemm_tiled, problem, config, value[TILE_M], value[TILE_N], parameters[TILE_K].maximum);
}

static void define(const struct rk_problem *problem, const struct rk_config *config, const struct rk_arch *arch,
                   struct rk_text *source) {
    struct moe_loan loan = borrow(problem, config);
    rk_source_define_kernel(&loan.problem, &loan.config, arch, source);
}

static bool describe(const struct rk_problem *problem, const struct rk_config *config, const struct rk_target *target,
                     const struct rk_operands *operands, struct rk_schedule *schedule, rocke_error *error) {
    const int64_t *size = problem->value;
    /* The loop's offsets have 31 bits. */
    int64_t rows = rk_max(size[MOE_TOKENS], size[MOE_INTERMEDIATE] + config->value[TILE_N]);
    if (rk_dtype_bytes(size[MOE_DTYPE], rows * size[MOE_HIDDEN] + parameters[TILE_K].maximum) > INT32_MAX)
        return rk_fail(error, ROCKE_REJECTED, "x, or one expert's gate, spans more than 2 GiB");
    struct moe_loan loan = borrow(problem, config);
    if (!rk_describe(&loan.problem, &loan.config, target, NULL, schedule, error))
        return false;
    uint32_t threads = schedule->steps[0].block[0], shared_bytes = schedule->steps[0].shared_bytes;
    rk_schedule_clear(schedule);
    struct moe_call call;
    const struct moe_tile tile = {config->value[TILE_M], {config->value[TILE_N] / 2, config->value[TILE_N]}};
    if (!moe_begin(&call, problem, target, operands, tile, schedule, error))
        return false;
    for (int index = 0; index < 2; index++) {
        struct rk_step *step = rk_schedule_add(schedule, MOE_PRODUCT, call.most_works[index], (int)threads,
                                               &call.products[index], sizeof call.products[index]);
        step->shared_bytes = shared_bytes;
        step->overlaps = true;
    }
    moe_end(&call, schedule);
    return true;
}

const struct rk_kernel rk_moe_tiled = {
    .name = "tiled",
    .source = "kernels/moe/tiled.hip",
    .space = "spaces/moe/tiled.json",
    .abi = MOE_ABI,
    .functions = MOE_FUNCTIONS("moe_tiled"),
    .parameters = parameters,
    .parameter_count = RK_COUNT(parameters),
    .describe = describe,
    .define = define,
};
