/* The run's scheduling and decisions, on simulated devices whose true times are known. */
#include "kernels/gemm/gemm.h"
#include "library/tables/folder.h"
#include "tests/tuner/run/scene.h"
#include "tuner/refit.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

static const char few_shapes[] = "m,n,k\n16,2048,4096\n256,1024,2048\n64,64,32768\n";
static const char many_shapes[] = "m,n,k\n1,3072,4096\n8,3072,4096\n32,3072,4096\n128,3072,4096\n512,3072,4096\n"
                                  "4,5120,1536\n48,5120,1536\n192,5120,1536\n1024,5120,1536\n96,160,20000\n";

static const struct rk_decision *decision(const struct scene *scene, size_t index) {
    const struct rk_result *result = &scene->report.results.items[index];
    assert_true(index < scene->report.results.count && (result->state == RK_TUNED || result->state == RK_REUSED));
    return &result->decision;
}

static bool is_same(const struct rk_config *a, const struct rk_config *b) {
    return memcmp(a, b, sizeof *a) == 0;
}

/* Checks that each result's winner is its table's row. */
static void assert_published(const struct scene *scene) {
    for (size_t index = 0; index < scene->report.results.count; index++) {
        const struct rk_result *result = &scene->report.results.items[index];
        struct rk_table table;
        rocke_error error;
        assert_ok(rk_folder_read_table(scene->options.folder, &rk_gemm, result->target, &table, &error), error);
        const struct rk_row *row = rk_table_find(&table, &result->job->entry->problem);
        assert_true(row && is_same(&row->config, &decision(scene, index)->winner.config));
        assert_true(table.general.abi);
        rk_table_free(&table);
    }
}

/* The winner's true time over the best in the whole space. */
static double regret(const struct rk_result *result) {
    const struct rk_problem *problem = &result->job->entry->problem;
    return simulated_time_us(problem, &result->decision.winner.config, result->target) /
           best_true_us(problem, result->target);
}

static void a_gpu_is_timed_while_compilers_work_and_gets_good_winners(void **state) {
    (void)state;
    for (const char *const *arch = test_archs; *arch; arch++) {
        use_device(*arch);
        struct scene scene = {.folder = "overlap", .shapes = few_shapes};
        play(&scene);
        assert_published(&scene);
        assert_true(simulation.timed_while_compiling > simulation.steps[SIMULATED_SCREEN] / 2);
        for (size_t index = 0; index < scene.report.results.count; index++) {
            assert_true(decision(&scene, index)->record.time_us <= decision(&scene, index)->record.default_us);
            assert_true(regret(&scene.report.results.items[index]) < 1.15);
        }
        end(&scene);
    }
}

static void the_cpu_is_never_timed_while_compilers_work(void **state) {
    (void)state;
    use_device("x86-64-v3");
    struct scene scene = {.folder = "turns",
                          .shapes = "m,n,k,dtype\n16,512,512,fp32\n200,300,400,fp32\n64,64,64,fp64\n"};
    play(&scene);
    assert_published(&scene);
    assert_true(simulation.steps[SIMULATED_SCREEN] > 20);
    assert_int_equal(simulation.timed_while_compiling, 0);
    end(&scene);
}

/* What follows does not depend on the arch, so it uses the one whose space is quickest to expand. */
#define ANY_GPU "sm_90"

static void a_job_that_waits_for_compilers_makes_way_for_others(void **state) {
    (void)state;
    use_device(ANY_GPU);
    simulation.compile_seconds = 1;
    struct scene scene = {.folder = "parked", .shapes = many_shapes};
    play(&scene);
    assert_published(&scene);
    /* The compilers, not the sum of the jobs' waits, set the pace. */
    assert_true(scene.report.seconds[RK_WAITING_FOR_COMPILERS] <
                4 + 1.5 * (double)scene.report.compiled / SIMULATED_COMPILERS);
    assert_true(simulation.devices[0].problems >= 20);
    for (size_t index = 0; index < scene.report.results.count; index++)
        assert_true(regret(&scene.report.results.items[index]) < 1.15);
    end(&scene);
}

static enum simulated_step exposing_step;

static bool is_planted(const struct rk_config *config) {
    return rk_config_split(config) == 2;
}

static void plant_fast_wrong_kernels(const struct rk_problem *problem, const struct rk_config *config,
                                     enum simulated_step step, double *time_us, enum rk_verdict *verdict) {
    (void)problem;
    *time_us *= is_planted(config) ? 0.5 : 1;
    *verdict = is_planted(config) && step == exposing_step ? RK_WRONG : RK_PASSED;
}

