/* Fitting and judging, on synthetic times that never leave the test's scratch folder. */
#include "kernels/gemm/gemm.h"
#include "kernels/registry.h"
#include "kernels/source.h"
#include "library/tables/folder.h"
#include "models/cost.h"
#include "tests/support/testing.h"
#include "tuner/refit.h"
#include "tuner/space/space.h"

#include <math.h>
#include <string.h>
#include <unistd.h>

/* How the synthetic device differs from the catalog's estimates. */
static const struct {
    enum rk_constant constant;
    double factor;
} differences[] = {{RK_LAUNCH_US, 3},        {RK_LATENCY_US, 1.8},   {RK_FLOP_US, 1.5}, {RK_WORKSPACE_REDUCE_US, 2.5},
                   {RK_MEMORY_BYTE_US, 1.4}, {RK_PARTIAL_BYTE_US, 4}};

static struct rk_constants true_constants(const struct rk_target *target) {
    struct rk_constants constants;
    rk_constants_estimate(target, &constants);
    for (int index = 0; index < RK_COUNT(differences); index++)
        constants.value[differences[index].constant] *= differences[index].factor;
    return constants;
}

static struct rk_journal_run run_on(const char *arch, const char *device, int64_t started_ms) {
    struct rk_journal_run run = {
        {rk_arch_find(arch), rk_arch_find(arch)->default_units}, .started_ms = started_ms, .shard_count = 1};
    snprintf(run.device, sizeof run.device, "%s", device);
    snprintf(run.target_id, sizeof run.target_id, "%s", arch);
    return run;
}

static void append(struct rk_journal *journal, const struct rk_journal_run *run, struct rk_journal_record record,
                   const struct rk_config *config, bool stale) {
    static struct rk_journal_candidate candidate = {.object_hash = 1, .compiler = "none"};
    rocke_error error;
    candidate.config = *config;
    candidate.source_hash = rk_source_hash(record.problem, config, run->target.arch) + stale;
    record.candidate = &candidate;
    assert_ok(rk_journal_append(journal, &record, &error), error);
}

/* Times a few of each shape's configurations at the powers of two, with an error of up to `noise` either way. */
static void write_journal(const char *folder, const struct rk_journal_run *run, int shapes, double noise, bool stale) {
    rocke_error error;
    struct rk_space *space = rk_space_open(&rk_gemm, &error);
    struct rk_journal *journal = space ? rk_journal_open(folder, run, &error) : NULL;
    assert_ok(journal, error);
    struct rk_constants constants = true_constants(&run->target);
    int split = rk_field_find(rk_gemm_tiled.parameters, rk_gemm_tiled.parameter_count, "split_k");
    uint64_t seed = (uint64_t)run->started_ms;
    for (int shape = 0; shape < shapes; shape++) {
        struct rk_problem problem = test_problem("gemm", "{'m': %d, 'n': %d, 'k': %d, 'dtype': 'bf16'}",
                                                 16 << shape % 9, 256 * (int)test_random_in(&seed, 1, 4) << shape % 4,
                                                 1024 * (int)test_random_in(&seed, 1, 8) << shape % 5);
        struct rk_space_query query = {&problem, run->target, .limit = 4};
        struct rk_expansion expansion;
        assert_ok(rk_space_expand(space, &query, &expansion, &error), error);
        for (size_t index = 0; index < expansion.configs.count; index++) {
            struct rk_config config = expansion.configs.items[index];
            struct rk_schedule schedule;
            for (config.value[split] = 1; config.value[split] <= 64; config.value[split] *= 2) {
                if (!rk_describe(&problem, &config, &run->target, NULL, &schedule, NULL))
                    continue;
                double time_us = rk_cost(&constants, &schedule.tiling, &run->target) *
                                 (1 + noise * (double)test_random_in(&seed, -100, 100) / 100);
                append(journal, run,
                       (struct rk_journal_record){RK_JOURNAL_TIME, .problem = &problem, .time_us = time_us}, &config,
                       stale);
            }
        }
        rk_expansion_free(&expansion);
    }
    rk_journal_close(journal);
    rk_space_close(space);
}

