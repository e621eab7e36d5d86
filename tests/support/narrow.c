/* Makes and checks low-precision GEMMs on the host. */
#include "tests/support/narrow.h"

#include "tests/support/minifloat.h"
#include "tests/support/shipping.h"

#include <float.h>
#include <rocke/formats.h>
#include <stdlib.h>
#include <string.h>

int64_t test_scale_offset(int layout, int64_t rows, int64_t columns, int64_t row, int64_t column) {
    if (layout == ROCKE_HOST_PRE_SWIZZLE)
        return row / 32 * 32 * rk_round_up(columns, 8) + column / 8 * 256 + column % 4 * 64 + row % 16 * 4 +
               column / 4 % 2 * 2 + row / 16 % 2;
    return layout == ROCKE_IN_MEMORY_SWIZZLE ? column / 4 * rows * 4 + row * 4 + column % 4 : row * columns + column;
}

struct element {
    int64_t batch, row, k;
};

static uint64_t noise(enum gemm_buffer side, int purpose, int64_t first, int64_t second, int64_t third) {
    uint64_t state = (uint64_t)(((first * 100003 + second) * 100003 + third) * 4 + side * 2 + purpose);
    return test_random(&state) >> 8;
}

/* Writes the element's scale, and returns it. */
static double put_scale(struct test_narrow *gemm, enum gemm_buffer side, struct element at, bool every_code) {
    const int64_t *value = gemm->problem.value;
    enum gemm_scale kind = value[GEMM_SCALE_A + side];
    int64_t rows = value[GEMM_M + side], columns = value[GEMM_K] / 32;
    if (IS_MX(gemm_dtype(&gemm->problem, side))) {
        /* The smallest scales that it draws leave every product a normal number. */
        unsigned wide = at.row % 251 == 250 ? 255 : 20 + (unsigned)(at.row * 7) % 210;
        unsigned code = !every_code      ? 124 + noise(side, 1, at.batch, at.row, at.k / 32) % 7
                        : side == GEMM_A ? 127
                                         : wide;
        for (int layout = ROCKE_NO_SWIZZLE; layout <= ROCKE_IN_MEMORY_SWIZZLE; layout++) {
            int64_t start = at.batch * (int64_t)rocke_scale_bytes(layout, rows, value[GEMM_K]);
            uint8_t *scales = gemm->operands.buffer[gemm_scale_index(side, layout)];
            scales[start + test_scale_offset(layout, rows, columns, at.row, at.k / 32)] = (uint8_t)code;
        }
        return test_code_value(ROCKE_E8M0, code);
    }
    if (!kind)
        return 1;
    int64_t height = kind == GEMM_BY_BLOCK && side == GEMM_B ? 128 : 1;
    int64_t index = at.batch * rk_ceil_div(rows, height) + at.row / height;
    index = kind == GEMM_BY_BLOCK ? index * rk_ceil_div(value[GEMM_K], 128) + at.k / 128
            : kind == GEMM_BY_ROW ? index
                                  : 0;
    float *scales = gemm->operands.buffer[gemm_scale_index(side, ROCKE_NO_SWIZZLE)];
    return scales[index] = 0.3F + (float)(noise(side, 1, index, 0, 0) % 100) / 37;
}

static unsigned code_of_one(rocke_dtype dtype) {
    unsigned code = 0;
    while (test_code_value(dtype, code) != 1)
        code++;
    return code;
}

/* Writes the element, and returns its value. */
static double put_element(const struct rk_buffer *buffer, uint8_t *data, int64_t index, enum gemm_buffer side,
                          struct element at, bool every_code) {
    uint64_t random = noise(side, 0, at.batch, at.row, at.k);
    if (buffer->dtype == ROCKE_BF16) {
        float value = every_code ? (float)(at.row == at.k) : (float)(random % 255) / 64 - 2;
        memcpy(data + 2 * index, (char *)&value + 2, 2);
        return value;
    }
    int bits = test_code_bits(buffer->dtype);
    unsigned code = random % (1U << bits);
    /* Of like size, so that no term hides behind another. */
    while (bits == 8 && buffer->dtype != ROCKE_INT8 && !(fabs(test_code_value(buffer->dtype, code)) <= 8))
        code = (code + 37) % 256;
    if (every_code && side == GEMM_A)
        code = at.row == at.k ? code_of_one(buffer->dtype) : 0;
    else if (every_code)
        code = at.k == at.row % 32 || at.k == (at.row + 5) % 32 ? (unsigned)at.row % (1U << bits) : 0;
    for (int bit = 0; bit < bits; bit++)
        data[(index * bits + bit) / 8] |= (uint8_t)((code >> bit & 1) << (index * bits + bit) % 8);
    return test_code_value(buffer->dtype, code);
}

