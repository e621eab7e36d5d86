/* Device code for GPUs: a workgroup sorts a few slots by expert for itself, in LDS, which saves group.h's launch.
 *
 * All workgroups of both projections must agree on each slot's row. So a slot finds its row by comparing its id with
 * the others, and not from an atomic counter.
 *
 * Compile-time inputs: none. */
#pragma once

#include "kernels/moe/group.h"

enum { COMPARED_AT_ONCE = 4 };

/* The slots with a lower id than a given slot's, those with the same id, and of those the ones before it. */
struct slot_rank {
    int lower, same, earlier;
};

/* As unsigned numbers, ids that are out of range come after every expert's. */
DEVICE struct slot_rank rank_slot(const int *ids, int slots, int slot, int id) {
    struct slot_rank rank = {0, 0, 0};
    NO_UNROLL for (int first = 0; first < slots; first += COMPARED_AT_ONCE) {
        UNROLL for (int i = 0; i < COMPARED_AT_ONCE; i++) {
            const int other = ids[first + i];
            rank.lower += (u32)other < (u32)id;
            rank.same += other == id;
            rank.earlier += other == id && first + i < slot;
        }
    }
    return rank;
}

/* Each thread stands for one slot, and an expert's first slot lists its blocks. The whole workgroup calls this, and
 * needs at least MOE_FEW_SLOTS threads. The first workgroup also leaves `row_of_slot` in the workspace, for combine.h.
 */
DEVICE struct moe_groups group_few_slots(const struct moe_group_arguments *args, struct place place,
                                         struct moe_few_groups *shared) {
    struct moe_group_arguments own = *args;
    own.groups = {&shared->block_count, shared->expert_of_block, shared->token_of_row, shared->row_of_slot,
                  args->groups.block_rows};
    const int slot = (int)place.thread, id = slot < args->slots ? args->ids[slot] : -1;
    if (slot < MOE_FEW_SLOTS)
        shared->ids[slot] = id;
    barrier();
    struct slot_rank rank = {0, 0, 0};
    if (is_expert(args, id))
        rank = rank_slot(shared->ids, args->slots, slot, id);
    const int row = rank.same ? rank.lower + rank.earlier : -1, rows = rank.earlier ? 0 : rank.same;
    u32 first_block = (u32)count_blocks(&own.groups, rows);
    sum_earlier_threads(place.thread, &first_block, shared->wave_sums);
    if (slot < args->slots) {
        const struct place alone = {0, 1, place.thread, place.threads, place.scratch};
        place_slot(&own, slot, row);
        list_blocks(&own, {id, (int)first_block, rank.lower, rows}, slot == args->slots - 1, alone);
    }
    barrier();
    if (place.group == 0 && slot < args->slots)
        args->groups.row_of_slot[slot] = row;
    return own.groups;
}
