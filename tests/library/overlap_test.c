/* Launches whose operands overlap, through each family's public calls, and the search against a map of every byte. */
#include "library/dispatch/overlap.h"
#include "tests/support/shipping.h"

#include <rocke/custom.h>
#include <rocke/moe.h>
#include <rocke/norm.h>
#include <stdalign.h>
#include <string.h>

static alignas(256) float memory[1 << 17];
static rocke_library *library;
static rocke_plan plan;
static rocke_error error;

static int tune(void **state) {
    (void)state;
    struct rk_table table = test_table_begin(test_path("results"), test_cpu_target());
    test_table_add(test_path("results"), &table, test_problem("gemm", "{'m': 8, 'n': 16, 'k': 4096, 'dtype': 'fp32'}"),
                   4);
    test_table_end(test_path("results"), &table);
    test_write("two.c", "void two(float *x, float *y, float *z) { for (int i = 0; i < 8; i++) z[i] = y[i] = -x[i]; }");
    test_write("two.json", "{\"format\": 1, \"family\": \"two\", \"source\": \"two.c\", \"kernel\": \"two\", "
                           "\"shape\": [\"n\"], \"parameters\": {\"p\": [1]}, \"reference\": {\"kernel\": \"two\"}, "
                           "\"arguments\": [{\"name\": \"x\", \"role\": \"in\", \"type\": \"fp32\", \"size\": \"n\"},"
                           "{\"name\": \"y\", \"role\": \"out\", \"type\": \"fp32\", \"size\": \"n\"},"
                           "{\"name\": \"z\", \"role\": \"out\", \"type\": \"fp32\", \"size\": \"n\"}]}");
    struct test_run run = test_run("cd %s && tune='rocke-tune --device cpu --evals 1 --out results --family' && $tune "
                                   "two.json --shape 8 && $tune norm --shape 2x8 && $tune moe --shape 2x2x1x8x8",
                                   test_path("."));
    assert_exit(run, 0);
    test_run_free(&run);
    const rocke_options options = {.size = sizeof options, .device = "cpu"};
    assert_ok(rocke_open(test_path("results"), &options, &library, &error) == ROCKE_OK, error);
    return 0;
}

static int close_library(void **state) {
    (void)state;
    rocke_close(library);
    return 0;
}

/* `refusal` is a part of the message, or NULL if the launch must run. */
static void expect_status(rocke_status status, const char *refusal) {
    assert_int_equal(status, refusal ? ROCKE_BAD_INPUT : ROCKE_OK);
    if (refusal)
        assert_contains(error.message, refusal);
}

static rocke_status gemm_at(int a, int b, int c, int bias, int workspace) {
    const rocke_gemm_operands operands = {sizeof operands,
                                          memory + a,
                                          memory + b,
                                          memory + c,
                                          bias ? memory + bias : NULL,
                                          memory + workspace,
                                          .workspace_bytes = SIZE_MAX};
    return rocke_gemm_launch(&plan, &operands, 1, 0, NULL, &error);
}

static void gemm_takes_slices_of_one_matrix_but_no_overlap(void **state) {
    (void)state;
    rocke_gemm gemm = {sizeof gemm, 8, 8, 8, ROCKE_FP32, .bias = 1};
    expect_status(rocke_gemm_plan(library, &gemm, 0, &plan, &error), NULL);
    expect_status(gemm_at(0, 0, 64, 128, 64), NULL); /* It needs no workspace, so that may point anywhere. */
    expect_status(gemm_at(0, 200, 0, 128, 0), "overlaps a");
    expect_status(gemm_at(0, 200, 60, 128, 0), "overlaps a");
    expect_status(gemm_at(0, 200, 140, 128, 0), "overlaps b");
    expect_status(gemm_at(0, 0, 64, 124, 0), "overlaps bias");
    gemm.lda = gemm.ldb = gemm.ldc = 24;
    expect_status(rocke_gemm_plan(library, &gemm, 0, &plan, &error), NULL);
    expect_status(gemm_at(0, 16, 8, 400, 0), NULL);
    expect_status(gemm_at(0, 16, 12, 400, 0), "overlaps b");
    expect_status(gemm_at(0, 8, 7 * 24 + 4, 400, 0), "overlaps a");
    gemm = (rocke_gemm){sizeof gemm, 8, 16, 4096, .dtype = ROCKE_FP32};
    expect_status(rocke_gemm_plan(library, &gemm, ROCKE_ANY_WORKSPACE, &plan, &error), NULL);
    expect_status(gemm_at(1024, 1024, 512, 0, 0), NULL);
    expect_status(gemm_at(1024, 1024, 508, 0, 0), "overlaps the workspace");
    expect_status(gemm_at(1024, 1024, 0, 0, 576), "overlaps a");
}

static rocke_status norm_at(int x, int residual, int weight, int y, int sum) {
    const rocke_norm_operands operands = {sizeof operands, memory + x,  memory + residual, memory + weight, NULL,
                                          memory + y,      memory + sum};
    return rocke_norm_launch(&plan, &operands, 1e-5, NULL, &error);
}

static void a_norm_works_in_place_or_apart(void **state) {
    (void)state;
    rocke_norm norm = {sizeof norm, 2, 8, ROCKE_FP32, .residual = 1};
    expect_status(rocke_norm_plan(library, &norm, &plan, &error), NULL);
    expect_status(norm_at(0, 16, 32, 40, 56), NULL);
    expect_status(norm_at(0, 16, 32, 0, 16), NULL);
    expect_status(norm_at(0, 100, 32, 8, 56), "overlaps x");
    expect_status(norm_at(0, 100, 32, 0, 88), "overlaps residual");
    expect_status(norm_at(0, 16, 32, 36, 56), "overlaps weight");
    expect_status(norm_at(0, 16, 32, 40, 52), "overlaps sum");
    norm.in_place = 1;
    expect_status(rocke_norm_plan(library, &norm, &plan, &error), NULL);
    expect_status(norm_at(0, 16, 32, 0, 16), NULL);
    expect_status(norm_at(0, 0, 32, 0, 0), "overlaps residual");
    expect_status(norm_at(0, 16, 4, 0, 16), "overlaps weight");
}

