/* Preshuffled weights through librocke's public calls, and through the command. */
#include "kernels/gemm/gemm.h"
#include "library/vendor/vendor.h"
#include "tests/support/planted.h"
#include "tests/support/shipping.h"

#include <stdlib.h>
#include <string.h>

/* Each element holds 100 times its row, plus its k. */
static void elements_go_where_the_manual_says(void **state) {
    (void)state;
    uint16_t plain[32][24], shuffled[32 * 24];
    for (int row = 0; row < 32; row++)
        for (int k = 0; k < 24; k++)
            plain[row][k] = (uint16_t)(100 * row + k);
    assert_int_equal(rocke_preshuffle(ROCKE_BF16, 32, 24, plain, shuffled, NULL), ROCKE_OK);
    static const int expected[][2] = {{0, 0},     {7, 7},      {8, 100},    {127, 1507}, {128, 8},
                                      {137, 109}, {383, 1523}, {384, 1600}, {767, 3123}};
    for (int index = 0; index < RK_COUNT(expected); index++)
        assert_int_equal(shuffled[expected[index][0]], expected[index][1]);
}

static void every_byte_arrives_for_any_size(void **state) {
    (void)state;
    uint64_t seed = 5;
    for (int round = 0; round < 50; round++) {
        const int64_t n = 16 * test_random_in(&seed, 1, 9), k = 16 * test_random_in(&seed, 1, 9);
        uint8_t *plain = malloc((size_t)(n * k)), *shuffled = malloc((size_t)(n * k));
        assert_true(plain && shuffled);
        for (int64_t at = 0; at < n * k; at++)
            plain[at] = (uint8_t)test_random(&seed);
        assert_int_equal(rocke_preshuffle(ROCKE_FP8, n, k, plain, shuffled, NULL), ROCKE_OK);
        for (int64_t at = 0; at < n * k; at++)
            assert_int_equal(shuffled[test_preshuffled_index(k, 16, at / k, at % k)], plain[at]);
        free(plain);
        free(shuffled);
    }
}

static void what_cannot_be_shuffled_is_refused_and_left_alone(void **state) {
    (void)state;
    static const struct {
        rocke_dtype dtype;
        int n, k, distance;
        const char *reason;
    } cases[] = {{ROCKE_BF16, 24, 8, 2048, "multiple of 16"},
                 {ROCKE_INT8, 16, 24, 2048, "one of 16"},
                 {ROCKE_FP32, 16, 8, 2048, "not fp32"},
                 {ROCKE_MXFP8, 16, 32, 2048, "not mxfp8"},
                 {ROCKE_FP16, 0, 8, 2048, "n "},
                 {(rocke_dtype)99, 16, 8, 2048, "dtype"},
                 {ROCKE_FP16, 16, 8, 0, "overlap"},
                 {ROCKE_FP16, 16, 8, 255, "overlap"}};
    uint8_t memory[4096], before[sizeof memory];
    for (size_t at = 0; at < sizeof memory; at++)
        before[at] = memory[at] = (uint8_t)(at % 251);
    rocke_error error;
    for (const typeof(*cases) *own = cases; own < cases + RK_COUNT(cases); own++) {
        assert_int_equal(rocke_preshuffle(own->dtype, own->n, own->k, memory, memory + own->distance, &error),
                         ROCKE_BAD_INPUT);
        assert_contains(error.message, own->reason);
    }
    assert_int_equal(rocke_preshuffle(ROCKE_FP16, 16, 8, NULL, memory, &error), ROCKE_BAD_INPUT);
    assert_memory_equal(memory, before, sizeof memory);
}

