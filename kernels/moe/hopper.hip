/* MoE on Hopper, through GEMM's ring and loop. The weights are P and come by TMA. The slots are Q, so that a few waste
 * nothing; the producers gather them, since TMA cannot. A warpgroup has two strips: in a gated product, the same rows
 * of the gate and of up, so that the sums of one output meet in one thread. */
#include "kernels/gemm/hopper/ring.h"
#include "kernels/moe/combine.h"
#include "kernels/moe/group.h"
#include "kernels/moe/work.h"

#if IS_NARROW(DTYPE)
#include "kernels/gemm/hopper/bytes.h"
#endif

enum {
    BYTES = STORED_BYTES(DTYPE),
    PRODUCERS = 32 * PRODUCER_WARPS,
    PASS_ROWS = PRODUCERS / 8, /* That the producers gather at once. */
    PASSES = (TILE_Q + PASS_ROWS - 1) / PASS_ROWS,
    BOXES = STRIPS * WARPGROUPS
};

/* A gated product's tensor map has each expert's gate and up as batches of their own. */
DEVICE struct corner weights_corner(const struct moe_product *product, struct moe_work work, int box, int k) {
    const struct corner plain = {k, (work.tile_n * BOXES + box) * STRIP_ROWS, work.expert};
    const struct corner gated = {k, (work.tile_n * WARPGROUPS + box / 2) * STRIP_ROWS, 2 * work.expert + box % 2};
    return product->gated ? gated : plain;
}

/* The down projection starts only after the one before it has waited for the grouping, so it can fetch its first
 * weights while that one ends. */
DEVICE void prefetch_weights(const struct moe_hopper_arguments *args, struct place place) {
    const int works = count_works(&args->product);
    int left = args->prefetch_blocks;
    NO_UNROLL for (int item = (int)place.group; item < works && left > 0; item += (int)place.groups) {
        const struct moe_work work = locate_work(&args->product, TILE_Q, item);
        NO_UNROLL for (int k = 0; k < args->product.k && left > 0; k += BLOCK_K, left--) {
            UNROLL for (int box = 0; box < BOXES; box++) {
                prefetch_box(&args->ring.p, weights_corner(&args->product, work, box, k), cache_policy(0));
            }
        }
    }
}

DEVICE void load_weights(const struct role *role, const struct moe_product *product, struct moe_work work, int k,
                         int stage) {
    u32 to = stage_address(role, stage);
    mbarrier_expect(full_barrier(role, stage), stage_blocks(role) * P_ROWS * HOPPER_ROW_BYTES);
    NO_UNROLL for (int block = 0; block < stage_blocks(role); block++, k += BLOCK_K, to += BLOCK_BYTES) {
        UNROLL for (int box = 0; box < BOXES; box++) {
            load_box(to + box * STRIP_ROWS * HOPPER_ROW_BYTES, &role->args->p, weights_corner(product, work, box, k),
                     full_barrier(role, stage), cache_policy(0));
        }
    }
}

/* Rows past the block's last keep what they held, which spoils only sums that are never stored. */
DEVICE void gather_slots(const struct role *role, const struct moe_product *product, const int *sources, int rows,
                         int k, int stage) {
    const int producer = (role->warp - CONSUMER_WARPS) * 32 + role->lane, piece = producer % 8;
    u32 to = stage_address(role, stage) + P_ROWS * HOPPER_ROW_BYTES;
    k += 16 / BYTES * piece;
    NO_UNROLL for (int block = 0; block < stage_blocks(role); block++, k += BLOCK_K, to += BLOCK_BYTES) {
        const u8 *column = (const u8 *)product->input + (k < product->k ? BYTES * k : 0);
        UNROLL for (int pass = 0; pass < PASSES; pass++) {
            const int row = producer / 8 + pass * PASS_ROWS;
            const int swizzled = piece ^ (producer / 8 + pass * PASS_ROWS % 8) % 8;
            if (row < rows)
                gather_chunk(to + row * HOPPER_ROW_BYTES + swizzled * 16,
                             column + (u64)(u32)sources[pass] * (u32)(BYTES * product->k), k < product->k);
        }
    }
    mbarrier_arrive_after_chunks(full_barrier(role, stage));
}

DEVICE void load_work(const struct role *role, const struct moe_hopper_arguments *args, struct moe_work work,
                      struct cursor *cursor) {
    const struct moe_product *product = &args->product;
    const int first = (role->warp - CONSUMER_WARPS) * 4 + role->lane / 8;
    int sources[PASSES];
    UNROLL for (int pass = 0; pass < PASSES; pass++) {
        const int row = work.first_row + smaller(first + pass * PASS_ROWS, work.rows - 1);
        sources[pass] = product->gated ? product->groups.token_of_row[row] : row;
    }
    NO_UNROLL for (int step = 0, k = 0; step < args->steps; step++, k += stage_blocks(role) * BLOCK_K) {
        mbarrier_wait(empty_barrier(role, cursor->stage), cursor->parity ^ 1);
        if (role->warp == CONSUMER_WARPS && elect_one_lane())
            load_weights(role, product, work, k, cursor->stage);
        gather_slots(role, product, sources, work.rows, k, cursor->stage);
        __syncwarp();
        advance(role, cursor);
    }
}

