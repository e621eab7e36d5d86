/* Names the cost model's constants, and estimates them where nothing was measured. */
#include "models/constants.h"

#include "core/base/numbers.h"

/* What an estimate is a multiple of: 1, or the time of a clock cycle, of a unit's flop or of a byte from memory. */
enum scale { AS_IS, CYCLES, FLOPS, BYTES };

/* On a CPU a unit is a thread, which copies its operands and then multiplies them, so contention is high. */
static const struct {
    const char *name;
    struct estimate {
        double multiple;
        enum scale scale;
    } gpu, cpu;
} known[RK_CONSTANT_COUNT] = {
    [RK_LAUNCH_US] = {"launch_us", {1, AS_IS}, {3, AS_IS}},
    [RK_WORKGROUP_US] = {"workgroup_us", {0.001, AS_IS}, {0.05, AS_IS}},
    [RK_CLUSTER_US] = {"cluster_us", {0.02, AS_IS}, {0}},
    [RK_LATE_START_US] = {"late_start_us", {0.3, AS_IS}, {0}},
    [RK_FILL_BYTE_US] = {"fill_byte_us", {1.0 / 64, CYCLES}, {0}},
    [RK_STEP_US] = {"step_us", {40, CYCLES}, {0.1, AS_IS}},
    [RK_LATENCY_US] = {"latency_us", {0.6, AS_IS}, {0}},
    [RK_MULTICAST_US] = {"multicast_us", {0.08, AS_IS}, {0}},
    [RK_WAVE_FACTOR] = {"wave_factor", {2, AS_IS}, {0}},
    [RK_DEPTH_US] = {"depth_us", {1, CYCLES}, {0}},
    [RK_FLOP_US] = {"flop_us", {1, FLOPS}, {1, FLOPS}},
    [RK_TF32_FLOP_US] = {"tf32_flop_us", {2, FLOPS}, {1, FLOPS}},
    [RK_FP32_FLOP_US] = {"fp32_flop_us", {1.0 / 256, CYCLES}, {1, FLOPS}},
    [RK_FP64_FLOP_US] = {"fp64_flop_us", {1.0 / 128, CYCLES}, {2, FLOPS}},
    [RK_BLOCK_SCALED_FLOP_US] = {"block_scaled_flop_us", {0}, {0}},
    [RK_LOAD_BYTE_US] = {"load_byte_us", {1.0 / 80, CYCLES}, {1.0 / 8, CYCLES}},
    [RK_MN_MAJOR_BYTE_US] = {"crossed_byte_us", {1.0 / 160, CYCLES}, {0}},
    [RK_EDGE_BYTE_US] = {"edge_byte_us", {1.0 / 160, CYCLES}, {0}},
    [RK_STRADDLING_BYTE_US] = {"straddling_byte_us", {1.0 / 128, CYCLES}, {0}},
    [RK_MISS_BYTE_US] = {"miss_byte_us", {1.0 / 32, CYCLES}, {0}},
    [RK_LDS_BYTE_US] = {"lds_byte_us", {1.0 / 160, CYCLES}, {1.0 / 64, CYCLES}},
    [RK_CACHE_BYTE_US] = {"cache_byte_us", {1.0 / 4, BYTES}, {1.0 / 4, BYTES}},
    [RK_MEMORY_BYTE_US] = {"memory_byte_us", {1, BYTES}, {1.0 / 2, BYTES}},
    [RK_REREAD_BYTE_US] = {"reread_byte_us", {1.0 / 6, BYTES}, {0}},
    [RK_TILE_US] = {"tile_us", {0.3, AS_IS}, {0.2, AS_IS}},
    [RK_STORE_BYTE_US] = {"store_byte_us", {1.0 / 32, CYCLES}, {1.0 / 4, CYCLES}},
    [RK_FINISH_BYTE_US] = {"finish_byte_us", {1.0 / 24, CYCLES}, {0}},
    [RK_RAGGED_BYTE_US] = {"ragged_byte_us", {1.0 / 16, CYCLES}, {0}},
    [RK_SWAPPED_BYTE_US] = {"swapped_byte_us", {1.0 / 32, CYCLES}, {1.0 / 4, CYCLES}},
    [RK_REPACK_US] = {"repack_us", {1.5, AS_IS}, {3, AS_IS}},
    [RK_REPACK_BYTE_US] = {"repack_byte_us", {1.5, BYTES}, {2, BYTES}},
    [RK_WORKSPACE_REDUCE_US] = {"fold_us", {1.2, AS_IS}, {3, AS_IS}},
    [RK_WORKSPACE_REDUCE_BYTE_US] = {"fold_byte_us", {1.0 / 4, BYTES}, {1, BYTES}},
    [RK_PARTIAL_BYTE_US] = {"partial_byte_us", {1.0 / 2, BYTES}, {1, BYTES}},
    [RK_CLUSTER_REDUCE_US] = {"reduce_us", {0.2, AS_IS}, {0}},
    [RK_CLUSTER_REDUCE_BYTE_US] = {"reduce_byte_us", {1.0 / 16, CYCLES}, {0}},
    [RK_UNIT_CONTENTION] = {"unit_contention", {0.1, AS_IS}, {0.7, AS_IS}},
    [RK_MEMORY_CONTENTION] = {"memory_contention", {0.1, AS_IS}, {0.3, AS_IS}},
    [RK_LATENCY_CONTENTION] = {"latency_contention", {0.15, AS_IS}, {0.7, AS_IS}},
    [RK_REAL_OCCUPANCY] = {"real_occupancy", {1, AS_IS}, {1, AS_IS}},
};

const char *rk_constant_name(enum rk_constant constant) {
    return known[constant].name;
}

static double fact_or(const struct rk_arch *arch, const char *name, double otherwise) {
    int64_t fact = rk_arch_fact(arch, name);
    return fact > 0 ? (double)fact : otherwise;
}

void rk_constants_estimate(const struct rk_target *target, struct rk_constants *constants) {
    const struct rk_arch *arch = target->arch;
    const double of_peak = 0.9; /* What a GPU reaches of its datasheet's figures. */
    bool is_cpu = arch->vendor == RK_CPU;
    double cycle = 1 / fact_or(arch, "clock_mhz", is_cpu ? 3000 : 1700);
    double flops_a_cycle = is_cpu ? fact_or(arch, "vector_bytes", 32) : of_peak * fact_or(arch, "flops_16bit", 2048);
    double gb_per_s = is_cpu ? 10.0 * (double)rk_min(target->units, 8)
                             : of_peak * fact_or(arch, "memory_gb_per_s", 16.0 * arch->default_units);
    const double scales[] = {[AS_IS] = 1, [CYCLES] = cycle, [FLOPS] = cycle / flops_a_cycle, [BYTES] = 1e-3 / gb_per_s};
    for (int index = 0; index < RK_CONSTANT_COUNT; index++) {
        struct estimate estimate = is_cpu ? known[index].cpu : known[index].gpu;
        constants->value[index] = estimate.multiple * scales[estimate.scale];
    }
}