/* The expected values are those of the plain weights, with which a row is also tuned. */
static void shuffled_weights_give_the_plain_ones_product(void **state) {
    (void)state;
    const struct rk_problem plain =
        test_problem("gemm", "{'m': 21, 'n': 80, 'k': 72, 'batch': 2, 'dtype': 'fp16', 'bias': 1}");
    struct rk_table table = test_table_begin(test_path("cpu"), test_cpu_target());
    test_table_add(test_path("cpu"), &table, plain, 1);
    test_table_end(test_path("cpu"), &table);
    struct test_gemm gemm = test_gemm_make(&plain, 3);
    void *const *buffer = gemm.operands.buffer, *shuffled = malloc(gemm.bytes[GEMM_B]);
    const rocke_gemm_operands operands = {sizeof operands, buffer[GEMM_A], shuffled, buffer[GEMM_C],
                                          .bias = buffer[GEMM_BIAS_VECTOR]};
    rocke_gemm call = test_gemm_public(&plain);
    call.layout = ROCKE_PRESHUFFLED;
    rocke_library *library;
    rocke_plan plan;
    rocke_error error;
    assert_ok(
        !rocke_preshuffle(ROCKE_FP16, 160, 72, buffer[GEMM_B], shuffled, &error) &&
            !rocke_open(test_path("cpu"), &(rocke_options){sizeof(rocke_options), .device = "cpu"}, &library, &error) &&
            !rocke_gemm_plan(library, &call, 0, &plan, &error) &&
            !rocke_gemm_launch(&plan, &operands, 0.5, 0, NULL, &error),
        error);
    test_gemm_check(&gemm);
    call.ldb = 80;
    call.stride_b = 0;
    assert_int_equal(rocke_gemm_plan(library, &call, 0, &plan, &error), ROCKE_BAD_INPUT);
    assert_contains(error.message, "an ldb of k");
    rocke_close(library);
    test_gemm_free(&gemm);
    free(shuffled);
    /* bench holds the same kernel to the tuner's reference, which has its own formula for the layout. */
    test_write("shuffled.csv", "m,n,k,dtype,layout\n21,80,72,fp16,preshuffled\n9,48,80,int8,preshuffled\n");
    expect(0, "9x48x80", "rocke-tune bench --device cpu --tables cpu --workload shuffled.csv --rounds 1");
}

/* Like 0.1.1's, the planted kernel has the function for plain weights and not the other. */
static void an_older_general_kernel_is_refused_at_planning_until_a_tune_renews_it(void **state) {
    (void)state;
    const struct rk_problem plain = test_problem("gemm", "{'m': 5, 'n': 16, 'k': 8, 'dtype': 'bf16'}");
    const char *folder = test_path("older");
    struct rk_table table = test_table_begin(folder, test_cpu_target());
    test_table_plant_general(folder, &table, test_planted_general(&plain, CRASHES).path);
    table.general.source = 1;
    test_table_end(folder, &table);
    rocke_gemm call = test_gemm_public(&plain);
    call.layout = ROCKE_PRESHUFFLED;
    for (int tuned = 0; tuned < 2; tuned++) {
        rocke_library *library;
        rocke_plan plan;
        rocke_error error;
        if (tuned)
            expect(0, "", "rocke-tune tune --device cpu --shape 8x8x8 --evals 1 --no-base --no-peer --out older");
        assert_ok(!rocke_open(folder, &(rocke_options){sizeof(rocke_options), .device = "cpu"}, &library, &error),
                  error);
        assert_int_equal(rocke_gemm_plan(library, &call, 0, &plan, &error), tuned ? ROCKE_OK : ROCKE_UNAVAILABLE);
        if (!tuned)
            assert_contains(error.message, "tune any shape");
        rocke_close(library);
    }
}

static void only_the_portable_gpu_kernel_is_offered(void **state) {
    (void)state;
    struct rk_problem problem = test_problem("gemm", "{'m': 16, 'n': 64, 'k': 256, 'dtype': 'bf16'}");
    assert_true(rk_vendor_may_have(&problem));
    problem.value[GEMM_LAYOUT] = GEMM_PRESHUFFLED;
    assert_false(rk_vendor_may_have(&problem));
    expect(0, "tiled", "rocke-tune space --family gemm --gpu-targets sm_90 --shape 16x4096x4096 --layout preshuffled");
    expect(1, "needs_plain_weights",
           "rocke-tune space --family gemm --gpu-targets sm_90 --shape 16x4096x4096 --layout preshuffled --set "
           "kernel=hopper");
    expect(0, "no gemm kernel runs it",
           "rocke-tune tune --device cpu --shape 16x64x64 --dtype bf16 --layout preshuffled");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(elements_go_where_the_manual_says),
        cmocka_unit_test(every_byte_arrives_for_any_size),
        cmocka_unit_test(what_cannot_be_shuffled_is_refused_and_left_alone),
        cmocka_unit_test(shuffled_weights_give_the_plain_ones_product),
        cmocka_unit_test(an_older_general_kernel_is_refused_at_planning_until_a_tune_renews_it),
        cmocka_unit_test(only_the_portable_gpu_kernel_is_offered),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
