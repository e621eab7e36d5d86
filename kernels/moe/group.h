/* Device code: the kernel that sorts the slots by expert. The order within an expert may change from call to call, but
 * no result does, since each row of a product is summed by itself.
 *
 * Compile-time inputs: none. */
#pragma once

#include "kernels/device.h"
#include "kernels/moe/arguments.h"

DEVICE int is_expert(const struct moe_group_arguments *args, int id) {
    return (u32)id < (u32)args->experts;
}

DEVICE int count_one(int *counter) {
#if RK_ON_CPU
    return (*counter)++;
#else
    return add_in_shared(counter, 1);
#endif
}

/* Loads go out in batches, so that their latencies overlap. */
DEVICE void count_slots(const struct moe_group_arguments *args, int first, int end, struct place place, int *counts) {
    enum { BATCH = 8 };
    NO_UNROLL for (first += (int)place.thread; first < end; first += BATCH * (int)place.threads) {
        int ids[BATCH];
        UNROLL for (int i = 0; i < BATCH; i++) {
            ids[i] = first + i * (int)place.threads < end ? args->ids[first + i * (int)place.threads] : -1;
        }
        UNROLL for (int i = 0; i < BATCH; i++) {
            if (is_expert(args, ids[i]))
                count_one(&counts[ids[i]]);
        }
    }
}

DEVICE void place_slot(const struct moe_group_arguments *args, int slot, int row) {
    args->groups.row_of_slot[slot] = row;
    if (row >= 0)
        args->groups.token_of_row[row] = (int)((u32)slot / (u32)args->top_k);
}

DEVICE void place_slots(const struct moe_group_arguments *args, int first, int end, struct place place,
                        int *next_rows) {
    NO_UNROLL for (int slot = first + (int)place.thread; slot < end; slot += (int)place.threads) {
        const int id = args->ids[slot];
        place_slot(args, slot, is_expert(args, id) ? count_one(&next_rows[id]) : -1);
    }
}

DEVICE int count_blocks(const struct moe_groups *groups, int rows) {
    return (int)((u32)(rows + groups->block_rows - 1) / (u32)groups->block_rows);
}

/* The workgroups take an expert's blocks in turn. The last expert's end is the number of blocks. */
DEVICE void list_blocks(const struct moe_group_arguments *args, struct moe_expert expert, int is_last,
                        struct place place) {
    const int blocks = count_blocks(&args->groups, expert.rows);
    NO_UNROLL for (int block = (int)place.group; block < blocks; block += (int)place.groups) {
        args->groups.expert_of_block[expert.first_block + block] = expert;
    }
    if (is_last && place.group == 0)
        *args->groups.block_count = expert.first_block + blocks;
}

#if RK_ON_CPU
KERNEL(moe_group, struct moe_group_arguments, MOE_GROUP_THREADS) {
    int counters[MOE_MAX_EXPERTS];
    for (int index = 0; index < args->experts; index++)
        ((volatile int *)counters)[index] = 0; /* There is no memset to call. */
    count_slots(args, 0, args->slots, place, counters);
    for (struct moe_expert expert = {0, 0, 0, 0}; expert.index < args->experts; expert.index++) {
        expert.rows = counters[expert.index];
        counters[expert.index] = expert.first_row;
        list_blocks(args, expert, expert.index == args->experts - 1, place);
        expert.first_row += expert.rows;
        expert.first_block += count_blocks(&args->groups, expert.rows);
    }
    place_slots(args, 0, args->slots, place, counters);
}
#else
/* Replaces each of a thread's terms by the sum of the earlier threads'. `wave_sums` is in LDS, with a row for each
 * wave. */
template <int Terms> DEVICE void sum_earlier_threads(u32 thread, u32 *terms, u32 (*wave_sums)[Terms]) {
    UNROLL for (int i = 0; i < Terms; i++) {
        u32 sum = terms[i];
        terms[i] = 0;
        UNROLL for (int distance = 1; distance < ARCH_WAVE; distance *= 2) {
            const u32 other = exchange_lanes(sum, thread, distance);
            terms[i] += thread & distance ? other : 0;
            sum += other;
        }
        if (thread % ARCH_WAVE == 0)
            wave_sums[thread / ARCH_WAVE][i] = sum;
    }
    barrier();
    for (u32 wave = 0; wave < thread / ARCH_WAVE; wave++) {
        UNROLL for (int i = 0; i < Terms; i++) terms[i] += wave_sums[wave][i];
    }
}

/* Each thread stands for one expert. Every workgroup counts all slots, and then places its own share of them. */
KERNEL(moe_group, struct moe_group_arguments, MOE_GROUP_THREADS) {
    SHARED u32 wave_sums[MOE_GROUP_THREADS / ARCH_WAVE][2];
    SHARED int earlier[MOE_MAX_EXPERTS], counters[MOE_MAX_EXPERTS];
    const int index = (int)place.thread, first = smaller((int)place.group * args->share, args->slots);
    let_next_kernel_start();
    earlier[index] = counters[index] = 0;
    if (first + index < args->slots)
        prefetch_to_l2(args->ids + first + index);
    barrier();
    wait_for_previous_kernel();
    count_slots(args, 0, first, place, earlier);
    count_slots(args, first, args->slots, place, counters);
    barrier();
    const int rows = earlier[index] + counters[index];
    u32 starts[2] = {(u32)count_blocks(&args->groups, rows), (u32)rows};
    sum_earlier_threads(place.thread, starts, wave_sums);
    const struct moe_expert expert = {index, (int)starts[0], (int)starts[1], rows};
    counters[index] = expert.first_row + earlier[index];
    list_blocks(args, expert, index == args->experts - 1, place);
    barrier();
    place_slots(args, first, smaller(first + args->share, args->slots), place, counters);
}
#endif
