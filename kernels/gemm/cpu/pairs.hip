/* bf16 GEMM on a CPU that multiplies pairs of it. A task computes one tile over one slice of K, a block of K at a time.
 *
 * Q's block is packed into squares that stay in the second-level cache. P streams past them a strip at a time, in place
 * if it is K-major. With SWAP, P is B: a linear layer's weights are then never rearranged, only its input and output.
 */
#define A_IS_K_MAJOR (!(LAYOUT & 2))
#define B_IS_K_MAJOR (!(LAYOUT & 1))
#define VECTOR_BYTES 64

#include "kernels/epilogue/cpu/store.h"
#include "kernels/gemm/split_k.h"
#include "kernels/tile/cpu/pair_product.h"
#include "kernels/tile/cpu/squares.h"

/* A strip is copied if whole squares would reach past the operand. */
DEVICE struct pair_strip take_strip(const struct block *p, int row, int is_worth_copying, vector *buffer) {
    const int squares = squares_along_k(p), rows = smaller(p->rows - row, PAIR_STRIP_ROWS);
    const i64 stride = p->stride * (i64)sizeof(u16), square_bytes = SQUARE_ROWS * sizeof(vector);
    if (p->k_major && !is_worth_copying && rows == PAIR_STRIP_ROWS && p->elements % SQUARE_K == 0)
        return (struct pair_strip){block_address(p, row, 0), stride,  sizeof(vector),
                                   SQUARE_ROWS * stride,     squares, rows};
    copy_squares(p, row, PAIR_STRIP_ROWS / SQUARE_ROWS, 1, buffer);
    return (struct pair_strip){(const u8 *)buffer, sizeof(vector), square_bytes, squares * square_bytes, squares, rows};
}

/* Where a square of sums goes in C. It has no rows if it lies outside the tile. */
struct corner {
    int top, rows, column;
};

/* Of the square that is `index` from the first of a strip and a panel. */
DEVICE struct corner corner_of(const struct block *p, int p_row, const struct block *q, int group, int index) {
    const struct block *a = SWAP ? q : p, *b = SWAP ? p : q;
    const int in_p = p_row + index % 2 * SQUARE_ROWS, in_q = (group + index / 2) * SQUARE_ROWS;
    const int row = SWAP ? in_q : in_p, column = SWAP ? in_p : in_q;
    const int rows = column < b->rows ? smaller(a->rows - row, SQUARE_ROWS) : 0;
    return (struct corner){a->first_row + row, rows, b->first_row + column};
}

/* Two squares side by side share their cache lines, if C has 16 bits. */
DEVICE void prefetch_outputs(const struct output *out, int batch, struct corner corner) {
    const int bytes = TYPE_BYTES(epilogue_of(out).dtype);
    NO_UNROLL for (int row = 0; corner.column % (CACHE_LINE / bytes) == 0 && row < corner.rows; row++) {
        __builtin_prefetch((u8 *)out->c + output_index(out, batch, corner.top + row, corner.column) * bytes, 1);
    }
}

DEVICE void store_square(const struct product_arguments *product, struct work work, struct corner corner,
                         vector *sums) {
    if (SWAP)
        transpose_vectors(sums, SQUARE_ROWS);
    store_vectors(product, work, corner.top, corner.rows, corner.column, sums);
}

/* The scratch memory's first line says which block it holds, since the thread's next task may need the same one. */
DEVICE const vector *pack_once(const struct block *q, int groups, u8 *scratch) {
    struct packed {
        const void *first;
        int rows, elements;
    } *held = (struct packed *)scratch, wanted = {block_address(q, 0, 0), q->rows, q->elements};
    vector *panels = (vector *)scratch + 1;
    if (held->first != wanted.first || held->rows != wanted.rows || held->elements != wanted.elements)
        copy_squares(q, 0, groups, 0, panels);
    *held = wanted;
    return panels;
}

DEVICE void multiply_block(const struct cpu_bf16_arguments *args, struct work work, int step, u8 *scratch) {
    const struct cpu_arguments *tile = &args->tile;
    const int k = (work.first_step + step) * tile->tile_k, is_last = step + 1 == work.steps;
    const struct block p = block_of(tile, &work, SWAP, k), q = block_of(tile, &work, !SWAP, k);
    const struct block next_p = block_of(tile, &work, SWAP, is_last ? k : k + tile->tile_k);
    const int groups = (q.rows + SQUARE_ROWS - 1) / SQUARE_ROWS,
              panel_count = (groups + PANEL_GROUPS - 1) / PANEL_GROUPS;
    const int prefetch = args->prefetch == PREFETCH_NEAR && panel_count > 1 ? PREFETCH_NEXT : args->prefetch;
    const vector *panels = pack_once(&q, groups, scratch);
    for (int row = 0; row < p.rows; row += PAIR_STRIP_ROWS) {
        struct lookahead ahead = plan_lookahead(prefetch, &p, is_last ? 0 : &next_p, row, PAIR_STRIP_ROWS,
                                                panel_count * PAIR_STRIP_ROWS / PASS_ROWS);
        const struct pair_strip strip =
            take_strip(&p, row, args->copies && panel_count > 1, (vector *)(scratch + tile->strip_offset));
        for (int group = 0; group < groups; group += PANEL_GROUPS) {
            const int count = smaller(groups - group, PANEL_GROUPS), finished = is_last ? 2 * count : 0;
            vector *sums =
                (vector *)(scratch + tile->sums_offset) + (work.steps > 1 ? row * groups + group * PAIR_STRIP_ROWS : 0);
            NO_UNROLL for (int index = 0; index < finished; index++) {
                prefetch_outputs(&tile->product.out, work.batch, corner_of(&p, row, &q, group, index));
            }
            multiply_panel(&strip, panels + group * strip.squares * SQUARE_ROWS, count, step == 0, &ahead, sums);
            NO_UNROLL for (int index = 0; index < finished; index++) {
                store_square(&tile->product, work, corner_of(&p, row, &q, group, index), sums + index * SQUARE_ROWS);
            }
        }
    }
}

KERNEL(gemm_cpu_pairs, struct cpu_bf16_arguments, 1) {
    const struct work work = find_work(&args->tile.product.grid, (int)place.group);
    if (AMX)
        amx_begin();
    for (int step = 0; step < work.steps; step++)
        multiply_block(args, work, step, (u8 *)place.scratch);
    if (AMX)
        amx_end();
}
