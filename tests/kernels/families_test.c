/* Norm and MoE on the CPU from end to end: tuning, bench, selftest and librocke. And their code for every GPU. */
#include "kernels/moe/moe.h"
#include "kernels/norm/norm.h"
#include "tests/support/layers.h"
#include "tests/support/planted.h"
#include "tests/support/tiled.h"
#include "tuner/compile/compile.h"

#include <rocke/moe.h>
#include <rocke/norm.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

enum { MOST_MAPPINGS = 16 };

static const char *const routings[] = {"uniform", "skewed", "empty_experts", "all_to_one"};

static struct {
    char *base;
    size_t bytes;
} mappings[MOST_MAPPINGS];
static int mapping_count;

/* It takes no room until it is touched, and ends at a page that may not be. */
static void *allocate(size_t bytes) {
    size_t page = 1 << 16, whole = (size_t)rk_round_up((int64_t)bytes, (int64_t)page);
    char *base = mmap(NULL, whole + page, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    assert_true(base != MAP_FAILED && mapping_count < MOST_MAPPINGS && mprotect(base + whole, page, PROT_NONE) == 0);
    mappings[mapping_count].base = base;
    mappings[mapping_count++].bytes = whole + page;
    return base + whole - rk_round_up((int64_t)bytes, 16);
}

static void check_and_free(struct test_layer *layer) {
    rocke_error error;
    assert_ok(test_layer_check(layer, &error), error);
    for (; mapping_count > 0; mapping_count--)
        munmap(mappings[mapping_count - 1].base, mappings[mapping_count - 1].bytes);
}

static const char *first_row_text(const struct test_run *run, const char *key) {
    const char *text = json_string_value(json_object_get(json_array_get(json_object_get(run->json, "rows"), 0), key));
    return text ? text : "";
}

static int tune(void **state) {
    struct test_run norm = test_run("rocke-tune --family norm --device cpu --shape 9x333 --kind layernorm --dtype bf16 "
                                    "--set vectors=2 --json --out %s",
                                    test_path("results"));
    assert_exit(norm, 0);
    assert_string_equal(first_row_text(&norm, "kind"), "layernorm");
    const char *workload = test_write("moe.csv", "shape,dtype\n12x6x2x72x40,bf16\n12x6x2x64x32,fp8\n");
    struct test_run moe = test_run("rocke-tune --family moe --device cpu --workload %s --routing skewed "
                                   "--evals 1 --json --out %s",
                                   workload, test_path("results"));
    assert_exit(moe, 0);
    assert_string_equal(first_row_text(&moe, "routing"), "skewed");
    test_run_free(&norm);
    test_run_free(&moe);
    const rocke_options options = {.size = sizeof options, .device = "cpu"};
    rocke_error error;
    rocke_library *library;
    assert_ok(rocke_open(test_path("results"), &options, &library, &error) == ROCKE_OK, error);
    *state = library;
    return 0;
}

static int close_library(void **state) {
    rocke_close(*state);
    return 0;
}

static void bench_checks_both_families(void **state) {
    (void)state;
    struct test_run run = test_run("rocke-tune bench --device cpu --tables %s --rounds 1 --json", test_path("results"));
    assert_exit(run, 0);
    const json_t *rows = json_object_get(run.json, "rows");
    assert_int_equal(json_array_size(rows), 3);
    for (size_t index = 0; index < 3; index++)
        assert_true(json_is_true(json_object_get(json_array_get(rows, index), "correct")));
    test_run_free(&run);
}

static rocke_norm_operands norm_operands(const struct test_layer *layer) {
    void *const *buffer = layer->operands.buffer;
    bool in_place = layer->problem.value[NORM_IN_PLACE];
    return (rocke_norm_operands){sizeof(rocke_norm_operands),
                                 buffer[NORM_X],
                                 buffer[NORM_ADDEND],
                                 buffer[NORM_WEIGHT],
                                 buffer[NORM_BIAS],
                                 buffer[in_place ? NORM_X : NORM_Y],
                                 buffer[in_place ? NORM_ADDEND : NORM_SUM]};
}

/* Returns where the plan came from. */
static int check_norm(rocke_library *library, rocke_norm norm, double mean) {
    struct test_layer layer;
    test_norm_make(&layer,
                   test_problem("norm",
                                "{'rows': %d, 'cols': %d, 'dtype': '%s', 'kind': '%s', 'residual': %d, 'in_place': %d}",
                                (int)norm.rows, (int)norm.cols, rk_dtype_names[norm.dtype],
                                norm.kind ? "layernorm" : "rmsnorm", norm.residual, norm.in_place),
                   mean, allocate);
    rocke_norm_operands operands = norm_operands(&layer);
    rocke_plan plan;
    rocke_error error;
    assert_ok(rocke_norm_plan(library, &norm, &plan, &error) == ROCKE_OK &&
                  rocke_norm_launch(&plan, &operands, layer.operands.scalar[NORM_EPSILON], NULL, &error) == ROCKE_OK,
              error);
    check_and_free(&layer);
    return plan.source;
}

static void the_library_runs_any_norm(void **state) {
    const size_t size = sizeof(rocke_norm);
    assert_int_equal(check_norm(*state, (rocke_norm){size, 9, 333, ROCKE_BF16, ROCKE_LAYERNORM, 0, 0}, 0), ROCKE_TUNED);
    assert_int_equal(check_norm(*state, (rocke_norm){size, 70, 9001, ROCKE_BF16, ROCKE_LAYERNORM, 0, 1}, 200),
                     ROCKE_MODEL);
    assert_int_equal(check_norm(*state, (rocke_norm){size, 2, 50000, ROCKE_FP32, ROCKE_LAYERNORM, 1, 0}, 1e6),
                     ROCKE_FALLBACK);
    uint64_t seed = 1;
    for (int turn = 0; turn < 48; turn++) {
        const rocke_norm norm = {size,
                                 test_random_in(&seed, 1, 40),
                                 test_random_in(&seed, 1, 300),
                                 ROCKE_BF16 + turn % 3,
                                 turn % 2,
                                 turn / 6 % 2,
                                 turn / 12 % 2};
        check_norm(*state, norm, turn < 24 ? 0 : 100);
    }
}

/* Launches twice, the second time on the used workspace, and returns where the plan came from. */
static int check_moe(rocke_library *library, rocke_moe moe, const int32_t *ids) {
    struct test_layer layer;
    test_moe_make(&layer,
                  test_problem("moe",
                               "{'tokens': %d, 'experts': %d, 'top_k': %d, 'hidden': %d, 'intermediate': %d, "
                               "'dtype': '%s', 'routing': '%s'}",
                               (int)moe.tokens, (int)moe.experts, (int)moe.top_k, (int)moe.hidden,
                               (int)moe.intermediate, rk_dtype_names[moe.dtype], routings[moe.routing]),
                  ids, allocate);
    rocke_plan plan;
    rocke_error error;
    assert_ok(rocke_moe_plan(library, &moe, ROCKE_ANY_WORKSPACE, &plan, &error) == ROCKE_OK, error);
    void *const *buffer = layer.operands.buffer;
    size_t out_bytes = (size_t)rk_buffer_span(&layer.buffers[MOE_OUT]);
    rocke_moe_operands operands = {sizeof operands,
                                   buffer[MOE_X],
                                   buffer[MOE_GATE_UP],
                                   buffer[MOE_DOWN],
                                   buffer[MOE_IDS],
                                   buffer[MOE_WEIGHTS],
                                   buffer[MOE_OUT],
                                   memset(allocate(plan.workspace_bytes), 0xff, plan.workspace_bytes),
                                   plan.workspace_bytes,
                                   buffer[MOE_SCALES],
                                   (float)layer.operands.scalar[MOE_X_SCALE],
                                   (float)layer.operands.scalar[MOE_MIDDLE_SCALE]};
    assert_ok(rocke_moe_launch(&plan, &operands, NULL, &error) == ROCKE_OK, error);
    operands.out = allocate(out_bytes);
    assert_ok(rocke_moe_launch(&plan, &operands, NULL, &error) == ROCKE_OK, error);
    assert_memory_equal(operands.out, buffer[MOE_OUT], out_bytes);
    check_and_free(&layer);
    return plan.source;
}

static void the_library_runs_any_experts(void **state) {
    const size_t size = sizeof(rocke_moe);
    assert_int_equal(check_moe(*state, (rocke_moe){size, 12, 6, 2, 72, 40, ROCKE_BF16, ROCKE_SKEWED}, NULL),
                     ROCKE_TUNED);
    static const int32_t strays[] = {-1, 6, INT32_MAX, INT32_MIN};
    assert_int_equal(check_moe(*state, (rocke_moe){size, 2, 6, 2, 8, 8, ROCKE_BF16, 0}, strays), ROCKE_MODEL);
    uint64_t seed = 1;
    for (int turn = 0; turn < 24; turn++) {
        rocke_moe moe = {size, .dtype = turn < 16 ? ROCKE_BF16 : ROCKE_FP16 + turn / 20, .routing = turn % 4};
        moe.tokens = test_random_in(&seed, 1, 60);
        moe.experts = test_random_in(&seed, 1, 20);
        moe.top_k = test_random_in(&seed, 1, rk_min(moe.experts, 4));
        moe.hidden = 8 * test_random_in(&seed, 1, 40);
        moe.intermediate = 8 * test_random_in(&seed, 1, 14);
        assert_int_equal(check_moe(*state, moe, NULL), turn < 16 ? ROCKE_MODEL : ROCKE_FALLBACK);
    }
}

static void fp8_experts_are_right(void **state) {
    for (rocke_dtype dtype = ROCKE_FP8; dtype <= ROCKE_FP8_FNUZ; dtype += ROCKE_FP8_FNUZ - ROCKE_FP8) {
        const rocke_moe moe = {sizeof moe, 19, 5, 2, 304, 48, (int32_t)dtype, ROCKE_SKEWED};
        assert_int_equal(check_moe(*state, moe, NULL), dtype == ROCKE_FP8 ? ROCKE_MODEL : ROCKE_FALLBACK);
    }
}

static void full_weights_may_pass_two_billion_elements(void **state) {
    static const int32_t ids[] = {1023, 0, 512, 1023};
    const rocke_moe moe = {sizeof moe, 2, 1024, 2, 2048, 1032, ROCKE_BF16, 0};
    assert_int_equal(check_moe(*state, moe, ids), ROCKE_MODEL);
    assert_int_equal(check_moe(*state, (rocke_moe){sizeof moe, 2, 1024, 2, 2048, 1032, ROCKE_FP16, 0}, ids),
                     ROCKE_FALLBACK);
}

static void misuse_is_named(void **state) {
    rocke_plan plan;
    rocke_error error;
    rocke_moe moe = {sizeof moe, 4, 6, 7, 64, 64, ROCKE_BF16, 0};
    assert_int_equal(rocke_moe_plan(*state, &moe, ROCKE_ANY_WORKSPACE, &plan, &error), ROCKE_BAD_INPUT);
    assert_contains(error.message, "only 6 experts");
    moe.top_k = 2;
    assert_int_not_equal(rocke_moe_plan(*state, &moe, 0, &plan, &error), ROCKE_OK);
    assert_contains(error.message, "workspace");
    moe.hidden = 60;
    assert_int_equal(rocke_moe_plan(*state, &moe, ROCKE_ANY_WORKSPACE, &plan, &error), ROCKE_BAD_INPUT);
    assert_contains(error.message, "hidden is 60, but must be a multiple of 8");

    const rocke_norm norm = {sizeof norm, 1, 4, ROCKE_FP32, ROCKE_RMSNORM, 0, 1};
    alignas(16) float x[4] = {0}, other[4] = {0};
    assert_int_equal(rocke_norm_plan(*state, &norm, &plan, &error), ROCKE_OK);
    rocke_norm_operands operands = {sizeof operands, .x = x, .weight = other, .y = other};
    assert_int_equal(rocke_norm_launch(&plan, &operands, 1e-5, NULL, &error), ROCKE_BAD_INPUT);
    assert_contains(error.message, "y must be x");
    operands.y = x;
    assert_int_equal(rocke_norm_launch(&plan, &operands, -1, NULL, &error), ROCKE_BAD_INPUT);
    assert_contains(error.message, "epsilon");
    operands.bias = other;
    assert_int_equal(rocke_norm_launch(&plan, &operands, 1e-5, NULL, &error), ROCKE_BAD_INPUT);
    assert_contains(error.message, "RMSNorm takes none");
}

static void routings_have_their_loads(void **state) {
    (void)state;
    enum { TOKENS = 2000, EXPERTS = 64, TOP_K = 2, SLOTS = TOKENS * TOP_K };
    static const struct {
        int busy, least_top, most_top; /* The experts with tokens, and the bounds of the largest load. */
    } wanted[] = {{64, 63, 100}, {64, 600, 1200}, {16, 250, 320}, {1, SLOTS, SLOTS}};
    for (int routing = 0; routing < RK_COUNT(routings); routing++) {
        struct rk_problem problem = test_problem("moe",
                                                 "{'tokens': %d, 'experts': %d, 'top_k': %d, 'hidden': 8, "
                                                 "'intermediate': 16, 'dtype': 'fp32', 'routing': '%s'}",
                                                 TOKENS, EXPERTS, TOP_K, routings[routing]);
        int32_t ids[SLOTS];
        int loads[EXPERTS] = {0}, busy = 0, top = 0;
        rk_moe.make_input(&problem, MOE_IDS, 77, true, ids);
        for (int slot = 0; slot < SLOTS; slot++) {
            assert_in_range(ids[slot], 0, EXPERTS - 1);
            busy += loads[ids[slot]]++ == 0;
            top = (int)rk_max(top, loads[ids[slot]]);
        }
        assert_int_equal(busy, wanted[routing].busy);
        assert_in_range(top, wanted[routing].least_top, wanted[routing].most_top);
        assert_int_equal((int)rk_problem_bytes(&problem), 4 * (2 * TOKENS * 8 + 2 * SLOTS + busy * 3 * 8 * 16));
    }
}

/* The faults are small ones, which a loose tolerance or tame data would let pass. */
static void planted_faults_never_win(void **state) {
    (void)state;
    static const struct {
        const char *name, *script, *options;
    } faults[] = {
        {"uncentred",
         "s/if (kind == NORM_LAYER)$/if (0)/; s/= kind == NORM_LAYER ? (float)sum/= 1 ? (float)sum/; "
         "/normalize_row(dtype, NORM_RMS/s/NORM_RMS/kind/",
         "norm --shape 4x1000 --kind layernorm --set vectors=2"},
        {"trusting", "s/\\(count_one(&next_rows.id.)\\) : -1/\\1 : 0/", "moe --shape 8x4x2x64x64 --evals 1"},
        {"short", "s/tile.product.out.m = work.rows;/& tile.product.out.k -= projection->gated;/",
         "moe --shape 8x4x2x2048x64 --dtype bf16 --evals 1"},
    };
    for (int index = 0; index < RK_COUNT(faults); index++) {
        struct test_run run = test_run("ROCKE_CLANG=%s ROCKE_CACHE=%s rocke-tune --device cpu --family %s --out %s",
                                       test_editing_clang(faults[index].name, faults[index].script), test_path("cache"),
                                       faults[index].options, test_path("%s-results", faults[index].name));
        assert_exit(run, 1);
        assert_contains(run.err.data, "elements miss");
        test_run_free(&run);
    }
}

static void full_selftest_passes(void **state) {
    (void)state;
    for (int index = 0; index < 2; index++) {
        struct test_run run = test_run("rocke-tune selftest --device cpu --family %s --out %s", index ? "moe" : "norm",
                                       test_path("selftest.json"));
        assert_exit(run, 0);
        test_run_free(&run);
    }
}

static void compile_for(const char *arch, struct rk_problem problem) {
    struct rk_target target = test_tiled_target(arch);
    const struct rk_config configs[] = {test_layer_config(&problem, &target, NULL, NULL),
                                        {.kernel = problem.family->general},
                                        {.kernel = problem.family->reference}};
    for (int index = 0; index < (test_is_full() ? RK_COUNT(configs) : 1); index++) {
        struct rk_object object;
        rocke_error error;
        assert_ok(rk_compile(&problem, &configs[index], target.arch, &object, &error), error);
        if (index == 0 && (object.resources.spills || object.resources.scratch_bytes))
            test_fail("the default %s kernel for %s spills", problem.family->name, arch);
    }
}

static void compile_both_for(const char *arch) {
    compile_for(
        arch, test_problem("norm", "{'rows': 999, 'cols': 5121, 'dtype': 'bf16', 'kind': 'layernorm', 'residual': 1}"));
    compile_for(
        arch, test_problem(
                  "moe",
                  "{'tokens': 999, 'experts': 64, 'top_k': 6, 'hidden': 2048, 'intermediate': 1408, 'dtype': 'bf16'}"));
}

static void they_compile_for_amd(void **state) {
    (void)state;
    static const char *const others[] = {"gfx1201", "gfx90a", "gfx1151", "gfx1250", "gfx11-generic"};
    for (int index = 0; test_archs[index]; index++)
        compile_both_for(test_archs[index]);
    for (int index = 0; index < (test_is_full() ? RK_COUNT(others) : 1); index++)
        compile_both_for(others[index]);
}

static void they_compile_for_nvidia(void **state) {
    (void)state;
    static const char *const archs[] = {"sm_90", "sm_80", "sm_100", "sm_120"};
    char identity[RK_COMPILER_TEXT];
    if (!rk_compiler_identity(rk_arch_find("sm_90"), identity, NULL))
        test_skip("NVRTC is not installed");
    for (int index = 0; index < (test_is_full() ? RK_COUNT(archs) : 1); index++)
        compile_both_for(archs[index]);
    compile_for(
        "sm_90",
        test_problem("moe",
                     "{'tokens': 999, 'experts': 8, 'top_k': 2, 'hidden': 512, 'intermediate': 512, 'dtype': 'fp8'}"));
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(bench_checks_both_families),
        cmocka_unit_test(the_library_runs_any_norm),
        cmocka_unit_test(the_library_runs_any_experts),
        cmocka_unit_test(fp8_experts_are_right),
        cmocka_unit_test(full_weights_may_pass_two_billion_elements),
        cmocka_unit_test(misuse_is_named),
        cmocka_unit_test(routings_have_their_loads),
        cmocka_unit_test(planted_faults_never_win),
        cmocka_unit_test(full_selftest_passes),
        cmocka_unit_test(they_compile_for_amd),
        cmocka_unit_test(they_compile_for_nvidia),
    };
    if (!test_is_full())
        cmocka_set_skip_filter("full_*");
    return cmocka_run_group_tests(tests, tune, close_library);
}
