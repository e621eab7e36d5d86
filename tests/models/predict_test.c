/* The cost formula, the split rules and model files. Tests of gfx950 alone are of its published constants; tests of
 * sm_90 alone compare with times measured on an H100, or are of clusters. */
#include "core/record.h"
#include "kernels/gemm/gemm.h"
#include "kernels/moe/moe.h"
#include "models/cost.h"
#include "models/predict.h"
#include "tests/support/testing.h"

#include <math.h>

static const struct rk_kernel kernel = {.name = "unfitted"};

static struct rk_target target_of(const char *arch) {
    return (struct rk_target){rk_arch_find(arch), rk_arch_find(arch)->default_units};
}

static struct rk_model shipped(const struct rk_target *target) {
    struct rk_model model;
    rocke_error error;
    assert_ok(rk_model_open(NULL, &rk_gemm, target, &model, &error), error);
    return model;
}

static struct rk_tiling tiling_of(int64_t m, int64_t n, int64_t k, int64_t batch, int tile_m, int tile_n, int tile_k,
                                  int waves) {
    struct rk_tiling tiling = rk_tiling_of(m, n, k, batch, ROCKE_BF16, tile_m, tile_n, tile_k);
    tiling.waves = waves;
    return tiling;
}

static void published_constants_give_rockes_vectors(void **state) {
    (void)state;
    const struct {
        struct rk_tiling tiling;
        int pick;
        double cost, unsplit_cost;
    } vectors[] = {
        {tiling_of(24, 27, 3225600, 1, 32, 16, 64, 2), 1024, 181.5430, 63487.7467},
        {tiling_of(1024, 2048, 6272, 1, 128, 128, 64, 4), 1, 343.2413, 343.2413},
        {tiling_of(128, 128, 32768, 1, 64, 64, 64, 4), 64, 24.7159, 937.5040},
        {tiling_of(1, 9, 201600, 192, 16, 16, 32, 1), 32, 426.5811, 6506.8565},
    };
    struct rk_target target = target_of("gfx950");
    struct rk_model model = shipped(&target);
    assert_int_equal(model.origin, RK_PUBLISHED);
    for (int index = 0; index < RK_COUNT(vectors); index++) {
        struct rk_tiling tiling = vectors[index].tiling;
        assert_true(fabs(rk_cost(&model.published, &tiling, &target) - vectors[index].unsplit_cost) < 1e-4);
        tiling.split_k = rk_choose_split(&model, &kernel, &tiling, &target, 1 << 20);
        tiling.reduces_in_workspace = true;
        assert_int_equal(tiling.split_k, vectors[index].pick);
        assert_true(fabs(rk_cost(&model.published, &tiling, &target) - vectors[index].cost) < 1e-4);
    }
}

static void published_constants_do_not_predict_times(void **state) {
    (void)state;
    struct rk_target target = target_of("gfx950");
    struct rk_model model = shipped(&target), without = model;
    without.origin = RK_NO_MODEL;
    without.published = (struct rk_constants){0};
    struct rk_tiling tiling = tiling_of(1024, 2048, 6272, 1, 128, 128, 64, 4);
    assert_true(rk_predict(&model, &kernel, &tiling, &target) == rk_predict(&without, &kernel, &tiling, &target));
}

static void a_prior_never_chooses_split_factors(void **state) {
    (void)state;
    uint64_t seed = 5;
    for (const char *const *arch = test_archs; *arch; arch++) {
        struct rk_target target = target_of(*arch);
        struct rk_model model = shipped(&target), without = model;
        assert_contains(rk_model_prior_source(&model, &kernel), "AITER");
        rk_constants_estimate(&target, &without.estimated);
        without.prior_source[0] = '\0';
        for (int trial = 0; trial < 200; trial++) {
            struct rk_tiling tiling = tiling_of(test_random_in(&seed, 1, 500), test_random_in(&seed, 1, 2000),
                                                test_random_in(&seed, 1, 60000), 1, 64, 64, 64, 4);
            assert_int_equal(rk_choose_split(&model, &kernel, &tiling, &target, 1024),
                             rk_choose_split(&without, &kernel, &tiling, &target, 1024));
        }
    }
}

