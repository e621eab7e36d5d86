/* The portable GEMM kernel: a workgroup multiplies one tile over one slice of K, on any GPU's matrix instructions. */
#include "kernels/gemm/repack.h"
#include "kernels/gemm/tiled_arguments.h"
#include "kernels/gemm/tiled_output.h"
#include "kernels/gemm/work.h"

/* Workgroups are dealt to the dies in turn. A die gets neighbouring items, since they meet only in its own L2. */
DEVICE int work_index(const struct tiled_arguments *args, int group) {
    if (ARCH_DIES == 1)
        return group;
    const int turn = divide(group, args->dies), die = group - turn * (int)args->dies.value;
    return die * args->die_works + smaller(die, args->fuller_dies) + turn;
}

/* Aims a stream at the tile whose corner is `first` of `outer` along M or N. */
DEVICE void aim_operand(int side, struct stream *stream, u32 thread, struct gemm_operand operand, struct work work,
                        int first, int outer) {
    const i64 k = (i64)work.first_step * TILE_K;
    const i64 within = OF_SIDE(side, K_MAJOR) ? first * operand.row_stride + k : k * operand.row_stride + first;
    const u8 *corner = (const u8 *)operand.data + (work.batch * operand.batch_stride + within) * OPERAND_BYTES;
    aim_stream(side, stream, thread, corner, operand.row_stride * OPERAND_BYTES,
               smaller(outer - first, side == SIDE_A ? TILE_M : TILE_N));
}

DEVICE void store_band(const struct gemm_arguments *gemm, struct work work, int first_row, u32 thread,
                       const real *staged) {
    const int fours = smaller(gemm->m - first_row, BAND_ROWS) * ROW_FOURS;
    NO_UNROLL for (int four = (int)thread; four < fours; four += THREADS) {
        const u32 row = (u32)four / ROW_FOURS, column = (u32)four % ROW_FOURS * 4;
        store_sums(gemm, work.batch, work.slice, first_row + (int)row, work.tile_n * TILE_N + (int)column,
                   staged_sums(staged, row, column));
    }
}

KERNEL_RESIDENT(gemm_tiled, struct tiled_arguments, THREADS, RESIDENT) {
    const struct gemm_arguments *gemm = &args->gemm;
    /* Otherwise it starts after our last load, so that its prefetch does not compete with our loads. */
    if (!args->prefetched_tiles)
        let_next_kernel_start();
    const struct work work = locate(gemm, work_index(args, (int)place.group));
    struct main_loop loop;
    loop.seat = take_seat(place.thread);
    aim_operand(SIDE_A, &loop.a, place.thread, gemm->a, work, work.tile_m * TILE_M, gemm->m);
    aim_operand(SIDE_B, &loop.b, place.thread, gemm->b, work, work.tile_n * TILE_N, gemm->n);
    const u32 last_k = gemm->k - (work.first_step + work.steps - 1) * TILE_K;
    prefetch_tiles(SIDE_A, &loop.a, place.thread, args->prefetched_tiles, work.steps, last_k);
    prefetch_tiles(SIDE_B, &loop.b, place.thread, args->prefetched_tiles, work.steps, last_k);
    wait_for_previous_kernel();
    multiply_tiles(&loop, work.steps, last_k, (u8 *)place.scratch);
    UNROLL for (int band = 0; band < BANDS; band++) {
        stage_band(&loop, band, (real *)place.scratch);
        store_band(gemm, work, work.tile_m * TILE_M + band * BAND_ROWS, place.thread, (const real *)place.scratch);
    }
}
