/* bf16 GEMM on the CPU, for a few rows of A. Each output is the dot product of two rows that are read in place, a
 * vector of K at a time, so nothing is packed and the weights stream past once. A task is one tile over one slice of K.
 */
#define A_IS_K_MAJOR 1
#define B_IS_K_MAJOR 1

#include "kernels/arch/cpu_vector.h"
#include "kernels/gemm/split_k.h"
#include "kernels/tile/cpu/lookahead.h"

enum { STEP = 2 * LANES, LINE_STEPS = LINE / LANES };

/* The rows of A and B that are multiplied at once. */
struct rows {
    const u16 *a[ROWS], *b[COLUMNS];
};

/* `count` is STEP, except at the end of K. */
DEVICE void multiply_step(int height, const struct rows *rows, i64 k, int count, vector (*sums)[COLUMNS]) {
    vector a[ROWS];
    UNROLL for (int row = 0; row < height; row++) a[row] = load_halves(rows->a[row] + k, count);
    UNROLL for (int column = 0; column < COLUMNS; column++) {
        keep_loads_in_order();
        const vector b = load_halves(rows->b[column] + k, count);
        UNROLL for (int row = 0; row < height; row++) sums[row][column] = dot_pairs(sums[row][column], a[row], b);
    }
}

/* Halves the lanes that each of two vectors' sums is spread over, and alternates them. */
DEVICE vector merge(vector even, vector odd) {
    return opaque(interleave(even, odd, SIDE, 0) + interleave(even, odd, SIDE, 1));
}

/* The totals of four vectors. */
DEVICE real4 add_lanes(const vector *sums) {
    const vector merged = merge(merge(sums[0], sums[2]), merge(sums[1], sums[3]));
    quad totals = ((const quad *)&merged)[0];
    UNROLL for (int run = 1; run < LANES / 4; run++) totals += ((const quad *)&merged)[run];
    return __builtin_bit_cast(real4, totals);
}

/* `height` is a constant. */
DEVICE void multiply_rows(int height, const struct rows *rows, int depth, struct lookahead *ahead, real4 *totals) {
    vector sums[ROWS][COLUMNS] = {{0}};
    i64 k = 0;
    NO_UNROLL for (; k + STEP * LINE_STEPS <= depth; k += STEP * LINE_STEPS) {
        look_ahead(ahead);
        UNROLL for (int step = 0; step < LINE_STEPS; step++) multiply_step(height, rows, k + step * STEP, STEP, sums);
    }
    NO_UNROLL for (; k < depth; k += STEP) multiply_step(height, rows, k, smaller(depth - (int)k, STEP), sums);
    UNROLL for (int run = 0; run < height * COLUMNS / 4; run++) {
        totals[run] = add_lanes(&sums[run * 4 / COLUMNS][run * 4 % COLUMNS]);
    }
}

/* `heights` is 1 << the rows: as a number, the compiler would merge the cases into one
 * whose sums are not in registers. */
static __attribute__((noinline)) void multiply_pass(u32 heights, const struct rows *rows, int depth,
                                                    struct lookahead *ahead, real4 *totals) {
    struct lookahead own = *ahead;
    UNROLL for (int height = ROWS; height > 0; height--) {
        if (heights >> height & 1)
            multiply_rows(height, rows, depth, &own, totals);
    }
    *ahead = own;
}

/* Columns past the last repeat it. */
DEVICE struct rows rows_at(const struct block *a, int top, const struct block *b, int left) {
    struct rows rows;
    UNROLL for (int row = 0; row < ROWS; row++) rows.a[row] = block_address(a, top + row, 0);
    UNROLL for (int i = 0; i < COLUMNS; i++) rows.b[i] = block_address(b, smaller(left + i, b->rows - 1), 0);
    return rows;
}

KERNEL(gemm_cpu_dot, struct cpu_bf16_arguments, 1) {
    const struct product_arguments product = args->tile.product; /* A copy, which stores to C cannot alias. */
    const struct work work = find_work(&product.grid, (int)place.group);
    const int k = work.first_step * args->tile.tile_k;
    const struct block a = block_of(&args->tile, &work, 0, k), b = block_of(&args->tile, &work, 1, k);
    /* The passes share the rows evenly: the first few have one more. */
    const int passes = (a.rows + ROWS - 1) / ROWS, least = a.rows / passes, taller = a.rows % passes;
    const int prefetch = args->prefetch == PREFETCH_NEAR && passes > 1 ? PREFETCH_NEXT : args->prefetch;
    for (int left = 0; left < b.rows; left += COLUMNS) {
        struct lookahead ahead = plan_lookahead(prefetch, &b, 0, left, COLUMNS, passes);
        for (int pass = 0; pass < passes; pass++) {
            const int top = pass * least + smaller(pass, taller), height = least + (pass < taller);
            const struct rows rows = rows_at(&a, top, &b, left);
            real4 totals[ROWS * COLUMNS / 4];
            multiply_pass(1U << height, &rows, a.elements, &ahead, totals);
            NO_UNROLL for (int run = 0; run < height * COLUMNS / 4; run++) {
                store_sums(&product.out, &product.grid, work, a.first_row + top + run * 4 / COLUMNS,
                           b.first_row + left + run * 4 % COLUMNS, totals[run]);
            }
        }
    }
}