static bool count_failure(const struct rk_journal_record *record, void *count, rocke_error *error) {
    (void)error;
    *(size_t *)count += record->kind == RK_JOURNAL_FAILURE;
    return true;
}

static size_t count_failures(const struct scene *scene) {
    size_t count = 0;
    assert_true(rk_journal_read(scene->options.folder, NULL, count_failure, &count, NULL));
    return count;
}

static void a_fast_wrong_kernel_never_wins_or_enters_a_fit_whichever_check_finds_it(void **state) {
    (void)state;
    static const char *const folders[] = {"screen", "race", "verify", "library"};
    for (exposing_step = 0; exposing_step < SIMULATED_STEPS; exposing_step++) {
        use_device(ANY_GPU);
        simulation.meddle = plant_fast_wrong_kernels;
        struct scene scene = {folders[exposing_step], "m,n,k\n16,2048,4096\n", .options.evaluations = 30};
        play(&scene);
        assert_published(&scene);
        assert_false(is_planted(&decision(&scene, 0)->winner.config));
        assert_true(count_failures(&scene) > 0);
        assert_contains(scene.report.notes.data, "split_k=2");
        rk_recordings recordings = {0};
        assert_true(rk_recordings_read(scene.options.folder, NULL, false, &recordings, NULL) && recordings.count == 1);
        assert_int_equal(recordings.items[0].data.samples.count + count_failures(&scene),
                         decision(&scene, 0)->record.count);
        rk_recordings_free(&recordings);
        end(&scene);
    }
}

static bool wide_tiles_spill(const struct rk_config *config) {
    return config->value[rk_field_find(config->kernel->parameters, config->kernel->parameter_count, "tile_q")] % 32 ==
           0;
}

static void refuse_spillers(const struct rk_problem *problem, const struct rk_config *config, enum simulated_step step,
                            double *time_us, enum rk_verdict *verdict) {
    (void)problem, (void)step, (void)time_us;
    *verdict = wide_tiles_spill(config) ? RK_CRASHED : RK_PASSED;
}

static void candidates_that_spill_never_reach_the_device(void **state) {
    (void)state;
    use_device(ANY_GPU);
    simulation.spills = wide_tiles_spill;
    simulation.meddle = refuse_spillers;
    static const char *const settings[] = {"kernel=hopper"};
    struct scene scene = {"spills", "m,n,k\n256,1024,2048\n", .options = {.settings = settings, .setting_count = 1}};
    play(&scene);
    assert_true(count_failures(&scene) > 0);
    assert_int_equal(scene.report.failed, 0);
    assert_false(wide_tiles_spill(&decision(&scene, 0)->winner.config));
    end(&scene);
}

static struct rk_config favourite;
static double favour;

/* All take the same time, but for one. */
static void level(const struct rk_problem *problem, const struct rk_config *config, enum simulated_step step,
                  double *time_us, enum rk_verdict *verdict) {
    (void)problem, (void)step, (void)verdict;
    *time_us = is_same(config, &favourite) ? 20 * favour : 20;
}

static struct rk_text table_text(const struct scene *scene) {
    char name[RK_NAME_BYTES];
    struct rk_text text = {0};
    assert_true(rk_file_read(test_path("%s/%s", scene->folder, rk_table_name(&rk_gemm, scene->jobs.targets, name)),
                             SIZE_MAX, &text, NULL));
    return text;
}

static void retuning_an_unchanged_device_leaves_the_table_as_it_is(void **state) {
    (void)state;
    use_device(ANY_GPU);
    struct scene scene = {"stable", many_shapes, .options.evaluations = 24};
    play(&scene);
    struct rk_text before = table_text(&scene);
    play(&scene);
    assert_true(scene.report.measured == 0 && scene.report.reused >= 240);
    scene.options.retune = true;
    int64_t screenings = simulation.steps[SIMULATED_SCREEN];
    for (int repeat = 0; repeat < 3; repeat++) {
        play(&scene);
        struct rk_text after = table_text(&scene);
        assert_true(scene.report.measured >= 20);
        assert_string_equal(before.data, after.data);
        rk_text_free(&after);
    }
    assert_int_equal(simulation.steps[SIMULATED_SCREEN], screenings);
    rk_text_free(&before);
    end(&scene);
}

enum { ANY_SOURCE };

