/* The host half of the CPU's product of two tiles (tile/cpu/). */
#pragma once

#include "core/family.h"
#include "kernels/tile/cpu/arguments.h"

/* The first parameters of a kernel that uses it. The sums in registers are `rows` x `vectors`. */
enum { CPU_SWAP, CPU_ROWS, CPU_VECTORS, CPU_TILE_M, CPU_TILE_N, CPU_TILE_K, CPU_PARAMETER_COUNT };

#define RK_CPU_PARAMETERS                                                                           \
    {"swap", RK_INTEGER, RK_COMPILED, 0, 1, NULL}, {"rows", RK_INTEGER, RK_COMPILED, 1, 16, NULL},  \
        {"vectors", RK_INTEGER, RK_COMPILED, 1, 8, NULL}, {"tile_m", RK_INTEGER, 0, 1, 4096, NULL}, \
        {"tile_n", RK_INTEGER, 0, 4, 4096, NULL}, {                                                 \
        "tile_k", RK_INTEGER, 0, 1, 16384, NULL                                                     \
    }

/* Fills all of `arguments` but its product, and gives the scratch memory that a task needs. */
bool rk_cpu_lay_out(const int32_t *value, rocke_dtype dtype, const struct rk_arch *arch,
                    struct cpu_arguments *arguments, int64_t *scratch_bytes, rocke_error *error);

/* Gives a tiling the sums in registers, where B has that type. */
void rk_cpu_note_tiling(const int32_t *value, rocke_dtype dtype, const struct rk_arch *arch, struct rk_tiling *tiling);

/* Adds a launch of `tasks`. ROCKE_REJECTED if a thread has less scratch memory than each needs. */
bool rk_cpu_launch(int function, int64_t tasks, int64_t scratch_bytes, const void *arguments, size_t argument_bytes,
                   const struct rk_arch *arch, struct rk_schedule *schedule, rocke_error *error);
