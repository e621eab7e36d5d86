/* MoE on Hopper. The weights are P and come by TMA. The slots are Q, so that a few waste nothing, and the producers
 * gather them. A warpgroup has two strips: in a gated projection, the same rows of the gate and of up, so that the sums
 * of one output meet in one thread. */
#define DOWN_SPLIT_K 0

#include "kernels/moe/combine.h"
#include "kernels/moe/group.h"
#include "kernels/moe/work.h"
#include "kernels/tile/hopper/copy.h"
#include "kernels/tile/hopper/promote.h"

enum { PRODUCERS = 32 * PRODUCER_WARPS, BOXES = product::strips * WARPGROUPS };

/* A gated projection's tensor map has each expert's gate and up as batches of their own. */
DEVICE struct corner weights_corner(const struct moe_projection *projection, struct moe_work work, int box, int k) {
    const struct corner plain = {k, (work.tile_n * BOXES + box) * STRIP_ROWS, work.expert};
    const struct corner gated = {k, (work.tile_n * WARPGROUPS + box / 2) * STRIP_ROWS, 2 * work.expert + box % 2};
    return projection->gated ? gated : plain;
}

/* The down projection starts only after the one before it has waited for the grouping, so it can fetch its first
 * weights while that one ends. */
DEVICE void prefetch_weights(const struct moe_hopper_arguments *args, struct place place) {
    const int works = count_works(&args->projection);
    int left = args->prefetch_blocks;
    NO_UNROLL for (int item = (int)place.group; item < works && left > 0; item += (int)place.groups) {
        const struct moe_work work = locate_work(&args->projection, TILE_Q, item);
        NO_UNROLL for (int k = 0; k < args->projection.k && left > 0; k += product::block_k, left--) {
            UNROLL for (int box = 0; box < BOXES; box++) {
                prefetch_box(&args->weights, weights_corner(&args->projection, work, box, k), cache_policy(0));
            }
        }
    }
}

DEVICE void load_weights(const struct moe_hopper_arguments *args, const pipeline<product> *stages, struct moe_work work,
                         int k, u32 full) {
    u32 to = stage_address(stages);
    mbarrier_expect(full, stage_blocks(stages) * product::p_rows * HOPPER_ROW_BYTES);
    NO_UNROLL for (int block = 0; block < stage_blocks(stages);
                   block++, k += product::block_k, to += product::block_bytes) {
        UNROLL for (int box = 0; box < BOXES; box++) {
            load_box(to + box * STRIP_ROWS * HOPPER_ROW_BYTES, &args->weights,
                     weights_corner(&args->projection, work, box, k), full, cache_policy(0));
        }
    }
}

DEVICE void load_work(const struct moe_hopper_arguments *args, pipeline<product> *stages, struct warp_coordinates warp,
                      struct moe_work work) {
    const struct moe_projection *projection = &args->projection;
    row_gather<TILE_Q, PRODUCERS> slots = {(const u8 *)projection->input, (u32)(projection->k * STORED_BYTES(DTYPE)),
                                           (warp.index - product::warps) * 32 + warp.lane, work.rows};
    aim_gather(&slots, [&](int row) INLINED {
        return projection->gated ? projection->groups.token_of_row[work.first_row + row] : work.first_row + row;
    });
    NO_UNROLL for (int step = 0, k = 0; step < args->steps; step++, k += stage_blocks(stages) * product::block_k) {
        const u32 full = acquire_stage(stages);
        if (warp.index == product::warps && elect_one_lane())
            load_weights(args, stages, work, k, full);
        u32 to = stage_address(stages) + product::p_rows * HOPPER_ROW_BYTES, byte = k * STORED_BYTES(DTYPE);
        NO_UNROLL for (int block = 0; block < stage_blocks(stages);
                       block++, byte += HOPPER_ROW_BYTES, to += product::block_bytes) gather_block(&slots, byte, to);
        mbarrier_arrive_after_chunks(full);
        __syncwarp();
        advance(stages);
    }
}

DEVICE void produce(const struct moe_hopper_arguments *args, pipeline<product> *stages, struct warp_coordinates warp,
                    struct place place) {
    if (args->prefetch_blocks && warp.index == product::warps && elect_one_lane())
        prefetch_weights(args, place);
    __syncwarp();
    wait_for_previous_kernel();
    const int works = count_works(&args->projection);
    NO_UNROLL for (int item = (int)place.group; item < works; item += (int)place.groups) {
        load_work(args, stages, warp, locate_work(&args->projection, TILE_Q, item));
    }
    let_next_kernel_start();
    wait_for_chunks();
}