static void known_constants_are_recovered(void **state) {
    (void)state;
    for (const char *const *arch = test_archs; *arch; arch++) {
        const char *folder = test_path("known-%s", *arch);
        struct rk_journal_run run = run_on(*arch, "Synthetic", 1);
        struct rk_fit fit;
        struct rk_model stored;
        rocke_error error;
        write_journal(folder, &run, 36, 0.01, false);
        assert_ok(rk_refit(folder, &rk_gemm, &run.target, run.device, &fit, &error), error);
        assert_ok(rk_model_open(folder, &rk_gemm, &run.target, &stored, &error), error);
        assert_int_equal(stored.origin, RK_FITTED);
        struct rk_constants truth = true_constants(&run.target);
        for (int index = 0; index < RK_COUNT(differences); index++) {
            enum rk_constant constant = differences[index].constant;
            double ratio = rk_model_constants(&stored, &rk_gemm_tiled)->value[constant] / truth.value[constant];
            if (fabs(ratio - 1) > 0.05)
                test_fail("%s on %s is %g times the truth", rk_constant_name(constant), *arch, ratio);
        }
        assert_true(fit.held_out.time_error < 0.01);
        assert_in_range(fit.held_out.regret[RK_PICK_SPLIT].count, 30, 36);
        assert_true(fit.held_out.regret[RK_PICK_SPLIT].geomean < 1.005);
    }
}

/* A 16x4096x4096 in 64 tiles, for which gfx942's rules say 8 and 9; the times are made up so that regrets are plain. */
static void regret_is_the_pick_over_the_best(void **state) {
    (void)state;
    struct rk_dataset data = {.target = {rk_arch_find("gfx942"), 304}};
    static const double times[][2] = {{1, 30}, {2, 20}, {4, 10}, {8, 12}, {9, 15}};
    for (int index = 0; index < RK_COUNT(times); index++) {
        struct rk_tiling tiling = rk_tiling_of(16, 4096, 4096, 1, ROCKE_BF16, 16, 64, 64);
        tiling.split_k = (int)times[index][0];
        tiling.waves = 4;
        tiling.reduces_in_workspace = true;
        struct rk_sample *sample = rk_array_add(&data.samples);
        *sample = (struct rk_sample){.kernel = &rk_gemm_tiled, .tiling = tiling, .time_us = times[index][1]};
    }
    struct rk_model model;
    struct rk_judgement judgement;
    rk_model_none(&data.target, &model);
    /* A model that cannot tell the points apart gets no help from their order. */
    assert_true(rk_model_set(&model, "tiled", &(struct rk_constants){{[RK_LAUNCH_US] = 5}}, NULL));
    assert_true(rk_dataset_arrange(&data, NULL) && rk_judge(&data, &model, 1, &judgement, NULL));
    assert_float_equal(judgement.regret[RK_PICK_BY_DEPTH].geomean, 1.2, 1e-6);
    assert_float_equal(judgement.regret[RK_PICK_TO_FILL].p90, 1.5, 1e-6);
    assert_float_equal(judgement.regret[RK_PICK_SPLIT].worst, 3, 1e-6);
    assert_float_equal(judgement.time_error, 2, 1e-6);
    rk_dataset_free(&data);
}