static rocke_status moe_at(int out, int workspace) {
    static const int32_t ids[] = {1, 0};
    for (int index = 0; index < 1024; index++)
        memory[index] = (float)(index % 7 - 2);
    const rocke_moe_operands operands = {sizeof operands,
                                         memory + 16,
                                         memory + 256,
                                         memory + 512,
                                         ids,
                                         memory + 640,
                                         memory + out,
                                         memory + workspace,
                                         .workspace_bytes = SIZE_MAX};
    return rocke_moe_launch(&plan, &operands, NULL, &error);
}

static void experts_may_replace_their_input(void **state) {
    (void)state;
    const rocke_moe moe = {sizeof moe, 2, 2, 1, 8, 8, .dtype = ROCKE_FP32};
    expect_status(rocke_moe_plan(library, &moe, ROCKE_ANY_WORKSPACE, &plan, &error), NULL);
    expect_status(moe_at(100000, 1024), NULL);
    expect_status(moe_at(16, 1024), NULL);
    assert_true(memory[100000] != 0);
    assert_memory_equal(memory + 16, memory + 100000, 16 * sizeof(float));
    expect_status(moe_at(4, 1024), "overlaps x");
    expect_status(moe_at(508, 1024), "overlaps gate_up");
    expect_status(moe_at(0, 640), "overlaps weights");
}

static rocke_status custom_at(int x, int y, int z) {
    return rocke_custom_launch(&plan, (void *[]){memory + x, memory + y, memory + z}, 3, NULL, 0, NULL, &error);
}

static void an_own_kernel_may_replace_a_whole_input(void **state) {
    (void)state;
    expect_status(rocke_custom_plan(library, "two", (int64_t[]){8}, 1, NULL, &plan, &error), NULL);
    expect_status(custom_at(0, 8, 16), NULL);
    expect_status(custom_at(0, 0, 8), NULL);
    expect_status(custom_at(0, 4, 16), "overlaps x");
    expect_status(custom_at(0, 8, 8), "overlaps z");
}

static struct rk_buffer random_view(enum rk_role role, int64_t row_bytes, uint64_t *seed) {
    static const rocke_dtype dtypes[] = {ROCKE_INT8, ROCKE_BF16, ROCKE_FP32, ROCKE_MXFP4};
    struct rk_buffer view = {"view", role, .dtype = dtypes[test_random_in(seed, 0, role == RK_IN ? 3 : 2)]};
    view.batches = test_random_in(seed, 1, 3);
    view.rows = test_random_in(seed, 1, 6);
    view.columns = test_random_in(seed, 1, 5);
    view.row_stride = test_random(seed) % 2 ? row_bytes * 8 / rk_dtype_bits(view.dtype) : test_random_in(seed, 5, 40);
    view.batch_stride =
        test_random(seed) % 2 ? view.row_stride * test_random_in(seed, 0, 6) : test_random_in(seed, 1, 99);
    if (view.dtype == ROCKE_MXFP4) /* Rows are whole bytes. */
        view.columns *= 2, view.row_stride *= 2, view.batch_stride *= 2;
    return view;
}

/* Sets `mark` in each byte of the view, and returns the marks that were there. */
static int paint(unsigned char *bytes, const struct rk_buffer *view, int mark) {
    int found = 0, bits = rk_dtype_bits(view->dtype);
    for (int64_t line = 0; line < view->batches * view->rows; line++) {
        int64_t first = (line / view->rows * view->batch_stride + line % view->rows * view->row_stride) * bits;
        for (int64_t bit = first; bit < first + view->columns * bits; bit += 4) {
            found |= bytes[bit / 8];
            bytes[bit / 8] |= (unsigned char)mark;
        }
    }
    return found;
}

static void views_are_refused_exactly_if_they_share_a_byte(void **state) {
    (void)state;
    uint64_t seed = 1;
    int trials = 50000, refused = 0;
    for (int trial = 0; trial < trials; trial++) {
        unsigned char bytes[4096] = {0};
        int64_t row_bytes = 4 * test_random_in(&seed, 5, 16);
        const struct rk_buffer views[] = {random_view(RK_IN, row_bytes, &seed), random_view(RK_OUT, row_bytes, &seed)};
        const struct rk_operands operands = {.buffer = {bytes + 300, bytes + test_random_in(&seed, 0, 600)}};
        paint(operands.buffer[0], &views[0], 1);
        bool shared = paint(operands.buffer[1], &views[1], 2) & 1;
        assert_int_equal(rk_check_overlaps(views, 2, &operands, 0, NULL), !shared);
        refused += shared;
    }
    assert_in_range(refused, trials / 10, trials * 9 / 10);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(gemm_takes_slices_of_one_matrix_but_no_overlap),
        cmocka_unit_test(a_norm_works_in_place_or_apart),
        cmocka_unit_test(experts_may_replace_their_input),
        cmocka_unit_test(an_own_kernel_may_replace_a_whole_input),
        cmocka_unit_test(views_are_refused_exactly_if_they_share_a_byte),
    };
    return cmocka_run_group_tests(tests, tune, close_library);
}