DEVICE void produce(const struct role *role, const struct moe_hopper_arguments *args, struct place place) {
    struct cursor cursor = {0, 0};
    if (args->prefetch_blocks && role->warp == CONSUMER_WARPS && elect_one_lane())
        prefetch_weights(args, place);
    __syncwarp();
    wait_for_previous_kernel();
    const int works = count_works(&args->product);
    NO_UNROLL for (int item = (int)place.group; item < works; item += (int)place.groups) {
        load_work(role, args, locate_work(&args->product, TILE_Q, item), &cursor);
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
DEVICE void store_columns(const struct role *role, const struct moe_product *product, struct moe_work work, int column,
                          int as_codes, float factor, const float *sums) {
    const int lane = role->lane, is_odd = lane % 2, bytes = as_codes ? 1 : 2;
    column += is_odd * 8 + (lane & 2) * 2;
    u8 *out = (u8 *)product->output + ((i64)(work.first_row + lane / 4) * product->n + column) * bytes;
    const int rows = column < product->n ? work.rows - lane / 4 : 0;
    UNROLL for (int unit = 0; unit < STRIP_UNITS; unit++, out += 8 * bytes * product->n) {
        const u32 low = transpose_matrix(pack_results(as_codes, factor, sums + 4 * unit));
        const u32 high = transpose_matrix(pack_results(as_codes, factor, sums + 4 * unit + 2));
        const u32 received = exchange_lanes(is_odd ? low : high, lane, 1);
        const u32 first = is_odd ? received : low, second = is_odd ? high : received;
        if (8 * unit < rows && as_codes)
            *(u32 *)out = __byte_perm(first, second, 0x6420);
        else if (8 * unit < rows)
            *(u64 *)out = first | (u64)second << 32;
    }
}

DEVICE void store_work(const struct role *role, const struct moe_product *product, struct moe_work work,
                       struct scaling scaling, float (*sums)[TILE_Q / 2]) {
    const int within = role->warp % 4 * 16;
    const int column = weights_corner(product, work, role->warp / 4 * STRIPS, 0).row + within;
    if (within >= STRIP_ROWS)
        return;
    if (product->gated) {
        UNROLL for (int i = 0; i < TILE_Q / 2; i++) sums[0][i] = gated_output(scaling, sums[0][i], sums[1][i]);
        store_columns(role, product, work, column, IS_NARROW(DTYPE), 1, sums[0]);
        return;
    }
    UNROLL for (int strip = 0; strip < STRIPS; strip++) {
        store_columns(role, product, work, column + strip * STRIP_ROWS, 0, scaling.other, sums[strip]);
    }
}

DEVICE void consume(const struct role *role, const struct moe_hopper_arguments *args, struct place place) {
    struct cursor cursor = {0, 0};
    wait_for_previous_kernel();
    const int works = (int)uniform(count_works(&args->product));
    NO_UNROLL for (int item = (int)place.group; item < works; item += (int)place.groups) {
        float sums[STRIPS][TILE_Q / 2];
        const struct moe_work work = locate_work(&args->product, TILE_Q, item);
        const struct scaling scaling = scaling_of(&args->product, work.expert);
#if IS_NARROW(DTYPE)
        struct tile tile = {};
        tile.work.steps = args->steps;
        const struct factor_places no_scales = {};
        multiply_and_promote(role, &tile, &no_scales, &cursor, sums);
#else
        multiply_tile(role, args->steps, &cursor, sums);
#endif
        store_work(role, &args->product, work, scaling, sums);
    }
}

KERNEL_RESIDENT(moe_hopper, struct moe_hopper_arguments, 32 * CONSUMER_WARPS + PRODUCERS, MAX_RESIDENT) {
    const struct role role = {&args->ring, (u8 *)place.scratch, uniform(shared_address(place.scratch)),
                              (int)uniform(place.thread / 32), (int)place.thread % 32};
    if (role.warp == CONSUMER_WARPS && elect_one_lane())
        prefetch_tensor_map(&args->ring.p);
    if (role.warp < CONSUMER_WARPS && elect_one_lane()) {
        set_up_ring(&role, 1 + PRODUCERS, CONSUMER_WARPS);
        mbarrier_publish();
    }
    barrier();
    if (role.warp < CONSUMER_WARPS) {
        if (TRADES_REGISTERS)
            TAKE_REGISTERS(224);
        consume(&role, args, place);
    } else {
        if (TRADES_REGISTERS)
            GIVE_REGISTERS(56);
        produce(&role, args, place);
    }
}
