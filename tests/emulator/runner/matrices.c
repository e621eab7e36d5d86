/* The matrix instructions. Lane maps are those of AMD's matrix instruction calculator (gfx90a, gfx942, gfx11, gfx12),
 * of AMD's rocKE (gfx950, gfx1250), of its emulator rocjitsu (scales on gfx1250) and of the PTX manual; none comes from
 * the kernels or the catalog. */
#include "tests/emulator/runner/machine.h"

#include "core/base/numbers.h"
#include "tests/support/minifloat.h"

#include <fnmatch.h>
#include <stdio.h>
#include <string.h>

enum { MAX_SIDE = 32, MAX_K = 128 };

enum type { F16, BF16, TF32, F32, F64, I8, F8 /* As its name says. */, SCALED /* As its options say. */ };
static const unsigned type_bytes[] = {[F16] = 2, [BF16] = 2, [TF32] = 4, [F32] = 4,
                                      [F64] = 8, [I8] = 1,   [F8] = 1,   [SCALED] = 1};

/* For A, `outer` is the row and `inner` is k; for B, the column and k; for the result, the row and the column. */
struct cell {
    int outer, inner;
};

/* Where element `e` of the `count` in a lane lies, in a matrix of `side` rows or columns. */
typedef struct cell lane_map(int lane, int e, int count, int side);

static struct cell in_runs(int lane, int e, int count, int side) {
    return (struct cell){lane % side, e + count * (lane / side)};
}

static struct cell mfma_result(int lane, int e, int count, int side) {
    (void)count;
    return (struct cell){e % 4 + 4 * (lane / side) + 8 * (e / 4), lane % side};
}

static struct cell interleaved_result(int lane, int e, int count, int side) {
    return (struct cell){lane / 16 + side / count * e, lane % 16};
}

static struct cell gfx11_operand(int lane, int e, int count, int side) {
    (void)count;
    return (struct cell){lane % side, e};
}

static struct cell gfx12_operand(int lane, int e, int count, int side) {
    (void)count;
    return (struct cell){lane % side, e % 4 + 4 * (lane / 16) + 8 * (e / 4)};
}

static struct cell gfx12_result(int lane, int e, int count, int side) {
    return (struct cell){e + count * (lane / 16), lane % side};
}

/* The manual's groupID is lane / 4, and its threadID_in_group lane % 4. */
static struct cell ptx_16_bits(int lane, int e, int count, int side) {
    (void)count;
    if (side == 16)
        return (struct cell){lane / 4 + (e < 2 || (e >= 4 && e < 6) ? 0 : 8), lane % 4 * 2 + (e & 1) + (e < 4 ? 0 : 8)};
    return (struct cell){lane / 4, lane % 4 * 2 + (e & 1) + (e < 2 ? 0 : 8)};
}

static struct cell ptx_8_bits(int lane, int e, int count, int side) {
    (void)count;
    if (side == 16)
        return (struct cell){lane / 4 + (e < 4 || (e >= 8 && e < 12) ? 0 : 8),
                             lane % 4 * 4 + (e & 3) + (e < 8 ? 0 : 16)};
    return (struct cell){lane / 4, lane % 4 * 4 + (e & 3) + (e < 4 ? 0 : 16)};
}

static struct cell ptx_wide(int lane, int e, int count, int side) {
    (void)count;
    if (side == 16)
        return (struct cell){lane / 4 + (e & 1) * 8, lane % 4 + (e < 2 ? 0 : 4)};
    return (struct cell){lane / 4, lane % 4 + 4 * e};
}

static struct cell ptx_result(int lane, int e, int count, int side) {
    (void)count, (void)side;
    return (struct cell){lane / 4 + (e < 2 ? 0 : 8), lane % 4 * 2 + (e & 1)};
}

