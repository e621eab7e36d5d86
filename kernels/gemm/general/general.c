/* The host half of the general GEMM kernel, which runs any valid problem without a workspace. */
#include "core/base/numbers.h"
#include "kernels/gemm/call.h"
#include "kernels/gemm/general/arguments.h"

enum { LARGE_TILES, SMALL_TILES, NARROW /* Added to either. */, PRESHUFFLED = 2 * NARROW };
enum { MAX_WORKGROUPS = 1 << 20 /* Each loops over its share of the tiles. */ };

static int64_t tile_count(const struct rk_problem *problem, int side) {
    const int64_t *value = problem->value;
    return rk_ceil_div(value[GEMM_M], side) * rk_ceil_div(value[GEMM_N], side) * value[GEMM_BATCH];
}

/* Small tiles where large ones would be mostly padding, or too few for the device. */
static int choose_side(const struct rk_problem *problem, const struct rk_target *target) {
    int64_t large = tile_count(problem, GENERAL_LARGE);
    bool small = tile_count(problem, GENERAL_SMALL) <= 4 * large || 2 * large < target->units;
    return small && target->arch->vendor != RK_CPU && !gemm_is_preshuffled(problem, GEMM_B) ? GENERAL_SMALL
                                                                                            : GENERAL_LARGE;
}

static int choose_function(const struct rk_problem *problem, int side) {
    if (gemm_is_preshuffled(problem, GEMM_B))
        return PRESHUFFLED;
    return (side == GENERAL_SMALL ? SMALL_TILES : LARGE_TILES) + (IS_NARROW(problem->value[GEMM_DTYPE_B]) ? NARROW : 0);
}

static int64_t shared_bytes(const struct rk_problem *problem, const struct rk_target *target, int side) {
    int64_t panels = INT64_C(2) * (GENERAL_PANEL / side) * (side + GENERAL_PAD);
    int64_t sums = (int64_t)sizeof(double) * GENERAL_LARGE * GENERAL_LARGE;
    if (target->arch->vendor == RK_CPU)
        return sums + panels * (int64_t)sizeof(double);
    panels *= problem->value[GEMM_DTYPE] == ROCKE_FP64 ? 8 : 4;
    return rk_max(panels, sums); /* The sums take the panels' place at the end. */
}

static bool describe(const struct rk_problem *problem, const struct rk_config *config, const struct rk_target *target,
                     const struct rk_operands *operands, struct rk_schedule *schedule, rocke_error *error) {
    const int64_t *value = problem->value;
    int side = choose_side(problem, target);
    struct gemm_call call;
    gemm_begin(&call, problem, target, operands, schedule);
    if (!gemm_add_scales(&call, config, error))
        return false;
    const struct gemm_general_arguments arguments = {.product = call.arguments,
                                                     .tiles_m = rk_ceil_div(value[GEMM_M], side),
                                                     .tiles_n = rk_ceil_div(value[GEMM_N], side),
                                                     .works = tile_count(problem, side),
                                                     .dtype = (int)value[GEMM_DTYPE],
                                                     .dtype_b = (int)value[GEMM_DTYPE_B],
                                                     .layout = (int)value[GEMM_LAYOUT],
                                                     .out_dtype = (int)value[GEMM_OUT_DTYPE],
                                                     .beta = (int)value[GEMM_BETA],
                                                     .bias = (int)value[GEMM_BIAS],
                                                     .activation = (int)value[GEMM_ACTIVATION]};
    struct rk_step *step =
        rk_schedule_add(schedule, choose_function(problem, side), rk_min(arguments.works, MAX_WORKGROUPS),
                        GENERAL_THREADS, &arguments, sizeof arguments);
    step->shared_bytes = (uint32_t)shared_bytes(problem, target, side);
    return true;
}

const struct rk_kernel rk_gemm_general = {
    .name = "general",
    .source = "kernels/gemm/general/general.hip",
    .abi = GEMM_ABI,
    .functions = {[LARGE_TILES] = "gemm_general",
                  [SMALL_TILES] = "gemm_general_small",
                  [NARROW + LARGE_TILES] = "gemm_general_narrow",
                  [NARROW + SMALL_TILES] = "gemm_general_narrow_small",
                  [PRESHUFFLED] = "gemm_general_preshuffled"},
    .describe = describe,
};
