/* Device code for Hopper: the scales of a warp's rows and columns. They come straight from global memory, ahead of
 * their use.
 *
 * Compile-time inputs: product, SWAP, SCALE_B, SCALE_A. */
#pragma once

#include "kernels/tile/hopper/promote.h"
#include "kernels/tile/hopper/scheduler.h"
#include "kernels/tile/scales.h"

enum {
    P_SCALE = SWAP ? SCALE_B : SCALE_A,
    Q_SCALE = SWAP ? SCALE_A : SCALE_B,
    HAS_SCALES = product::decodes || P_SCALE || Q_SCALE
};

/* If not, one scale of Q serves the tile, which the host half keeps within a block of B. */
DEVICE constexpr bool scales_columns(bool of_block) {
    return of_block ? MAY_BE_BLOCK(Q_SCALE) && SWAP : MAY_BE_ROW(Q_SCALE);
}

/* The scales of P and Q, and who reads them. */
struct scale_reader {
    const struct scales *p, *q;
    struct warp_coordinates warp;
    int k;
};

/* Past an operand's edge it gives the last scale; those products are zero, or are never stored. */
DEVICE i64 scale_place(const struct scale_reader *reader, int of_p, int batch, int row, int column) {
    const struct scales *scales = of_p ? reader->p : reader->q;
    const int kind = of_p ? P_SCALE : Q_SCALE;
    const int shift = kind < 0 ? scales->row_shift : kind == BY_BLOCK && of_p == SWAP ? 7 : 0;
    const i64 line = smaller(row >> shift, scales->rows - 1);
    const i64 within =
        kind == BY_ROW ? line : line * scales->columns + (column ? smaller(column, scales->columns - 1) : 0);
    return kind == BY_TENSOR ? 0 : batch * scales->batch_stride + within;
}

DEVICE const u8 *scale_address(const struct scale_reader *reader, int of_p, int batch, int row, int column) {
    return (const u8 *)(of_p ? reader->p : reader->q)->data +
           scale_place(reader, of_p, batch, row, column) * (product::decodes ? 1 : 4);
}

DEVICE int lane_row(const struct scale_reader *reader, const struct tile *tile, int strip, int half) {
    return tile->p + strip_row<product>(reader->warp.index, strip) + 8 * half + reader->warp.lane / 4;
}

/* Asks the cache for the start of a tile's scales, a sector a thread. */
DEVICE void prefetch_side(const struct scale_reader *reader, const struct tile *tile, int k_blocks, int of_p) {
    enum {
        SECTOR = product::decodes ? 32 : 8,
        MOST_SECTORS = 16,
        BLOCK_COLUMNS = product::decodes ? product::block_k / MX_BLOCK : 1
    };
    const int kind = of_p ? P_SCALE : Q_SCALE, step_columns = k_blocks * BLOCK_COLUMNS;
    const u32 rows = kind == BY_TENSOR ? 1 : of_p ? product::tile_p : product::tile_q;
    const struct scales *scales = of_p ? reader->p : reader->q;
    if (kind < 0 && !scales->data)
        return;
    const int sectors =
        scales_sums(kind, scales) ? 1 : smaller(tile->work.steps * step_columns / SECTOR + 1, MOST_SECTORS);
    NO_UNROLL for (u32 i = 32 * reader->warp.index + reader->warp.lane; i < rows * sectors; i += 32 * product::warps)
        prefetch_to_l2(scale_address(reader, of_p, tile->work.batch, (of_p ? tile->p : tile->q) + i % rows,
                                     tile->work.first_step * step_columns + i / rows * SECTOR));
}

DEVICE void prefetch_scales(const struct scale_reader *reader, const struct tile *tile, int k_blocks) {
    if (P_SCALE || product::decodes)
        prefetch_side(reader, tile, k_blocks, 1);
    if (Q_SCALE)
        prefetch_side(reader, tile, k_blocks, 0);
}

enum { COLUMN_FACTORS = (product::tile_q + 31) / 32 };

/* Forces the value to be computed here, and not where it is used. */
DEVICE void compute_now(float *value) {
    asm volatile("" : "+f"(*value));
}

/* A lane has those of its two rows in each strip, and of every 32nd column. They are either those of one block of K, or
 * those of tensors and rows; the others count as 1. */