/* The extra kernels with this source hash that are not their problem's default. */
static size_t count_runners_up(const struct scene *scene, uint64_t source) {
    struct rk_table table;
    struct rk_space *space = rk_space_open(&rk_gemm, NULL);
    assert_true(rk_folder_read_table(scene->options.folder, &rk_gemm, scene->jobs.targets, &table, NULL));
    size_t count = 0;
    for (size_t index = 0; index < table.extras.count; index++) {
        struct rk_config untuned;
        assert_true(rk_space_default(space, &table.extras.items[index].problem, &table.target, &untuned, NULL));
        count += !is_same(&untuned, &table.extras.items[index].config) &&
                 (source == ANY_SOURCE || table.extras.items[index].code.source == source);
    }
    rk_table_free(&table);
    rk_space_close(space);
    return count;
}

static void fail_checks_after_the_tenth_winner(const struct rk_problem *problem, const struct rk_config *config,
                                               enum simulated_step step, double *time_us, enum rk_verdict *verdict) {
    (void)problem, (void)config, (void)time_us;
    *verdict = step == SIMULATED_VERIFY && simulation.steps[SIMULATED_LIBRARY] == 10 ? RK_WRONG : RK_PASSED;
}

static void a_few_runners_up_ship_as_extra_kernels_if_they_pass_the_thorough_check(void **state) {
    (void)state;
    for (int failing = 0; failing < 2; failing++) {
        use_device(ANY_GPU);
        simulation.meddle = failing ? fail_checks_after_the_tenth_winner : NULL;
        struct scene scene = {failing ? "no-extras" : "extras", many_shapes, .options.evaluations = 24};
        play(&scene);
        assert_in_range(count_runners_up(&scene, ANY_SOURCE), !failing, failing ? 0 : 5);
        end(&scene);
    }
}

static void extra_kernels_of_an_older_source_stay_when_new_ones_ship(void **state) {
    (void)state;
    const uint64_t older_source = 1;
    use_device(ANY_GPU);
    struct scene scene = {"older", many_shapes, .options.evaluations = 24};
    play(&scene);
    struct rk_table table;
    assert_true(rk_folder_read_table(scene.options.folder, &rk_gemm, scene.jobs.targets, &table, NULL));
    for (size_t index = 0; index < table.extras.count; index++)
        table.extras.items[index].code.source = older_source;
    assert_true(rk_folder_write_table(scene.options.folder, &table, NULL));
    rk_table_free(&table);
    size_t before = count_runners_up(&scene, older_source);
    assert_true(before > 0);

    scene.shapes = "m,n,k\n2,512,16384\n24,512,16384\n80,9216,1024\n300,9216,1024\n700,640,8192\n2048,640,8192\n"
                   "4096,4096,512\n160,28672,2048\n";
    play(&scene);
    assert_true(count_runners_up(&scene, ANY_SOURCE) > count_runners_up(&scene, older_source));
    assert_int_equal(count_runners_up(&scene, older_source), before);
    end(&scene);
}

static void the_default_and_the_incumbent_stay_unless_beaten_beyond_noise(void **state) {
    (void)state;
    use_device(ANY_GPU);
    simulation.meddle = level;
    favourite = (struct rk_config){0};
    struct scene scene = {"holders", "m,n,k\n16,2048,4096\n", .options.evaluations = 24};
    play(&scene);
    assert_true(decision(&scene, 0)->record.is_default);
    favourite = decision(&scene, 0)->winner.config;
    scene.options.retune = true;
    favour = 1.01;
    play(&scene);
    assert_true(is_same(&decision(&scene, 0)->winner.config, &favourite));
    favour = 1.06;
    play(&scene);
    assert_false(is_same(&decision(&scene, 0)->winner.config, &favourite));
    assert_published(&scene);
    end(&scene);
}

static void another_compiler_or_device_measures_anew_and_the_old_times_still_serve(void **state) {
    (void)state;
    use_device(ANY_GPU);
    struct scene scene = {"identity", "m,n,k\n16,2048,4096\n", .options.evaluations = 10};
    play(&scene);
    simulation.compiler = "simulated 2";
    play(&scene);
    assert_true(scene.report.reused == 0 && scene.report.measured > 10);
    simulation.devices[0].name = "Second";
    play(&scene);
    assert_true(scene.report.reused == 0 && scene.report.measured > 10);
    simulation.devices[0].name = "First";
    play(&scene);
    assert_true(scene.report.reused > 10);
    /* More effort builds on what there is. */
    scene.options.evaluations = 60;
    play(&scene);
    assert_true(scene.report.reused > 10 && decision(&scene, 0)->record.count >= 60);
    scene.options.evaluations = 20;
    play(&scene);
    assert_int_equal(scene.report.measured, 0);
    end(&scene);
}

