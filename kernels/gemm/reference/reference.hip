/* GEMM's reference: plain sums in double precision. It shares no indexing, split or epilogue with the kernels that it
 * judges. A CPU task plays all of a workgroup's threads in turn. */
#include "kernels/check/expected.h"
#include "kernels/elements.h"
#include "kernels/gemm/reference/arguments.h"

#if RK_ON_CPU
#define SHARED
DEVICE void barrier(void) {
}
#endif

/* A patch is the sums that one thread keeps. Its columns are adjacent for a CPU's vectors, and spread out for a GPU's
 * banks of shared memory. */
enum {
    PATCH_M = 8,
    PATCH_N = 4,
    PATCHES_N = REFERENCE_TILE / PATCH_N,
    THREADS = RK_ON_CPU ? 1 : REFERENCE_THREADS,
    OWN_PATCHES = REFERENCE_THREADS / THREADS,
    COLUMN_STEP = RK_ON_CPU ? 1 : PATCHES_N,
    PITCH = REFERENCE_TILE + 2
};

struct __attribute__((aligned(16))) panel {
    double at[REFERENCE_DEPTH][PITCH];
};

struct patch {
    double sum[PATCH_M][PATCH_N];
};

/* The part of an operand that a workgroup reads next. */
struct window {
    i64 offset;
    int lines, depth;
    i64 batch, line, k; /* Of its first element. */
};

/* e^-x for x >= 0: a series for e^y - 1 at y = -x / 1024, and ten doublings of y. */
DEVICE double decay(double x) {
    const double y = (x < 64 ? -x : -64) / 1024;
    double less_one = 0;
    UNROLL for (int term = 11; term > 0; term--) less_one = y * (1.0 / term) * (1 + less_one);
    UNROLL for (int doubling = 0; doubling < 10; doubling++) less_one *= 2 + less_one;
    return 1 + less_one;
}

DEVICE double hyperbolic_tangent(double x) {
    const double e = decay(2 * magnitude(x));
    return (x < 0 ? e - 1 : 1 - e) / (1 + e);
}

DEVICE double activated(int activation, double x) {
    enum { NONE, RELU, GELU, SILU };
    if (activation == NONE || activation == RELU)
        return activation == RELU && x < 0 ? 0 : x;
    const double gate = activation == SILU ? x / 2 : 0.7978845608028653559 * (x + 0.044715 * x * x * x);
    return x / 2 * (1 + hyperbolic_tangent(gate));
}

DEVICE void finish(const struct reference_arguments *args, i64 batch, i64 row, i64 column, double sum) {
    const double steepest = 1.13; /* Of any activation. */
    const i64 in_c = batch * args->stride_c + row * args->ldc + column;
    const double product = args->alpha * sum;
    const double old = args->c ? args->beta * load_element(args->out_dtype, args->c, in_c) : 0;
    const double bias = args->bias ? load_element(args->out_dtype, args->bias, column) : 0;
    const double slack = magnitude(args->alpha) * args->sum_slack +
                         args->epilogue_slack * (magnitude(product) + magnitude(old) + magnitude(bias));
    const struct expected expected = {activated(args->activation, product + old + bias),
                                      args->activation ? slack * steepest : slack};
    store_expected(args->out_dtype, args->expected, (batch * args->a.extent + row) * args->b.extent + column, expected);
}

#if RK_ON_CPU
/* Lines past the edge keep whatever they had, and their sums are never used. */
DEVICE void stage_as(int dtype, const struct reference_operand *operand, struct window window, struct panel *panel,
                     int thread) {
    const struct reference_operand from = *operand;
    if (from.k_stride == 1) {
        for (int line = thread; line < window.lines; line++)
            for (int k = 0; k < window.depth; k++)
                panel->at[k][line] = load_element(dtype, from.data, window.offset + line * from.line_stride + k);
    } else {
        for (int k = thread; k < window.depth; k++)
            for (int line = 0; line < window.lines; line++)
                panel->at[k][line] = load_element(dtype, from.data, window.offset + k * from.k_stride + line);
    }
}
#else
/* Neighbouring threads read neighbouring elements. Past the edge they read the window's first one, which is never
 * used, so that the loads need no branches and are in flight together. */
