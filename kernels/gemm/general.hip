/* The general GEMM kernel: types, layout and epilogue are arguments, and any alignment will do. It uses plain
 * arithmetic: operands are staged as fp32 (fp64 stays fp64), and each panel's products are added to fp64 sums. */
#include "kernels/gemm/epilogue.h"
#include "kernels/gemm/general_arguments.h"

/* The block of sums that stays in registers. */
enum { ROWS = 4, COLUMNS = RK_ON_CPU ? 32 : 4 };

/* One operand as a tile sees it. "Outer" is M for A and N for B. */
struct view {
    const void *data;
    i64 start, stride;
    int outer; /* How much of the tile's side lies inside the matrix. */
    int k_major;
};

struct tile {
    int side, batch, row, column;
    struct view a, b;
};

DEVICE struct view view_of(struct gemm_operand operand, int k_major, int batch, int first, int extent, int side) {
    const i64 start = batch * operand.batch_stride + first * (k_major ? operand.row_stride : 1);
    const struct view view = {operand.data, start, operand.row_stride, smaller(side, extent - first), k_major};
    return view;
}

DEVICE struct tile locate_tile(const struct gemm_general_arguments *args, i64 work, int side) {
    const i64 strip = work / args->tiles_m;
    struct tile tile;
    tile.side = side;
    tile.batch = (int)(strip / args->tiles_n);
    tile.row = (int)(work - strip * args->tiles_m) * side;
    tile.column = (int)(strip - tile.batch * args->tiles_n) * side;
    tile.a = view_of(args->gemm.a, !(args->layout & 2), tile.batch, tile.row, args->gemm.m, side);
    tile.b = view_of(args->gemm.b, !(args->layout & 1), tile.batch, tile.column, args->gemm.n, side);
    return tile;
}

/* Stages `depth` of K from `k` on as panel[k][outer], with zeros outside. `dtype` is a constant. */
DEVICE void stage_as(int dtype, struct view view, int side, int k, int depth, void *panel, struct place place) {
    const int full = GENERAL_PANEL / side, staged = dtype == TYPE_FP64 ? TYPE_FP64 : TYPE_FP32;
#if RK_ON_CPU
    /* Rows past the last block that is multiplied are never read. */
    for (int outer = 0; outer < smaller(side, (view.outer + COLUMNS - 1) / COLUMNS * COLUMNS); outer++) {
        const i64 step = view.k_major ? 1 : view.stride;
        const i64 from = view.start + outer * (view.k_major ? view.stride : 1) + k * step;
        for (int inner = 0; inner < full; inner++) {
            const real value =
                outer < view.outer && inner < depth ? load_element(dtype, view.data, from + inner * step) : 0;
            store_element(staged, panel, inner * (side + GENERAL_PAD) + outer, value);
        }
    }
#else
    /* Neighbouring threads read neighbouring elements, and all loads are in flight before the first store. */
    const int outer = view.k_major ? place.thread / full : place.thread % side;
    const int inner = view.k_major ? place.thread % full : place.thread / side;
    const int outer_step = view.k_major ? GENERAL_THREADS / full : 0;
    const int inner_step = view.k_major ? 0 : GENERAL_THREADS / side;
    const i64 from = view.start + (view.k_major ? outer * view.stride + k + inner : (k + inner) * view.stride + outer);
    const i64 step = (outer_step + inner_step) * view.stride;
    real values[GENERAL_PANEL / GENERAL_THREADS];
    UNROLL for (int i = 0; i < GENERAL_PANEL / GENERAL_THREADS; i++) {
        const int inside = outer + i * outer_step < view.outer && inner + i * inner_step < depth;
        values[i] = inside ? load_element(dtype, view.data, from + i * step) : 0;
    }
    UNROLL for (int i = 0; i < GENERAL_PANEL / GENERAL_THREADS; i++) {
        store_element(staged, panel, (inner + i * inner_step) * (side + GENERAL_PAD) + outer + i * outer_step,
                      values[i]);
    }
#endif
}

DEVICE void stage(int dtype, struct view view, int side, int k, int depth, void *panel, struct place place) {
    if (dtype == TYPE_BF16)
        stage_as(TYPE_BF16, view, side, k, depth, panel, place);
    else if (dtype == TYPE_FP16)
        stage_as(TYPE_FP16, view, side, k, depth, panel, place);
    else if (dtype == TYPE_FP64)
        stage_as(TYPE_FP64, view, side, k, depth, panel, place);
    else
        stage_as(TYPE_FP32, view, side, k, depth, panel, place);
}

/* Elements from the start of A's panel to that of B's. */
DEVICE int panel_elements(int side) {
    return GENERAL_PANEL / side * (side + GENERAL_PAD);
}

DEVICE void stage_both(const struct gemm_general_arguments *args, struct tile tile, int k, void *panels,
                       struct place place) {
    void *second = (u8 *)panels + panel_elements(tile.side) * (args->dtype == TYPE_FP64 ? 8 : 4);
    stage(args->dtype, tile.a, tile.side, k, args->gemm.k - k, panels, place);
    stage(args->dtype, tile.b, tile.side, k, args->gemm.k - k, second, place);
}

