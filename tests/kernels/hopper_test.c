/* The host half of the Hopper main loop, which only sm_90 runs. What its device code computes is for selftest to check.
 */
#include "core/base/numbers.h"
#include "core/record.h"
#include "kernels/gemm/gemm.h"
#include "kernels/gemm/hopper/arguments.h"
#include "library/dispatch/dispatch.h"
#include "library/tables/table.h"
#include "tests/support/testing.h"
#include "tuner/space/space.h"

#include <string.h>

/* Never change these files: release 0.1.0 stored them, before `defer` and `lookahead` existed. */
#define RELEASED TEST_SOURCE_DIR "/tests/library/format-1-hopper"

static struct rk_target h100(void) {
    return (struct rk_target){rk_arch_find("sm_90"), 132};
}

static int value_of(const struct rk_config *config, const char *name) {
    return config->value[rk_field_find(config->kernel->parameters, config->kernel->parameter_count, name)];
}

struct launch {
    struct rk_step step;
    struct hopper_arguments arguments;
    int steps;
};

static struct launch launch_of(const struct rk_problem *problem, const struct rk_config *config) {
    const struct rk_target target = h100();
    struct rk_schedule schedule;
    rocke_error error;
    assert_ok(rk_describe(problem, config, &target, NULL, &schedule, &error), error);
    struct launch launch = {schedule.steps[schedule.steps[0].function != 0], .steps = schedule.step_count};
    memcpy(&launch.arguments, launch.step.arguments, sizeof launch.arguments);
    return launch;
}

/* The expected values are what that release launched these code objects with. */
static void released_rows_get_the_launches_they_were_built_for(void **state) {
    (void)state;
    static const struct {
        int m, n, k;
        unsigned threads, cluster, box_p, box_q, least_maps, shared_bytes;
        int stages, staging_offset;
    } rows[] = {
        {32, 256, 7168, 160, 15, 40, 32, 2, 82432, 4, 74752},
        {35, 8457, 2560, 288, 1, 80, 40, 2, 109568, 7, 1024},
        {64, 64, 65536, 160, 4, 16, 16, 2, 205824, 5, 1024},
        {256, 4096, 4096, 288, 2, 128, 32, 3, 222208, 9, 1024},
        {512, 1280, 8192, 416, 8, 48, 64, 2, 230400, 7, 1024},
        {1000, 1000, 1001, 160, 1, 64, 128, 3, 197632, 4, 1024},
        {4096, 4096, 4096, 384, 2, 128, 128, 3, 230400, 4, 197632},
    };
    const struct rk_target target = h100();
    rocke_error error;
    rocke_library *library = rk_dispatch_open_target(RELEASED, &target, NULL, &error);
    assert_ok(library, error);
    for (int index = 0; index < RK_COUNT(rows); index++) {
        struct rk_problem problem = test_problem("gemm", "{'m': %d, 'n': %d, 'k': %d, 'dtype': 'bf16'}", rows[index].m,
                                                 rows[index].n, rows[index].k);
        struct rk_plan plan;
        assert_ok(rk_plan_make(library, &problem, ROCKE_ANY_WORKSPACE, &plan, &error), error);
        assert_true(plan.source == ROCKE_TUNED && rk_plan_object(&plan).data);
        const struct launch launch = launch_of(&problem, &plan.config);
        assert_int_equal(launch.step.block[0], rows[index].threads);
        assert_int_equal(launch.step.cluster[0], rows[index].cluster);
        assert_int_equal(launch.step.tensor_maps[0].box[1], rows[index].box_p);
        assert_int_equal(launch.step.tensor_maps[1].box[1], rows[index].box_q);
        assert_in_range(launch.step.tensor_map_count, rows[index].least_maps, 3);
        assert_int_equal(launch.step.shared_bytes, rows[index].shared_bytes);
        assert_int_equal(launch.arguments.stages, rows[index].stages);
        assert_int_equal(launch.arguments.staging_offset, rows[index].staging_offset);
    }
    rocke_close(library);
}

/* Those code objects never wait to send a tile of up to 32 fragments, and dispatch may give them any split factor. Here
 * three stages leave 4 KB, which holds the fragments of up to eight slices. */
static void few_fragments_never_land_in_the_stages(void **state) {
    (void)state;
    const struct rk_target target = h100();
    const struct rk_problem problem =
        test_problem("gemm", "{'m': 8, 'n': 64, 'k': 65536, 'dtype': 'bf16', 'layout': 'rrr'}");
    json_t *row = json_pack("{s{ss si si si si si si ss si si si si si}}", "params", "kernel", "hopper", "swap", 1,
                            "tile_p", 32, "tile_q", 8, "warpgroups", 1, "cluster_p", 1, "cluster_q", 1, "reduce",
                            "cluster", "repack", 0, "resident", 2, "k_blocks", 4, "prefetch_kb", 0, "band", 8);
    for (int split = 2; split <= 16; split++) {
        struct rk_config config;
        struct rk_schedule schedule;
        json_object_set_new(row, "split_k", json_integer(split));
        assert_true(rk_config_from_json(&rk_gemm, row, &config, NULL));
        if (split <= 8)
            assert_false(launch_of(&problem, &config).arguments.receives_in_stages);
        else
            assert_false(rk_describe(&problem, &config, &target, NULL, &schedule, NULL));
    }
    json_decref(row);
}