DEVICE void stage_as(int dtype, const struct reference_operand *operand, struct window window, struct panel *panel,
                     int thread) {
    const int along_k = operand->k_stride == 1;
    const int line = along_k ? thread / REFERENCE_DEPTH : thread % REFERENCE_TILE;
    const int k = along_k ? thread % REFERENCE_DEPTH : thread / REFERENCE_TILE;
    const int line_step = along_k ? THREADS / REFERENCE_DEPTH : 0, k_step = along_k ? 0 : THREADS / REFERENCE_TILE;
    const i64 first = line * operand->line_stride + k * operand->k_stride;
    const i64 stride = line_step * operand->line_stride + k_step * operand->k_stride;
    double values[REFERENCE_TILE * REFERENCE_DEPTH / THREADS];
    UNROLL for (int i = 0; i < REFERENCE_TILE * REFERENCE_DEPTH / THREADS; i++) {
        const int inside = line + i * line_step < window.lines && k + i * k_step < window.depth;
        values[i] = load_element(dtype, operand->data, window.offset + (inside ? first + i * stride : 0));
    }
    UNROLL for (int i = 0; i < REFERENCE_TILE * REFERENCE_DEPTH / THREADS; i++) {
        panel->at[k + i * k_step][line + i * line_step] = values[i];
    }
}
#endif

DEVICE double scale_at(const struct reference_operand *operand, i64 batch, i64 line, i64 k) {
    const i64 index = batch * operand->scale_batch_stride + (line >> operand->line_shift) * operand->scale_columns +
                      (k >> operand->k_shift);
    return IS_MX(operand->dtype) ? decode_e8m0(((const u8 *)operand->scales)[index])
                                 : ((const float *)operand->scales)[index];
}

/* Two threads share a line. A window is no deeper than an MX block, so the line has one scale. */
DEVICE void stage_narrow(const struct reference_operand *operand, struct window window, struct panel *panel,
                         int thread) {
    enum { SHARERS = RK_ON_CPU ? 1 : THREADS / REFERENCE_TILE };
    const struct reference_operand from = *operand;
    for (int line = thread / SHARERS; line < window.lines; line += THREADS / SHARERS) {
        const double scale = from.scales ? scale_at(&from, window.batch, window.line + line, window.k) : 1;
        const i64 first = window.offset + line * from.line_stride;
        _Pragma("unroll 4") for (int k = thread % SHARERS; k < window.depth; k += SHARERS) panel->at[k][line] =
            scale * decode_narrow(from.dtype, load_code(from.dtype, from.data, first + k * from.k_stride));
    }
}

/* The operand is an array [lines / 16][k / chunk][16][chunk]. */
DEVICE void stage_preshuffled(const struct reference_operand *operand, struct window window, struct panel *panel,
                              int thread) {
    const int chunk = operand->preshuffled_chunk, dtype = operand->dtype;
    for (int index = thread; index < window.lines * window.depth; index += THREADS) {
        const i64 line = window.line + index % window.lines, k = window.k + index / window.lines;
        const i64 at = window.batch * operand->batch_stride +
                       ((line / 16 * (operand->line_stride / chunk) + k / chunk) * 16 + line % 16) * chunk + k % chunk;
        const double element = IS_NARROW(dtype) ? decode_narrow(dtype, load_code(dtype, operand->data, at))
                                                : load_element(dtype, operand->data, at);
        panel->at[k - window.k][line - window.line] =
            element * (operand->scales ? scale_at(operand, window.batch, line, k) : 1);
    }
}

DEVICE void stage(const struct reference_operand *operand, struct window window, struct panel *panel, int thread) {
    const int dtype = operand->dtype;
    if (operand->preshuffled_chunk)
        stage_preshuffled(operand, window, panel, thread);
    else if (IS_NARROW(dtype))
        stage_narrow(operand, window, panel, thread);
    else if (dtype == TYPE_BF16)
        stage_as(TYPE_BF16, operand, window, panel, thread);
    else if (dtype == TYPE_FP16)
        stage_as(TYPE_FP16, operand, window, panel, thread);
    else if (dtype == TYPE_FP64)
        stage_as(TYPE_FP64, operand, window, panel, thread);
    else
        stage_as(TYPE_FP32, operand, window, panel, thread);
}

DEVICE int patch_row(int patch) {
    return patch / PATCHES_N * PATCH_M;
}

DEVICE int patch_column(int patch) {
    return patch % PATCHES_N * (RK_ON_CPU ? PATCH_N : 1);
}

