/* Reads published winners from CSV, and draws an even sample of them. */
#include "tuner/prior/winners.h"

#include "core/arch/target.h"
#include "core/base/hash.h"
#include "core/base/numbers.h"
#include "kernels/gemm/gemm.h"
#include "tuner/text/csv_scan.h"
#include "tuner/workload/workload.h"

#include <math.h>
#include <stdlib.h>

enum { CELL_BYTES = 64 };

enum column { GFX, UNITS, FAMILY, M, N, K, TILE_M, TILE_N, SPLIT_K, US, IN_DTYPE, MISMATCH, COLUMN_COUNT };
enum { NEEDED_COLUMNS = IN_DTYPE };

/* AITER's names for its kinds of GEMM. */
enum kind { BF16, ROW, ROW_PRESHUFFLED, BLOCK, BLOCK_PRESHUFFLED, MXFP4 };
static const char *const kinds[] = {
    "bf16", "a8w8", "a8w8_bpreshuffle", "a8w8_blockscale", "a8w8_blockscale_bpreshuffle", "a4w4_blockscale", NULL};

static const struct rk_field columns[COLUMN_COUNT] = {
    [GFX] = {.name = "gfx"},
    [UNITS] = {"cu_num", RK_INTEGER, 0, 1, 4096, NULL},
    [FAMILY] = {"family", RK_CHOICE, 0, 0, 0, kinds},
    [M] = {"M", RK_INTEGER, 0, 1, INT32_MAX, NULL},
    [N] = {"N", RK_INTEGER, 0, 1, INT32_MAX, NULL},
    [K] = {"K", RK_INTEGER, 0, 1, INT32_MAX, NULL},
    [TILE_M] = {"tile_m", RK_INTEGER, 0, 0, 4096, NULL},
    [TILE_N] = {"tile_n", RK_INTEGER, 0, 0, 4096, NULL},
    [SPLIT_K] = {"split_k", RK_INTEGER, 0, 0, 1024, NULL},
    [US] = {.name = "us"},
    [IN_DTYPE] = {.name = "in_dtype"},
    [MISMATCH] = {"tflops_mismatch", RK_INTEGER, 0, 0, 1, NULL},
};

struct reader {
    rk_winners *winners;
    rocke_error error;
    bool has_header, has_content;
    int place[COLUMN_COUNT]; /* In a row, from 1; 0 for a column that the file lacks. */
    int cell_count;
    char cells[COLUMN_COUNT][CELL_BYTES];
};

static void read_cell(void *bytes, size_t length, void *context) {
    struct reader *reader = context;
    const char *text = length ? bytes : "";
    reader->cell_count++;
    reader->has_content |= length > 0;
    for (int column = 0; column < COLUMN_COUNT && !reader->error.status; column++) {
        if (!reader->has_header && rk_same_word(text, columns[column].name)) {
            if (reader->place[column])
                rk_error_set(&reader->error, ROCKE_BAD_INPUT, "two columns are called '%s'", text);
            reader->place[column] = reader->cell_count;
        }
        if (reader->place[column] != reader->cell_count)
            continue;
        if (length >= CELL_BYTES)
            rk_error_set(&reader->error, ROCKE_BAD_INPUT, "%s is too long", columns[column].name);
        rk_copy_string(reader->cells[column], text);
    }
}

static bool set_types(struct rk_winner *winner, enum kind kind, const char *in_dtype, rocke_error *error) {
    int64_t *value = winner->problem.value;
    rocke_dtype fp8 = rk_fp8_kind_of_arch(winner->target.arch) == RK_FP8_OCP ? ROCKE_FP8 : ROCKE_FP8_FNUZ;
    value[GEMM_DTYPE] = kind == BF16 ? ROCKE_BF16 : kind == MXFP4 ? ROCKE_MXFP4 : fp8;
    if (*in_dtype &&
        !rk_field_parse(&rk_gemm.fields[GEMM_DTYPE], rk_spelling_dtype(in_dtype), &value[GEMM_DTYPE], error))
        return false;
    bool by_row = kind == ROW || kind == ROW_PRESHUFFLED, by_block = kind == BLOCK || kind == BLOCK_PRESHUFFLED;
    value[GEMM_SCALE_A] = value[GEMM_SCALE_B] = by_row ? GEMM_BY_ROW : by_block ? GEMM_BY_BLOCK : GEMM_UNSCALED;
    value[GEMM_OUT_DTYPE] = kind == BF16 ? value[GEMM_DTYPE] : ROCKE_BF16;
    winner->is_preshuffled = kind == ROW_PRESHUFFLED || kind == BLOCK_PRESHUFFLED;
    snprintf(winner->type, sizeof winner->type, "%s%s%s", rk_dtype_names[value[GEMM_DTYPE]],
             by_row     ? ", row scales"
             : by_block ? ", block scales"
                        : "",
             winner->is_preshuffled ? ", preshuffled" : "");
    return true;
}