/* Independent of the winners: hipBLASLt's bf16 speeds in ROCm/gfx950-gluon-tutorials and HazyResearch/HipKittens. */
static void priors_are_near_other_published_speeds(void **state) {
    (void)state;
    static const struct {
        const char *arch;
        int m, n, k;
        double tflops;
    } speeds[] = {{"gfx942", 4096, 4864, 8256, 641}, {"gfx950", 8192, 8192, 8192, 1575}};
    for (__typeof__(&speeds[0]) at = speeds; at < speeds + RK_COUNT(speeds); at++) {
        struct rk_target target = target_of(at->arch);
        struct rk_model model = shipped(&target);
        struct rk_tiling tiling = tiling_of(at->m, at->n, at->k, 1, 256, 256, 64, 8);
        tiling.stages = 2;
        double time_us = rk_predict(&model, &kernel, &tiling, &target);
        assert_float_equal(2e-6 * at->m * at->n * at->k / time_us / at->tflops, 1, 0.2);
    }
}

static void only_priors_charge_for_block_scales(void **state) {
    (void)state;
    static const char *const archs[] = {"gfx942", "gfx950", "sm_90"};
    for (int index = 0; index < RK_COUNT(archs); index++) {
        struct rk_target target = target_of(archs[index]);
        struct rk_model model = shipped(&target);
        struct rk_tiling tiling = rk_tiling_of(8192, 8192, 8192, 1, ROCKE_FP8, 128, 128, 128);
        tiling.waves = 4;
        double plain_us = rk_predict(&model, &rk_gemm_tiled, &tiling, &target);
        tiling.has_block_scales = true;
        double scaled_us = rk_predict(&model, &rk_gemm_tiled, &tiling, &target);
        assert_true(target.arch->vendor == RK_AMD ? scaled_us > 1.1 * plain_us : scaled_us == plain_us);
    }
}

/* The expected factors are rocKE's. */
static void the_rules_of_thumb_are_as_published(void **state) {
    (void)state;
    struct rk_target target = target_of("gfx942"), newer = target_of("gfx950");
    const struct {
        struct rk_tiling tiling;
        int split;
    } cases[] = {
        {tiling_of(16, 4096, 4096, 1, 16, 64, 64, 4), 8},  {tiling_of(16, 8192, 4096, 1, 16, 64, 64, 4), 1},
        {tiling_of(16, 64, 1280, 1, 16, 64, 64, 4), 2},    /* 2.5 rounds to even. */
        {tiling_of(16, 64, 64 * 35, 1, 16, 64, 64, 4), 1}, /* Neither 4, 3 nor 2 divides 35. */
        {tiling_of(16, 64, 4097, 1, 16, 64, 64, 4), 1},
    };
    for (int index = 0; index < RK_COUNT(cases); index++)
        assert_int_equal(rk_split_by_depth(&cases[index].tiling), cases[index].split);
    struct rk_tiling batch = tiling_of(1, 9, 201600, 192, 16, 16, 32, 1);
    assert_int_equal(rk_split_to_fill(&batch, &target), 24); /* 304 x 16 / 192 is 25; eight dies. */
    struct rk_tiling small = tiling_of(256, 2304, 50176, 1, 64, 64, 64, 4);
    struct rk_tiling large = tiling_of(256, 2304, 50176, 1, 128, 128, 64, 4);
    assert_int_equal(rk_split_to_fill(&small, &target), 4);
    assert_int_equal(rk_split_to_fill(&large, &target), 16);
    assert_int_equal(rk_split_to_fill(&small, &newer), 3);
    assert_int_equal(rk_split_to_fill(&large, &newer), 14);
}