/* FP8 codes travel as 16-bit elements too. */
DEVICE u32 pack_results(int as_codes, float factor, const float *pair) {
    return as_codes ? encode_minifloat(DTYPE, pair[0]) | encode_minifloat(DTYPE, pair[1]) << 16
                    : pack_halves(WIDE_DTYPE, pair[0] * factor, pair[1] * factor);
}

/* Stores this warp's 16 outputs, from `column`, of each slot. Lanes trade them until each has four in a row. */
DEVICE void store_columns(struct warp_coordinates warp, const struct moe_projection *projection, struct moe_work work,
                          int column, int as_codes, float factor, const float *sums) {
    const int lane = warp.lane, is_odd = lane % 2, bytes = as_codes ? 1 : 2;
    column += is_odd * 8 + (lane & 2) * 2;
    u8 *out = (u8 *)projection->output + ((i64)(work.first_row + lane / 4) * projection->n + column) * bytes;
    const int rows = column < projection->n ? work.rows - lane / 4 : 0;
    UNROLL for (int fragment = 0; fragment < TILE_Q / 8; fragment++, out += 8 * bytes * projection->n) {
        const u32 low = transpose_matrix(pack_results(as_codes, factor, sums + 4 * fragment));
        const u32 high = transpose_matrix(pack_results(as_codes, factor, sums + 4 * fragment + 2));
        const u32 received = exchange_lanes(is_odd ? low : high, lane, 1);
        const u32 first = is_odd ? received : low, second = is_odd ? high : received;
        if (8 * fragment < rows && as_codes)
            *(u32 *)out = __byte_perm(first, second, 0x6420);
        else if (8 * fragment < rows)
            *(u64 *)out = first | (u64)second << 32;
    }
}

DEVICE void store_work(struct warp_coordinates warp, const struct moe_projection *projection, struct moe_work work,
                       struct scaling scaling, strip_sums<product> *sums) {
    const int within = warp.index % 4 * 16;
    const int column = weights_corner(projection, work, warp.index / 4 * product::strips, 0).row + within;
    if (within >= STRIP_ROWS)
        return;
    if (projection->gated) {
        apply_gates(scaling, TILE_Q / 2, sums[0], sums[1]);
        store_columns(warp, projection, work, column, IS_NARROW(DTYPE), 1, sums[0]);
        return;
    }
    UNROLL for (int strip = 0; strip < product::strips; strip++) {
        store_columns(warp, projection, work, column + strip * STRIP_ROWS, 0, scaling.other, sums[strip]);
    }
}

DEVICE void consume(const struct moe_hopper_arguments *args, pipeline<product> *stages, struct warp_coordinates warp,
                    struct place place) {
    wait_for_previous_kernel();
    const int works = (int)uniform(count_works(&args->projection));
    NO_UNROLL for (int item = (int)place.group; item < works; item += (int)place.groups) {
        strip_sums<product> sums[product::strips];
        const struct moe_work work = locate_work(&args->projection, TILE_Q, item);
        const struct scaling scaling = scaling_of(&args->projection, work.expert);
        const struct no_scales none = {};
        if (product::promotes)
            multiply_and_promote(stages, warp, 0, args->steps, &none, sums);
        else
            multiply_tile(stages, warp, args->steps, sums);
        store_work(warp, &args->projection, work, scaling, sums);
    }
}

KERNEL_RESIDENT(moe_hopper, struct moe_hopper_arguments, 32 * product::warps + PRODUCERS, MAX_RESIDENT) {
    pipeline<product> stages = {uniform(shared_address(place.scratch)), args->stages, args->k_blocks};
    const struct warp_coordinates warp = {(int)uniform(place.thread / 32), (int)place.thread % 32};
    if (warp.index == product::warps && elect_one_lane())
        prefetch_tensor_map(&args->weights);
    if (warp.index < product::warps && elect_one_lane()) {
        set_up_pipeline(&stages, warp.index, 1 + PRODUCERS);
        mbarrier_publish();
    }
    barrier();
    if (warp.index < product::warps) {
        if (TRADES_REGISTERS)
            TAKE_REGISTERS(224);
        consume(args, &stages, warp, place);
    } else {
        if (TRADES_REGISTERS)
            GIVE_REGISTERS(56);
        produce(args, &stages, warp, place);
    }
}