static void a_budget_holds_and_goes_where_calls_times_time_is_greatest(void **state) {
    (void)state;
    use_device(ANY_GPU);
    struct scene scene = {
        "budget", "m,n,k,calls\n64,3072,4096,1\n65,3072,4096,1000\n66,3072,4096,1\n512,2048,2048,1\n4,4096,1024,2\n",
        .options.budget = 3};
    play(&scene);
    assert_published(&scene);
    assert_in_range((uintmax_t)(100 * scene.seconds / scene.options.budget), 90, 110);
    assert_true(decision(&scene, 1)->record.count > 5 * decision(&scene, 0)->record.count);
    play(&scene);
    assert_int_equal(scene.report.measured, 0);
    end(&scene);
}

static void what_the_heaviest_shape_cannot_use_of_a_budget_goes_to_the_others(void **state) {
    (void)state;
    use_device(ANY_GPU);
    static const char *const settings[] = {"kernel=hopper", "prefetch_kb=0", "resident=1"};
    struct scene scene = {"leftover",
                          "m,n,k,calls\n1,4096,512,100000\n256,1024,2048,1\n200,2048,4096,1\n320,1024,7168,1\n",
                          .options = {.budget = 6, .settings = settings, .setting_count = RK_COUNT(settings)}};
    play(&scene);
    assert_published(&scene);
    assert_in_range((uintmax_t)(100 * scene.seconds / scene.options.budget), 90, 110);
    assert_true(scene.report.results.items[0].extension_seconds == 0 && scene.report.reused == 0);
    assert_true(decision(&scene, 2)->record.count > 50);
    play(&scene);
    assert_int_equal(scene.report.measured, 0);
    end(&scene);
}

static void note_longest_estimate(const struct rk_progress *progress, void *longest) {
    *(double *)longest = fmax(*(double *)longest, progress->seconds_left);
}

static void a_slow_start_gives_no_wild_estimate_of_the_time_left(void **state) {
    (void)state;
    use_device(ANY_GPU);
    simulation.compile_seconds = 30;
    double longest = 0;
    struct scene scene = {"estimate", few_shapes,
                          .options = {.evaluations = 8, .observe = note_longest_estimate, .context = &longest}};
    play(&scene);
    assert_true(longest < 50 * scene.seconds);
    end(&scene);
}

static void every_shape_gets_a_verified_kernel_however_small_the_budget(void **state) {
    (void)state;
    use_device(ANY_GPU);
    struct scene scene = {"hurry", many_shapes, .options.budget = 0.001};
    play(&scene);
    assert_published(&scene);
    assert_int_equal(simulation.steps[SIMULATED_LIBRARY], 10);
    assert_true(simulation.steps[SIMULATED_SCREEN] <= 20);
    end(&scene);
}

static void devices_share_one_queue_and_inherit_the_jobs_of_a_lost_one(void **state) {
    (void)state;
    use_device(ANY_GPU);
    simulation.devices[1] = simulation.devices[0];
    struct scene scene = {"pair", many_shapes, "sim:0,sim:1", .options.evaluations = 10};
    play(&scene);
    assert_published(&scene);
    assert_int_equal(simulation.steps[SIMULATED_LIBRARY], 10);

    simulation.devices[1].lost_after = simulation.devices[1].problems = 1;
    scene.folder = "lost";
    play(&scene);
    assert_published(&scene);
    if (simulation.devices[1].problems > 1) /* Its thread may never have got a turn. */
        assert_contains(scene.report.notes.data, "sim:1 is lost: it has fallen off the bus");

    simulation.devices[0].lost_after = simulation.devices[0].problems + 16;
    simulation.steps[SIMULATED_LIBRARY] = 0;
    end(&scene);
    scene = (struct scene){"all-lost", many_shapes, .options.evaluations = 10, .may_fail = true};
    assert_false(play(&scene));
    assert_contains(scene.error.message, "sim:0 is lost");
    simulation.devices[0].lost_after = 0;
    assert_in_range(simulation.steps[SIMULATED_LIBRARY], 1, 9);
    assert_true(play(&scene));
    assert_int_equal(simulation.steps[SIMULATED_LIBRARY], 10);
    end(&scene);
}

