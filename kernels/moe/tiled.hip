/* MoE on any GPU. A is a block of slots, and B a tile of their expert's weights: in a gated projection, spans that
 * have rows of the gate and then the same rows of up. */
#include "kernels/epilogue/lane_row.h"
#include "kernels/epilogue/slab.h"
#include "kernels/moe/combine.h"
#include "kernels/moe/fused_group.h"
#include "kernels/moe/group.h"
#include "kernels/moe/work.h"
#include "kernels/tile/mainloop.h"

typedef loader_pair<row_loader<product::a>, row_loader<product::b>> moe_loaders;

/* A span is a wave's columns if each lane can then gate its own sums, and otherwise the tile. For that a lane needs an
 * even number of runs of SUM_RUN neighbours. */
enum {
    STORES_LANE_ROWS = lane_row<product>::is_possible && 4 * lane_row<product>::runs % (2 * SUM_RUN) == 0,
    SPAN = STORES_LANE_ROWS ? TILE_N / WAVES_N : TILE_N
};

/* A workgroup's share of K: `steps` tiles from element `first_k`, the last of which has `last_k` elements. */
struct k_slice {
    int index, first_k, steps, last_k;
};

/* What a workgroup multiplies. */
struct task {
    struct moe_work work;
    int column; /* Its first output. */
    struct k_slice slice;
    moe_loaders loaders;
};

/* With more slices than tiles some are empty. Those take one step of zeros, since combine.h reads every slice. */
DEVICE struct k_slice find_slice(int k, int index, int slices) {
    const int tiles = (k + TILE_K - 1) / TILE_K, first = tiles * index / slices, end = tiles * (index + 1) / slices;
    const int steps = larger(end - first, 1);
    return {index, first * TILE_K, steps, smaller(k, end * TILE_K) - (first + steps - 1) * TILE_K};
}

DEVICE void aim_loaders(moe_loaders *loaders, struct wave_coordinates wave, const struct moe_projection *projection,
                        struct moe_work work, int column, int first_k) {
    const u32 row_bytes = (u32)projection->k * OPERAND_BYTES, rows = work.rows, skipped = first_k * OPERAND_BYTES;
    const u8 *input = (const u8 *)projection->input + (projection->gated ? 0 : (i64)work.first_row * row_bytes);
    aim_at_rows(&loaders->first, wave, input + skipped, [&](u32 row) INLINED {
        if (row >= rows)
            return OUTSIDE;
        return (projection->gated ? projection->groups.token_of_row[work.first_row + row] : row) * row_bytes;
    });
    const u32 half = TILE_N >> projection->gated, width = smaller(projection->n - column, half);
    aim_at_rows(&loaders->second, wave, weights_at(projection, work.expert, column) + skipped, [&](u32 row) INLINED {
        const u32 span = STORES_LANE_ROWS && projection->gated ? row / SPAN : 0;
        const bool is_up = projection->gated && row - span * SPAN >= SPAN / 2;
        const u32 within = row - (span + is_up) * (SPAN / 2);
        return within < width ? (within + is_up * projection->n) * row_bytes : OUTSIDE;
    });
}

DEVICE void store_slab(slab<product> slab, const struct moe_projection *projection, struct moe_work work, int column) {
    const struct scaling scaling = scaling_of(projection, work.expert);
    const int own = 4 * slab.run;
    if (own >= TILE_N >> projection->gated || column + own >= projection->n)
        return;
    NO_UNROLL for (int row = slab.first_row; row < slab.end_row; row += slab.sweep) {
        real4 sums = slab_run(slab, row, own);
        if (projection->gated) {
            const real4 ups = slab_run(slab, row, own + TILE_N / 2);
            apply_gates(scaling, 4, sums.at, ups.at);
        }
        store_results(projection, scaling, (i64)(work.first_row + slab.top + row) * projection->n + column + own, sums);
    }
}

DEVICE void store_lane_rows(const accumulators<product> *sums, struct wave_coordinates wave,
                            const struct moe_projection *projection, struct moe_work work, int column) {
    constexpr int runs = lane_row<product>::runs;
    const struct scaling scaling = scaling_of(projection, work.expert);
    const int top = first_lane_row<product>(wave), left = column + (int)(wave.n * SPAN >> projection->gated);
    const i64 first = (i64)(work.first_row + top) * projection->n + left;
    for_each_lane_row(sums, [&](lane_row<product> own, int down) INLINED {
        const i64 start = first + (i64)down * projection->n;
        const int columns = top + down < work.rows ? projection->n - left : 0;
        if (projection->gated) {
            apply_gates(scaling, 2 * runs, own.at, own.at + 2 * runs);
            store_lane_row<runs / 2>(DTYPE, projection->output, start, columns, wave.lane, own.at);
        } else {
            UNROLL for (int i = 0; i < 4 * runs; i++) own.at[i] *= scaling.other;
            store_lane_row<runs>(DOWN_DTYPE, projection->output, start, columns, wave.lane, own.at);
        }
    });
}

/* There are workgroups for the most blocks that any ids can need, so this one may have nothing to do. */
DEVICE bool find_task(struct task *task, struct wave_coordinates wave, const struct moe_projection *projection,
                      int item) {
    if (item >= same_in_wave(count_works(projection)))
        return false;
    const struct moe_work own = locate_work(projection, TILE_M, item);
    task->work = {same_in_wave(own.expert), same_in_wave(own.first_row), same_in_wave(own.rows),
                  same_in_wave(own.tile_n)};
    const u32 tile = task->work.tile_n;
    task->column = (int)(projection->gated ? tile * (TILE_N / 2) : tile / DOWN_SLICES * TILE_N);
    task->slice = projection->gated ? find_slice(projection->k, 0, 1)
                                    : find_slice(projection->k, (int)(tile % DOWN_SLICES), DOWN_SLICES);
    aim_loaders(&task->loaders, wave, projection, task->work, task->column, task->slice.first_k);
    return true;
}

/* The groups lie where the main loop's stages will. */
DEVICE bool group_and_find_task(struct task *task, struct wave_coordinates wave, const struct moe_tiled_arguments *args,
                                struct place place) {
    struct moe_projection projection = args->projection;
    projection.groups = group_few_slots(&args->grouping, place, (struct moe_few_groups *)place.scratch);
    const bool found = find_task(task, wave, &projection, (int)place.group);
    shared_barrier();
    return found;
}

KERNEL_RESIDENT(moe_tiled, struct moe_tiled_arguments, product::threads, product::resident) {
    const struct moe_projection *projection = &args->projection;
    const struct wave_coordinates wave = find_wave<product>(place.thread);
    struct task task;
    wait_for_previous_kernel();
    if (FUSED_GROUP && args->groups_itself ? !group_and_find_task(&task, wave, args, place)
                                           : !find_task(&task, wave, projection, (int)place.group))
        return;
    accumulators<product> sums;
    multiply_tiles(&sums, wave, &task.loaders, task.slice.steps, task.slice.last_k, (u8 *)place.scratch);
    task.work.first_row += task.slice.index * args->grouping.slots; /* Each slice stores rows of its own. */
    if constexpr (STORES_LANE_ROWS)
        store_lane_rows(&sums, wave, projection, task.work, task.column);
    else
        for_each_slab(&sums, wave, task.work.rows, (u8 *)place.scratch,
                      [&](slab<product> slab) INLINED { store_slab(slab, projection, task.work, task.column); });
}
