/* Device code for GPUs: the split-K reduction within the main launch. The workgroups of a tile draw tickets as they
 * start, and the last to arrive adds up all the slices, in their order. It waits only for workgroups that have started,
 * so the launch ends in whatever order they run.
 *
 * A word of partial sums travels beside a mark, in one atomic access of 64 bits. That needs no fence and no flag, each
 * of which would take a trip to memory, and on AMD a write-back of the die's L2.
 *
 * The workspace need not be cleared: a counter only counts while its upper bits are a mark too, and the last arrival
 * wipes out all marks. A run counts only once all its words are marked. So other data could pass for a word only if it
 * had the mark's 32 bits, in the moment between the arrival of that word and of the run's others.
 *
 * Compile-time inputs: none. */
#pragma once

#include "kernels/epilogue/slab.h"
#include "kernels/epilogue/store.h"

/* As an fp32, or as the upper half of an fp64, each is a signalling NaN, which no sum can be. */
#define COUNTER_MARK 0x7ff3c1a67fa9e000ULL
#define WORD_MARK (sizeof(real) == 8 ? 0x7ff3c1a7U : 0x7fa9e64cU)

enum {
    COUNT_BITS = 12,
    RUN_CHUNKS = MARKED_SUM_GROWTH * sizeof(real4) / sizeof(chunk),
    SLICES_AT_ONCE = 16 / RUN_CHUNKS
};

union run_words {
    real4 sums;
    u32 word[2 * RUN_CHUNKS];
};

DEVICE bool is_marked(u64 counter) {
    return counter >> COUNT_BITS == COUNTER_MARK >> COUNT_BITS;
}

/* There is a counter for each tile of each batch. */
DEVICE u64 *counter_of(u64 *counters, const struct tile_grid *grid, struct work work) {
    return counters + work.batch * (int)grid->tiles.value + work.tile_n * grid->tiles_m + work.tile_m;
}

/* By one thread, before the main loop. It waits for nothing, and so takes the counter to be zero or marked. */
DEVICE u64 draw_ticket(u64 *counter) {
    swap_in_memory(counter, 0, COUNTER_MARK);
    /* Where LLVM knows that all lanes have one address, it waits for the result at once, to share it among them. */
    return add_in_memory(counter + opaque_int(0), 1);
}

/* For a ticket that is not marked, since something else has used the workspace since the last launch. */
DEVICE u64 draw_ticket_again(u64 *counter) {
    for (u64 expected = 0;;) {
        const u64 found = swap_in_memory(counter, expected, COUNTER_MARK);
        if (found == expected || is_marked(found))
            return add_in_memory(counter, 1);
        expected = found;
    }
}

/* The whole workgroup calls it, and the first thread has the ticket. */
DEVICE bool arrived_last(u64 *counter, u64 ticket, u32 slices, u32 thread, u8 *shared) {
    int *is_last = (int *)shared;
    shared_barrier();
    if (thread == 0) {
        *is_last = (is_marked(ticket) ? ticket : draw_ticket_again(counter)) == COUNTER_MARK + slices - 1;
        if (*is_last)
            *(volatile u64 *)counter = 0;
    }
    shared_barrier();
    return same_in_wave(*is_last);
}

/* The chunks of a run lie `pitch` apart, and those of the next slice follow in the same way. */
DEVICE void send_run(chunk *to, i64 pitch, real4 sums) {
    const union run_words run = {sums};
    UNROLL for (int i = 0; i < RUN_CHUNKS; i++)
        store_for_device(to + i * pitch, {{run.word[2 * i], WORD_MARK, run.word[2 * i + 1], WORD_MARK}});
}

/* Adds up to SLICES_AT_ONCE slices' runs to `sum`, once all have come. That of slice `own` is `own_sums`. */
DEVICE void receive_runs(real4 *sum, chunk *from, i64 pitch, int slices, int own, real4 own_sums) {
    chunk received[SLICES_AT_ONCE * RUN_CHUNKS];
    const auto is_sent = [&](int i) INLINED { return i / RUN_CHUNKS < slices && i / RUN_CHUNKS != own; };
    for (u32 missing = 1; missing;) {
        UNROLL for (int i = 0; i < SLICES_AT_ONCE * RUN_CHUNKS; i++) {
            received[i] = {{0, WORD_MARK, 0, WORD_MARK}};
            if (is_sent(i))
                received[i] = load_from_device(from + i * pitch);
        }
        missing = 0;
        UNROLL for (const chunk &pair : received) missing |= (pair.word[1] ^ WORD_MARK) | (pair.word[3] ^ WORD_MARK);
    }
    UNROLL for (int slice = 0; slice < SLICES_AT_ONCE; slice++) {
        union run_words run;
        UNROLL for (int i = 0; i < 2 * RUN_CHUNKS; i++) run.word[i] =
            received[slice * RUN_CHUNKS + i / 2].word[i % 2 * 2];
        UNROLL for (int i = 0; i < 4; i++) sum->at[i] += slice == own ? own_sums.at[i] : run.sums.at[i];
    }
    UNROLL for (int i = 0; i < SLICES_AT_ONCE * RUN_CHUNKS; i++) {
        if (is_sent(i))
            from[i * pitch] = {{0, 0, 0, 0}};
    }
}

/* In place of store_tile. */
template <class Product>
DEVICE void reduce_tile(const accumulators<Product> *sums, struct wave_coordinates wave, const struct output *out,
                        const struct tile_grid *grid, struct work work, bool is_last, u8 *shared) {
    const int top = work.tile_m * Product::a::rows, slices = (int)grid->slices.value, row_runs = out->partial_pitch / 4;
    const i64 pitch = (i64)out->m * row_runs, slice_pitch = RUN_CHUNKS * pitch;
    for_each_slab(sums, wave, out->m - top, shared, [&](slab<Product> slab) INLINED {
        const int column = work.tile_n * Product::b::rows + slab.run * 4;
        NO_UNROLL for (int index = slab.first_row; index < slab.end_row && column < out->n; index += slab.sweep) {
            const int row = top + slab.top + index;
            chunk *first =
                (chunk *)out->partials + work.batch * slices * slice_pitch + (i64)row * row_runs + column / 4;
            const real4 own = slab_run(slab, index, slab.run * 4);
            if (!is_last) {
                send_run(first + work.slice * slice_pitch, pitch, own);
                continue;
            }
            real4 sum = {{0, 0, 0, 0}};
            NO_UNROLL for (int slice = 0; slice < slices; slice += SLICES_AT_ONCE)
                receive_runs(&sum, first + slice * slice_pitch, pitch, slices - slice, work.slice - slice, own);
            finish_and_store_run(out, work.batch, row, column, sum);
        }
    });
}
