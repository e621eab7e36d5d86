/* Ranges, on simulated devices whose true times are known. */
#include "kernels/gemm/gemm.h"
#include "library/dispatch/vendor_plans.h"
#include "library/tables/intervals.h"
#include "models/predict.h"
#include "tests/support/plans.h"
#include "tests/tuner/run/scene.h"

#include <math.h>
#include <stdio.h>

static const char one_layer[] = "m,n,k\n1,3072,2048\n";

static struct rk_problem layer_at(int64_t m) {
    return test_problem("gemm", "{'m': %d, 'n': 3072, 'k': 2048, 'dtype': 'bf16'}", (int)m);
}

static rocke_library *open_tables(const struct scene *scene) {
    return test_open_target(scene->options.folder, scene->jobs.targets[0], NULL);
}

/* How many sizes from 1 to `most` are not served as tuned. */
static int count_misses(const struct scene *scene, int64_t most) {
    rocke_library *library = open_tables(scene);
    int unserved = 0;
    for (int64_t m = 1; m <= most; m++)
        unserved += test_plan(library, layer_at(m)).source != ROCKE_TUNED;
    rocke_close(library);
    return unserved;
}

/* The same, where intervals do not overlap: each row must serve the whole of its own. */
static int count_unserved(const struct scene *scene, int64_t most) {
    rocke_library *library = open_tables(scene);
    const rk_rows *rows = &rk_library_table(library, &rk_gemm)->rows;
    for (const struct rk_row *row = rows->items; row < rows->items + rows->count; row++)
        if (row->range_from)
            assert_ptr_equal(test_plan(library, layer_at(row->range_from)).row, row);
    rocke_close(library);
    return count_misses(scene, most);
}

static struct rk_map checked; /* The last check, by size and configuration. */

static uint64_t check_key(const struct rk_problem *problem, const struct rk_config *config) {
    return rk_config_curve(config) + 4096 * (uint64_t)problem->value[GEMM_M] + (uint64_t)rk_config_split(config);
}

static void note_checks(const struct rk_problem *problem, const struct rk_config *config, enum simulated_step step,
                        double *time_us, enum rk_verdict *verdict) {
    (void)time_us, (void)verdict;
    if (step != SIMULATED_RACE)
        rk_map_set(&checked, check_key(problem, config), step);
}

static void every_size_gets_a_good_kernel_that_was_checked_at_both_ends(void **state) {
    (void)state;
    enum { MOST = 3000, SAMPLES = 40 };
    for (const char *const *arch = test_archs; *arch; arch++) {
        use_device(*arch);
        simulation.meddle = note_checks;
        struct scene scene = {.folder = "good", .shapes = one_layer, .tokens = "1-3000"};
        play(&scene);
        assert_int_equal(count_unserved(&scene, MOST + 5), 5);
        rocke_library *library = open_tables(&scene);
        uint64_t seed = 4;
        double log_regrets = 0, worst = 0;
        for (int sample = 0; sample < SAMPLES; sample++) {
            const struct rk_plan plan = test_plan(library, layer_at(test_random_in(&seed, 1, MOST >> sample % 5)));
            const struct rk_problem least = layer_at(plan.row->range_from ? plan.row->range_from : 1);
            assert_true(rk_map_get(&checked, check_key(&plan.row->problem, &plan.config)) >= SIMULATED_VERIFY &&
                        rk_map_get(&checked, check_key(&least, &plan.config)) >= 0);
            double regret = simulated_time_us(&plan.problem, &plan.config, scene.jobs.targets) /
                            best_true_us(&plan.problem, scene.jobs.targets);
            log_regrets += log(regret);
            worst = fmax(worst, regret);
        }
        assert_true(exp(log_regrets / SAMPLES) < 1.06 && worst < 1.25);
        assert_in_range(scene.report.followers.count, 10, 100);
        rocke_close(library);
        rk_map_free(&checked);
        end(&scene);
    }
}

/* What follows does not depend on the arch. This one has no prior, whose refitting would move the intervals. */
#define ANY_GPU "gfx90a"

static atomic_int stop;

static void stop_below_100(const struct rk_problem *problem, const struct rk_config *config, enum simulated_step step,
                           double *time_us, enum rk_verdict *verdict) {
    (void)config, (void)time_us, (void)verdict;
    stop |= step == SIMULATED_RACE && problem->value[GEMM_M] > 16 && problem->value[GEMM_M] < 100;
}