/* The remaining tests are of the journals and the command, which no arch affects. */
static void a_failure_voids_a_time_and_a_race_does_not_replace_it(void **state) {
    (void)state;
    const char *folder = test_path("voided");
    struct rk_journal_run run = run_on(test_archs[0], "Synthetic", 1);
    struct rk_problem problem = test_problem("gemm", "{'m': 16, 'n': 64, 'k': 65536, 'dtype': 'bf16'}");
    struct rk_space *space = rk_space_open(&rk_gemm, NULL);
    struct rk_journal *journal = rk_journal_open(folder, &run, NULL);
    struct rk_config right, wrong;
    assert_true(rk_space_default(space, &problem, &run.target, &right, NULL));
    wrong = right;
    wrong.value[rk_field_find(wrong.kernel->parameters, wrong.kernel->parameter_count, "split_k")]--;
    struct rk_journal_record time = {RK_JOURNAL_TIME, .problem = &problem, .time_us = 7};
    append(journal, &run, time, &right, false);
    append(journal, &run, time, &wrong, false);
    time.stage = RK_STAGE_RACE;
    time.time_us = 6;
    append(journal, &run, time, &right, false);
    append(journal, &run,
           (struct rk_journal_record){RK_JOURNAL_FAILURE, .problem = &problem, .reason = "wrong", .detail = ""}, &wrong,
           false);
    rk_journal_close(journal);
    rk_space_close(space);

    rk_recordings recordings = {0};
    assert_true(rk_recordings_read(folder, NULL, false, &recordings, NULL));
    assert_int_equal(recordings.items[0].data.samples.count, 1);
    assert_int_equal(recordings.items[0].data.samples.items[0].tiling.split_k, rk_config_split(&right));
    assert_float_equal(recordings.items[0].data.samples.items[0].time_us, 7, 1e-6);
    rk_recordings_free(&recordings);
}

static void too_little_data_gives_a_message_and_no_model(void **state) {
    (void)state;
    struct rk_journal_run run = run_on(test_archs[0], "Synthetic", 1);
    write_journal(test_path("few"), &run, 3, 0, false);
    write_journal(test_path("stale"), &run, 6, 0, true);
    static const char *const folders[] = {"few", "stale"};
    for (int index = 0; index < RK_COUNT(folders); index++) {
        char path[PATH_MAX];
        struct test_run fit = test_run("rocke-tune fit --tables %s", test_path("%s", folders[index]));
        assert_exit(fit, 3);
        assert_contains(fit.err.data, "too little data");
        assert_contains(fit.err.data, "add --stale");
        assert_true(rk_folder_model_path(test_path("%s", folders[index]), &run.target, false, path, NULL));
        assert_int_not_equal(access(path, F_OK), 0);
        test_run_free(&fit);
    }
    expect(0, "regret", "rocke-tune fit --tables stale --stale");
    struct test_run missing = test_run("rocke-tune fit --tables %s", test_path("missing"));
    assert_exit(missing, 2);
    test_run_free(&missing);
}

/* Times every candidate of some problems of a family that does not split K. */
static void write_family(const char *folder, const struct rk_journal_run *run, const char *family, const char *fields) {
    rocke_error error;
    struct rk_journal *journal = rk_journal_open(folder, run, &error);
    struct rk_constants constants = true_constants(&run->target);
    for (int shape = 0; shape < 12; shape++) {
        struct rk_problem problem = test_problem(family, "{%s: %d, 'dtype': 'bf16'}", fields, 3 << shape);
        struct rk_space *space = rk_space_open(problem.family, &error);
        struct rk_expansion expansion;
        assert_ok(rk_space_expand(space, &(struct rk_space_query){&problem, .target = run->target}, &expansion, &error),
                  error);
        for (size_t index = 0; index < expansion.configs.count; index++) {
            struct rk_schedule schedule;
            assert_ok(rk_describe(&problem, &expansion.configs.items[index], &run->target, NULL, &schedule, &error),
                      error);
            double time_us = rk_cost(&constants, &schedule.tiling, &run->target);
            append(journal, run, (struct rk_journal_record){RK_JOURNAL_TIME, .problem = &problem, .time_us = time_us},
                   &expansion.configs.items[index], false);
        }
        rk_expansion_free(&expansion);
        rk_space_close(space);
    }
    rk_journal_close(journal);
}