static void every_limit_holds_for_any_problem(void **state) {
    (void)state;
    uint64_t seed = 1;
    for (const char *const *arch = test_archs; *arch; arch++)
        for (int trial = 0; trial < 600; trial++) {
            struct rk_target target = {rk_arch_find(*arch), (int)test_random_in(&seed, 1, 1 << (trial % 17))};
            struct rk_model model = shipped(&target);
            if (trial % 2)
                assert_true(rk_model_set(&model, kernel.name, &model.estimated, NULL));
            struct rk_tiling tiling = tiling_of(test_random_in(&seed, 1, 300), test_random_in(&seed, 1, 300),
                                                test_random_in(&seed, 1, 2000000000 >> trial % 23),
                                                test_random_in(&seed, 1, 100000 >> trial % 19 | 1), 64, 32, 32, 4);
            int limit = (int)test_random_in(&seed, 1, 2000);
            tiling.split_k = rk_choose_split(&model, &kernel, &tiling, &target, limit);
            tiling.reduces_in_workspace = true;
            assert_in_range(tiling.split_k, 1, rk_min(limit, rk_ceil_div(tiling.k, 32)));
            assert_true(tiling.split_k == 1 || tiling.split_k * tiling.batch <= 65535);
            double time_us = rk_predict(&model, &kernel, &tiling, &target);
            assert_true(isfinite(time_us) && time_us > 0);
        }
}

static void estimates_are_near_times_measured_on_an_h100(void **state) {
    (void)state;
    static const struct {
        int m, n, k, tile_m, tile_n, tile_k, stages, multicast_a, multicast_b, split_k;
        bool reduces_in_workspace;
        double time_us;
    } winners[] = {
        {1, 4096, 4096, 8, 64, 128, 5, 1, 1, 2, false, 12.88},
        {16, 6144, 4096, 16, 48, 256, 4, 1, 1, 1, false, 18.47},
        {8, 1280, 8192, 8, 64, 128, 6, 1, 1, 4, false, 8.77},
        {32, 256, 7168, 32, 40, 64, 8, 1, 1, 16, false, 3.56},
        {64, 64, 65536, 16, 64, 128, 6, 1, 1, 33, true, 8.84},
        {256, 256, 32768, 128, 64, 64, 9, 4, 1, 14, true, 15.96},
        {256, 4096, 4096, 128, 64, 64, 9, 1, 2, 1, false, 16.74},
        {4096, 4096, 4096, 128, 256, 64, 4, 1, 2, 1, false, 171.7},
    };
    struct rk_target target = target_of("sm_90");
    struct rk_model model;
    rk_model_none(&target, &model);
    for (__typeof__(&winners[0]) won = winners; won < winners + RK_COUNT(winners); won++) {
        struct rk_tiling tiling = tiling_of(won->m, won->n, won->k, 1, won->tile_m, won->tile_n, won->tile_k, 5);
        tiling.stages = won->stages;
        tiling.multicast_a = won->multicast_a;
        tiling.multicast_b = won->multicast_b;
        tiling.split_k = won->split_k;
        tiling.reduces_in_workspace = won->reduces_in_workspace;
        tiling.resident = 1;
        double time_us = rk_predict(&model, &kernel, &tiling, &target);
        if (fabs(log(time_us / won->time_us)) > log(1.4))
            test_fail("%dx%dx%d took %g us, not %g", won->m, won->n, won->k, won->time_us, time_us);
    }
}

static void one_cluster_too_many_costs_a_round(void **state) {
    (void)state;
    struct rk_target target = target_of("sm_90");
    struct rk_constants constants;
    rk_constants_estimate(&target, &constants);
    static const int fitting[][2] = {{2, 66}, {3, 39}, {4, 30}, {8, 15}, {16, 7}}; /* As an H100 reports. */
    for (int index = 0; index < RK_COUNT(fitting); index++)
        for (int extra = 0; extra < 2; extra++) {
            struct rk_tiling tiling = tiling_of(64, 64 * (fitting[index][1] + extra), 65536, 1, 64, 64, 64, 5);
            tiling.split_k = fitting[index][0];
            tiling.lds_bytes = 200000;
            tiling.resident = 1;
            struct rk_counts counts;
            rk_cost_count(&constants, &tiling, &target, false, &counts);
            assert_int_equal(counts.full.count + counts.last.count, 1 + extra);
        }
}