static const struct instruction {
    const char *name;
    enum type type;
    int m, n, k;
    lane_map *operand, *result;
} instructions[] = {
    {"mfma_f32_16x16x16bf16_1k", BF16, 16, 16, 16, in_runs, mfma_result},
    {"mfma_f32_32x32x8bf16_1k", BF16, 32, 32, 8, in_runs, mfma_result},
    {"mfma_f32_16x16x32_bf16", BF16, 16, 16, 32, in_runs, mfma_result},
    {"mfma_f32_32x32x16_bf16", BF16, 32, 32, 16, in_runs, mfma_result},
    {"mfma_f32_16x16x16f16", F16, 16, 16, 16, in_runs, mfma_result},
    {"mfma_f32_32x32x8f16", F16, 32, 32, 8, in_runs, mfma_result},
    {"mfma_f32_16x16x32_f16", F16, 16, 16, 32, in_runs, mfma_result},
    {"mfma_f32_32x32x16_f16", F16, 32, 32, 16, in_runs, mfma_result},
    {"mfma_f32_16x16x8_xf32", TF32, 16, 16, 8, in_runs, mfma_result},
    {"mfma_f32_32x32x4_xf32", TF32, 32, 32, 4, in_runs, mfma_result},
    {"mfma_f32_16x16x4f32", F32, 16, 16, 4, in_runs, mfma_result},
    {"mfma_f32_32x32x2f32", F32, 32, 32, 2, in_runs, mfma_result},
    {"mfma_f64_16x16x4f64", F64, 16, 16, 4, in_runs, interleaved_result},
    {"wmma_f32_16x16x16_bf16_w32", BF16, 16, 16, 16, gfx11_operand, interleaved_result},
    {"wmma_f32_16x16x16_f16_w32", F16, 16, 16, 16, gfx11_operand, interleaved_result},
    {"wmma_f32_16x16x16_bf16_w32_gfx12", BF16, 16, 16, 16, gfx12_operand, gfx12_result},
    {"wmma_f32_16x16x16_f16_w32_gfx12", F16, 16, 16, 16, gfx12_operand, gfx12_result},
    {"wmma_f32_16x16x32_bf16", BF16, 16, 16, 32, in_runs, gfx12_result},
    {"wmma_f32_16x16x32_f16", F16, 16, 16, 32, in_runs, gfx12_result},
    {"wmma_f32_16x16x4_f32", F32, 16, 16, 4, in_runs, gfx12_result},
    {"m16n8k16.row.col.f32.bf16.bf16.f32", BF16, 16, 8, 16, ptx_16_bits, ptx_result},
    {"m16n8k16.row.col.f32.f16.f16.f32", F16, 16, 8, 16, ptx_16_bits, ptx_result},
    {"m16n8k8.row.col.f32.tf32.tf32.f32", TF32, 16, 8, 8, ptx_wide, ptx_result},
    {"m16n8k8.row.col.f64.f64.f64.f64", F64, 16, 8, 8, ptx_wide, ptx_result},
    {"m8n8k4.row.col.f64.f64.f64.f64", F64, 8, 8, 4, ptx_wide, ptx_result},
    {"mfma_i32_16x16x16i8", I8, 16, 16, 16, in_runs, mfma_result},
    {"mfma_i32_32x32x8i8", I8, 32, 32, 8, in_runs, mfma_result},
    {"mfma_i32_16x16x32_i8", I8, 16, 16, 32, in_runs, mfma_result},
    {"mfma_i32_32x32x16_i8", I8, 32, 32, 16, in_runs, mfma_result},
    {"mfma_i32_16x16x64_i8", I8, 16, 16, 64, in_runs, mfma_result},
    {"mfma_i32_32x32x32_i8", I8, 32, 32, 32, in_runs, mfma_result},
    {"mfma_f32_16x16x32_??8_??8", F8, 16, 16, 32, in_runs, mfma_result},
    {"mfma_f32_32x32x16_??8_??8", F8, 32, 32, 16, in_runs, mfma_result},
    {"mfma_scale_f32_16x16x128_f8f6f4", SCALED, 16, 16, 128, NULL, mfma_result},
    {"mfma_scale_f32_32x32x64_f8f6f4", SCALED, 32, 32, 64, NULL, mfma_result},
    {"wmma_i32_16x16x16_iu8_w32", I8, 16, 16, 16, gfx11_operand, interleaved_result},
    {"wmma_i32_16x16x16_iu8_w32_gfx12", I8, 16, 16, 16, in_runs, gfx12_result},
    {"wmma_f32_16x16x16_??8_??8_w32_gfx12", F8, 16, 16, 16, in_runs, gfx12_result},
    {"wmma_i32_16x16x64_iu8", I8, 16, 16, 64, in_runs, gfx12_result},
    {"wmma_f32_16x16x64_??8_??8", F8, 16, 16, 64, in_runs, gfx12_result},
    {"wmma_f32_16x16x128_??8_??8", F8, 16, 16, 128, in_runs, gfx12_result},
    {"wmma_scale_f32_16x16x128_f8f6f4", SCALED, 16, 16, 128, NULL, gfx12_result},
    {"m16n8k32.row.col.s32.s8.s8.s32", I8, 16, 8, 32, ptx_8_bits, ptx_result},
    {"m16n8k32.row.col.f32.e?m?.e?m?.f32", F8, 16, 8, 32, ptx_8_bits, ptx_result},
};