static void released_rows_still_run(void **state) {
    (void)state;
    struct test_run run = test_run("rocke-tune devices | grep -q 'cuda:0.*sm_90.* 132 '");
    int code = run.code;
    test_run_free(&run);
    if (code)
        test_skip("there is no H100");
    run = test_run("rocke-tune bench --tables " RELEASED " --rounds 1");
    assert_exit(run, 0);
    test_run_free(&run);
}

/* What lands while the stages are in use lies behind them, and panels and a receive buffer never meet. All in bf16 and
 * rcr. */
static void check_regions(const struct rk_problem *problem, const struct rk_config *config) {
    const struct launch launch = launch_of(problem, config);
    const struct hopper_arguments *arguments = &launch.arguments;
    int rows = (int)launch.step.tensor_maps[0].box[1] * value_of(config, "cluster_q") +
               (int)launch.step.tensor_maps[1].box[1] * value_of(config, "cluster_p");
    int stages_end = 1024 + arguments->stages * arguments->k_blocks * rows * 128, end = (int)launch.step.shared_bytes;
    int warps = 4 * value_of(config, "warpgroups"), slices = value_of(config, "split_k");
    assert_in_range(end, stages_end, 227 * 1024);
    assert_true((end + 1024) * value_of(config, "resident") <= 228 * 1024);
    int panels_end = arguments->staging_offset;
    if (launch.step.tensor_map_count == 3) {
        bool overlay = arguments->staging_offset == 1024;
        bool is_last = value_of(config, "reduce") || arguments->clusters >= arguments->product.grid.works;
        panels_end += warps * 2048 * (1 + overlay);
        assert_true(overlay ? is_last && !value_of(config, "defer") : arguments->staging_offset >= stages_end);
        assert_true(arguments->staging_offset % 1024 == 0 && panels_end <= end);
    }
    if (value_of(config, "reduce") == 2) {
        int least_bytes = value_of(config, "tile_p") * value_of(config, "tile_q") * 4 * (slices - 1) / slices;
        assert_in_range(arguments->receive_offset, panels_end, end - least_bytes);
        assert_true(arguments->receives_in_stages || arguments->receive_offset >= stages_end);
    }
}

static void shared_memory_has_room_for_all(void **state) {
    (void)state;
    uint64_t seed = 7;
    rocke_error error;
    struct rk_space *space = rk_space_open(&rk_gemm, &error);
    assert_ok(space, error);
    int deferring = 0, by_strips = 0;
    for (int round = 0; round < (test_is_full() ? 200 : 16); round++) {
        struct rk_problem problem = test_problem(
            "gemm", "{'m': %d, 'n': %d, 'k': %d, 'dtype': 'bf16'}", (int)test_random_in(&seed, 1, 32 << round % 8),
            8 * (int)test_random_in(&seed, 8, 64 << round % 6), 8 * (int)test_random_in(&seed, 8, 2048));
        const struct rk_space_query query = {&problem, h100(), .settings = (const char *[]){"kernel=hopper"},
                                             .setting_count = 1, .limit = 2000};
        struct rk_expansion found;
        assert_ok(rk_space_expand(space, &query, &found, &error), error);
        for (size_t index = 0; index < found.configs.count; index++) {
            check_regions(&problem, &found.configs.items[index]);
            deferring += value_of(&found.configs.items[index], "defer");
            by_strips += value_of(&found.configs.items[index], "reduce") == 2;
        }
        rk_expansion_free(&found);
    }
    assert_true(deferring > 100 && by_strips > 100);
    rk_space_close(space);
}

static void only_rows_that_start_unaligned_are_repacked(void **state) {
    (void)state;
    const struct rk_target target = h100();
    rocke_error error;
    struct rk_space *space = rk_space_open(&rk_gemm, &error);
    assert_ok(space, error);
    for (int pitch = 1007; pitch <= 1008; pitch++) {
        struct rk_problem problem =
            test_problem("gemm", "{'m': 2048, 'n': 2048, 'k': 1001, 'lda': %d, 'ldb': 1008, 'dtype': 'bf16'}", pitch);
        struct rk_config config;
        assert_ok(rk_space_default(space, &problem, &target, &config, &error), error);
        const struct launch launch = launch_of(&problem, &config);
        assert_int_equal(launch.steps, pitch == 1008 ? 1 : 2);
        assert_int_equal(launch.step.tensor_maps[0].extent[0], 1001);
    }
    rk_space_close(space);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(released_rows_get_the_launches_they_were_built_for),
        cmocka_unit_test(few_fragments_never_land_in_the_stages),
        cmocka_unit_test(released_rows_still_run),
        cmocka_unit_test(shared_memory_has_room_for_all),
        cmocka_unit_test(only_rows_that_start_unaligned_are_repacked),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
