/* What the host halves of MoE's tuned kernels share. A call is four launches: grouping, the gate and up projections,
 * the down projection, and the weighted sum. It is three if the projections group the slots themselves. */
#pragma once

#include "kernels/moe/arguments.h"
#include "kernels/moe/moe.h"

enum { MOE_GROUP, MOE_PROJECT, MOE_COMBINE };
#define MOE_FUNCTIONS(projection) {"moe_group", projection, "moe_combine"}

struct moe_tile {
    int slots;
    int outputs[2];  /* Of each slot, in the gated and in the down projection. */
    int depth;       /* Along K. */
    int down_slices; /* Of the down projection's K; 0 stands for 1. */
    bool groups_itself;
};

struct moe_call {
    struct moe_group_arguments grouping;
    struct moe_projection projections[2];
    int64_t most_works[2]; /* Of each, whatever the ids. */
    struct moe_combine_arguments combine;
};

/* Reserves the workspace, adds any grouping launch, and describes the projections, whose launches the caller then adds.
 * It fills in what the schedule's tiling can know from the tile. */
bool moe_begin(struct moe_call *call, const struct rk_problem *problem, const struct rk_target *target,
               const struct rk_operands *operands, struct moe_tile tile, struct rk_schedule *schedule,
               rocke_error *error);

void moe_end(const struct moe_call *call, struct rk_schedule *schedule);
