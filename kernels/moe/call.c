/* The workspace and the launches that MoE's tuned kernels have in common. */
#include "kernels/moe/call.h"

#include "core/base/numbers.h"
#include "kernels/tile/host/grid.h"

#include <math.h>

/* Each of grouping's workgroups counts every slot, so more would not be faster. */
enum { MOST_GROUPERS = 32 };

static void add_grouping(struct moe_group_arguments arguments, const struct rk_target *target,
                         struct rk_schedule *schedule) {
    int64_t groupers =
        target->arch->vendor == RK_CPU ? 1 : rk_min(rk_ceil_div(arguments.slots, MOE_GROUP_THREADS), MOST_GROUPERS);
    arguments.share = (int)rk_ceil_div(arguments.slots, groupers);
    rk_schedule_add(schedule, MOE_GROUP, groupers, MOE_GROUP_THREADS, &arguments, sizeof arguments)->overlaps = true;
}

/* For the cost model, each projection is a batch of products, one for each expert that gets slots. Their number and
 * their rows are what random routing gives: a binomial load, taken as a uniform one of the same variance. */
static struct rk_tiling tiling_of(const struct rk_problem *problem, struct moe_tile tile) {
    const int64_t *value = problem->value;
    float slots = (float)value[MOE_SLOTS], experts = (float)moe_reachable_experts(value);
    float chance = fminf((float)value[MOE_TOP_K] / experts, 1); /* That a token chooses a given expert. */
    int64_t busy = lroundf(experts * (1 - powf(1 - chance, (float)value[MOE_TOKENS])));
    int64_t load = lroundf(slots / (float)busy);
    struct rk_tiling tiling = rk_tiling_of(load, 2 * value[MOE_INTERMEDIATE], value[MOE_HIDDEN], busy, value[MOE_DTYPE],
                                           tile.slots, tile.outputs[1], tile.depth);
    tiling.m_spread = value[MOE_ROUTING] == MOE_SKEWED ? load : lroundf(sqrtf(3 * (float)load * (1 - chance)));
    tiling.next_n = value[MOE_HIDDEN];
    tiling.next_k = value[MOE_INTERMEDIATE];
    tiling.output_bits = rk_dtype_bits(moe_out_dtype(problem));
    tiling.copied_bytes = (value[MOE_SLOTS] + value[MOE_TOKENS]) * value[MOE_HIDDEN] * tiling.output_bits / 8;
    tiling.next_split_k = tile.down_slices;
    tiling.fuses_a_copy = tile.groups_itself;
    return tiling;
}

static struct moe_groups reserve_groups(int64_t slots, int64_t blocks, int block_rows,
                                        const struct rk_operands *operands, struct rk_schedule *schedule) {
    struct moe_groups groups = {.block_rows = block_rows};
    groups.block_count = rk_schedule_reserve(schedule, operands, sizeof(int));
    groups.expert_of_block = rk_schedule_reserve(schedule, operands, (size_t)blocks * sizeof(struct moe_expert));
    groups.token_of_row = rk_schedule_reserve(schedule, operands, (size_t)slots * sizeof(int));
    groups.row_of_slot = rk_schedule_reserve(schedule, operands, (size_t)slots * sizeof(int));
    return groups;
}

bool moe_begin(struct moe_call *call, const struct rk_problem *problem, const struct rk_target *target,
               const struct rk_operands *operands, struct moe_tile tile, struct rk_schedule *schedule,
               rocke_error *error) {
    const int64_t *value = problem->value;
    int64_t slots = problem->value[MOE_SLOTS], element_bytes = rk_dtype_bytes(value[MOE_DTYPE], 1);
    int64_t busy = rk_min(value[MOE_EXPERTS], slots), blocks = busy + (slots - busy) / tile.slots;
    int hidden = (int)value[MOE_HIDDEN], intermediate = (int)value[MOE_INTERMEDIATE];
    int64_t out_row_bytes = rk_dtype_bytes(moe_out_dtype(problem), hidden);
    const int slices[] = {1, (int)rk_max(tile.down_slices, 1)};
    int64_t slot_bytes = slices[1] > 1 ? slices[1] * rk_dtype_bytes(ROCKE_FP32, hidden) : out_row_bytes;
    const struct moe_groups groups = reserve_groups(slots, blocks, tile.slots, operands, schedule);
    void *middle = rk_schedule_reserve(schedule, operands, (size_t)(slots * intermediate * element_bytes));
    void *rows = rk_schedule_reserve(schedule, operands, (size_t)(slots * slot_bytes));
    void *const *buffer = operands->buffer;
    call->grouping = (struct moe_group_arguments){groups, buffer[MOE_IDS], (int)slots, (int)value[MOE_EXPERTS],
                                                  .top_k = (int)value[MOE_TOP_K]};
    call->projections[0] =
        (struct moe_projection){groups, buffer[MOE_X], buffer[MOE_GATE_UP], middle, intermediate, hidden, .gated = 1};
    call->projections[1] =
        (struct moe_projection){groups, middle, buffer[MOE_DOWN], rows, hidden, intermediate, .gated = 0};
    for (int index = 0; index < 2; index++) {
        struct moe_projection *projection = &call->projections[index];
        projection->scales = buffer[MOE_SCALES];
        projection->input_scale = (float)operands->scalar[projection->gated ? MOE_X_SCALE : MOE_MIDDLE_SCALE];
        projection->output_factor = projection->gated ? (float)(1 / operands->scalar[MOE_MIDDLE_SCALE]) : 1;
        projection->tiles_n = (int)rk_ceil_div(projection->n, tile.outputs[index]) * slices[index];
        call->most_works[index] = blocks * projection->tiles_n;
    }
    int64_t row_chunks = out_row_bytes / 16, chunks = value[MOE_TOKENS] * row_chunks;
    if (rk_max(call->most_works[0], call->most_works[1]) >= MAX_HIP_WORKGROUPS || chunks > INT32_MAX)
        return rk_fail(error, ROCKE_REJECTED, "the problem has too many tiles for one launch");
    call->combine = (struct moe_combine_arguments){groups.row_of_slot,    buffer[MOE_WEIGHTS], rows,
                                                   buffer[MOE_OUT],       (unsigned)chunks,    (unsigned)row_chunks,
                                                   (int)value[MOE_TOP_K], (int)slots};
    schedule->tiling = tiling_of(problem, tile);
    if (!tile.groups_itself)
        add_grouping(call->grouping, target, schedule);
    return true;
}

void moe_end(const struct moe_call *call, struct rk_schedule *schedule) {
    rk_schedule_add(schedule, MOE_COMBINE, rk_ceil_div(call->combine.chunks, MOE_COMBINE_THREADS), MOE_COMBINE_THREADS,
                    &call->combine, sizeof call->combine)
        ->overlaps = true;
}