static bool add_row(const struct reader *reader, rocke_error *error) {
    int64_t value[COLUMN_COUNT] = {0};
    for (int column = 0; column < COLUMN_COUNT; column++) {
        const struct rk_field *field = &columns[column];
        bool is_text = !field->maximum && !field->choices, may_be_empty = column >= TILE_M;
        if (!is_text && (*reader->cells[column] || !may_be_empty) &&
            !rk_field_parse(field, reader->cells[column], &value[column], error))
            return false;
    }
    if (value[MISMATCH] || rk_same_word(reader->cells[US], "inf")) /* No kernel passed. */
        return true;
    char *end;
    struct rk_winner winner = {.target = {rk_arch_resolve(reader->cells[GFX], error), (int)value[UNITS]},
                               .problem = {&rk_gemm, {[GEMM_M] = value[M], [GEMM_N] = value[N], [GEMM_K] = value[K]}},
                               .tile_m = (int)value[TILE_M],
                               .tile_n = (int)value[TILE_N],
                               .split_k = (int)rk_max(value[SPLIT_K], 1),
                               .time_us = strtod(reader->cells[US], &end)};
    if (*end || !isnormal(winner.time_us) || winner.time_us < 0)
        return rk_fail(error, ROCKE_BAD_INPUT, "us is '%s', but must be a number above 0", reader->cells[US]);
    return winner.target.arch && set_types(&winner, (enum kind)value[FAMILY], reader->cells[IN_DTYPE], error) &&
           rk_problem_complete(&winner.problem, error) && rk_array_append(reader->winners, error, winner);
}

static bool check_header(const struct reader *reader, rocke_error *error) {
    for (int column = 0; column < NEEDED_COLUMNS; column++)
        if (!reader->place[column])
            return rk_fail(error, ROCKE_BAD_INPUT,
                           "the first row must name the columns, with commas between, and lacks '%s'",
                           columns[column].name);
    return true;
}

static void end_row(int terminator, void *context) {
    (void)terminator;
    struct reader *reader = context;
    if (reader->has_content && !reader->error.status)
        reader->has_header |= (reader->has_header ? add_row : check_header)(reader, &reader->error);
    reader->cell_count = 0;
    reader->has_content = false;
    memset(reader->cells, 0, sizeof reader->cells);
}

bool rk_winners_read(const char *path, rk_winners *winners, rocke_error *error) {
    struct rk_text text = {0};
    struct reader reader = {.winners = winners};
    const struct rk_csv_handlers handlers = {.cell = read_cell, .row_end = end_row};
    const char *content = rk_csv_load(path, &text, error);
    bool is_read = content != NULL;
    size_t line = is_read ? rk_csv_scan(content, ',', &handlers, &reader, &reader.error) : 0;
    rk_text_free(&text);
    if (reader.error.status)
        return rk_fail(error, reader.error.status, "%s:%zu: %s", path, line, reader.error.message);
    return is_read && (winners->count > 0 || rk_fail(error, ROCKE_BAD_INPUT, "%s: it holds no winners", path));
}

enum rk_m_class rk_winner_class(const struct rk_winner *winner) {
    int64_t m = winner->problem.value[GEMM_M];
    return m <= 16 ? RK_DECODE_M : m < 1024 ? RK_MIDDLE_M : RK_LARGE_M;
}

static uint64_t weights_hash(const struct rk_winner *winner) {
    return rk_hash(&winner->problem.value[GEMM_N], 2 * sizeof(int64_t), 0);
}

bool rk_winner_is_held_out(const struct rk_winner *winner) {
    return weights_hash(winner) % 4 == 0;
}

#define ORDER_OF(one, other) (((one) > (other)) - ((one) < (other)))

static int compare_menus(const struct rk_winner *one, const struct rk_winner *other) {
    int order = strcmp(one->target.arch->name, other->target.arch->name);
    order = order ? order : ORDER_OF(other->target.units, one->target.units);
    return order ? order : strcmp(one->type, other->type);
}

bool rk_winners_share_menu(const struct rk_winner *one, const struct rk_winner *other) {
    return compare_menus(one, other) == 0;
}

/* 0 for rows that count towards the same limit. */
static int compare_groups(const struct rk_winner *one, const struct rk_winner *other) {
    int order = compare_menus(one, other);
    order = order ? order : ORDER_OF(rk_winner_class(one), rk_winner_class(other));
    return order ? order : ORDER_OF(weights_hash(one), weights_hash(other));
}

static uint64_t shape_hash(const struct rk_winner *winner) {
    return rk_hash(&winner->problem.value[GEMM_M], 3 * sizeof(int64_t), 0);
}

static int compare_winners(const void *left, const void *right) {
    const struct rk_winner *one = left, *other = right;
    int order = compare_groups(one, other);
    order = order ? order : ORDER_OF(shape_hash(one), shape_hash(other));
    return order ? order : ORDER_OF(one->time_us, other->time_us);
}

void rk_winners_thin(rk_winners *winners, int most) {
    if (winners->count == 0)
        return;
    qsort(winners->items, winners->count, sizeof *winners->items, compare_winners);
    size_t kept = 1;
    int in_group = 1;
    for (const struct rk_winner *winner = winners->items + 1; winner < winners->items + winners->count; winner++) {
        const struct rk_winner *last = &winners->items[kept - 1];
        if (compare_groups(last, winner) != 0)
            in_group = 0;
        else if (in_group == most || shape_hash(last) == shape_hash(winner))
            continue;
        winners->items[kept++] = *winner;
        in_group++;
    }
    winners->count = kept;
}
