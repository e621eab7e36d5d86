/* Device code: the CPU's main loop, which multiplies one tile over one slice of K, a block of K at a time.
 *
 * The inner loop multiplies single elements of P by vectors of Q. Q's block is packed into panels that stay in the
 * second-level cache; P is read a strip of a few rows at a time, in place if it can be. With SWAP, P is B: a small A is
 * then all that is packed, and the weights stream past once. */
#ifndef RK_GEMM_CPU_LOOP_H
#define RK_GEMM_CPU_LOOP_H

#include "kernels/gemm/cpu/arguments.h"
#include "kernels/gemm/cpu/pack.h"
#include "kernels/gemm/work.h"

enum {
    LANES = ARCH_VECTOR_BYTES / sizeof(real),
    WIDTH = VECTORS * LANES,
    LINE = 64 / sizeof(real),
    P_IS_K_MAJOR = SWAP ? B_IS_K_MAJOR : A_IS_K_MAJOR,
    P_IN_PLACE = P_IS_K_MAJOR && STORED_BYTES(DTYPE) == sizeof(real)
};

struct strip {
    const real *row[ROWS];
    i64 ahead;             /* From an element to the one that is worth fetching when it is read. */
    const real *coming[2]; /* Two rows of Q's next block, which are fetched meanwhile. */
};

DEVICE void multiply_step(const struct strip *strip, const vector *line, i64 k, vector (*sums)[VECTORS]) {
    UNROLL for (int row = 0; row < ROWS; row++) {
        UNROLL for (int column = 0; column < VECTORS; column++) sums[row][column] =
            multiply_add(sums[row][column], strip->row[row][k], line[column]);
    }
}

/* Adds the product of a strip and a panel to ROWS x WIDTH sums, which start from zero on the `first` block. */
static __attribute__((noinline)) void multiply(struct strip strip, const vector *panel, int depth, real *tile,
                                               int pitch, int first) {
    vector sums[ROWS][VECTORS] = {{0}};
    UNROLL for (int i = 0; i < ROWS * VECTORS; i++)
        __builtin_prefetch(tile + i / VECTORS * pitch + i % VECTORS * LANES);
    i64 k = 0;
    for (; k + LINE <= depth; k += LINE) {
        UNROLL for (int row = 0; row < ROWS; row++) __builtin_prefetch(strip.row[row] + k + strip.ahead, 0, 2);
        UNROLL for (int row = 0; row < 2; row++) __builtin_prefetch(strip.coming[row] + k, 0, 2);
        _Pragma("unroll 4") for (int i = 0; i < LINE; i++)
            multiply_step(&strip, panel + (k + i) * VECTORS, k + i, sums);
    }
    NO_UNROLL for (; k < depth; k++) multiply_step(&strip, panel + k * VECTORS, k, sums);
    UNROLL for (int i = 0; i < ROWS * VECTORS; i++) {
        vector *out = (vector *)(tile + i / VECTORS * pitch) + i % VECTORS;
        *out = first ? sums[i / VECTORS][i % VECTORS] : *out + sums[i / VECTORS][i % VECTORS];
    }
}

/* Rows past the block's last repeat it; their sums are never stored. */
DEVICE struct strip take_strip(const struct block *p, int first_row, real *buffer) {
    /* After the last strip comes the first of the next block. */
    const i64 next = first_row + ROWS < p->rows ? ROWS * p->stride : p->depth - first_row * p->stride;
    struct strip strip = {{0}, P_IN_PLACE ? next : 0, {buffer, buffer}};
    UNROLL for (int i = 0; i < ROWS; i++) {
        const int row = smaller(first_row + i, p->rows - 1);
        real *packed = buffer + i * (p->depth + CPU_STRIP_PADDING);
        if (!P_IN_PLACE)
            pack_row(p, row, packed);
        strip.row[i] = P_IN_PLACE ? (const real *)p->data + block_index(p, row, 0) : packed;
    }
    return strip;
}

/* Packing would wait for memory, so a block's last products each fetch two rows of the next. */
DEVICE void look_ahead(struct strip *strip, const struct block *q, int products_left) {
    UNROLL for (int i = 0; i < 2; i++) {
        const int row = q->rows - 2 * products_left + i;
        if (q->k_major && STORED_BYTES(DTYPE) == sizeof(real) && row >= 0)
            strip->coming[i] = (const real *)q->data + block_index(q, row, q->depth);
    }
}

/* The block of A or B that a work item starts from, `k` elements into K. */
DEVICE struct block block_of(const struct cpu_arguments *args, const struct work *work, int is_b, int k) {
    const struct gemm_operand *operand = is_b ? &args->gemm.b : &args->gemm.a;
    const int tile = is_b ? args->tile_n : args->tile_m, first_row = (is_b ? work->tile_n : work->tile_m) * tile;
    const int elements = smaller(args->tile_k, args->gemm.k - k);
    struct block block = {operand->data,
                          work->batch * operand->batch_stride,
                          operand->row_stride,
                          is_b ? B_IS_K_MAJOR : A_IS_K_MAJOR,
                          smaller(tile, (is_b ? args->gemm.n : args->gemm.m) - first_row),
                          (elements + STEP_ELEMENTS - 1) / STEP_ELEMENTS,
                          elements,
                          is_b ? DTYPE_B : DTYPE,
                          is_b ? &args->gemm.scale_b : &args->gemm.scale_a,
                          is_b ? IS_MX(DTYPE_B) || SCALE_B == BY_BLOCK : IS_MX(DTYPE) || SCALE_A == BY_BLOCK,
                          work->batch,
                          first_row,
                          k};
    block.first = block_index(&block, first_row, k);
    return block;
}

/* From one row of P's sums to the next. */
DEVICE int sums_pitch(const struct cpu_arguments *args) {
    return ((SWAP ? args->tile_m : args->tile_n) + WIDTH - 1) / WIDTH * WIDTH;
}

DEVICE void multiply_work(const struct cpu_arguments *args, struct work work, u8 *scratch, real *sums) {
    real *panels = (real *)scratch;
    const int pitch = sums_pitch(args);
    for (int step = 0; step < work.steps; step++) {
        const int k = (work.first_step + step) * args->tile_k;
        const struct block p = block_of(args, &work, SWAP, k), q = block_of(args, &work, !SWAP, k);
        pack_panels(&q, WIDTH, panels);
        int products_left = (p.rows + ROWS - 1) / ROWS * ((q.rows + WIDTH - 1) / WIDTH);
        for (int row = 0; row < p.rows; row += ROWS) {
            struct strip strip = take_strip(&p, row, (real *)(scratch + args->strip_offset));
            for (int column = 0; column < q.rows; column += WIDTH) {
                look_ahead(&strip, &q, products_left--);
                multiply(strip, (const vector *)(panels + column * q.depth), q.depth, sums + row * pitch + column,
                         pitch, step == 0);
            }
        }
    }
}

#endif
