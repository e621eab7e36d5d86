/* Conversions of narrow types on every code point, and the layouts of MX scales. */
#include "tests/support/minifloat.h"
#include "tests/support/narrow.h"
#include "tests/support/testing.h"

#include <float.h>
#include <rocke/formats.h>
#include <stdlib.h>
#include <string.h>

/* From the tables of the OCP's FP8 and MX specifications, and of AMD's CDNA 3 manual for FNUZ. */
static const struct {
    rocke_dtype dtype;
    int nans, infinities;
    double largest, least_subnormal;
} formats[] = {
    {ROCKE_FP8, 2, 0, 448, 0x1p-9},         {ROCKE_BF8, 6, 2, 57344, 0x1p-16}, {ROCKE_FP8_FNUZ, 1, 0, 240, 0x1p-10},
    {ROCKE_BF8_FNUZ, 1, 0, 57344, 0x1p-17}, {ROCKE_MXFP8, 2, 0, 448, 0x1p-9},  {ROCKE_MXBF8, 6, 2, 57344, 0x1p-16},
    {ROCKE_MXFP6, 0, 0, 7.5, 0.125},        {ROCKE_MXBF6, 0, 0, 28, 0.0625},   {ROCKE_MXFP4, 0, 0, 6, 0.5}};

static void assert_same(float found, double expected) {
    if (isnan(expected) ? !isnan(found) : found != (float)expected || !signbit(found) != !signbit(expected))
        test_fail("%a is not %a", found, expected);
}

static void every_code_decodes_as_specified(void **state) {
    (void)state;
    for (int index = 0; index < RK_COUNT(formats); index++) {
        rocke_dtype dtype = formats[index].dtype;
        int nans = 0, infinities = 0;
        double largest = 0;
        for (unsigned code = 0; code < 1U << test_code_bits(dtype); code++) {
            float value = decode_narrow(dtype, code);
            assert_same(value, test_code_value(dtype, code));
            nans += isnan(value) != 0;
            infinities += isinf(value) != 0;
            largest = isfinite(value) ? fmax(largest, value) : largest;
        }
        assert_true(nans == formats[index].nans && infinities == formats[index].infinities);
        assert_true(largest == formats[index].largest && decode_narrow(dtype, 1) == formats[index].least_subnormal);
    }
    for (unsigned code = 0; code < 256; code++) {
        assert_same(decode_e8m0(code), test_code_value(ROCKE_E8M0, code));
        assert_same(decode_narrow(ROCKE_INT8, code), test_code_value(ROCKE_INT8, code));
    }
}

/* FNUZ has no -0. */
static void assert_encodes(rocke_dtype dtype, float value, unsigned code) {
    unsigned sign = 1U << (test_code_bits(dtype) - 1);
    assert_int_equal(encode_minifloat(dtype, value), code);
    assert_int_equal(encode_minifloat(dtype, -value),
                     code == 0 && isnan(test_code_value(dtype, sign)) ? 0 : code | sign);
}

static void encoding_rounds_to_even_and_saturates(void **state) {
    (void)state;
    for (int index = 0; index < RK_COUNT(formats); index++) {
        rocke_dtype dtype = formats[index].dtype;
        unsigned code = 0;
        for (; test_code_value(dtype, code) < formats[index].largest; code++) {
            float low = (float)test_code_value(dtype, code),
                  middle = (low + (float)test_code_value(dtype, code + 1)) / 2;
            assert_encodes(dtype, low, code);
            assert_encodes(dtype, nextafterf(low, INFINITY), code);
            assert_encodes(dtype, nextafterf(middle, 0), code);
            assert_encodes(dtype, middle, code + code % 2);
            assert_encodes(dtype, nextafterf(middle, INFINITY), code + 1);
        }
        const float large[] = {(float)formats[index].largest, (float)formats[index].largest * 1.1F, FLT_MAX, INFINITY};
        for (int at = 0; at < RK_COUNT(large); at++)
            assert_encodes(dtype, large[at], code);
        double of_nan = test_code_value(dtype, encode_minifloat(dtype, NAN));
        assert_true(formats[index].nans ? isnan(of_nan) : of_nan == 0);
    }
}

