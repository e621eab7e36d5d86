/* MoE on any GPU, through GEMM's portable loop. A is a block of slots, and B a tile of their expert's weights: in a
 * gated product, half a tile of the gate and then the same rows of up. */
#include "kernels/gemm/tiled_output.h"
#include "kernels/moe/combine.h"
#include "kernels/moe/group.h"
#include "kernels/moe/work.h"

DEVICE u32 offset_in_row(int side, u32 thread, int pass) {
    return piece_spot(side, thread, pass).k * OPERAND_BYTES + piece_remainder(thread);
}

DEVICE void aim_at_slots(struct stream *stream, u32 thread, const struct moe_product *product, struct moe_work work) {
    const u32 row_bytes = (u32)product->k * OPERAND_BYTES;
    const u8 *corner = (const u8 *)product->input + (product->gated ? 0 : (i64)work.first_row * row_bytes);
    aim_stream(SIDE_A, stream, thread, corner, row_bytes, work.rows);
    UNROLL for (int pass = 0; pass < PASSES_A; pass++) {
        const int row = (int)piece_spot(SIDE_A, thread, pass).outer;
        if (product->gated && row < work.rows)
            stream->offset[pass] =
                product->groups.token_of_row[work.first_row + row] * row_bytes + offset_in_row(SIDE_A, thread, pass);
    }
}

DEVICE void aim_at_weights(struct stream *stream, u32 thread, const struct moe_product *product, int expert,
                           int column) {
    const u32 row_bytes = (u32)product->k * OPERAND_BYTES,
              width = smaller(product->n - column, TILE_N >> product->gated);
    aim_stream(SIDE_B, stream, thread, weights_at(product, expert, column), row_bytes, width);
    UNROLL for (int pass = 0; pass < PASSES_B; pass++) {
        const u32 row_of_up = piece_spot(SIDE_B, thread, pass).outer - TILE_N / 2;
        if (product->gated && row_of_up < width)
            stream->offset[pass] = (product->n + row_of_up) * row_bytes + offset_in_row(SIDE_B, thread, pass);
    }
}

DEVICE void store_band(const struct moe_product *product, struct scaling scaling, int first_row, int rows, int column,
                       u32 thread, const real *staged) {
    const struct band_share share = share_band(thread, rows);
    const int own = 4 * share.four;
    if (own >= TILE_N >> product->gated || column + own >= product->n)
        return;
    NO_UNROLL for (int row = share.first_row; row < share.rows; row += SWEEP_ROWS) {
        real4 sums = staged_four(staged, row, own);
        if (product->gated) {
            const real4 up = staged_four(staged, row, own + TILE_N / 2);
            UNROLL for (int i = 0; i < 4; i++) sums.at[i] = gated_output(scaling, sums.at[i], up.at[i]);
        }
        store_results(product, scaling, (i64)(first_row + row) * product->n + column + own, sums);
    }
}

/* There are workgroups for the most blocks that any ids can need. */
KERNEL_RESIDENT(moe_tiled, struct moe_product, THREADS, RESIDENT) {
    wait_for_previous_kernel();
    if ((int)place.group >= count_works(args))
        return;
    const struct moe_work own = locate_work(args, TILE_M, (int)place.group);
    const struct moe_work work = {same_in_wave(own.expert), same_in_wave(own.first_row), same_in_wave(own.rows),
                                  same_in_wave(own.tile_n)};
    const int column = work.tile_n * (TILE_N >> args->gated), steps = (args->k + TILE_K - 1) / TILE_K;
    struct main_loop loop;
    loop.seat = take_seat(place.thread);
    aim_at_slots(&loop.a, place.thread, args, work);
    aim_at_weights(&loop.b, place.thread, args, work.expert, column);
    multiply_tiles(&loop, steps, args->k - (steps - 1) * TILE_K, (u8 *)place.scratch);
    NO_UNROLL for (int band = 0; band < BANDS && band * BAND_ROWS < work.rows; band++) {
        stage_band(&loop, band, (real *)place.scratch);
        store_band(args, scaling_of(args, work.expert), work.first_row + band * BAND_ROWS, work.rows - band * BAND_ROWS,
                   column, place.thread, (const real *)place.scratch);
    }
}
