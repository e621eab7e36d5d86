/* Names the cost model's constants, and estimates them where nothing was measured. */
#include "models/constants.h"

const char *const rk_constant_names[RK_CONSTANT_COUNT] = {
    [RK_LAUNCH_US] = "launch_us",
    [RK_WORKGROUP_US] = "workgroup_us",
    [RK_CLUSTER_US] = "cluster_us",
    [RK_LATE_START_US] = "late_start_us",
    [RK_FILL_BYTE_US] = "fill_byte_us",
    [RK_STEP_US] = "step_us",
    [RK_LATENCY_US] = "latency_us",
    [RK_MULTICAST_US] = "multicast_us",
    [RK_WAVE_FACTOR] = "wave_factor",
    [RK_DEPTH_US] = "depth_us",
    [RK_FLOP_US] = "flop_us",
    [RK_TF32_FLOP_US] = "tf32_flop_us",
    [RK_FP32_FLOP_US] = "fp32_flop_us",
    [RK_FP64_FLOP_US] = "fp64_flop_us",
    [RK_LOAD_BYTE_US] = "load_byte_us",
    [RK_MN_MAJOR_BYTE_US] = "crossed_byte_us",
    [RK_EDGE_BYTE_US] = "edge_byte_us",
    [RK_MISS_BYTE_US] = "miss_byte_us",
    [RK_LDS_BYTE_US] = "lds_byte_us",
    [RK_CACHE_BYTE_US] = "cache_byte_us",
    [RK_MEMORY_BYTE_US] = "memory_byte_us",
    [RK_REREAD_BYTE_US] = "reread_byte_us",
    [RK_TILE_US] = "tile_us",
    [RK_STORE_BYTE_US] = "store_byte_us",
    [RK_RAGGED_BYTE_US] = "ragged_byte_us",
    [RK_SWAPPED_BYTE_US] = "swapped_byte_us",
    [RK_REPACK_US] = "repack_us",
    [RK_REPACK_BYTE_US] = "repack_byte_us",
    [RK_WORKSPACE_REDUCE_US] = "fold_us",
    [RK_WORKSPACE_REDUCE_BYTE_US] = "fold_byte_us",
    [RK_PARTIAL_BYTE_US] = "partial_byte_us",
    [RK_CLUSTER_REDUCE_US] = "reduce_us",
    [RK_CLUSTER_REDUCE_BYTE_US] = "reduce_byte_us",
    [RK_UNIT_CONTENTION] = "unit_contention",
    [RK_MEMORY_CONTENTION] = "memory_contention",
    [RK_LATENCY_CONTENTION] = "latency_contention",
    [RK_REAL_OCCUPANCY] = "real_occupancy",
};

static double fact_or(const struct rk_arch *arch, const char *name, double otherwise) {
    int64_t fact = rk_arch_fact(arch, name);
    return fact > 0 ? (double)fact : otherwise;
}

static struct rk_constants estimate_gpu(const struct rk_target *target) {
    const struct rk_arch *arch = target->arch;
    double clock = 1 / fact_or(arch, "clock_mhz", 1700);
    double flop = clock / fact_or(arch, "flops_16bit", 2048) / 0.9;
    double byte = 1e-3 / fact_or(arch, "memory_gb_per_s", 16.0 * arch->default_units) / 0.9;
    return (struct rk_constants){{
        [RK_LAUNCH_US] = 1,
        [RK_WORKGROUP_US] = 0.001,
        [RK_CLUSTER_US] = 0.02,
        [RK_LATE_START_US] = 0.3,
        [RK_FILL_BYTE_US] = clock / 64,
        [RK_STEP_US] = 40 * clock,
        [RK_LATENCY_US] = 0.6,
        [RK_MULTICAST_US] = 0.08,
        [RK_WAVE_FACTOR] = 2,
        [RK_DEPTH_US] = clock,
        [RK_FLOP_US] = flop,
        [RK_TF32_FLOP_US] = 2 * flop,
        [RK_FP32_FLOP_US] = clock / 256,
        [RK_FP64_FLOP_US] = clock / 128,
        [RK_LOAD_BYTE_US] = clock / 80,
        [RK_MN_MAJOR_BYTE_US] = clock / 160,
        [RK_EDGE_BYTE_US] = clock / 160,
        [RK_MISS_BYTE_US] = clock / 32,
        [RK_LDS_BYTE_US] = clock / 160,
        [RK_CACHE_BYTE_US] = byte / 4,
        [RK_MEMORY_BYTE_US] = byte,
        [RK_REREAD_BYTE_US] = byte / 6,
        [RK_TILE_US] = 0.3,
        [RK_STORE_BYTE_US] = clock / 32,
        [RK_RAGGED_BYTE_US] = clock / 16,
        [RK_SWAPPED_BYTE_US] = clock / 32,
        [RK_REPACK_US] = 1.5,
        [RK_REPACK_BYTE_US] = 1.5 * byte,
        [RK_WORKSPACE_REDUCE_US] = 1.2,
        [RK_WORKSPACE_REDUCE_BYTE_US] = byte / 4,
        [RK_PARTIAL_BYTE_US] = byte / 2,
        [RK_CLUSTER_REDUCE_US] = 0.2,
        [RK_CLUSTER_REDUCE_BYTE_US] = clock / 16,
        [RK_UNIT_CONTENTION] = 0.1,
        [RK_MEMORY_CONTENTION] = 0.1,
        [RK_LATENCY_CONTENTION] = 0.15,
        [RK_REAL_OCCUPANCY] = 1,
    }};
}

/* A unit is a thread, which copies its operands and then multiplies them: the two hardly overlap. */
static struct rk_constants estimate_cpu(const struct rk_target *target) {
    double clock = 1 / fact_or(target->arch, "clock_mhz", 3000);
    double flop = clock / fact_or(target->arch, "vector_bytes", 32);
    double byte = 1e-4 / (target->units < 8 ? target->units : 8);
    return (struct rk_constants){{
        [RK_LAUNCH_US] = 3,
        [RK_WORKGROUP_US] = 0.05,
        [RK_STEP_US] = 0.1,
        [RK_FLOP_US] = flop,
        [RK_TF32_FLOP_US] = flop,
        [RK_FP32_FLOP_US] = flop,
        [RK_FP64_FLOP_US] = 2 * flop,
        [RK_LOAD_BYTE_US] = clock / 8,
        [RK_LDS_BYTE_US] = clock / 64,
        [RK_CACHE_BYTE_US] = byte / 4,
        [RK_MEMORY_BYTE_US] = byte / 2,
        [RK_TILE_US] = 0.2,
        [RK_STORE_BYTE_US] = clock / 4,
        [RK_SWAPPED_BYTE_US] = clock / 4,
        [RK_REPACK_US] = 3,
        [RK_REPACK_BYTE_US] = 2 * byte,
        [RK_WORKSPACE_REDUCE_US] = 3,
        [RK_WORKSPACE_REDUCE_BYTE_US] = byte,
        [RK_PARTIAL_BYTE_US] = byte,
        [RK_UNIT_CONTENTION] = 0.7,
        [RK_MEMORY_CONTENTION] = 0.3,
        [RK_LATENCY_CONTENTION] = 0.7,
        [RK_REAL_OCCUPANCY] = 1,
    }};
}

void rk_constants_estimate(const struct rk_target *target, struct rk_constants *constants) {
    *constants = target->arch->vendor == RK_CPU ? estimate_cpu(target) : estimate_gpu(target);
}