static void each_family_is_fitted_and_leaves_the_others_alone(void **state) {
    (void)state;
    static const char *const families[][2] = {
        {"norm", "'cols': 4096, 'rows'"},
        {"moe", "'experts': 16, 'top_k': 2, 'hidden': 2048, 'intermediate': 1024, 'tokens'"}};
    for (const char *const *arch = test_archs; *arch; arch++) {
        const char *folder = test_path("families-%s", *arch);
        struct rk_model model = {0}, shipped = {0};
        struct rk_journal_run run = run_on(*arch, "Synthetic", 1);
        rocke_error error;
        for (int index = 0; index < RK_COUNT(families); index++, run.started_ms++) {
            struct rk_fit fit;
            write_family(folder, &run, families[index][0], families[index][1]);
            assert_ok(rk_refit(folder, rk_family_find(families[index][0], NULL), &run.target, run.device, &fit, &error),
                      error);
            assert_true(fit.held_out.time_error < 0.02);
        }
        for (int index = 0; index < RK_COUNT(families); index++) {
            assert_ok(rk_model_open(folder, rk_family_find(families[index][0], NULL), &run.target, &model, &error),
                      error);
            assert_int_equal(model.origin, RK_FITTED);
        }
        /* GEMM still takes its split factors from the rules or the published constants. */
        assert_true(rk_model_open(folder, &rk_gemm, &run.target, &model, NULL) &&
                    rk_model_open(NULL, &rk_gemm, &run.target, &shipped, NULL));
        assert_true(model.origin == shipped.origin && model.origin != RK_FITTED);
    }
}

static void a_fit_keeps_a_released_model_and_refuses_a_later_one(void **state) {
    (void)state;
    struct rk_journal_run run = run_on("sm_90", "Synthetic", 1);
    struct rk_model before, after;
    const char *folder = test_path("kept");
    write_family(folder, &run, "norm", "'cols': 4096, 'rows'");
    expect(0, "",
           "mkdir kept/sm_90-132 && cp " TEST_SOURCE_DIR
           "/tests/library/format-1-hopper/sm_90-132/model.json kept/sm_90-132");
    assert_true(rk_model_open(folder, &rk_gemm, &run.target, &before, NULL));
    expect(0, "norm on Synthetic", "rocke-tune fit --tables kept");
    assert_true(rk_model_open(folder, &rk_gemm, &run.target, &after, NULL));
    assert_memory_equal(before.kernels, after.kernels, sizeof before.kernels);
    expect(3, "format 9", "echo '{\"format\": 9}' > kept/sm_90-132/model.json && rocke-tune fit --tables kept");
}

static double number_at(const json_t *json, const char *object, const char *name) {
    const json_t *number = json_object_get(json_object_get(json, object), name);
    assert_true(json_is_number(number));
    return json_number_value(number);
}

static void the_command_fits_one_device_and_judges_on_another_folder(void **state) {
    (void)state;
    const char *folder = test_path("two"), *other = test_path("other");
    struct rk_journal_run noisy = run_on(test_archs[0], "Noisy", 1), later = run_on(test_archs[0], "Later", 2);
    write_journal(folder, &noisy, 5, 0.5, false);
    write_journal(folder, &later, 18, 0, false);
    later.started_ms++;
    write_journal(other, &later, 9, 0, false);
    struct test_run fit = test_run("rocke-tune fit --tables %s --json", folder);
    assert_exit(fit, 0);
    assert_int_equal(number_at(fit.json, "provenance", "shapes"), 18);
    assert_true(number_at(fit.json, "held_out", "regret_geomean") < 1.02);
    assert_true(number_at(fit.json, "held_out", "regret_p90") >= 1);

    char path[PATH_MAX];
    assert_true(rk_folder_model_path(folder, &later.target, false, path, NULL));
    struct test_run fitted = test_run("rocke-tune fit --tables %s --judge %s --json", other, path);
    struct test_run none = test_run("rocke-tune fit --tables %s --judge none --json", other);
    assert_true(number_at(fitted.json, "judged", "time_error") < 0.02);
    assert_true(number_at(none.json, "judged", "time_error") > 0.2);
    test_run_free(&fit);
    test_run_free(&fitted);
    test_run_free(&none);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(known_constants_are_recovered),
        cmocka_unit_test(regret_is_the_pick_over_the_best),
        cmocka_unit_test(a_failure_voids_a_time_and_a_race_does_not_replace_it),
        cmocka_unit_test(too_little_data_gives_a_message_and_no_model),
        cmocka_unit_test(each_family_is_fitted_and_leaves_the_others_alone),
        cmocka_unit_test(a_fit_keeps_a_released_model_and_refuses_a_later_one),
        cmocka_unit_test(the_command_fits_one_device_and_judges_on_another_folder),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
