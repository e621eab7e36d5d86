/* The vendors' libraries compute the problem that they are given. hipBLASLt is a stand-in. */
#include "kernels/gemm/gemm.h"
#include "tests/support/shipping.h"
#include "tests/tuner/peer/hipblaslt.h"
#include "tuner/peer/peer.h"

#include <stdlib.h>

static struct rk_problem draw_problem(uint64_t *seed, bool epilogues) {
    struct rk_problem problem = test_gemm_random(seed, 24);
    int64_t *value = problem.value;
    value[GEMM_DTYPE] = value[GEMM_DTYPE_B] = value[GEMM_OUT_DTYPE] =
        test_random_in(seed, 0, 1) ? ROCKE_FP32 : ROCKE_FP64;
    if (!epilogues)
        value[GEMM_BIAS] = value[GEMM_ACTIVATION] = 0;
    rocke_error error;
    assert_ok(rk_problem_complete(&problem, &error), error);
    return problem;
}

static void assert_multiplies(struct rk_peer *peer, int choices, bool epilogues) {
    uint64_t seed = 5;
    for (int index = 0; index < 120; index++) {
        struct rk_problem problem = draw_problem(&seed, epilogues);
        struct test_gemm gemm = test_gemm_make(&problem, seed);
        rocke_error error;
        gemm.operands.workspace = &gemm;
        assert_ok(peer->plan(peer, &problem, index % choices, &error), error);
        assert_false(peer->plan(peer, &problem, choices, &error));
        assert_int_equal(error.status, ROCKE_UNAVAILABLE);
        assert_ok(peer->launch(peer, index % choices, &gemm.operands, NULL, &error), error);
        test_gemm_check(&gemm);
        test_gemm_free(&gemm);
    }
    struct rk_problem unsupported = test_problem("gemm", "{'m': 4, 'n': 4, 'k': 4, 'dtype': 'bf16'}");
    rocke_error error;
    assert_false(peer->plan(peer, &unsupported, 0, &error));
    assert_int_equal(error.status, ROCKE_UNAVAILABLE);
    rk_peer_close(peer);
}

static void hipblaslt_takes_every_layout_and_epilogue(void **state) {
    (void)state;
    setenv("ROCM_PATH", STAND_IN_ROCM, 1);
    rocke_error error;
    struct rk_peer *peer = rk_blas_lt_open(RK_AMD, &error);
    assert_ok(peer, error);
    assert_string_equal(peer->name, "hipBLASLt 1.2.1");
    assert_true(peer->workspace_bytes >= 32 << 20);
    assert_multiplies(peer, 3, true);
}

static void openblas_takes_every_layout(void **state) {
    (void)state;
    struct rk_peer *peer = rk_openblas_open(2, NULL);
    test_need(peer != NULL, "OpenBLAS");
    assert_contains(peer->name, "OpenBLAS 0.");
    assert_multiplies(peer, 1, false);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(hipblaslt_takes_every_layout_and_epilogue),
        cmocka_unit_test(openblas_takes_every_layout),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