struct product {
    const char *name;
    struct assembly_operand operand[2], sums;
    struct matrix_options options;
};

/* AMD's names have the operands' types as in _fp8_bf8, and PTX as in .e4m3.e5m2. */
static rocke_dtype named_type(const struct product *product, int which) {
    const char *in_ptx = strstr(product->name, ".f32.e");
    bool is_e4m3 =
        in_ptx ? in_ptx[6 + 5 * which] == '4' : strchr(strchr(product->name, 'x'), '_')[1 + 4 * which] == 'f';
    return product->options.fnuz ? (is_e4m3 ? ROCKE_FP8_FNUZ : ROCKE_BF8_FNUZ) : is_e4m3 ? ROCKE_FP8 : ROCKE_BF8;
}

/* The groups of lanes take runs of a row in turn: 16 elements of 8 bits, or 32 of fewer. A row's scales are in its lane
 * of each group on gfx950, and in the four bytes of its first lane on gfx1250. */
static void gather_scaled(const struct instruction *instruction, void *const *requests, int which,
                          double matrix[MAX_SIDE][MAX_K]) {
    static const rocke_dtype formats[] = {ROCKE_MXFP8, ROCKE_MXBF8, ROCKE_MXFP6, ROCKE_MXBF6, ROCKE_MXFP4};
    int side = instruction->m, groups = job->wave / side;
    for (int lane = 0; lane < job->wave; lane++)
        if (!requests[lane])
            fault("%s without lane %d", instruction->name, lane);
    for (int lane = 0; lane < job->wave; lane++) {
        const struct product *product = requests[lane];
        rocke_dtype dtype = formats[product->options.format[which]];
        int run = test_code_bits(dtype) == 8 ? 16 : 32, row = lane % side;
        for (int e = 0; e < instruction->k / groups; e++) {
            int k = e / run * run * groups + lane / side * run + e % run;
            const struct product *holder = requests[job->wave == 64 ? row + k / 32 * side : row];
            unsigned scale = holder->options.scale[which] >> (job->wave == 64 ? 0 : k / 32 * 8) & 0xff;
            matrix[row][k] = test_code_value(dtype, test_get_code(dtype, product->operand[which].address, e)) *
                             test_code_value(ROCKE_E8M0, scale);
        }
    }
}

static double element_value(enum type type, const struct product *product, int which, int e) {
    const void *elements = product->operand[which].address;
    if (type == I8 || type == F8)
        return test_code_value(type == I8 ? ROCKE_INT8 : named_type(product, which), ((const uint8_t *)elements)[e]);
    if (type == F64)
        return ((const double *)elements)[e];
    if (type == F16)
        return (double)((const _Float16 *)elements)[e];
    union {
        uint32_t bits;
        float value;
    } single = {type == BF16 ? (uint32_t)((const uint16_t *)elements)[e] << 16 : ((const uint32_t *)elements)[e]};
    single.bits &= type == TF32 ? ~UINT32_C(0x1fff) : ~UINT32_C(0);
    return single.value;
}

