/* oneDNN as a peer, against the real library and its headers, which tools/check puts in ROCKE_TEST_ONEDNN. */
#include "kernels/gemm/gemm.h"
#include "tests/support/shipping.h"
#include "tuner/peer/peer.h"

#include <dlfcn.h>
#include <stdlib.h>
#include <unistd.h>

/* A library that the process has loaded is the one that the peer finds. */
static void load_onednn(void) {
    const char *root = getenv("ROCKE_TEST_ONEDNN");
    char path[PATH_MAX];
    test_need(root && rk_path(path, NULL, "%s/lib/libdnnl.so.3", root) && access(path, F_OK) == 0,
              "oneDNN 3, in ROCKE_TEST_ONEDNN");
    if (!dlopen(path, RTLD_LAZY))
        fail_msg("%s", dlerror());
}

static void its_constants_and_structs_are_those_of_the_headers(void **state) {
    (void)state;
    load_onednn();
    struct test_run run =
        test_run("cd '" TEST_SOURCE_DIR
                 "' && cc -fsyntax-only -xc -I. -I\"$ROCKE_TEST_ONEDNN/include\" tests/tuner/peer/onednn_abi.in");
    assert_exit(run, 0);
    test_run_free(&run);
}

/* Mostly on fp32, which it has on every processor. */
static void it_takes_every_layout_and_epilogue(void **state) {
    (void)state;
    load_onednn();
    rocke_error error;
    struct rk_peer *peer = rk_onednn_open(2, &error);
    assert_ok(peer, error);
    uint64_t seed = 7;
    int served = 0;
    for (int index = 0; index < 120; index++) {
        struct rk_problem problem = test_gemm_random(&seed, 24);
        int64_t *value = problem.value;
        value[GEMM_DTYPE] = value[GEMM_DTYPE_B] = value[GEMM_OUT_DTYPE] = index % 4 ? ROCKE_FP32 : ROCKE_BF16;
        assert_ok(rk_problem_complete(&problem, &error), error);
        if (!peer->plan(peer, &problem, 0, &error)) {
            assert_contains(error.message, "no optimised code");
            continue;
        }
        struct test_gemm gemm = test_gemm_make(&problem, seed);
        assert_ok(peer->launch(peer, 0, &gemm.operands, NULL, &error), error);
        test_gemm_check(&gemm);
        test_gemm_free(&gemm);
        served++;
    }
    assert_in_range(served, 60, 120);
    rk_peer_close(peer);
}

static void the_dtype_decides_which_library_is_the_peer(void **state) {
    (void)state;
    load_onednn();
    static const char *const cases[][2] = {{"bf16", "oneDNN 3."}, {"fp32", "OpenBLAS 0."}, {"fp16", "oneDNN 3."}};
    struct rk_peer *peer = rk_cpu_peer_open(1, NULL);
    for (int index = 0; index < RK_COUNT(cases); index++) {
        const struct rk_problem problem =
            test_problem("gemm", "{'m': 8, 'n': 8, 'k': 8, 'dtype': '%s'}", cases[index][0]);
        rocke_error error;
        if (!peer->plan(peer, &problem, 0, &error))
            assert_contains(error.message, "oneDNN has no optimised code");
        assert_contains(peer->name, cases[index][1]);
    }
    rk_peer_close(peer);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(its_constants_and_structs_are_those_of_the_headers),
        cmocka_unit_test(it_takes_every_layout_and_epilogue),
        cmocka_unit_test(the_dtype_decides_which_library_is_the_peer),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
