/* Device code: an MX operand's tile and its scales, on their way into a stage in LDS.
 *
 * A stage has each operand's rows, padded against bank conflicts, and then its scales in the layout that they have in
 * memory. They come through registers, or by the tensor data mover. The host half works out the sizes. */
#ifndef RK_GEMM_SCALED_STAGE_H
#define RK_GEMM_SCALED_STAGE_H

#include "kernels/arch/amd_scaled.h"
#include "kernels/gemm/scales.h"

enum { SIDE_A, SIDE_B };
enum { THREADS = WAVES_M * WAVES_N * ARCH_WAVE, SCALE_COLUMNS = TILE_K / MX_BLOCK };

/* Sides are constants wherever these are used. */
#define SIDE_BITS(side) NARROW_BITS((side) == SIDE_A ? DTYPE : DTYPE_B)
#define SIDE_ROWS(side) ((side) == SIDE_A ? TILE_M : TILE_N)
#define PITCH(side) ((side) == SIDE_A ? PITCH_A : PITCH_B)
#define LINE_BYTES(side) (TILE_K / 8 * SIDE_BITS(side))
#define PIECE_BYTES(side) (SIDE_BITS(side) == 6 ? 8 : 16) /* A block of 6-bit elements is aligned no better. */
#define PIECES(side) (SIDE_ROWS(side) * LINE_BYTES(side) / PIECE_BYTES(side))
#define SCALE_WORDS(side) (SIDE_ROWS(side) * SCALE_COLUMNS / 4)
#define PASSES(count) (((count) + THREADS - 1) / THREADS)
#define ROWS_START(side) ((side) == SIDE_A ? 0 : TILE_M * (PITCH_A + SCALE_COLUMNS))
#define SCALES_START(side) (ROWS_START(side) + SIDE_ROWS(side) * PITCH(side))
#define BY_MOVER(side) (TDM_SIDES >> (side) & 1)

struct source {
    const u8 *rows, *scales; /* The start of the tile's first row, and of the batch's scales. */
    u32 row_bytes, first_row, all_rows, k;
    chunk pieces[PASSES(PIECES(SIDE_A)) + PASSES(PIECES(SIDE_B))];
    u32 scale_words[PASSES(SCALE_WORDS(SIDE_A) + SCALE_WORDS(SIDE_B))];
};

DEVICE void move_tile(int side, const struct source *source, u32 k, u8 *stage) {
    const u32 rows = source->all_rows - source->first_row, group = k / 128;
    const struct tensor_copy tile = {source->rows + k / 8 * SIDE_BITS(side),
                                     source->row_bytes,
                                     (source->k - k) / 8 * SIDE_BITS(side),
                                     rows,
                                     (u32)LINE_BYTES(side),
                                     (u32)SIDE_ROWS(side),
                                     (u32)(PITCH(side) - LINE_BYTES(side))};
    const struct tensor_copy scales = {source->scales + (group * source->all_rows + source->first_row) * 4,
                                       source->all_rows * 4,
                                       rows * 4,
                                       (source->k + 127) / 128 - group,
                                       (u32)SIDE_ROWS(side) * 4,
                                       TILE_K / 128,
                                       0};
    start_tensor_copy(tile, stage + ROWS_START(side));
    start_tensor_copy(scales, stage + SCALES_START(side));
}

/* The `index`th word of the tile's scales. Only row-major scales may be misaligned, or end inside a word. */
DEVICE u32 fetch_scale_word(int side, const struct source *source, u32 k, u32 index) {
    const u32 columns = source->k / MX_BLOCK, rows = SIDE_ROWS(side), row_words = SCALE_COLUMNS / 4;
    const u32 row = source->first_row + (SCALE_LAYOUT == HOST_PRE_SWIZZLE ? index / 64 * 32 + index % 16
                                         : SCALE_LAYOUT == NO_SWIZZLE     ? index / row_words
                                                                          : index % rows);
    const u32 column = k / MX_BLOCK + (SCALE_LAYOUT == HOST_PRE_SWIZZLE ? index / 16 % 4
                                       : SCALE_LAYOUT == NO_SWIZZLE     ? index % row_words * 4
                                                                        : index / rows * 4);
    const struct window window = open_window(source->scales, true);
    const u32 offset = (u32)scale_offset(SCALE_LAYOUT, source->all_rows, columns, row, column);
    const bool inside = index < SCALE_WORDS(side) && row < source->all_rows;
    if (SCALE_LAYOUT != NO_SWIZZLE)
        return load_window_word(window, inside && column < columns ? offset : OUTSIDE);
    u32 word = 0;
    UNROLL for (u32 i = 0; i < 4; i++) word |=
        load_window_byte(window, inside && column + i < columns ? offset + i : OUTSIDE) << 8 * i;
    return word;
}

/* Starts the tile at `k` on its way to `stage`. */
DEVICE void fetch_tile(int side, struct source *source, u32 k, u32 thread, u8 *stage) {
    if (BY_MOVER(side)) {
        if (wave_index(thread) == 0)
            move_tile(side, source, k, stage);
        return;
    }
    const struct window window = open_window(source->rows + k / 8 * SIDE_BITS(side), true);
    const u32 rows = smaller(source->all_rows - source->first_row, SIDE_ROWS(side)),
              bytes = (source->k - k) / 8 * SIDE_BITS(side);
    UNROLL for (int pass = 0; pass < PASSES(PIECES(side)); pass++) {
        const u32 place = (pass * THREADS + thread) * PIECE_BYTES(side), row = place / LINE_BYTES(side),
                  byte = place % LINE_BYTES(side);
        const u32 offset = row < rows && byte < bytes ? row * source->row_bytes + byte : OUTSIDE;
        source->pieces[pass] = PIECE_BYTES(side) == 16 ? load_window(window, offset) : load_window_half(window, offset);
    }
    UNROLL for (int pass = 0; pass < PASSES(SCALE_WORDS(side)); pass++) source->scale_words[pass] =
        fetch_scale_word(side, source, k, pass * THREADS + thread);
}

/* Completes this wave's part of what fetch_tile began. */
DEVICE void land_tile(int side, const struct source *source, u32 thread, u8 *stage) {
    if (BY_MOVER(side)) {
        wait_for_tensor_copies();
        return;
    }
    UNROLL for (int pass = 0; pass < PASSES(PIECES(side)); pass++) {
        const u32 index = pass * THREADS + thread, place = index * PIECE_BYTES(side);
        u8 *to = stage + ROWS_START(side) + place / LINE_BYTES(side) * PITCH(side) + place % LINE_BYTES(side);
        const chunk piece = source->pieces[pass];
        if (PIECES(side) % THREADS && index >= PIECES(side))
            break;
        if (PIECE_BYTES(side) == 16)
            store_shared(to, piece);
        else
            *(u64 *)to = piece.word[0] | (u64)piece.word[1] << 32;
    }
    UNROLL for (int pass = 0; pass < PASSES(SCALE_WORDS(side)); pass++) {
        if (pass * THREADS + thread < SCALE_WORDS(side))
            ((u32 *)(stage + SCALES_START(side)))[pass * THREADS + thread] = source->scale_words[pass];
    }
}

#endif
