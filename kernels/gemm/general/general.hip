/* The general GEMM kernel: types, layout and epilogue are arguments, and any alignment will do. It uses plain
 * arithmetic: operands are staged as fp32 (fp64 stays fp64), and each panel's products are added to fp64 sums. */
#include "core/shared/preshuffle.h"
#include "kernels/epilogue/finish.h"
#include "kernels/gemm/general/arguments.h"
#include "kernels/tile/scales.h"

/* The block of sums that stays in registers. */
enum { ROWS = 4, COLUMNS = RK_ON_CPU ? 16 : 4 };

/* Each kind has kernels of its own, since all in one would spill registers. */
enum operand_kind { WIDE_OPERANDS, NARROW_OPERANDS, PRESHUFFLED_OPERANDS };

/* One operand as a tile sees it. "Outer" is M for A and N for B. */
struct view {
    const void *data;
    i64 start, stride;
    int outer; /* How much of the tile's side lies inside the matrix. */
    int k_major, preshuffled;
};

struct tile {
    int side, batch, row, column;
    enum operand_kind kind; /* A constant. */
    struct view a, b;
};

DEVICE struct view view_of(struct strided_matrix operand, int k_major, int batch, int first, int extent, int side) {
    const i64 start = batch * operand.batch_stride + first * (k_major ? operand.row_stride : 1);
    const struct view view = {operand.data, start, operand.row_stride, smaller(side, extent - first), k_major, 0};
    return view;
}

DEVICE struct tile locate_tile(const struct gemm_general_arguments *args, i64 work, int side, enum operand_kind kind) {
    const i64 strip = work / args->tiles_m;
    struct tile tile;
    tile.side = side;
    tile.kind = kind;
    tile.batch = (int)(strip / args->tiles_n);
    tile.row = (int)(work - strip * args->tiles_m) * side;
    tile.column = (int)(strip - tile.batch * args->tiles_n) * side;
    tile.a = view_of(args->product.a, !(args->layout & 2), tile.batch, tile.row, args->product.out.m, side);
    tile.b = view_of(args->product.b, !(args->layout & 1), tile.batch, tile.column, args->product.out.n, side);
    tile.b.preshuffled = kind == PRESHUFFLED_OPERANDS;
    return tile;
}