/* Collects one operand from the lanes. Where two of them hold the same cell, they must agree. */
static void gather(const struct instruction *instruction, void *const *requests, int which,
                   double matrix[MAX_SIDE][MAX_K]) {
    int side = which ? instruction->n : instruction->m;
    bool filled[MAX_SIDE][MAX_K] = {0};
    for (int lane = 0; lane < job->wave; lane++) {
        const struct product *product = requests[lane];
        if (!product)
            fault("%s without lane %d", instruction->name, lane);
        int count = (int)(product->operand[which].bytes / type_bytes[instruction->type]);
        for (int e = 0; e < count; e++) {
            struct cell cell = instruction->operand(lane, e, count, side);
            double value = element_value(instruction->type, product, which, e);
            if (cell.inner >= instruction->k ||
                (filled[cell.outer][cell.inner] && matrix[cell.outer][cell.inner] != value && value == value))
                fault("%s: lane %d has too many elements, or disagrees with its twin", instruction->name, lane);
            filled[cell.outer][cell.inner] = true;
            matrix[cell.outer][cell.inner] = value;
        }
    }
    if (memchr(filled[0], false, (size_t)instruction->k))
        fault("%s: the lanes have too few elements", instruction->name);
}

static const struct instruction *find_instruction(const char *name) {
    static const char *last_name;
    static const struct instruction *last;
    char word[64];
    if (name == last_name)
        return last;
    snprintf(word, sizeof word, "%.*s", (int)strcspn(name, " "), name);
    last_name = name;
    for (const struct instruction *known = instructions; known < instructions + RK_COUNT(instructions); known++)
        if (fnmatch(known->name, word, 0) == 0)
            return last = known;
    fault("the emulator does not know %s", name);
}

static void multiply(void *const *requests) {
    if (!requests[0])
        fault("a matrix instruction without lane 0");
    const struct instruction *instruction = find_instruction(((const struct product *)requests[0])->name);
    static double a[MAX_SIDE][MAX_K], b[MAX_SIDE][MAX_K];
    for (int which = 0; which < 2; which++)
        (instruction->type == SCALED ? gather_scaled : gather)(instruction, requests, which, which ? b : a);
    int count = instruction->m * instruction->n / job->wave;
    for (int lane = 0; lane < job->wave; lane++) {
        struct assembly_operand sums = ((const struct product *)requests[lane])->sums;
        if (sums.bytes != (unsigned)count * type_bytes[instruction->type == F64 ? F64 : F32])
            fault("%s with %u bytes of sums", instruction->name, sums.bytes);
        for (int e = 0; e < count; e++) {
            struct cell cell = instruction->result(lane, e, count, instruction->m);
            double sum = 0;
            for (int k = 0; k < instruction->k; k++)
                sum += a[cell.outer][k] * b[cell.inner][k];
            if (instruction->type == F64)
                ((double *)sums.address)[e] += sum;
            else if (instruction->type == I8)
                ((int32_t *)sums.address)[e] += (int32_t)sum;
            else
                ((float *)sums.address)[e] += (float)sum;
        }
    }
}

void emulate_matrix(const char *name, struct assembly_operand a, struct assembly_operand b,
                    struct assembly_operand sums, struct matrix_options options) {
    with_wave(multiply, &(struct product){name, {a, b}, sums, options});
}

struct transposing_read {
    uint16_t loaded[4], *result;
};

/* Each sixteen lanes load a 4 x 16 matrix, in order, and a lane then gets its own column. */
static void transpose(void *const *requests) {
    for (int lane = 0; lane < job->wave; lane++) {
        for (int row = 0; row < 4; row++) {
            const struct transposing_read *own = requests[lane];
            const struct transposing_read *source = requests[lane / 16 * 16 + row * 4 + lane % 16 / 4];
            if (!own || !source)
                fault("a transposing read needs all lanes");
            own->result[row] = source->loaded[lane % 4];
        }
    }
}

void emulate_transposing_read(const void *address, void *result) {
    struct transposing_read request = {.result = result};
    trace_access(address, sizeof request.loaded, false);
    move_checked(request.loaded, address, sizeof request.loaded);
    with_wave(transpose, &request);
}

unsigned emulate_fp8(float value, int is_fnuz) {
    const rocke_dtype dtype = is_fnuz ? ROCKE_FP8_FNUZ : ROCKE_FP8;
    const unsigned largest = is_fnuz ? 0x7f : 0x7e;
    if (!(fabsf(value) <= test_code_value(dtype, largest)))
        return largest + 1;
    unsigned code = 0;
    for (; code < largest; code++) {
        const double middle = (test_code_value(dtype, code) + test_code_value(dtype, code + 1)) / 2;
        if (fabsf(value) < middle || (fabsf(value) == middle && code % 2 == 0))
            break;
    }
    return signbit(value) && (code || !is_fnuz) ? code | 0x80 : code;
}
