/* Device code for GPUs: the loader for a narrow type that the arch has no matrix instruction for. Its pieces wait in
 * registers as they are, and become bf16 on their way to LDS, which is exact, MX scales included.
 *
 * Compile-time inputs: none. */
#pragma once

#include "kernels/tile/copy.h"
#include "kernels/tile/scales.h"

template <class Tile> struct decoding_loader {
    static constexpr int passes = Tile::passes;
    const u8 *rows; /* The start of the first. */
    i64 row_bytes;
    const struct scales *scales;
    struct tile_origin origin;
    int next_k;
    int dtype; /* Only where the tile's is RK_ANY, which stands for any MX type. */
    chunk held[passes];
};

template <class Tile> DEVICE int dtype_of(const decoding_loader<Tile> *loader) {
    return Tile::dtype == RK_ANY ? smaller(larger(loader->dtype, TYPE_MXFP8), TYPE_MXFP4) : Tile::dtype;
}

/* The loader that a tile of a strided matrix needs. */
template <class Tile, bool Decodes = Tile::decodes, bool HasScales = (Tile::scale_passes > 0)>
struct loader_for : row_loader<Tile> {};
template <class Tile> struct loader_for<Tile, true, false> : decoding_loader<Tile> {};
template <class Tile> struct loader_for<Tile, false, true> : scaled_rows_loader<Tile> {};

/* Comes before aim_loader. */
template <class Tile> DEVICE void set_loader_dtype(loader_for<Tile> *loader, int dtype) {
    if constexpr (Tile::dtype == RK_ANY)
        loader->dtype = dtype;
}

template <class Tile>
DEVICE void aim_loader(decoding_loader<Tile> *loader, struct wave_coordinates, struct strided_matrix matrix,
                       const struct scales *scales, struct tile_origin origin) {
    const int bits = NARROW_BITS(dtype_of(loader));
    loader->row_bytes = matrix.row_stride / 8 * bits;
    loader->rows =
        (const u8 *)matrix.data + origin.batch * matrix.batch_stride / 8 * bits + origin.first_row * loader->row_bytes;
    loader->scales = scales;
    loader->origin = origin;
    loader->next_k = origin.first_k;
}

/* Eight elements in the first two words, and their MX scale in the third; zeros outside the operand. */
template <class Tile>
DEVICE chunk fetch_codes(const decoding_loader<Tile> *loader, u32 thread, int pass, int tile_k, bool exists) {
    const int bits = NARROW_BITS(dtype_of(loader));
    const struct tile_origin origin = loader->origin;
    const struct operand_spot spot = piece_spot<Tile>(thread, pass);
    const int k = tile_k + (int)spot.k;
    chunk piece = {{0, 0, 0, 0}};
    if (!exists || (int)spot.outer >= origin.rows || k >= origin.end_k)
        return piece;
    const u8 *first = Tile::preshuffled ? loader->rows + preshuffled_offset(loader->row_bytes, spot.outer, (u32)k)
                                        : loader->rows + spot.outer * loader->row_bytes + (u32)k / 8 * bits;
    const u16 *halves = (const u16 *)first;
    const u64 codes = bits == 8   ? *(const u64 *)first
                      : bits == 4 ? *(const u32 *)first
                                  : halves[0] | (u64)halves[1] << 16 | (u64)halves[2] << 32;
    piece.word[0] = (u32)codes;
    piece.word[1] = (u32)(codes >> 32);
    if (IS_MX(dtype_of(loader))) {
        const struct scales *scales = loader->scales;
        piece.word[2] = ((const u8 *)scales->data)[origin.batch * scales->batch_stride +
                                                   scale_offset(Tile::scale_layout, scales->rows, scales->columns,
                                                                origin.first_row + spot.outer, (u32)k / MX_BLOCK)];
    }
    return piece;
}

template <class Tile> DEVICE void fetch_last(decoding_loader<Tile> *loader, u32 thread, int steps, u32, u8 *) {
    UNROLL for (int pass = 0; pass < Tile::passes; pass++) {
        loader->held[pass] =
            fetch_codes(loader, thread, pass, loader->origin.first_k + (steps - 1) * Tile::depth, true);
    }
}

template <class Tile> DEVICE void fetch_next(decoding_loader<Tile> *loader, u32 thread, int pass, bool exists, u8 *) {
    loader->held[pass] = fetch_codes(loader, thread, pass, loader->next_k, exists);
    if (pass == Tile::passes - 1)
        loader->next_k += Tile::depth;
}

template <class Tile> DEVICE void deposit(decoding_loader<Tile> *loader, u32 thread, int pass, u8 *stage) {
    const int bits = NARROW_BITS(dtype_of(loader));
    chunk *piece = &loader->held[pass];
    const u64 codes = piece->word[0] | (u64)piece->word[1] << 32;
    const float scale = IS_MX(dtype_of(loader)) ? decode_e8m0(piece->word[2]) : 1;
    u32 values[8];
    UNROLL for (int i = 0; i < 8; i++) {
        values[i] = float_bits(decode_narrow(dtype_of(loader), (u32)(codes >> i * bits) & ((1U << bits) - 1)) * scale);
    }
    UNROLL for (int i = 0; i < 4; i++) piece->word[i] = values[2 * i] >> 16 | (values[2 * i + 1] & 0xffff0000U);
    store_piece<Tile>(loader->held, thread, pass, stage);
}

template <class Tile> DEVICE void prefetch_tiles(const decoding_loader<Tile> *, u32, int, int, u32) {
}