/* The specification's scale is 2^(floor(log2(largest in the block)) - the exponent of the format's largest). */
static void mx_blocks_get_the_specified_scale(void **state) {
    (void)state;
    for (int index = 4; index < RK_COUNT(formats); index++) {
        rocke_dtype dtype = formats[index].dtype;
        float values[4][32] = {{0}}, back[4][32];
        for (int at = 0; at < 32; at++)
            values[0][at] = values[2][at] = ldexpf((float)(at % 9 - 4), -20);
        values[2][7] = NAN;
        values[3][0] = 0x1.ffp10F;
        uint8_t elements[128], scales[4];
        assert_int_equal(rocke_encode(dtype, values[0], 128, elements, scales, NULL), ROCKE_OK);
        int top = ilogb(formats[index].largest);
        assert_true(scales[0] == 127 - 18 - top && scales[1] == 0 && scales[2] == 255 && scales[3] == 127 + 10 - top);
        assert_int_equal(rocke_decode(dtype, elements, scales, 128, back[0], NULL), ROCKE_OK);
        for (int at = 0; at < 32; at++) {
            assert_true(ldexp(test_code_value(dtype, test_get_code(dtype, elements, at)), scales[0] - 127) ==
                        values[0][at]);
            assert_true(back[0][at] == values[0][at] && back[1][at] == 0 && isnan(back[2][at]));
        }
        assert_true(back[3][0] == ldexp(formats[index].largest, 10 - top));
    }
    rocke_error error;
    assert_int_equal(rocke_encode(ROCKE_MXFP4, (float[33]){0}, 33, (uint8_t[33]){0}, (uint8_t[2]){0}, &error),
                     ROCKE_BAD_INPUT);
    assert_contains(error.message, "blocks of 32");
    assert_int_equal(rocke_decode(ROCKE_BF16, "", NULL, 1, (float[1]){0}, NULL), ROCKE_BAD_INPUT);
}

static void swizzles_follow_the_published_layouts(void **state) {
    (void)state;
    static const int examples[][3] = {{16, 0, 1},  {0, 4, 2},    {1, 0, 4},    {0, 1, 64},
                                      {0, 8, 256}, {32, 0, 512}, {37, 13, 854}};
    for (int index = 0; index < RK_COUNT(examples); index++)
        assert_int_equal(test_scale_offset(ROCKE_HOST_PRE_SWIZZLE, 64, 16, examples[index][0], examples[index][1]),
                         examples[index][2]);
    uint64_t seed = 3;
    for (int round = 0; round < 300; round++) {
        rocke_scale_layout layout = ROCKE_NO_SWIZZLE + round % 3;
        int64_t rows = test_random_in(&seed, 1, 70), columns = test_random_in(&seed, 1, 20);
        uint8_t from[96 * 24], to[96 * 24 + 1], expected[96 * 24 + 1] = {0};
        for (int64_t at = 0; at < rows * columns; at++)
            expected[test_scale_offset(layout, rows, columns, at / columns, at % columns)] = from[at] =
                (uint8_t)test_random_in(&seed, 1, 255);
        size_t bytes = rocke_scale_bytes(layout, rows, columns * 32);
        assert_int_equal(bytes, rk_round_up(rows, round % 3 == 1 ? 32 : 1) *
                                    rk_round_up(columns, (int[]){1, 8, 4}[round % 3]));
        memset(to, expected[bytes] = 0x55, sizeof to);
        assert_int_equal(rocke_swizzle_scales(layout, rows, columns * 32, from, to, NULL), ROCKE_OK);
        assert_memory_equal(to, expected, bytes + 1);
    }
    assert_int_equal(rocke_swizzle_scales(ROCKE_NO_SWIZZLE, 1, 33, (uint8_t[2]){0}, (uint8_t[2]){0}, NULL),
                     ROCKE_BAD_INPUT);
    uint8_t memory[8] = {1, 2, 3, 4};
    assert_int_equal(rocke_swizzle_scales(ROCKE_NO_SWIZZLE, 1, 128, memory, memory + 3, NULL), ROCKE_BAD_INPUT);
    assert_int_equal(rocke_swizzle_scales(ROCKE_NO_SWIZZLE, 1, 128, memory, memory + 4, NULL), ROCKE_OK);
    assert_memory_equal(memory, ((uint8_t[]){1, 2, 3, 4, 1, 2, 3, 4}), sizeof memory);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_code_decodes_as_specified),
        cmocka_unit_test(encoding_rounds_to_even_and_saturates),
        cmocka_unit_test(mx_blocks_get_the_specified_scale),
        cmocka_unit_test(swizzles_follow_the_published_layouts),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