template <bool OfBlock> struct factors {
    float p[STRIPS][2], q[COLUMN_FACTORS];
    int lane;

    /* A factor that all columns share is multiplied into the rows' at once, which saves a register. */
    METHOD factors combine() const {
        factors combined = *this;
        if (scales_columns(true) || !MAY_BE_BLOCK(Q_SCALE))
            return combined;
        UNROLL for (int i = 0; i < 2 * STRIPS; i++) {
            combined.p[i / 2][i % 2] *= q[0];
            compute_now(&combined.p[i / 2][i % 2]);
        }
        combined.q[0] = 1;
        return combined;
    }

    METHOD float row(int strip, int half) const {
        return p[strip][half];
    }

    /* Of the lane's `index`th column. */
    METHOD float column(int index) const {
        const int first = index / 2 * 8 + index % 2;
        if (!scales_columns(OfBlock))
            return q[0];
        return __shfl_sync(~0U, q[first / 32], first % 32 + lane % 4 * 2);
    }
};

DEVICE float load_factor(const struct scales *scales, u32 index) {
    float factor;
    asm volatile("ld.global.f32 %0, [%1];" : "=f"(factor) : "l"((const float *)scales->data + index) : "memory");
    return factor;
}

/* Where the factors of a tile's first block lie, as indices, which save registers. */
struct tile_scales {
    const struct scale_reader *reader;
    u32 p[STRIPS][2], q[COLUMN_FACTORS];

    /* Those of the `block`th 128 of K. */
    template <bool OfBlock = true> METHOD factors<OfBlock> load(int block) const {
        const bool has_p = OfBlock ? scales_blocks(P_SCALE, reader->p) : scales_sums(P_SCALE, reader->p);
        const bool has_q = OfBlock ? scales_blocks(Q_SCALE, reader->q) : scales_sums(Q_SCALE, reader->q);
        const u32 column = OfBlock ? smaller(block, (reader->k - 1) / product::block_k) : 0;
        factors<OfBlock> loaded;
        loaded.lane = reader->warp.lane;
        UNROLL for (int i = 0; i < 2 * STRIPS; i++) {
            loaded.p[i / 2][i % 2] = !has_p                      ? 1
                                     : i && P_SCALE == BY_TENSOR ? loaded.p[0][0]
                                                                 : load_factor(reader->p, p[i / 2][i % 2] + column);
        }
        UNROLL for (int i = 0; i < (scales_columns(OfBlock) ? COLUMN_FACTORS : 1); i++) {
            loaded.q[i] = has_q ? load_factor(reader->q, q[i] + column) : 1;
        }
        return loaded;
    }
};

DEVICE u32 first_scale_place(const struct scale_reader *reader, const struct tile *tile, int of_p, int row) {
    u32 place = (u32)scale_place(reader, of_p, tile->work.batch, row, 0);
    if (of_p ? P_SCALE == BY_BLOCK : Q_SCALE == BY_BLOCK)
        asm("" : "+r"(place)); /* Kept, and not worked out again in the loop. */
    return place;
}

DEVICE struct tile_scales find_scales(const struct scale_reader *reader, const struct tile *tile) {
    struct tile_scales scales;
    scales.reader = reader;
    UNROLL for (int i = 0; i < 2 * STRIPS; i++) {
        scales.p[i / 2][i % 2] = first_scale_place(reader, tile, 1, lane_row(reader, tile, i / 2, i % 2));
    }
    UNROLL for (int i = 0; i < COLUMN_FACTORS; i++) {
        /* Where one block scale may serve the tile, no lane may look past the tile. */
        const int column =
            Q_SCALE == RK_ANY ? smaller(32 * i + reader->warp.lane, product::tile_q - 1) : 32 * i + reader->warp.lane;
        scales.q[i] =
            first_scale_place(reader, tile, 0, tile->q + (scales_columns(true) || scales_columns(false) ? column : 0));
    }
    return scales;
}

/* Sets the sums to the product of a tile of FP8 or int8, with all its scales. */
template <class Product>
DEVICE void multiply_scaled_tile(pipeline<Product> *stages, const struct scale_reader *reader, const struct tile *tile,
                                 float_strip *sums) {
    const struct tile_scales scales = find_scales(reader, tile);
    const factors<false> last = scales.load<false>(0);
    strip_sums<Product> whole[STRIPS] = {}; /* Otherwise its registers would stay live from one tile to the next. */
    if (Product::promotes)
        multiply_and_promote(stages, reader->warp, tile->work.first_step, tile->work.steps, &scales, sums);
    else
        multiply_tile(stages, reader->warp, tile->work.steps, whole);
    UNROLL for (int column = 0; column < product::tile_q / 4; column++) {
        const float factor = last.column(column);
        UNROLL for (int row = 0; row < 2 * STRIPS; row++) {
            const int strip = row / 2, i = sum_index(column, row % 2);
            sums[strip][i] =
                (Product::promotes ? sums[strip][i] : (float)whole[strip][i]) * (last.row(strip, row % 2) * factor);
            compute_now(&sums[strip][i]);
        }
    }
}