static void a_stopped_range_resumes_and_a_finished_one_stays_as_it_is(void **state) {
    (void)state;
    use_device(ANY_GPU);
    simulation.meddle = stop_below_100;
    struct scene scene = {.folder = "resumed", .shapes = one_layer, .tokens = "1-300", .options.stop = &stop};
    play(&scene);
    assert_in_range(count_unserved(&scene, 300), 1, 150);
    expect(1, "", "grep '\"kind\":\"end\"' resumed/journals/*");
    simulation.meddle = NULL;
    stop = 0;
    play(&scene);
    assert_int_equal(count_unserved(&scene, 300), 0);
    expect(0, "", "grep '\"kind\":\"end\"' resumed/journals/* && cp resumed/*/gemm.json before");
    play(&scene);
    assert_int_equal(scene.report.measured, 0);
    expect(0, "", "cmp resumed/*/gemm.json before && rm resumed/*/gemm.json");
    play(&scene);
    assert_true(scene.report.measured == 0 && count_unserved(&scene, 300) == 0);
    expect(0, "", "grep range_from resumed/*/gemm.json >before");
    scene.options.retune = true;
    play(&scene);
    expect(0, "", "grep range_from resumed/*/gemm.json | cmp - before");
    end(&scene);
}

static void favour_splits(const struct rk_problem *problem, const struct rk_config *config, enum simulated_step step,
                          double *time_us, enum rk_verdict *verdict) {
    (void)problem, (void)step, (void)verdict;
    *time_us *= rk_config_split(config) == 2 ? 0.3 : 1;
}

static void other_winners_leave_no_holes_and_no_former_followers(void **state) {
    (void)state;
    use_device(ANY_GPU);
    struct scene scene = {.folder = "changed", .shapes = one_layer, .tokens = "1-256"};
    play(&scene);
    simulation.meddle = favour_splits;
    simulation.compiler = "another";
    struct scene single = {.folder = "changed", .shapes = "m,n,k\n256,3072,2048\n"};
    play(&single);
    assert_int_equal(rk_config_split(&single.report.results.items->decision.winner.config), 2);
    assert_true(single.report.followers.count == 0 && count_unserved(&single, 256) == 0);
    end(&single);
    scene.tokens = "1-256,100";
    play(&scene);
    assert_int_equal(count_unserved(&scene, 256), 0);
    rocke_library *library = open_tables(&scene);
    assert_int_equal(rk_library_table(library, &rk_gemm)->rows.count, rk_run_report_size(&scene.report));
    rocke_close(library);
    end(&scene);
}

/* Tunes the one size, or a range from it. */
static void play_once(const char *folder, int m, const char *tokens) {
    char shapes[64];
    snprintf(shapes, sizeof shapes, "m,n,k\n%d,3072,2048\n", m);
    struct scene scene = {.folder = folder, .shapes = shapes, .tokens = tokens};
    play(&scene);
    end(&scene);
}

/* The M of the row that serves this one. */
static int top_of_interval(const struct scene *scene, int m) {
    rocke_library *library = open_tables(scene);
    const struct rk_plan plan = test_plan(library, layer_at(m));
    assert_int_equal(plan.source, ROCKE_TUNED);
    int top = (int)plan.row->problem.value[GEMM_M];
    rocke_close(library);
    return top;
}

static void later_tunes_and_merges_lose_no_size_and_no_row_that_was_asked_for(void **state) {
    (void)state;
    use_device(ANY_GPU);
    struct scene scene = {.folder = "later", .shapes = one_layer, .tokens = "1-256"};
    /* Followers start at both sizes too: at 16 since the narrowest tile ends there. */
    int asked[] = {16, 0};
    play_once("later", asked[0], NULL);
    play(&scene);
    assert_int_equal(top_of_interval(&scene, asked[0] - 1), asked[0]);
    asked[1] = top_of_interval(&scene, 63);
    play_once("later", asked[1], NULL);
    for (int least = 10; least <= 100; least += 45) { /* Each begins and ends inside intervals of the first range. */
        char tokens[32];
        snprintf(tokens, sizeof tokens, "%d-%d", least, least + 21);
        play_once("later", least, tokens);
        assert_int_equal(count_misses(&scene, 256), 0);
    }
    rocke_library *library = open_tables(&scene);
    for (int index = 0; index < RK_COUNT(asked);
         index++) { /* Else bench would leave it out, and a range could drop it. */
        int m = asked[index];
        const struct rk_row *row = test_plan(library, layer_at(m)).row;
        assert_true(row->problem.value[GEMM_M] == m && !rk_row_is_follower(row));
    }
    rocke_close(library);
    simulation.meddle = favour_splits; /* So its row is both the later and the faster. */
    play_once("apart", 256, NULL);
    expect(0, "", "rocke-tune merge later apart --out both");
    scene.folder = "both";
    scene.options.folder = test_path("both");
    assert_int_equal(count_misses(&scene, 256), 0);
    end(&scene);
}

static double predict(const struct scene *scene, const struct rk_problem *problem, const struct rk_config *config) {
    return simulated_modelled_us(problem, config, scene->jobs.targets);
}

