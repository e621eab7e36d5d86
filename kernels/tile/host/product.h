/* The host half of a GPU workgroup's product of two tiles (tile/mma.h). All of its sizes are worked out here, for the
 * device code, the launch and the space's rules alike. */
#pragma once

#include "kernels/arch/atom.h"

/* One operand's part of a stage; tile/layout.h describes its lines. */
struct rk_tile {
    int dtype; /* In memory: a rocke_dtype. Once it is laid out, an MX type that is decoded may become RK_ANY. */
    int rows;  /* Along M for A, and along N for B. */
    int k_major;
    int scale, scale_layout; /* As in tile/scales.h, and a rocke_scale_layout; 0 without scales. */
    int preshuffled;         /* As in core/shared/preshuffle.h, in memory and in LDS alike. */
    int by_tdm;              /* The tensor data mover loads it. */

    /* The rest is worked out. */
    int side, depth, threads, direct, swizzled, register_stages; /* Its product's. */
    int waves;                                                   /* That share its rows. */
    int in_registers;                                            /* It is the register loop's B, which takes no LDS. */
    int decodes, bits; /* Whether it becomes bf16 on its way, and an element's bits in LDS. */
    int line_bytes, pitch, lines;
    int piece_bytes, passes;
    int start;        /* In a stage. */
    int scales_start; /* Likewise, of MX scales that the atom takes, or of the rolling loop's block scales. */
    int scale_passes; /* In each, every thread of the rolling loop brings a word of those. */
    int adjacent;     /* Each wave's blocks are neighbours. */
};

struct rk_product {
    int atom;               /* A shape. */
    struct rk_tile tile[2]; /* A and B. */
    int depth;              /* Of a tile, along K. */
    int waves_m, waves_n, waves_k;
    int stages;
    int direct;            /* Tiles go straight to LDS, and not through registers. */
    int swizzled, padding; /* Against bank conflicts: one, or the bytes after each line. */
    int rolling;           /* It runs tile/rolling_loop.h. */
    int register_stages;   /* Above 0 it runs tile/register_loop.h, with so many tiles in flight. */
    int takes_mx;          /* The atom takes MX scales (tile/mx_mma.h). Otherwise MX types are decoded. */
    int waves_per_simd;    /* That the compiler must leave registers for. */

    /* The rest is worked out. */
    struct rk_mma mma;
    int threads, resident;
    int blocks_m, blocks_n, slices; /* That one wave has of a tile. */
    int pins_sums;                  /* In accumulation registers. */
    int group_rows;                 /* The rows of blocks that the rolling loop takes together. */
    int passes;                     /* Of both tiles, with their scales. */
    int registers;                  /* Of a lane of the register loop, roughly; otherwise 0. */
    int slab_blocks, slab_pitch;    /* See epilogue/slab.h. */
    int stage_bytes, lds_bytes;
    int step_bytes; /* A stage, and a tile in registers. */
};

#define RK_ROLLING_PARAMETER {"rolling", RK_INTEGER, RK_COMPILED | RK_ADDED | RK_QUIET, 0, 1, NULL}
#define RK_REGISTER_STAGES_PARAMETER {"register_stages", RK_INTEGER, RK_COMPILED | RK_ADDED | RK_QUIET, 0, 8, NULL}

/* For a kernel that gives its parameters the names that GEMM's `tiled` does. */
extern const struct rk_size rk_product_sizes[];

/* Works out the sizes, even if the choices do not go together. */
void rk_product_lay_out(struct rk_product *product, const struct rk_arch *arch);

/* ROCKE_REJECTED if they do not, or if the arch cannot run the product. */
bool rk_product_check(const struct rk_product *product, const struct rk_arch *arch, rocke_error *error);

/* Writes `struct NAME`, with each of the sizes as a constant and the tiles as the types `a` and `b`. All of a kernel's
 * products have one atom, which rk_mma_define writes. */
void rk_product_define(const struct rk_product *product, const char *name, struct rk_text *source);

/* Gives a tiling the product's waves, stages and LDS. */
void rk_product_note_tiling(const struct rk_product *product, const struct rk_arch *arch, struct rk_tiling *tiling);

/* Adds a launch of `workgroups` that each work on this product, and call wait_for_previous_kernel(). */
struct rk_step *rk_product_launch(const struct rk_product *product, int function, int64_t workgroups,
                                  const void *arguments, size_t argument_bytes, struct rk_schedule *schedule);

/* For a kernel that is one product: defines its hooks `define` and `find_size`, from a function that takes a problem, a
 * configuration and an arch, and returns the product laid out. The device code knows that as `product`. */
#define RK_PRODUCT_HOOKS(product_of)                                                                                   \
    static void define(const struct rk_problem *problem, const struct rk_config *config, const struct rk_arch *arch,   \
                       struct rk_text *source) {                                                                       \
        const struct rk_product product = product_of(problem, config, arch);                                           \
        rk_mma_define(&product.mma, source);                                                                           \
        rk_product_define(&product, "product", source);                                                                \
    }                                                                                                                  \
    static int find_size(const struct rk_problem *problem, const struct rk_config *config, const struct rk_arch *arch, \
                         const struct rk_size *size) {                                                                 \
        const struct rk_product product = product_of(problem, config, arch);                                           \
        return rk_size_in(&product, size);                                                                             \
    }