/* The expected times are what 0.1.1 predicts from the same file. */
static void a_released_model_predicts_what_it_did(void **state) {
    (void)state;
    static const struct {
        int units, m, n, k, tile_m, tile_n, multicast_b, split_k;
        double time_us;
    } cases[] = {
        {132, 16, 4096, 4096, 16, 64, 1, 1, 23.134789}, {132, 4096, 4104, 4096, 128, 200, 2, 1, 190.83148},
        {132, 64, 2112, 7168, 64, 64, 1, 4, 23.853441}, {114, 100, 1000, 8192, 64, 72, 2, 3, 17.498712},
        {60, 8, 512, 65536, 16, 64, 1, 16, 66.548033},
    };
    for (__typeof__(&cases[0]) at = cases; at < cases + RK_COUNT(cases); at++) {
        struct rk_target target = {rk_arch_find("sm_90"), at->units};
        struct rk_model model;
        rocke_error error;
        assert_ok(rk_model_read(TEST_SOURCE_DIR "/tests/models/format-1.json", &rk_gemm, &target, &model, &error),
                  error);
        struct rk_tiling tiling = tiling_of(at->m, at->n, at->k, 1, at->tile_m, at->tile_n, 64, 5);
        tiling.stages = 4;
        tiling.lds_bytes = 200000;
        tiling.multicast_b = at->multicast_b;
        tiling.split_k = at->split_k;
        tiling.uses_tma = true;
        assert_float_equal(rk_predict(&model, &rk_gemm_hopper, &tiling, &target) / at->time_us, 1, 1e-6);
    }
}

/* That file is GEMM's, though MoE has a kernel of the same name; and it is so old that it lacks a constant. */
static void a_family_that_the_file_lacks_gets_the_shipped_model(void **state) {
    (void)state;
    const char *folder = TEST_SOURCE_DIR "/tests/library/format-1-hopper";
    struct rk_target target = target_of("sm_90");
    struct rk_model gemm, moe, shipped_moe;
    assert_true(rk_model_open(folder, &rk_gemm, &target, &gemm, NULL) &&
                rk_model_open(folder, &rk_moe, &target, &moe, NULL) &&
                rk_model_open(NULL, &rk_moe, &target, &shipped_moe, NULL));
    const struct rk_constants *stored = rk_model_constants(&gemm, &rk_gemm_hopper),
                              *other = rk_model_constants(&moe, &rk_moe_hopper);
    assert_true(stored->value[RK_MISS_BYTE_US] == 0 && stored->value[RK_FLOP_US] > 0);
    assert_true(other != &moe.estimated && other->value[RK_MISS_BYTE_US] > 0);
    assert_memory_equal(other, rk_model_constants(&shipped_moe, &rk_moe_hopper), sizeof *other);
}

static void products_of_varying_height_take_their_average_tiles(void **state) {
    (void)state;
    uint64_t seed = 3;
    struct rk_target target = target_of("gfx942");
    for (int trial = 0; trial < 200; trial++) {
        int64_t m = test_random_in(&seed, 2, 900), spread = test_random_in(&seed, 1, m - 1), tiles = 0;
        struct rk_tiling tiling = tiling_of(m, 64, 64, 2 * spread + 1, (int)test_random_in(&seed, 1, 200), 64, 64, 4);
        tiling.m_spread = spread;
        for (int64_t rows = m - spread; rows <= m + spread; rows++)
            tiles += rk_ceil_div(rows, tiling.tile_m);
        struct rk_counts counts;
        rk_cost_count(&(struct rk_constants){0}, &tiling, &target, false, &counts);
        assert_int_equal(counts.workgroups, tiles);
    }
}

/* One token's two experts, in 16x64x64 tiles, from a row as older releases stored it and the `added` parameters. */
static struct rk_tiling moe_decode_tiling(const struct rk_target *target, json_t *added) {
    const struct rk_problem problem = test_problem(
        "moe", "{'tokens': 1, 'experts': 8, 'top_k': 2, 'hidden': 1024, 'intermediate': 8192, 'dtype': 'bf16'}");
    json_t *row = json_pack("{s{ss ss si si si si si si si si si} si}", "params", "kernel", "tiled", "atom", "16x16x16",
                            "tile_m", 16, "tile_n", 64, "tile_k", 64, "waves_m", 1, "waves_n", 4, "waves_k", 1,
                            "direct_to_lds", 0, "stages", 2, "swizzle", 1, "split_k", 1);
    struct rk_config config;
    struct rk_schedule schedule;
    rocke_error error;
    assert_int_equal(json_object_update_new(json_object_get(row, "params"), added), 0);
    assert_ok(rk_config_from_json(&rk_moe, row, &config, &error) &&
                  rk_describe(&problem, &config, target, NULL, &schedule, &error),
              error);
    json_decref(row);
    return schedule.tiling;
}

