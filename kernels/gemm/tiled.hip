/* The portable GEMM kernel: a workgroup multiplies one tile over one slice of K, on any GPU's matrix instructions. */
#include "kernels/gemm/repack.h"
#include "kernels/gemm/tiled_arguments.h"
#include "kernels/gemm/tiled_output.h"
#include "kernels/gemm/work.h"

enum { MOST_ROWS_AT_ONCE = 4 };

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

DEVICE struct origin find_origin(int side, const struct gemm_arguments *gemm, struct work work) {
    const struct gemm_operand operand = side == SIDE_A ? gemm->a : gemm->b;
    const int bits = NARROW_BITS(SIDE_DTYPE(side)), tile = side == SIDE_A ? TILE_M : TILE_N;
    struct origin origin;
    origin.batch = work.batch;
    origin.first_row = (side == SIDE_A ? work.tile_m : work.tile_n) * tile;
    origin.row_count = smaller((side == SIDE_A ? gemm->m : gemm->n) - origin.first_row, tile);
    origin.row_bytes = operand.row_stride / 8 * bits;
    origin.rows =
        (const u8 *)operand.data + work.batch * operand.batch_stride / 8 * bits + origin.first_row * origin.row_bytes;
    origin.scales = side == SIDE_A ? &gemm->scale_a : &gemm->scale_b;
    origin.first_k = origin.next_k = work.first_step * TILE_K;
    origin.end_k = gemm->k;
    return origin;
}

/* Rows of C that are not aligned go an element at a time. A thread's four then lie apart, so that stores coalesce. */
DEVICE void store_unaligned_band(const struct gemm_arguments *gemm, struct work work, int first_row,
                                 struct band_share share, const real *staged) {
    NO_UNROLL for (int row = share.first_row; row < share.rows; row += SWEEP_ROWS) {
        real sums[4];
        UNROLL for (int i = 0; i < 4; i++) sums[i] = staged_sum(staged, row, share.four + i * ROW_FOURS);
        UNROLL for (int i = 0; i < 4; i++) {
            const int column = work.tile_n * TILE_N + share.four + i * ROW_FOURS;
            const i64 index = output_index(gemm, work.batch, first_row + row, column);
            if (column < gemm->n)
                store_element(OUT_DTYPE, gemm->c, index, finish(gemm, index, column, sums[i]));
        }
    }
}

/* Stores `count` rows at a time for as long as so many are left, and returns the first row that remains. With no branch
 * between them their latencies overlap, which matters since there are few waves to hide them. */
DEVICE int store_aligned_rows(const struct gemm_arguments *gemm, struct work work, int first_row,
                              struct band_share share, const real *staged, bool is_partial, int count) {
    const int column = work.tile_n * TILE_N + share.four * 4;
    int row = share.first_row;
    real4 *partial = is_partial ? partial_sums(gemm, work.batch, work.slice, first_row + row, column) : 0;
    i64 index = output_index(gemm, work.batch, first_row + row, column);
    NO_UNROLL for (; row + (count - 1) * SWEEP_ROWS < share.rows; row += count * SWEEP_ROWS) {
        real4 sums[MOST_ROWS_AT_ONCE];
        UNROLL for (int i = 0; i < count; i++) sums[i] = staged_four(staged, row + i * SWEEP_ROWS, share.four * 4);
        UNROLL for (int i = 0; i < count; i++, index += SWEEP_ROWS * gemm->ldc) {
            if (is_partial) {
                *partial = sums[i];
                partial += (i64)SWEEP_ROWS * (gemm->partial_pitch / 4);
                continue;
            }
            UNROLL for (int j = 0; j < 4; j++) sums[i].at[j] = finish(gemm, index + j, column + j, sums[i].at[j]);
            store_four(OUT_DTYPE, gemm->c, index, sums[i]);
        }
    }
    return row;
}

DEVICE void store_aligned_band(const struct gemm_arguments *gemm, struct work work, int first_row,
                               struct band_share share, const real *staged, bool is_partial) {
    if (work.tile_n * TILE_N + share.four * 4 >= gemm->n)
        return;
    if (BAND_ROWS >= MOST_ROWS_AT_ONCE * SWEEP_ROWS)
        share.first_row = store_aligned_rows(gemm, work, first_row, share, staged, is_partial, MOST_ROWS_AT_ONCE);
    store_aligned_rows(gemm, work, first_row, share, staged, is_partial, 1);
}

DEVICE void store_band(const struct gemm_arguments *gemm, struct work work, int first_row, u32 thread,
                       const real *staged) {
    const struct band_share share = share_band(thread, gemm->m - first_row);
    if (gemm->partials)
        store_aligned_band(gemm, work, first_row, share, staged, true);
    else if (ALIGNED_C && OUT_DTYPE != TYPE_FP64) /* An aligned row of fp64 may end after two. */
        store_aligned_band(gemm, work, first_row, share, staged, false);
    else
        store_unaligned_band(gemm, work, first_row, share, staged);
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
    UNROLL for (int side = SIDE_A; side <= SIDE_B; side++) loop.origins[side] = find_origin(side, gemm, work);
    const u32 last_k = gemm->k - (work.first_step + work.steps - 1) * TILE_K;
    prefetch_tiles(SIDE_A, &loop.a, place.thread, args->prefetched_tiles, work.steps, last_k);
    prefetch_tiles(SIDE_B, &loop.b, place.thread, args->prefetched_tiles, work.steps, last_k);
    wait_for_previous_kernel();
    multiply_tiles(&loop, work.steps, last_k, (u8 *)place.scratch);
    NO_UNROLL for (int band = 0; band < BANDS; band++) {
        stage_band(&loop, band, (real *)place.scratch);
        store_band(gemm, work, work.tile_m * TILE_M + band * BAND_ROWS, place.thread, (const real *)place.scratch);
    }
}
