/* Lays out a task's scratch memory: Q's panels, a strip of P, and the sums. */
#include "kernels/tile/host/cpu.h"

#include "core/base/numbers.h"
#include "core/shared/formats.h"

static int real_bytes(rocke_dtype dtype) {
    return dtype == ROCKE_FP64 ? 8 : 4;
}

/* The elements in a row of a panel. */
static int panel_width(const int32_t *value, rocke_dtype dtype, const struct rk_arch *arch) {
    return value[CPU_VECTORS] * (int)rk_arch_fact(arch, "vector_bytes") / real_bytes(dtype);
}

bool rk_cpu_lay_out(const int32_t *value, rocke_dtype dtype, const struct rk_arch *arch,
                    struct cpu_arguments *arguments, int64_t *scratch_bytes, rocke_error *error) {
    int64_t width = panel_width(value, dtype, arch), bytes = real_bytes(dtype), depth = value[CPU_TILE_K];
    if (IS_NARROW(dtype) && depth % MX_BLOCK)
        return rk_fail(error, ROCKE_REJECTED,
                       "narrow types are decoded 32 at a time, so tile_k must be a multiple of that");
    if (width == 0 || width % 4 || value[CPU_TILE_N] % 4)
        return rk_fail(error, ROCKE_REJECTED, "a panel's width and tile_n must be multiples of 4");
    int64_t p = rk_round_up(value[value[CPU_SWAP] ? CPU_TILE_N : CPU_TILE_M], value[CPU_ROWS]);
    int64_t q = rk_round_up(value[value[CPU_SWAP] ? CPU_TILE_M : CPU_TILE_N], width);
    arguments->tile_m = value[CPU_TILE_M];
    arguments->tile_n = value[CPU_TILE_N];
    arguments->tile_k = value[CPU_TILE_K];
    arguments->strip_offset = (int)rk_round_up(q * depth * bytes, 64);
    arguments->sums_offset =
        arguments->strip_offset + (int)rk_round_up(value[CPU_ROWS] * (depth + CPU_STRIP_PADDING) * bytes, 64);
    *scratch_bytes = arguments->sums_offset + p * q * bytes;
    return true;
}

void rk_cpu_note_tiling(const int32_t *value, rocke_dtype dtype, const struct rk_arch *arch, struct rk_tiling *tiling) {
    int width = panel_width(value, dtype, arch);
    tiling->swapped = value[CPU_SWAP];
    tiling->wave_m = value[CPU_SWAP] ? width : value[CPU_ROWS];
    tiling->wave_n = value[CPU_SWAP] ? value[CPU_ROWS] : width;
}

bool rk_cpu_launch(int function, int64_t tasks, int64_t scratch_bytes, const void *arguments, size_t argument_bytes,
                   const struct rk_arch *arch, struct rk_schedule *schedule, rocke_error *error) {
    if (scratch_bytes > arch->lds_bytes)
        return rk_fail(error, ROCKE_REJECTED, "the tile does not fit in a thread's scratch memory");
    rk_schedule_add(schedule, function, tasks, 1, arguments, argument_bytes)->shared_bytes = (uint32_t)scratch_bytes;
    return true;
}