struct test_narrow test_narrow_make(const struct rk_problem *problem, bool every_code,
                                    void *(*allocate)(size_t bytes)) {
    struct test_narrow gemm = {.problem = *problem, .operands.scalar = {0.5, 0}};
    for (enum gemm_buffer which = GEMM_A; which < GEMM_BUFFER_COUNT; which++) {
        struct rk_buffer buffer = gemm_buffer(problem, which);
        size_t bytes = (size_t)rk_buffer_span(&buffer);
        gemm.operands.buffer[which] = bytes ? allocate(bytes) : NULL;
        if (bytes && which > GEMM_B) /* A and B may be sparse. */
            memset(gemm.operands.buffer[which], 0xff, bytes);
    }
    for (enum gemm_buffer side = GEMM_A; side <= GEMM_B; side++) {
        struct rk_buffer buffer = gemm_buffer(problem, side);
        int64_t rows = problem->value[GEMM_M + side], k = problem->value[GEMM_K];
        gemm.values[side] = calloc((size_t)(buffer.batches * rows * k), sizeof(double));
        assert_non_null(gemm.values[side]);
        for (int64_t index = 0; index < buffer.batches * rows * k; index++) {
            struct element at = {index / k / rows, index / k % rows, index % k};
            int64_t within =
                gemm_is_k_major(problem, side) ? at.row * buffer.row_stride + at.k : at.k * buffer.row_stride + at.row;
            if (side == GEMM_B && problem->value[GEMM_LAYOUT] == ROCKE_PRESHUFFLED)
                within = test_preshuffled_index(k, 16, at.row, at.k);
            gemm.values[side][index] = put_scale(&gemm, side, at, every_code) *
                                       put_element(&buffer, gemm.operands.buffer[side],
                                                   at.batch * buffer.batch_stride + within, side, at, every_code);
        }
    }
    return gemm;
}

static bool check_element(const struct test_narrow *gemm, int64_t batch, int64_t row, int64_t column,
                          rocke_error *error) {
    const int64_t *value = gemm->problem.value;
    const double *a =
        gemm->values[GEMM_A] + ((value[GEMM_STRIDE_A] < 0 ? 0 : batch) * value[GEMM_M] + row) * value[GEMM_K];
    const double *b =
        gemm->values[GEMM_B] + ((value[GEMM_STRIDE_B] < 0 ? 0 : batch) * value[GEMM_N] + column) * value[GEMM_K];
    double sum = 0, size = 0;
    for (int64_t k = 0; k < value[GEMM_K]; k++) {
        sum += 0.5 * a[k] * b[k];
        size += fabs(0.5 * a[k] * b[k]);
    }
    float found =
        ((const float *)gemm->operands.buffer[GEMM_C])[batch * value[GEMM_STRIDE_C] + row * value[GEMM_LDC] + column];
    return (isnan(sum) ? isnan(found) : found == sum || fabs(found - sum) <= 16 * FLT_EPSILON * fmin(size, FLT_MAX)) ||
           rk_fail(error, ROCKE_REJECTED, "C[%d][%d][%d] is %g, not %g", (int)batch, (int)row, (int)column, found, sum);
}

bool test_narrow_check(struct test_narrow *gemm, rocke_error *error) {
    int64_t m = gemm->problem.value[GEMM_M], n = gemm->problem.value[GEMM_N];
    bool right = true;
    for (int64_t index = 0; right && index < gemm->problem.value[GEMM_BATCH] * m * n; index++)
        right = check_element(gemm, index / n / m, index / n % m, index % n, error);
    free(gemm->values[GEMM_A]);
    free(gemm->values[GEMM_B]);
    return right;
}
