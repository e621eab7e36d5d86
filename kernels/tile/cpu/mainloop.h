/* Device code: the CPU's main loop, which multiplies one tile over one slice of K, a block of K at a time.
 *
 * The inner loop multiplies single elements of P by vectors of Q. Q's block is packed into panels that stay in the
 * second-level cache; P is read a strip of a few rows at a time. With SWAP, P is B: a small A is then all that is
 * packed, and the weights stream past once. Types that need no converting have a loop of their own, in stream.h.
 *
 * Compile-time inputs: ROWS, VECTORS, SWAP, DTYPE. */
#pragma once

#include "kernels/tile/cpu/stream.h"

struct strip {
    const real *row[ROWS];
};

DEVICE void multiply_step(const struct strip *strip, const vector *line, i64 k, vector (*sums)[VECTORS]) {
    UNROLL for (int row = 0; row < ROWS; row++) {
        UNROLL for (int column = 0; column < VECTORS; column++) {
            sums[row][column] = multiply_add(sums[row][column], strip->row[row][k], line[column]);
        }
    }
}

/* Adds the product of a strip and a panel to ROWS x WIDTH sums, which start from zero on the `first` block. */
static __attribute__((noinline)) void multiply(struct strip strip, const vector *panel, int depth, real *tile,
                                               int pitch, int first) {
    vector sums[ROWS][VECTORS] = {{0}};
    UNROLL for (int i = 0; i < ROWS * VECTORS; i++)
        __builtin_prefetch(tile + i / VECTORS * pitch + i % VECTORS * LANES);
    _Pragma("unroll 4") for (i64 k = 0; k < depth; k++) multiply_step(&strip, panel + k * VECTORS, k, sums);
    UNROLL for (int i = 0; i < ROWS * VECTORS; i++) {
        vector *out = (vector *)(tile + i / VECTORS * pitch) + i % VECTORS;
        *out = first ? sums[i / VECTORS][i % VECTORS] : *out + sums[i / VECTORS][i % VECTORS];
    }
}

/* Rows past the block's last repeat it; their sums are never stored. */
DEVICE struct strip take_strip(const struct block *p, int first_row, real *buffer) {
    struct strip strip;
    UNROLL for (int i = 0; i < ROWS; i++) {
        real *packed = buffer + i * (p->depth + CPU_STRIP_PADDING);
        pack_row(p, smaller(first_row + i, p->rows - 1), packed);
        strip.row[i] = packed;
    }
    return strip;
}

DEVICE void convert_work(const struct cpu_arguments *args, struct work work, u8 *scratch, real *sums) {
    real *panels = (real *)scratch;
    const int pitch = sums_pitch(args);
    for (int step = 0; step < work.steps; step++) {
        const int k = (work.first_step + step) * args->tile_k;
        const struct block p = block_of(args, &work, SWAP, k), q = block_of(args, &work, !SWAP, k);
        pack_panels(&q, WIDTH, panels);
        for (int row = 0; row < p.rows; row += ROWS) {
            const struct strip strip = take_strip(&p, row, (real *)(scratch + args->strip_offset));
            for (int column = 0; column < q.rows; column += WIDTH)
                multiply(strip, (const vector *)(panels + column * q.depth), q.depth, sums + row * pitch + column,
                         pitch, step == 0);
        }
    }
}

DEVICE void multiply_work(const struct cpu_arguments *args, struct work work, u8 *scratch, real *sums) {
    if (STORED_BYTES(DTYPE) == sizeof(real))
        stream_work(args, work, scratch, sums);
    else
        convert_work(args, work, scratch, sums);
}
