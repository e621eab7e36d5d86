/* Device code: the CPU's main loop for fp32 and fp64, which need no converting. P is read in place, both operands are
 * fetched evenly while the block before them is multiplied, and the edges of a tile, which are much of a small one,
 * have products of their own size.
 *
 * Compile-time inputs: SWAP, B_IS_K_MAJOR, A_IS_K_MAJOR, VECTORS, ROWS. */
#pragma once

#include "kernels/tile/cpu/prefetch.h"
#include "kernels/tile/cpu/tile.h"

enum { P_IS_K_MAJOR = SWAP ? B_IS_K_MAJOR : A_IS_K_MAJOR, FIRST_CACHE = 32768 / sizeof(real) };

/* What a strip's products share. */
struct stream {
    struct prefetch p, q;
    i64 stride;   /* P's. */
    real *buffer; /* For a copy of the strip; NULL to read it in place. */
    int depth, pitch;
};

/* Returns P's next step. */
DEVICE const real *stream_step(int rows, int vectors, const real *p, i64 stride, const vector *line,
                               vector (*sums)[VECTORS]) {
    UNROLL for (int row = 0; row < rows; row++) {
        UNROLL for (int column = 0; column < vectors; column++) {
            sums[row][column] += p[P_IS_K_MAJOR ? row * stride : row] * line[column];
        }
    }
    if (P_IS_K_MAJOR)
        return p + 1;
    p += stride;
    __asm__("" : "+r"(p)); /* Otherwise the compiler keeps an address for each unrolled step, and spills them. */
    return p;
}

/* Adds the product of a strip and a panel to `rows` x `vectors` sums; both are constants. */
DEVICE void stream_product(int rows, int vectors, struct stream *stream, const real *p, i64 stride, const vector *line,
                           real *tile) {
    vector sums[ROWS][VECTORS] = {{0}};
    int left = stream->depth;
    for (; left >= LINE; left -= LINE) {
        prefetch_some(&stream->p);
        prefetch_some(&stream->q);
        _Pragma("unroll 4") for (int i = 0; i < LINE; i++, line += VECTORS) p =
            stream_step(rows, vectors, p, stride, line, sums);
    }
    NO_UNROLL for (; left > 0; left--, line += VECTORS) p = stream_step(rows, vectors, p, stride, line, sums);
    UNROLL for (int row = 0; row < rows; row++) {
        UNROLL for (int column = 0; column < vectors; column++) {
            ((vector *)(tile + row * stream->pitch))[column] += sums[row][column];
        }
    }
}

/* The last panel is multiplied without its last vector if that is empty. */
DEVICE void stream_panels(int rows, struct stream *stream, const real *p, const vector *panel, int columns,
                          real *tile) {
    i64 stride = stream->stride;
    if (!P_IS_K_MAJOR && stream->buffer) {
        copy_strip(rows, p, stride, stream->depth, stream->buffer);
        p = stream->buffer;
        stride = ROWS;
    }
    NO_UNROLL for (; columns > 0; columns -= WIDTH, tile += WIDTH, panel += stream->depth * VECTORS) {
        if (columns > WIDTH - LANES)
            stream_product(rows, VECTORS, stream, p, stride, panel, tile);
        else
            stream_product(rows, VECTORS - 1, stream, p, stride, panel, tile);
    }
}

/* `height` is 1 << rows. Were the rows compared as a number, the compiler would merge the cases into one whose sums are
 * not in registers. */
static __attribute__((noinline)) void stream_strip(u32 height, struct stream *restrict stream, const real *p,
                                                   const vector *panels, int columns, real *tile) {
    UNROLL for (int rows = ROWS; rows > 0; rows--) {
        if (height >> rows & 1)
            stream_panels(rows, stream, p, panels, columns, tile);
    }
}

/* The last two strips share what is left, since a very low one has too few sums to keep the multipliers busy. */
DEVICE int strip_rows(int left) {
    return left <= ROWS ? left : smaller(ROWS, (left + 1) / 2);
}

/* Rows of a K-major P are fetched just a strip ahead, since those of a whole block may compete for a few cache sets. */
DEVICE void stream_block(const struct block *p, const struct block *q, const struct block *next_p,
                         const struct block *next_q, const vector *panels, real *buffer, real *sums, int pitch) {
    const int strip_turns = (q->rows + WIDTH - 1) / WIDTH * larger(p->depth / LINE, 1);
    const int turns = (p->rows + ROWS - 1) / ROWS * strip_turns;
    /* A strip that is spread too wide to stay in the first-level cache is worth copying if many panels need it. */
    const int copies = p->depth * p->stride > FIRST_CACHE && q->rows > 2 * WIDTH;
    struct stream stream = {plan_prefetch(next_p, 0, next_p->rows, turns),
                            plan_prefetch(next_q, 0, next_q->rows, turns),
                            p->stride,
                            copies ? buffer : 0,
                            p->depth,
                            pitch};
    for (int row = 0, end; row < p->rows; row = end) {
        end = row + strip_rows(p->rows - row);
        if (P_IS_K_MAJOR)
            stream.p = end < p->rows ? plan_prefetch(p, end, strip_rows(p->rows - end), strip_turns)
                                     : plan_prefetch(next_p, 0, strip_rows(p->rows), strip_turns);
        stream_strip(1U << (end - row), &stream, block_address(p, row, 0), panels, q->rows, sums + row * pitch);
    }
}

DEVICE void stream_work(const struct cpu_arguments *args, struct work work, u8 *scratch, real *sums) {
    const int pitch = sums_pitch(args), first_k = work.first_step * args->tile_k;
    struct block p = block_of(args, &work, SWAP, first_k), q = block_of(args, &work, !SWAP, first_k);
    for (int index = 0; index < p.rows * pitch; index++)
        sums[index] = 0;
    for (int step = 1; step <= work.steps; step++) {
        const int next_k = first_k + smaller(step, work.steps - 1) * args->tile_k;
        const struct block next_p = block_of(args, &work, SWAP, next_k), next_q = block_of(args, &work, !SWAP, next_k);
        copy_panels(q, (real *)scratch);
        stream_block(&p, &q, &next_p, &next_q, (const vector *)scratch, (real *)(scratch + args->strip_offset), sums,
                     pitch);
        p = next_p;
        q = next_q;
    }
}