DEVICE void multiply(const struct panel *a, const struct panel *b, int depth, int patch, struct patch *sums) {
    const int row = patch_row(patch), column = patch_column(patch);
    struct patch held = *sums;
    for (int k = 0; k < depth; k++) {
        UNROLL for (int i = 0; i < PATCH_M; i++) {
            UNROLL for (int j = 0; j < PATCH_N; j++) {
                held.sum[i][j] += a->at[k][row + i] * b->at[k][column + j * COLUMN_STEP];
            }
        }
    }
    *sums = held;
}

struct work {
    i64 slice, batch, row, column;
};

DEVICE struct window window_at(const struct reference_operand *operand, i64 batch, i64 line, i64 k, i64 end) {
    const i64 lines = operand->extent - line, depth = end - k;
    const struct window window = {batch * operand->batch_stride + line * operand->line_stride + k * operand->k_stride,
                                  lines < REFERENCE_TILE ? (int)lines : REFERENCE_TILE,
                                  depth < REFERENCE_DEPTH ? (int)depth : REFERENCE_DEPTH,
                                  batch,
                                  line,
                                  k};
    return window;
}

DEVICE void deliver(const struct reference_arguments *args, struct work work, int patch, struct patch sums) {
    const i64 m = args->a.extent, n = args->b.extent;
    NO_UNROLL for (int index = 0; index < PATCH_M * PATCH_N; index++) {
        const int i = index / PATCH_N, j = index % PATCH_N;
        const i64 row = work.row + patch_row(patch) + i, column = work.column + patch_column(patch) + j * COLUMN_STEP;
        if (row >= m || column >= n)
            continue;
        if (args->partials)
            args->partials[((work.slice * args->batches + work.batch) * m + row) * n + column] = sums.sum[i][j];
        else
            finish(args, work.batch, row, column, sums.sum[i][j]);
    }
}

DEVICE void sum_tile(const struct reference_arguments *args, struct work work, struct panel *panels, int thread) {
    struct patch sums[OWN_PATCHES] = {0};
    const i64 begin = work.slice * args->slice_k,
              end = begin + args->slice_k < args->k ? begin + args->slice_k : args->k;
    for (i64 k = begin; k < end; k += REFERENCE_DEPTH) {
        const struct window a = window_at(&args->a, work.batch, work.row, k, end);
        const struct window b = window_at(&args->b, work.batch, work.column, k, end);
        stage(&args->a, a, &panels[0], thread);
        stage(&args->b, b, &panels[1], thread);
        barrier();
        for (int own = 0; own < OWN_PATCHES; own++)
            if (patch_row(thread + own) < a.lines && patch_column(thread + own) < b.lines)
                multiply(&panels[0], &panels[1], a.depth, thread + own, &sums[own]);
        barrier();
    }
    for (int own = 0; own < OWN_PATCHES; own++)
        deliver(args, work, thread + own, sums[own]);
}

KERNEL(reference_sum, struct reference_arguments, REFERENCE_THREADS) {
    SHARED struct panel panels[2];
    /* Stale bits could be subnormal numbers, on which a CPU crawls. */
    for (int index = place.thread; index < 2 * REFERENCE_DEPTH * PITCH; index += THREADS)
        panels[index / (REFERENCE_DEPTH * PITCH)].at[index / PITCH % REFERENCE_DEPTH][index % PITCH] = 0;
    barrier();
    const i64 tiles = args->a.tiles * args->b.tiles;
    for (i64 index = place.group; index < tiles * args->batches * args->slices; index += place.groups) {
        const struct work work = {index / tiles / args->batches, index / tiles % args->batches,
                                  index % args->a.tiles * REFERENCE_TILE,
                                  index % tiles / args->a.tiles * REFERENCE_TILE};
        sum_tile(args, work, panels, (int)place.thread);
    }
}

KERNEL(reference_join, struct reference_arguments, REFERENCE_THREADS) {
    const i64 m = args->a.extent, n = args->b.extent, count = args->batches * m * n;
    const i64 first = (i64)place.group * REFERENCE_THREADS;
    for (i64 index = first + place.thread; index < first + REFERENCE_THREADS && index < count; index += THREADS) {
        double sum = 0;
        for (i64 slice = 0; slice < args->slices; slice++)
            sum += args->partials[slice * count + index];
        finish(args, index / n / m, index / n % m, index % n, sum);
    }
}
