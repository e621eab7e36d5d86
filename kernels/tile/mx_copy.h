/* Device code for gfx950 and gfx1250: the loaders of an MX operand for scaled matrix instructions. A stage has the
 * operand's rows as they are, and then their scales in the layout that they have in memory.
 *
 * Compile-time inputs: none. */
#pragma once

#include "kernels/arch/amd_scaled.h"
#include "kernels/tile/copy.h"
#include "kernels/tile/scales.h"

/* Brings the scales through registers, a word a thread. */
template <class Tile> struct scale_loader {
    static constexpr int columns = Tile::depth / MX_BLOCK, words = Tile::rows * columns / 4;
    static constexpr int passes = (words + Tile::threads - 1) / Tile::threads;
    const u8 *scales; /* The start of the batch's. */
    u32 first_row, all_rows, all_columns, next_column;
    u32 held[passes];
};

/* The `index`th word of a tile's scales. Only row-major scales may be misaligned, or end inside a word. */
template <class Tile> DEVICE u32 fetch_scale_word(const scale_loader<Tile> *loader, u32 first_column, u32 index) {
    constexpr int layout = Tile::scale_layout;
    const u32 rows = Tile::rows, row_words = loader->columns / 4, columns = loader->all_columns;
    const u32 row = loader->first_row + (layout == HOST_PRE_SWIZZLE ? index / 64 * 32 + index % 16
                                         : layout == NO_SWIZZLE     ? index / row_words
                                                                    : index % rows);
    const u32 column = first_column + (layout == HOST_PRE_SWIZZLE ? index / 16 % 4
                                       : layout == NO_SWIZZLE     ? index % row_words * 4
                                                                  : index / rows * 4);
    const struct window window = open_window(loader->scales, true);
    const u32 offset = (u32)scale_offset(layout, loader->all_rows, columns, row, column);
    const bool inside = index < loader->words && row < loader->all_rows;
    if (layout != NO_SWIZZLE)
        return load_window<4>(window, inside && column < columns ? offset : OUTSIDE).word[0];
    u32 word = 0;
    UNROLL for (u32 i = 0; i < 4; i++) {
        word |= load_window<1>(window, inside && column + i < columns ? offset + i : OUTSIDE).word[0] << 8 * i;
    }
    return word;
}

template <class Tile> DEVICE void fetch_last(scale_loader<Tile> *loader, u32 thread, int steps, u32, u8 *) {
    UNROLL for (int pass = 0; pass < loader->passes; pass++) {
        loader->held[pass] = fetch_scale_word(loader, loader->next_column + (steps - 1) * loader->columns,
                                              pass * Tile::threads + thread);
    }
}

template <class Tile> DEVICE void fetch_next(scale_loader<Tile> *loader, u32 thread, int pass, bool, u8 *) {
    loader->held[pass] = fetch_scale_word(loader, loader->next_column, pass * Tile::threads + thread);
    if (pass == loader->passes - 1)
        loader->next_column += loader->columns;
}

template <class Tile> DEVICE void deposit(scale_loader<Tile> *loader, u32 thread, int pass, u8 *stage) {
    if (pass * Tile::threads + thread < loader->words)
        ((u32 *)(stage + Tile::scales_start))[pass * Tile::threads + thread] = loader->held[pass];
}

/* Has the tensor data mover bring both rows and scales, at one wave's request. */
template <class Tile> struct tdm_loader {
    static constexpr int passes = 1;
    const u8 *rows, *scales; /* The start of the tile's first row, and of the batch's scales. */
    u32 row_bytes, first_row, all_rows, next_k, end_k;
};

template <class Tile> DEVICE void move_tile(const tdm_loader<Tile> *loader, u32 thread, u32 k, u8 *stage) {
    if (wave_index(thread) != 0)
        return;
    const u32 rows = loader->all_rows - loader->first_row, group = k / 128;
    start_tensor_copy({loader->rows + k / 8 * Tile::bits, loader->row_bytes, (loader->end_k - k) / 8 * Tile::bits, rows,
                       Tile::line_bytes, Tile::rows, Tile::pitch - Tile::line_bytes},
                      stage + Tile::start);
    start_tensor_copy({loader->scales + (group * loader->all_rows + loader->first_row) * 4, loader->all_rows * 4,
                       rows * 4, (loader->end_k + 127) / 128 - group, Tile::rows * 4, Tile::depth / 128, 0},
                      stage + Tile::scales_start);
}

template <class Tile> DEVICE void fetch_last(tdm_loader<Tile> *loader, u32 thread, int steps, u32, u8 *stage) {
    move_tile(loader, thread, loader->next_k + (steps - 1) * Tile::depth, stage);
}

template <class Tile> DEVICE void fetch_next(tdm_loader<Tile> *loader, u32 thread, int, bool exists, u8 *stage) {
    if (exists)
        move_tile(loader, thread, loader->next_k, stage);
    loader->next_k += Tile::depth;
}

template <class Tile> DEVICE void deposit(tdm_loader<Tile> *, u32, int, u8 *) {
    wait_for_tensor_copies();
}

/* The loader that an MX tile needs. */
template <class Tile, bool ByTdm = Tile::by_tdm, bool Direct = Tile::direct>
struct mx_loader : loader_pair<row_loader<Tile>, scale_loader<Tile>> {};
template <class Tile> struct mx_loader<Tile, true, false> : tdm_loader<Tile> {};
template <class Tile> struct mx_loader<Tile, false, true> : scaled_rows_loader<Tile> {};

/* HostPreSwizzle has a run of 64 words for each 32 rows of a tile, and these are copied as they are. */
template <class Tile>
DEVICE void aim_at_swizzled_scales(row_loader<scale_tile<Tile>> *loader, struct wave_coordinates wave, const u8 *batch,
                                   const struct scales *scales, struct tile_origin origin) {
    const auto offset = [&](u32 row, u32 column)
                            INLINED { return (u32)scale_offset(HOST_PRE_SWIZZLE, 0, scales->columns, row, column); };
    aim_at_rows(loader, wave, batch + offset(origin.first_row, origin.first_k / MX_BLOCK), [&](u32 word) INLINED {
        const u32 row = word / 64 * 32;
        return row + word % 16 < (u32)origin.rows ? offset(row, 0) + word % 64 * 4 : OUTSIDE;
    });
    loader->advance = offset(0, Tile::depth / MX_BLOCK);
}

template <class Tile>
DEVICE void aim_mx_loader(mx_loader<Tile> *loader, struct wave_coordinates wave, struct strided_matrix matrix,
                          const struct scales *scales, struct tile_origin origin) {
    const u8 *batch_scales = (const u8 *)scales->data + origin.batch * scales->batch_stride;
    if constexpr (Tile::by_tdm) {
        const i64 first = origin.batch * matrix.batch_stride + origin.first_row * matrix.row_stride;
        *loader = {{(const u8 *)matrix.data + bytes_of<Tile>(first), batch_scales,
                    (u32)bytes_of<Tile>(matrix.row_stride), (u32)origin.first_row, (u32)scales->rows,
                    (u32)origin.first_k, (u32)origin.end_k}};
    } else if constexpr (Tile::direct) {
        aim_loader(&loader->first, wave, matrix, scales, origin);
        aim_at_swizzled_scales(&loader->second, wave, batch_scales, scales, origin);
    } else {
        aim_loader(&loader->first, wave, matrix, scales, origin);
        loader->second = {batch_scales, (u32)origin.first_row, (u32)scales->rows, (u32)origin.end_k / MX_BLOCK,
                          (u32)origin.first_k / MX_BLOCK};
    }
}
