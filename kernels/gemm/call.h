/* What the host halves of all GEMM main loops share: arguments, tile order, repacking and split-K.
 * A host half calls these in the order in which they stand, and adds its own launch before the last. */
#pragma once

#include "kernels/gemm/types.h"
#include "kernels/tile/host/grid.h"
#include "kernels/tile/host/product.h"
#include "kernels/tile/host/stream_k.h"

/* The functions of a main loop's code object. Stored ones have these names. */
enum { GEMM_MAIN, GEMM_SPLIT_K, GEMM_REPACK };
#define GEMM_FUNCTIONS(main) {main, "gemm_fold", "gemm_repack"}

/* A generic code object takes the epilogue, C's type and alignment, and the scales of tensors and rows at run time.
 * At the higher level it does so for block scales too, and the portable kernel for MX types. */
enum { GEMM_ANY_EPILOGUE = 1, GEMM_ANY_SCALES };
#define GEMM_GENERIC_PARAMETER \
    {"generic", RK_INTEGER, RK_COMPILED | RK_ADDED | RK_QUIET | RK_GENERIC, 0, GEMM_ANY_SCALES, NULL}

/* What all main loops do in their hook `generalise`. */
void gemm_generalise(struct rk_problem *problem, int level);

/* For a main loop whose operands a repack makes K-major: one code object then serves every layout that it can turn. */
void gemm_generalise_layout(struct rk_problem *problem);

/* One call, as it is being described. */
struct gemm_call {
    const struct rk_problem *problem;
    const struct rk_target *target;
    const struct rk_operands *operands;
    struct rk_schedule *schedule;
    struct product_arguments arguments;
    bool loads_end_rows;    /* A host half sets this if its loads give zeros after a row's last element. */
    bool reads_preshuffled; /* Likewise; gemm_divide otherwise declines that layout. */
    bool marks_partials;    /* The kernel reduces them itself, by epilogue/last_arrival.h. */
};

void gemm_begin(struct gemm_call *call, const struct rk_problem *problem, const struct rk_target *target,
                const struct rk_operands *operands, struct rk_schedule *schedule);

/* Points the arguments to the problem's scales, if it has any, in the layout that the configuration reads. */
bool gemm_add_scales(struct gemm_call *call, const struct rk_config *config, rocke_error *error);

/* Divides the problem into work items and fills in what the schedule's tiling can know from that. */
bool gemm_divide(struct gemm_call *call, struct rk_tiles tiles, rocke_error *error);

/* Sees to it that the rows of A and B are whole, aligned chunks, with zeros after a row's last element: an operand that
 * is not so is copied to the workspace, and the arguments then point there. With `k_major`, the copy also transposes an
 * operand that is not K-major. An MX operand is always used in place. */
bool gemm_add_repack(struct gemm_call *call, bool k_major, rocke_error *error);

/* For a main loop that keeps int8's sums in 32 bits: refuses a slice of K in which they could overflow. */
bool gemm_check_integer_sums(const struct gemm_call *call, rocke_error *error);

/* Reserves the partial sums, if K is split. */
bool gemm_reserve_partials(struct gemm_call *call, rocke_error *error);

/* Notes in the tiling, for rk_stream_divide, whether stream-K may be used. */
bool gemm_allow_stream_k(struct gemm_call *call, bool is_compiled, bool is_wanted, rocke_error *error);

/* Adds the launch that sums the partial sums, if there are any. */
void gemm_add_reduction(struct gemm_call *call);

/* The problem's A or B as a tile of `rows`, with what rk_product_lay_out needs of it. */
struct rk_tile gemm_tile(const struct rk_problem *problem, enum gemm_buffer side, int rows, int scale_layout);
