/* What the host halves of MoE's tuned kernels share. A call is four launches: grouping, the gate and up projections,
 * the down projection, and the weighted sum. */
#ifndef RK_MOE_STEPS_H
#define RK_MOE_STEPS_H

#include "kernels/moe/arguments.h"
#include "kernels/moe/moe.h"

enum { MOE_GROUP, MOE_PRODUCT, MOE_COMBINE };
#define MOE_FUNCTIONS(product) {"moe_group", product, "moe_combine"}

struct moe_tile {
    int slots;
    int outputs[2]; /* Of each slot, in the gated and in the down product. */
};

struct moe_call {
    struct moe_product products[2];
    int64_t most_works[2]; /* Of each, whatever the ids. */
    struct moe_combine_arguments combine;
};

/* Reserves the workspace, adds the grouping, and describes the products, whose launches the caller then adds. */
bool moe_begin(struct moe_call *call, const struct rk_problem *problem, const struct rk_target *target,
               const struct rk_operands *operands, struct moe_tile tile, struct rk_schedule *schedule,
               rocke_error *error);

void moe_end(const struct moe_call *call, struct rk_schedule *schedule);

/* One of GEMM's kernels, set to multiply one tile. It has the parameters of `config` that bear the same names, and the
 * least value of each other one. */
struct moe_loan {
    struct rk_problem problem;
    struct rk_config config;
};

struct moe_loan moe_borrow(const struct rk_kernel *kernel, const struct rk_problem *problem,
                           const struct rk_config *config, int64_t m, int64_t n, int64_t k);

#endif
