/* Device code: what low precision adds to the portable main loop. For other types all of it compiles away.
 *
 * A type that the arch has no atom for is "coded": its pieces wait in registers as they are, and become bf16 on their
 * way to LDS, which is exact, MX scales included. Other scales multiply sums. */
#ifndef RK_GEMM_TILED_NARROW_H
#define RK_GEMM_TILED_NARROW_H

#include "kernels/gemm/scales.h"
#include "kernels/gemm/tiled_operand.h"

#define SIDE_DTYPE(side) ((side) == SIDE_A ? DTYPE : DTYPE_B)
#define IS_CODED(side) (IS_NARROW(SIDE_DTYPE(side)) && OPERAND_BYTES == 2)

enum {
    /* Each slice is summed afresh and then added: for block scales, and since NVIDIA's FP8 sums are short of fp32. */
    PROMOTES = SCALE_A == BY_BLOCK || SCALE_B == BY_BLOCK || (RK_ON_NVIDIA && IS_MINIFLOAT(ATOM_DTYPE)),
    LANE_ROWS = RK_ON_NVIDIA ? 2 : 1 /* Of a block's sums. */
};

/* Where a workgroup's tiles lie in an operand. */
struct origin {
    const u8 *rows; /* The start of the first. */
    i64 row_bytes;
    const struct gemm_scales *scales;
    int batch, first_row, row_count;
    int first_k, next_k, end_k;
};

/* The scales of a lane's rows and of its blocks of columns, in one tile. */
struct block_factors {
    float a[TILE_M / WAVES_M / BLOCK][LANE_ROWS], b[TILE_N / WAVES_N / BLOCK];
};

/* Eight elements in the first two words, and their MX scale in the third; zeros outside the operand. */
DEVICE chunk fetch_coded(int side, const struct origin *origin, u32 thread, int pass, int tile_k, bool exists) {
    const int bits = NARROW_BITS(SIDE_DTYPE(side));
    const struct operand_spot spot = piece_spot(side, thread, pass);
    const int k = tile_k + (int)spot.k;
    chunk piece = {{0, 0, 0, 0}};
    if (!exists || (int)spot.outer >= origin->row_count || k >= origin->end_k)
        return piece;
    const u8 *first = origin->rows + spot.outer * origin->row_bytes + (u32)k / 8 * bits;
    const u16 *halves = (const u16 *)first;
    const u64 codes = bits == 8   ? *(const u64 *)first
                      : bits == 4 ? *(const u32 *)first
                                  : halves[0] | (u64)halves[1] << 16 | (u64)halves[2] << 32;
    piece.word[0] = (u32)codes;
    piece.word[1] = (u32)(codes >> 32);
    if (IS_MX(SIDE_DTYPE(side))) {
        const struct gemm_scales *scales = origin->scales;
        piece.word[2] = ((const u8 *)scales->data)[origin->batch * scales->batch_stride +
                                                   scale_offset(SCALE_LAYOUT, scales->rows, scales->columns,
                                                                origin->first_row + spot.outer, (u32)k / MX_BLOCK)];
    }
    return piece;
}

DEVICE chunk decode_piece(int side, chunk piece) {
    const int dtype = SIDE_DTYPE(side), bits = NARROW_BITS(dtype);
    const u64 codes = piece.word[0] | (u64)piece.word[1] << 32;
    const float scale = IS_MX(dtype) ? decode_e8m0(piece.word[2]) : 1;
    u32 values[8];
    UNROLL for (int i = 0; i < 8; i++) values[i] =
        float_bits(decode_narrow(dtype, (u32)(codes >> i * bits) & ((1U << bits) - 1)) * scale);
    UNROLL for (int i = 0; i < 4; i++) piece.word[i] = values[2 * i] >> 16 | (values[2 * i + 1] & 0xffff0000U);
    return piece;
}

/* Of a row within the tile; past the operand's edge, that of its last row. */
DEVICE float origin_scale(int side, const struct origin *origin, u32 row, int k) {
    const int within = OF_SIDE(side, SCALE) == BY_TENSOR ? 0 : smaller((int)row, origin->row_count - 1);
    return load_scale(SIDE_DTYPE(side), origin->scales, origin->batch, origin->first_row + within, k);
}

DEVICE u32 block_start(int side, struct seat seat, int index) {
    return (side == SIDE_A ? index * WAVES_M + seat.m : index * WAVES_N + seat.n) * BLOCK;
}

DEVICE void load_block_factors(const struct origin *origins, struct seat seat, int step,
                               struct block_factors *factors) {
    const int k = origins[SIDE_A].first_k + step * TILE_K;
    UNROLL for (int i = 0; i < TILE_M / WAVES_M / BLOCK * LANE_ROWS; i++) {
        const u32 row = block_start(SIDE_A, seat, i / LANE_ROWS) + sum_spot(seat.lane, i % LANE_ROWS * 2).row;
        factors->a[i / LANE_ROWS][i % LANE_ROWS] =
            SCALE_A == BY_BLOCK ? origin_scale(SIDE_A, &origins[SIDE_A], row, k) : 1;
    }
    UNROLL for (int i = 0; i < TILE_N / WAVES_N / BLOCK; i++) factors->b[i] =
        SCALE_B == BY_BLOCK ? origin_scale(SIDE_B, &origins[SIDE_B], block_start(SIDE_B, seat, i), k) : 1;
}

/* An int8 atom leaves integers' bits in the sums. */
DEVICE real atom_sum(real sum) {
    return ATOM_DTYPE == TYPE_INT8 ? (int)float_bits((float)sum) : sum;
}

DEVICE void multiply_and_promote(struct block_sums *sums, const struct fragment *a, const struct fragment *b,
                                 const float *row_factors, float column_factor) {
    struct block_sums part = {};
    multiply_block(&part, a, b);
    UNROLL for (int i = 0; i < LANE_SUMS; i++) sums->at[i] +=
        atom_sum(part.at[i]) * (row_factors[i / 2 % LANE_ROWS] * column_factor);
}

/* After the last tile: makes a block's sums numbers, and applies the scales of tensors and rows. */
DEVICE void scale_block(struct block_sums *sums, const struct origin *origins, struct seat seat, int down, int across) {
    UNROLL for (int i = 0; i < LANE_SUMS; i++) {
        const struct sum_spot spot = sum_spot(seat.lane, i);
        real sum = PROMOTES ? sums->at[i] : atom_sum(sums->at[i]);
        if (SCALES_SUMS(SCALE_A))
            sum *= origin_scale(SIDE_A, &origins[SIDE_A], block_start(SIDE_A, seat, down) + spot.row, 0);
        if (SCALES_SUMS(SCALE_B))
            sum *= origin_scale(SIDE_B, &origins[SIDE_B], block_start(SIDE_B, seat, across) + spot.column, 0);
        sums->at[i] = sum;
    }
}

#endif
