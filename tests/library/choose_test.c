/* The choice for untuned shapes, against brute force over the same shipped kernels by the same cost model. */
#include "kernels/gemm/gemm.h"
#include "library/dispatch/choose.h"
#include "tests/support/testing.h"
#include "tuner/space/space.h"

#include <math.h>

enum { ROWS = 40, PROBLEMS = 60 };

static struct rk_problem random_problem(uint64_t *seed) {
    int64_t m = test_random_in(seed, 1, 8) << test_random_in(seed, 0, 9);
    int64_t n = 64 * test_random_in(seed, 1, 8) << test_random_in(seed, 0, 5);
    int64_t k = 256 * test_random_in(seed, 1, 8) << test_random_in(seed, 0, 4);
    return test_problem("gemm", "{'m': %d, 'n': %d, 'k': %d, 'dtype': 'bf16'}", (int)m, (int)n, (int)k);
}

static double time_of(const struct rk_shelf *shelf, const struct rk_problem *problem, const struct rk_config *config) {
    struct rk_schedule schedule;
    if (!rk_describe(problem, config, &shelf->table.target, NULL, &schedule, NULL))
        return INFINITY;
    return rk_predict(shelf->model, config->kernel, &schedule.tiling, &shelf->table.target);
}

/* Each row is the cheapest of a sample of its space. */
static void open_shelf(struct rk_shelf *shelf, struct rk_store *store, uint64_t *seed) {
    rocke_error error;
    struct rk_space *space = rk_space_open(&rk_gemm, &error);
    for (int index = 0; index < ROWS; index++) {
        struct rk_row *row = rk_array_add(&shelf->table.rows);
        struct rk_expansion expansion;
        row->problem = random_problem(seed);
        struct rk_space_query query = {&row->problem, shelf->table.target, .limit = 200};
        assert_ok(rk_space_default(space, &row->problem, &query.target, &row->config, &error), error);
        assert_ok(rk_space_expand(space, &query, &expansion, &error), error);
        for (size_t at = 0; at < expansion.configs.count; at++)
            if (time_of(shelf, &row->problem, &expansion.configs.items[at]) <
                time_of(shelf, &row->problem, &row->config))
                row->config = expansion.configs.items[at];
        row->code.abi = row->config.kernel->abi;
        rk_expansion_free(&expansion);
    }
    rk_space_close(space);
    assert_ok(rk_shelf_open(shelf, store, false, &error), error);
}

static double brute_force(const struct rk_shelf *shelf, const struct rk_problem *problem) {
    double least = INFINITY;
    for (size_t index = 0; index < shelf->table.rows.count; index++) {
        struct rk_config config = shelf->table.rows.items[index].config;
        int split = rk_field_find(config.kernel->parameters, config.kernel->parameter_count, "split_k");
        for (config.value[split] = 1; config.value[split] <= 128; config.value[split]++)
            least = fmin(least, time_of(shelf, problem, &config));
    }
    return least;
}

static void check_arch(const char *arch) {
    rocke_error error;
    struct rk_model model;
    struct rk_shelf shelf = {.table = {&rk_gemm, {rk_arch_find(arch), rk_arch_find(arch)->default_units}},
                             .model = &model};
    assert_ok(rk_model_open(NULL, &shelf.table.target, &model, &error), error);
    if (model.origin != RK_FITTED)
        assert_true(rk_model_set(&model, "tiled", &model.estimated, NULL));
    assert_ok(rk_folder_make(test_path("%s", arch), &error), error);
    struct rk_store *store = rk_store_open(test_path("%s", arch), &error);
    assert_ok(store, error);
    uint64_t seed = 5;
    open_shelf(&shelf, store, &seed);

    double loss = 0;
    for (int trial = 0; trial < PROBLEMS; trial++) {
        struct rk_problem problem = random_problem(&seed);
        struct rk_place place = rk_place_of(&problem);
        struct rk_choice choice, frugal;
        assert_true(rk_choose(&shelf, &problem, &place, SIZE_MAX, &choice));
        loss += log(time_of(&shelf, &problem, &choice.config) / brute_force(&shelf, &problem)) / PROBLEMS;
        assert_true(rk_choose(&shelf, &problem, &place, choice.workspace_bytes / 3, &frugal));
        assert_true(frugal.workspace_bytes <= choice.workspace_bytes / 3);
        assert_true(isfinite(time_of(&shelf, &problem, &frugal.config)));
    }
    if (!(loss < 0.02))
        test_fail("on %s the choice is %.1f%% slower than the best", arch, 100 * loss);
    rk_shelf_close(&shelf);
    rk_store_close(store);
}

static void the_choice_is_close_to_the_best_that_is_shipped(void **state) {
    (void)state;
    for (const char *const *arch = test_archs; *arch; arch++)
        check_arch(*arch);
    check_arch("sm_90"); /* For its clusters and its shipped model. */
}

int main(void) {
    const struct CMUnitTest tests[] = {cmocka_unit_test(the_choice_is_close_to_the_best_that_is_shipped)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
