/* The host half of a Hopper workgroup's product of two tiles (tile/hopper/).
 *
 * P is the operand on wgmma's 64-row side, and Q the other. A block is 128 bytes along K of each row of P and then of
 * Q, and a stage is one block or more. */
#pragma once

#include "kernels/arch/wgmma.h"
#include "kernels/tile/arguments.h"
#include "kernels/tile/hopper/arguments.h"

struct rk_hopper_product {
    rocke_dtype p_dtype, q_dtype;
    int tile_p, tile_q;
    int warpgroups;
    int strip_rows;           /* The rows of P that count, of the 64 that a warpgroup multiplies at once. */
    int cluster_p, cluster_q; /* Tiles that share their loads. */
    int p_k_major, q_k_major; /* In LDS. */
    int promotes;             /* See promote.h. FP8 always does. */
    int deep_rows;            /* The most rows in a block for which a stage may have several. */

    /* The rest is worked out. */
    int decodes; /* P is MXFP4; see mxfp4.h. A block then has four boxes of Q. */
    int warps, strips;
    int p_rows, q_rows, q_boxes; /* In a block. */
    int block_k, block_bytes, max_k_blocks;
    int accumulators, registers; /* That a thread needs for its sums: the finished ones, and all. */
};

/* For the `sizes` of a kernel whose own struct starts with the product, and that names its parameters as GEMM's does.
 */
#define RK_HOPPER_SIZE(member, needs) RK_SIZE(struct rk_hopper_product, member, needs)

void rk_hopper_lay_out(struct rk_hopper_product *product);

/* Writes `struct NAME`, with each of the sizes as a constant, the type `sum` and the function `wgmma`. */
void rk_hopper_define(const struct rk_hopper_product *product, const char *name, struct rk_text *source);

/* What wgmma reads past the last stage, since it takes 64 rows even of a shorter strip. Those sums are never stored. */
int rk_hopper_overread_bytes(const struct rk_hopper_product *product);

/* The LDS that a workgroup may have if `resident` are to share a unit. */
int rk_hopper_lds_budget(const struct rk_arch *arch, int resident);

/* Has the launch encode a map of `shape`'s matrices, which lie as `matrix` says, for boxes of 128-byte rows. */
void rk_hopper_add_map(struct rk_step *step, size_t argument_offset, const struct rk_buffer *shape,
                       struct strided_matrix matrix, int box_rows);

/* For a kernel that is one product: defines its hooks `define` and `find_size`. `geometry_of` takes a problem and the
 * parameters' values, and returns a `struct geometry` that starts with the `product`. `macros` lists those of its other
 * sizes that the device code needs. */
#define RK_HOPPER_HOOKS(geometry_of, macros)                                                                           \
    static void define(const struct rk_problem *problem, const struct rk_config *config, const struct rk_arch *arch,   \
                       struct rk_text *source) {                                                                       \
        (void)arch;                                                                                                    \
        const struct geometry geometry = geometry_of(problem, config->value);                                          \
        rk_source_define_macros(source, &geometry, macros);                                                            \
        rk_hopper_define(&geometry.product, "product", source);                                                        \
    }                                                                                                                  \
    static int find_size(const struct rk_problem *problem, const struct rk_config *config, const struct rk_arch *arch, \
                         const struct rk_size *size) {                                                                 \
        (void)arch;                                                                                                    \
        const struct geometry geometry = geometry_of(problem, config->value);                                          \
        return rk_size_in(&geometry, size);                                                                            \
    }