static void unlike_devices_write_separate_tables(void **state) {
    (void)state;
    use_device(test_archs[0]);
    simulation.devices[1] = (struct simulated_device){test_archs[1], "Other", .units = 256};
    struct scene scene = {"unlike", "m,n,k\n16,2048,4096\n", "sim:0,sim:1", .options.evaluations = 5};
    play(&scene);
    assert_int_equal(scene.report.results.count, 2);
    assert_published(&scene);
    end(&scene);
}

static atomic_int stop;

static void stop_midway(const struct rk_problem *problem, const struct rk_config *config, enum simulated_step step,
                        double *time_us, enum rk_verdict *verdict) {
    (void)problem, (void)config, (void)step, (void)time_us, (void)verdict;
    stop = stop || simulation.steps[SIMULATED_SCREEN] == 20;
}

static void a_stopped_run_publishes_the_best_so_far_and_resumes(void **state) {
    (void)state;
    use_device(ANY_GPU);
    simulation.meddle = stop_midway;
    struct scene scene = {"stopped", "m,n,k\n16,2048,4096\n", .options = {.evaluations = 60, .stop = &stop}};
    play(&scene);
    assert_published(&scene);
    assert_in_range(decision(&scene, 0)->record.count, 21, 22);
    stop = 0;
    play(&scene);
    assert_in_range(scene.report.reused, 21, 22);
    assert_int_equal(simulation.steps[SIMULATED_SCREEN], decision(&scene, 0)->record.count);
    assert_true(decision(&scene, 0)->record.count >= 60);
    end(&scene);
}

static void stop_at_the_first_race(const struct rk_problem *problem, const struct rk_config *config,
                                   enum simulated_step step, double *time_us, enum rk_verdict *verdict) {
    (void)problem, (void)config, (void)time_us, (void)verdict;
    stop = stop || step == SIMULATED_RACE;
}

static bool note_timed(const struct rk_journal_record *record, void *problems, rocke_error *error) {
    (void)error;
    return record->kind != RK_JOURNAL_TIME || rk_map_set(problems, (uint64_t)record->problem->value[GEMM_M], 1);
}

static void a_stopped_run_also_decides_the_jobs_that_it_had_parked(void **state) {
    (void)state;
    use_device(ANY_GPU);
    simulation.meddle = stop_at_the_first_race;
    stop = 0;
    struct scene scene = {"stopped-parked", many_shapes, .options.stop = &stop};
    play(&scene);
    struct rk_map timed = {0};
    assert_true(rk_journal_read(scene.options.folder, NULL, note_timed, &timed, NULL) && timed.count > 1);
    for (size_t index = 0; index < scene.report.results.count; index++) {
        const struct rk_result *result = &scene.report.results.items[index];
        assert_int_equal(result->state == RK_TUNED,
                         rk_map_get(&timed, (uint64_t)result->job->entry->problem.value[GEMM_M]) > 0);
    }
    rk_map_free(&timed);
    end(&scene);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_gpu_is_timed_while_compilers_work_and_gets_good_winners),
        cmocka_unit_test(the_cpu_is_never_timed_while_compilers_work),
        cmocka_unit_test(a_job_that_waits_for_compilers_makes_way_for_others),
        cmocka_unit_test(a_fast_wrong_kernel_never_wins_or_enters_a_fit_whichever_check_finds_it),
        cmocka_unit_test(candidates_that_spill_never_reach_the_device),
        cmocka_unit_test(retuning_an_unchanged_device_leaves_the_table_as_it_is),
        cmocka_unit_test(a_few_runners_up_ship_as_extra_kernels_if_they_pass_the_thorough_check),
        cmocka_unit_test(extra_kernels_of_an_older_source_stay_when_new_ones_ship),
        cmocka_unit_test(the_default_and_the_incumbent_stay_unless_beaten_beyond_noise),
        cmocka_unit_test(another_compiler_or_device_measures_anew_and_the_old_times_still_serve),
        cmocka_unit_test(a_budget_holds_and_goes_where_calls_times_time_is_greatest),
        cmocka_unit_test(what_the_heaviest_shape_cannot_use_of_a_budget_goes_to_the_others),
        cmocka_unit_test(a_slow_start_gives_no_wild_estimate_of_the_time_left),
        cmocka_unit_test(every_shape_gets_a_verified_kernel_however_small_the_budget),
        cmocka_unit_test(devices_share_one_queue_and_inherit_the_jobs_of_a_lost_one),
        cmocka_unit_test(unlike_devices_write_separate_tables),
        cmocka_unit_test(a_stopped_run_publishes_the_best_so_far_and_resumes),
        cmocka_unit_test(a_stopped_run_also_decides_the_jobs_that_it_had_parked),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