/* Stages K from `k` on, where `depth` of it is left, as panel[k][outer]. `dtype` is a constant. */
DEVICE void stage_as(int dtype, struct view view, int side, int k, int depth, void *panel, struct place place) {
    const int full = GENERAL_PANEL / side, staged = dtype == TYPE_FP64 ? TYPE_FP64 : TYPE_FP32;
#if RK_ON_CPU
    /* Only what lies inside is written: the rest is never multiplied, or goes into sums that are never stored. */
    const int pitch = side + GENERAL_PAD, inside = smaller(depth, full);
    for (int outer = 0; view.k_major && outer < view.outer; outer++)
        for (int inner = 0; inner < inside; inner++)
            store_element(staged, panel, inner * pitch + outer,
                          load_element(dtype, view.data, view.start + outer * view.stride + k + inner));
    for (int inner = 0; !view.k_major && inner < inside; inner++)
        for (int outer = 0; outer < view.outer; outer++)
            store_element(staged, panel, inner * pitch + outer,
                          load_element(dtype, view.data, view.start + (k + inner) * view.stride + outer));
#else
    /* Neighbouring threads read neighbouring elements, all loads are in flight before the first store, and what lies
     * outside is zero. */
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

DEVICE i64 index_in(struct view view, int dtype, int outer, int k) {
    const int bytes = IS_NARROW(dtype) ? 1 : 2;
    if (view.preshuffled)
        return view.start + preshuffled_offset(view.stride * bytes, outer, (u64)k * bytes) / bytes;
    return view.start + (view.k_major ? outer * view.stride + k : k * view.stride + outer);
}

/* Like stage_as, for the other kinds of operands, with their scales. The tile starts `first` rows into the operand. */
DEVICE void stage_scaled(int dtype, struct view view, const struct scales *scales, struct tile tile, int first, int k,
                         int depth, float *panel, struct place place) {
    const int full = GENERAL_PANEL / tile.side;
    NO_UNROLL for (int at = place.thread; at < GENERAL_PANEL; at += place.threads) {
        const int outer = view.k_major ? at / full : at % tile.side, inner = view.k_major ? at % full : at / tile.side;
        const i64 index = index_in(view, dtype, outer, k + inner);
        float value = 0;
        if (outer < view.outer && inner < depth) {
            value = tile.kind == NARROW_OPERANDS || IS_NARROW(dtype)
                        ? decode_narrow(dtype, load_code(dtype, view.data, index))
                        : (float)load_element(dtype, view.data, index);
            value *= scales->data ? load_scale(dtype, scales, tile.batch, first + outer, k + inner) : 1;
        }
        panel[inner * (tile.side + GENERAL_PAD) + outer] = value;
    }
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
    const int is_wide = tile.kind == WIDE_OPERANDS;
    void *second = (u8 *)panels + panel_elements(tile.side) * (args->dtype == TYPE_FP64 && is_wide ? 8 : 4);
    const int depth = args->product.out.k - k;
    if (tile.kind == PRESHUFFLED_OPERANDS || (!is_wide && IS_NARROW(args->dtype)))
        stage_scaled(args->dtype, tile.a, &args->product.scale_a, tile, tile.row, k, depth, (float *)panels, place);
    else
        stage(is_wide ? args->dtype : TYPE_BF16, tile.a, tile.side, k, depth, panels, place);
    if (!is_wide)
        stage_scaled(args->dtype_b, tile.b, &args->product.scale_b, tile, tile.column, k, depth, (float *)second,
                     place);
    else
        stage(args->dtype, tile.b, tile.side, k, depth, second, place);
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

/* Multiplies `depth` of the panels' K, from `k` on. Blocks are numbered row by row; one outside C is left alone. */
DEVICE void multiply(int dtype, struct tile tile, const void *panels, int block, int k, int depth, real *sums) {
    const int row = block / (tile.side / COLUMNS) * ROWS, column = block % (tile.side / COLUMNS) * COLUMNS;
    const int a = k * (tile.side + GENERAL_PAD) + row;
    const int b = k * (tile.side + GENERAL_PAD) + column + panel_elements(tile.side);
    if (row >= tile.a.outer || column >= tile.b.outer)
        return;
    if (dtype == TYPE_FP64 && tile.kind == WIDE_OPERANDS)
        multiply_fp64(panels, a, b, tile.side, depth, sums);
    else
        multiply_fp32(panels, a, b, tile.side, depth, sums);
}

/* Finishes and stores a tile whose sums lie block after block, in `copies` that are to be added up. */
DEVICE void store_tile(const struct gemm_general_arguments *args, struct tile tile, const real *sums, int copies,
                       struct place place) {
    const struct epilogue epilogue = {args->out_dtype, args->beta, args->bias, args->activation};
    NO_UNROLL for (int at = place.thread; at < tile.a.outer * tile.side; at += place.threads) {
        const int row = at / tile.side, column = at % tile.side;
        const int block = row / ROWS * (tile.side / COLUMNS) + column / COLUMNS;
        if (column >= tile.b.outer)
            continue;
        real sum = 0;
        for (int copy = 0; copy < copies; copy++)
            sum += sums[copy * tile.side * tile.side + (block * ROWS + row % ROWS) * COLUMNS + column % COLUMNS];
        const i64 index = output_index(&args->product.out, tile.batch, tile.row + row, tile.column + column);
        store_element(args->out_dtype, args->product.out.c, index,
                      finish_element(&args->product.out, epilogue, index, tile.column + column, sum));
    }
}

#define GENERAL_KERNEL(name, side, kind)                                       \
    KERNEL(name, struct gemm_general_arguments, GENERAL_THREADS) {             \
        for (i64 work = place.group; work < args->works; work += place.groups) \
            compute_tile(args, locate_tile(args, work, side, kind), place);    \
    }

#if RK_ON_CPU
DEVICE void compute_tile(const struct gemm_general_arguments *args, struct tile tile, struct place place) {
    const int elements = tile.side * tile.side, depth = GENERAL_PANEL / tile.side;
    real *sums = (real *)place.scratch, *panels = sums + elements;
    /* The panels too, since arithmetic on stray subnormal numbers is slow. */
    for (int i = 0; i < elements + 2 * panel_elements(tile.side); i++)
        sums[i] = 0;
    for (int k = 0; k < args->product.out.k; k += depth) {
        stage_both(args, tile, k, panels, place);
        for (int block = 0; block < elements / (ROWS * COLUMNS); block++)
            multiply(args->dtype, tile, panels, block, 0, smaller(depth, args->product.out.k - k),
                     sums + block * ROWS * COLUMNS);
    }
    store_tile(args, tile, sums, 1, place);
}
#else
/* A large tile has a block for each thread. In a small one, teams of threads share each panel's K. */
DEVICE void compute_tile(const struct gemm_general_arguments *args, struct tile tile, struct place place) {
    const int blocks = tile.side * tile.side / (ROWS * COLUMNS), teams = GENERAL_THREADS / blocks;
    const int block = place.thread % blocks, team = place.thread / blocks, depth = GENERAL_PANEL / tile.side;
    real sums[ROWS * COLUMNS] = {0}, *shared = (real *)place.scratch;
    for (int k = 0; k < args->product.out.k; k += depth) {
        stage_both(args, tile, k, place.scratch, place);
        barrier();
        multiply(args->dtype, tile, place.scratch, block, team * (depth / teams), depth / teams, sums);
        barrier();
    }
    UNROLL for (int i = 0; i < ROWS * COLUMNS; i++) shared[place.thread * ROWS * COLUMNS + i] = sums[i];
    barrier();
    store_tile(args, tile, shared, teams, place);
    barrier();
}

GENERAL_KERNEL(gemm_general_small, GENERAL_SMALL, WIDE_OPERANDS)
GENERAL_KERNEL(gemm_general_narrow_small, GENERAL_SMALL, NARROW_OPERANDS)
#endif

GENERAL_KERNEL(gemm_general, GENERAL_LARGE, WIDE_OPERANDS)
GENERAL_KERNEL(gemm_general_narrow, GENERAL_LARGE, NARROW_OPERANDS)
GENERAL_KERNEL(gemm_general_preshuffled, GENERAL_LARGE, PRESHUFFLED_OPERANDS)