static void moes_decode_parameters_are_counted(void **state) {
    (void)state;
    const struct rk_target target = target_of("gfx942");
    const struct rk_constants copies = {.value = {[RK_REPACK_US] = 4, [RK_WORKSPACE_REDUCE_US] = 100}};
    const struct rk_tiling plain = moe_decode_tiling(&target, json_object()),
                           fused = moe_decode_tiling(&target, json_pack("{si}", "fused_group", 1)),
                           split = moe_decode_tiling(&target, json_pack("{si}", "down_split_k", 4));
    assert_int_equal(moe_decode_tiling(&target, json_pack("{si}", "register_stages", 6)).stages, 6);
    assert_float_equal(rk_cost(&copies, &plain, &target), 4, 1e-9);
    assert_float_equal(rk_cost(&copies, &fused, &target), 2, 1e-9);
    assert_float_equal(rk_cost(&copies, &split, &target), 4, 1e-9);
    struct rk_counts gated, down;
    rk_cost_count(&copies, &split, &target, false, &gated);
    rk_cost_count(&copies, &split, &target, true, &down);
    assert_true(gated.workgroups == 2 * 256 && gated.steps == 16);
    assert_true(down.workgroups == 2 * 16 * 4 && down.steps == 32 && down.copied_bytes == 2 * 4 * 1024 * 4);
}

static void damaged_models_are_refused_with_the_cause(void **state) {
    (void)state;
    static const char *const cases[][2] = {
        {"{\n\"format\": ", "model.json:2"},
        {"[]", "needs a format"},
        {"{\"format\": 3}", "format 3"},
        {"{\"format\": 2, \"arch\": \"sm_90\"}", "families must"},
        {"{\"format\": 1, \"arch\": \"gfx90a\", \"origin\": \"fitted\"}", "a model of gfx90a"},
        {"{\"format\": 1, \"arch\": \"sm_90\", \"origin\": \"guessed\"}", "guessed"},
        {"{\"format\": 1, \"arch\": \"sm_90\", \"origin\": \"fitted\"}", "kernels must"},
        {"{\"format\": 1, \"arch\": \"sm_90\", \"origin\": \"fitted\", \"kernels\": {\"x\": {\"launch_us\": -1}}}",
         "kernel 'x': launch_us"},
        {"{\"format\": 1, \"arch\": \"sm_90\", \"origin\": \"published\", \"published\": {\"flops_per_unit\": 0}}",
         "flops_per_unit"},
        {"{\"format\": 1, \"arch\": \"sm_90\", \"origin\": \"prior\"}", "constants: launch_us"},
    };
    struct rk_target target = target_of("sm_90");
    for (int index = 0; index < RK_COUNT(cases); index++) {
        struct rk_model model;
        rocke_error error;
        assert_false(rk_model_read(test_write("model.json", cases[index][0]), &rk_gemm, &target, &model, &error));
        assert_contains(error.message, cases[index][1]);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(published_constants_give_rockes_vectors),
        cmocka_unit_test(published_constants_do_not_predict_times),
        cmocka_unit_test(a_prior_never_chooses_split_factors),
        cmocka_unit_test(priors_are_near_other_published_speeds),
        cmocka_unit_test(only_priors_charge_for_block_scales),
        cmocka_unit_test(the_rules_of_thumb_are_as_published),
        cmocka_unit_test(every_limit_holds_for_any_problem),
        cmocka_unit_test(estimates_are_near_times_measured_on_an_h100),
        cmocka_unit_test(one_cluster_too_many_costs_a_round),
        cmocka_unit_test(a_released_model_predicts_what_it_did),
        cmocka_unit_test(a_family_that_the_file_lacks_gets_the_shipped_model),
        cmocka_unit_test(products_of_varying_height_take_their_average_tiles),
        cmocka_unit_test(moes_decode_parameters_are_counted),
        cmocka_unit_test(damaged_models_are_refused_with_the_cause),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