/* Against the interval's own kernel, with its stream-K turned on and off. */
static void intervals_stream_where_that_pays_and_plans_do_well_without_a_workspace(void **state) {
    (void)state;
    use_device("sm_90");
    struct scene scene = {.folder = "streams", .shapes = "m,n,k\n1024,4096,14336\n", .tokens = "1024-4096"};
    play(&scene);
    rocke_library *library = open_tables(&scene);
    int streamed = 0, lagging = 0, lagging_with_limit = 0;
    for (int m = 1025; m < 4096; m += 32) {
        const struct rk_problem problem = test_problem("gemm", "{'m': %d, 'n': 4096, 'k': 14336, 'dtype': 'bf16'}", m);
        struct rk_plan plan = test_plan(library, problem), limited;
        assert_int_equal(plan.source, ROCKE_TUNED);
        struct rk_config on = plan.config, off = plan.config;
        const int stream_k = rk_flagged_parameter(on.kernel, RK_TAKES_WORKSPACE);
        on.value[stream_k] = 1;
        off.value[stream_k] = 0;
        const double streaming_us = predict(&scene, &problem, &on); /* 0 if the code object cannot stream. */
        lagging += streaming_us && predict(&scene, &problem, &plan.config) > 1.05 * streaming_us;
        if (!plan.workspace_bytes || plan.split_k > 1)
            continue;
        streamed++;
        assert_true(rk_plan_make(library, &problem, 0, &limited, NULL) && limited.workspace_bytes == 0);
        assert_contains(limited.why, "its interval's kernel needs more workspace");
        lagging_with_limit += predict(&scene, &problem, &limited.config) > 1.05 * predict(&scene, &problem, &off);
    }
    /* Dispatch and the search go by a fitted model, which now and then disagrees with these times. */
    assert_true(streamed > 10 && lagging <= streamed / 4 && lagging_with_limit <= streamed / 4);
    rocke_close(library);
    end(&scene);
}

static void plant_faults_in_races(const struct rk_problem *problem, const struct rk_config *config,
                                  enum simulated_step step, double *time_us, enum rk_verdict *verdict) {
    favour_splits(problem, config, step, time_us, verdict);
    bool faults = step == SIMULATED_RACE && rk_config_split(config) == 2 && problem->value[GEMM_M] < 64;
    *verdict = faults ? RK_FAULTED : RK_PASSED;
}

static void a_kernel_that_faults_at_its_weakest_size_serves_no_interval(void **state) {
    (void)state;
    use_device(ANY_GPU);
    simulation.meddle = plant_faults_in_races;
    struct scene scene = {.folder = "faults", .shapes = "m,n,k\n64,3072,2048\n", .tokens = "33-64"};
    play(&scene);
    expect(0, "", "grep -q '\"with m = [0-9]*, as planted' faults/journals/*");
    assert_int_equal(count_misses(&scene, 64), 32);
    end(&scene);
}

static void plant_wrong_edges(const struct rk_problem *problem, const struct rk_config *config,
                              enum simulated_step step, double *time_us, enum rk_verdict *verdict) {
    favour_splits(problem, config, step, time_us, verdict);
    *verdict = rk_config_split(config) == 2 && problem->value[GEMM_M] % 8 ? RK_WRONG : RK_PASSED;
}

static void a_kernel_that_is_wrong_only_on_ragged_sizes_serves_no_interval(void **state) {
    (void)state;
    use_device(ANY_GPU);
    simulation.meddle = plant_wrong_edges;
    struct scene scene = {.folder = "edges", .shapes = "m,n,k\n64,3072,2048\n", .tokens = "1-64"};
    play(&scene);
    assert_contains(rk_text_string(&scene.report.notes), ": wrong: ");
    expect(0, "", "grep -q '\"with m = [0-9]*, as planted' edges/journals/*");
    assert_int_equal(count_unserved(&scene, 64), 0);
    rocke_library *library = open_tables(&scene);
    for (int64_t m = 1; m <= 64; m++)
        assert_int_not_equal(test_plan(library, layer_at(m)).split_k, 2);
    rocke_close(library);
    end(&scene);
}

static double peer_fast_up_to_200(const struct rk_problem *problem) {
    return problem->value[GEMM_M] <= 200 ? 1 : 1000;
}

static void an_interval_ends_where_the_peer_gets_ahead(void **state) {
    (void)state;
    use_device(ANY_GPU);
    simulation.peer_us = peer_fast_up_to_200;
    struct scene scene = {.folder = "peer", .shapes = one_layer, .tokens = "100-256"};
    play(&scene);
    rocke_library *library = open_tables(&scene);
    for (int64_t m = 101; m <= 256; m++) {
        double ratio = test_plan(library, layer_at(m)).row->evidence.range_peer_ratio;
        assert_true(m <= 200 ? ratio > 0 && ratio < 0.5 : ratio > 2);
    }
    rocke_close(library);
    end(&scene);
}