/* Defines a function that adds `depth` products to each of a block's sums. `a` and `b` index the panels. */
#define DEFINE_MULTIPLY(name, type)                                                                         \
    DEVICE void name(const void *panels, int a, int b, int side, int depth, real *sums) {                   \
        const type *staged = (const type *)__builtin_assume_aligned(panels, 16);                            \
        type part[ROWS * COLUMNS] = {0};                                                                    \
        _Pragma("unroll 4") for (int at = 0; at < depth * (side + GENERAL_PAD); at += side + GENERAL_PAD) { \
            UNROLL for (int i = 0; i < ROWS * COLUMNS; i++) {                                               \
                part[i] += staged[at + a + i / COLUMNS] * staged[at + b + i % COLUMNS];                     \
            }                                                                                               \
        }                                                                                                   \
        UNROLL for (int i = 0; i < ROWS * COLUMNS; i++) sums[i] += part[i];                                 \
    }
DEFINE_MULTIPLY(multiply_fp32, float)
DEFINE_MULTIPLY(multiply_fp64, double)

/* The tile's blocks are numbered row by row. */
DEVICE int block_row(int side, int block) {
    return block / (side / COLUMNS) * ROWS;
}

DEVICE int block_column(int side, int block) {
    return block % (side / COLUMNS) * COLUMNS;
}

/* Multiplies `depth` of the panels' K, from `k` on. A block that lies outside C is left alone. */
DEVICE void multiply(int dtype, struct tile tile, const void *panels, int block, int k, int depth, real *sums) {
    const int row = block_row(tile.side, block), column = block_column(tile.side, block);
    const int a = k * (tile.side + GENERAL_PAD) + row;
    const int b = k * (tile.side + GENERAL_PAD) + column + panel_elements(tile.side);
    if (row >= tile.a.outer || column >= tile.b.outer)
        return;
    if (dtype == TYPE_FP64)
        multiply_fp64(panels, a, b, tile.side, depth, sums);
    else
        multiply_fp32(panels, a, b, tile.side, depth, sums);
}

/* Finishes and stores element `i` of a block. */
DEVICE void store_sum(const struct gemm_general_arguments *args, struct tile tile, int block, int i, real sum) {
    const int row = tile.row + block_row(tile.side, block) + i / COLUMNS;
    const int column = tile.column + block_column(tile.side, block) + i % COLUMNS;
    if (row >= args->gemm.m || column >= args->gemm.n)
        return;
    const struct epilogue epilogue = {args->out_dtype, args->beta, args->bias, args->activation};
    const i64 index = output_index(&args->gemm, tile.batch, row, column);
    store_element(args->out_dtype, args->gemm.c, index, finish_with(&args->gemm, epilogue, index, column, sum));
}

#if RK_ON_CPU
DEVICE void compute_tile(const struct gemm_general_arguments *args, struct tile tile, struct place place) {
    const int elements = tile.side * tile.side, depth = GENERAL_PANEL / tile.side;
    real *sums = (real *)place.scratch, *panels = sums + elements;
    for (int i = 0; i < elements; i++)
        sums[i] = 0;
    for (int k = 0; k < args->gemm.k; k += depth) {
        stage_both(args, tile, k, panels, place);
        for (int block = 0; block < elements / (ROWS * COLUMNS); block++)
            multiply(args->dtype, tile, panels, block, 0, depth, sums + block * ROWS * COLUMNS);
    }
    for (int i = 0; i < elements; i++)
        store_sum(args, tile, i / (ROWS * COLUMNS), i % (ROWS * COLUMNS), sums[i]);
}
#else
/* A large tile has a block for each thread. In a small one, teams of threads share each panel's K. */
DEVICE void compute_tile(const struct gemm_general_arguments *args, struct tile tile, struct place place) {
    const int blocks = tile.side * tile.side / (ROWS * COLUMNS), teams = GENERAL_THREADS / blocks;
    const int block = place.thread % blocks, team = place.thread / blocks, depth = GENERAL_PANEL / tile.side;
    real sums[ROWS * COLUMNS] = {0};
    for (int k = 0; k < args->gemm.k; k += depth) {
        stage_both(args, tile, k, place.scratch, place);
        barrier();
        multiply(args->dtype, tile, place.scratch, block, team * (depth / teams), depth / teams, sums);
        barrier();
    }
    if (teams == 1) {
        UNROLL for (int i = 0; i < ROWS * COLUMNS; i++) store_sum(args, tile, block, i, sums[i]);
        return;
    }
    real *shared = (real *)place.scratch, total = 0;
    UNROLL for (int i = 0; i < ROWS * COLUMNS; i++) shared[i * GENERAL_THREADS + place.thread] = sums[i];
    barrier();
    for (int other = 0; other < teams; other++) /* There are as many teams as a block has elements. */
        total += shared[team * GENERAL_THREADS + other * blocks + block];
    store_sum(args, tile, block, team, total);
    barrier();
}

KERNEL(gemm_general_small, struct gemm_general_arguments, GENERAL_THREADS) {
    for (i64 work = place.group; work < args->works; work += place.groups)
        compute_tile(args, locate_tile(args, work, GENERAL_SMALL), place);
}
#endif

KERNEL(gemm_general, struct gemm_general_arguments, GENERAL_THREADS) {
    for (i64 work = place.group; work < args->works; work += place.groups)
        compute_tile(args, locate_tile(args, work, GENERAL_LARGE), place);
}