static void slow_down_past_edges(const struct rk_problem *problem, const struct rk_config *config,
                                 enum simulated_step step, double *time_us, enum rk_verdict *verdict) {
    favour_splits(problem, config, step, time_us, verdict);
    *time_us *= rk_config_split(config) == 2 && problem->value[GEMM_M] <= 232 ? 10 : 1;
}

static void an_interval_ends_where_its_kernel_slows_down_against_the_model(void **state) {
    (void)state;
    use_device(ANY_GPU);
    simulation.meddle = slow_down_past_edges;
    struct scene scene = {.folder = "slows", .shapes = "m,n,k\n256,3072,2048\n", .tokens = "100-256"};
    play(&scene);
    rocke_library *library = open_tables(&scene);
    assert_int_equal(test_plan(library, layer_at(255)).split_k, 2);
    for (int64_t m = 100; m <= 232; m++)
        assert_int_not_equal(test_plan(library, layer_at(m)).split_k, 2);
    rocke_close(library);
    end(&scene);
}

static double best_us; /* Of the vendor's solutions. Its first choice and the peer take 2 us, and ours 5 or more. */

static double peer_at_2_us(const struct rk_problem *problem) {
    (void)problem;
    return 2;
}

static double solve(const struct rk_solution *solution, enum simulated_step step, enum rk_verdict *verdict) {
    (void)step, (void)verdict;
    return solution->index == 1 ? 2 : solution->index == 3 ? best_us : 1000;
}

static void the_vendor_serves_an_interval_by_its_best_solution_or_its_first_choice(void **state) {
    (void)state;
    for (int has_better = 0; has_better < 2; has_better++) {
        use_device(ANY_GPU);
        simulation.peer_us = peer_at_2_us;
        simulation.solve = solve;
        simulation.vendor_build = "1.0.0";
        best_us = has_better ? 1 : 3;
        struct scene scene = {.folder = has_better ? "solution" : "first", .shapes = one_layer, .tokens = "17-100"};
        play(&scene);
        assert_int_equal(count_unserved(&scene, 100), 15);
        rocke_library *library = open_tables(&scene);
        for (int64_t m = 18; m < 100; m++) {
            const struct rk_plan plan = test_plan(library, layer_at(m));
            assert_true(plan.vendor && plan.vendor->is_first_choice == !has_better);
            assert_int_equal(plan.vendor->choice.solution.index, has_better ? 3 : 0);
        }
        rocke_close(library);
        assert_true(has_better || scene.report.followers.items[0]->result.decision.record.vendor.time_us == 0);
        expect(0, "\"is_vendor\": false", "rocke-tune explain --tables %s --shape 19x3072x2048 --no-vendor --json",
               scene.folder);
        end(&scene);
    }
}

static void devices_share_a_range_and_a_budget_bounds_it(void **state) {
    (void)state;
    use_device(ANY_GPU);
    simulation.devices[1] = simulation.devices[0];
    struct scene scene = {.folder = "shared", .shapes = one_layer, .tokens = "1-2000", .devices = "sim:0,sim:1"};
    play(&scene);
    assert_true(count_unserved(&scene, 2000) == 0 && simulation.devices[0].problems && simulation.devices[1].problems);
    end(&scene);
    static const double budgets[] = {0.5, 30};
    for (int index = 0; index < RK_COUNT(budgets); index++) {
        use_device(ANY_GPU);
        scene = (struct scene){.folder = index ? "ample" : "tight",
                               .shapes = one_layer,
                               .tokens = "1-2000",
                               .options.budget = budgets[index]};
        play(&scene);
        assert_true(scene.seconds < budgets[index] + 4);
        assert_int_equal(count_unserved(&scene, 2000) == 0, index);
        end(&scene);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_size_gets_a_good_kernel_that_was_checked_at_both_ends),
        cmocka_unit_test(a_stopped_range_resumes_and_a_finished_one_stays_as_it_is),
        cmocka_unit_test(other_winners_leave_no_holes_and_no_former_followers),
        cmocka_unit_test(later_tunes_and_merges_lose_no_size_and_no_row_that_was_asked_for),
        cmocka_unit_test(intervals_stream_where_that_pays_and_plans_do_well_without_a_workspace),
        cmocka_unit_test(a_kernel_that_faults_at_its_weakest_size_serves_no_interval),
        cmocka_unit_test(a_kernel_that_is_wrong_only_on_ragged_sizes_serves_no_interval),
        cmocka_unit_test(an_interval_ends_where_the_peer_gets_ahead),
        cmocka_unit_test(an_interval_ends_where_its_kernel_slows_down_against_the_model),
        cmocka_unit_test(the_vendor_serves_an_interval_by_its_best_solution_or_its_first_choice),
        cmocka_unit_test(devices_share_a_range_and_a_budget_bounds_it),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
