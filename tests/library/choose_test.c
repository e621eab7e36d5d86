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

static double time_of(const struct rk_selector *selector, const struct rk_problem *problem,
                      const struct rk_config *config) {
    struct rk_schedule schedule;
    if (!rk_describe(problem, config, &selector->table.target, NULL, &schedule, NULL))
        return INFINITY;
    return rk_predict(&selector->model, config->kernel, &schedule.tiling, &selector->table.target);
}

/* Each row is the cheapest of a sample of its space. */
static void open_selector(struct rk_selector *selector, struct rk_store *store, uint64_t *seed) {
    rocke_error error;
    struct rk_space *space = rk_space_open(&rk_gemm, &error);
    for (int index = 0; index < ROWS; index++) {
        struct rk_row *row = rk_array_add(&selector->table.rows);
        struct rk_expansion expansion;
        row->problem = random_problem(seed);
        struct rk_space_query query = {&row->problem, selector->table.target, .limit = 200};
        assert_ok(rk_space_default(space, &row->problem, &query.target, &row->config, &error), error);
        assert_ok(rk_space_expand(space, &query, &expansion, &error), error);
        for (size_t at = 0; at < expansion.configs.count; at++)
            if (time_of(selector, &row->problem, &expansion.configs.items[at]) <
                time_of(selector, &row->problem, &row->config))
                row->config = expansion.configs.items[at];
        row->code.abi = row->config.kernel->abi;
        rk_expansion_free(&expansion);
    }
    rk_space_close(space);
    assert_ok(rk_selector_open(selector, store, selector->table.target.units, false, &error), error);
}

static double brute_force(const struct rk_selector *selector, const struct rk_problem *problem) {
    double least = INFINITY;
    for (size_t index = 0; index < selector->table.rows.count; index++) {
        struct rk_config config = selector->table.rows.items[index].config;
        int split = rk_field_find(config.kernel->parameters, config.kernel->parameter_count, "split_k");
        for (config.value[split] = 1; config.value[split] <= 128; config.value[split]++)
            least = fmin(least, time_of(selector, problem, &config));
    }
    return least;
}

static void check_arch(const char *arch) {
    rocke_error error;
    struct rk_selector selector = {.table = {&rk_gemm, {rk_arch_find(arch), rk_arch_find(arch)->default_units}}};
    assert_ok(rk_model_open(NULL, &rk_gemm, &selector.table.target, &selector.model, &error), error);
    /* These two choose split factors by other constants than those that predict times. */
    if (selector.model.origin == RK_PUBLISHED || rk_model_prior_source(&selector.model, NULL))
        assert_true(rk_model_set(&selector.model, "tiled", &selector.model.estimated, NULL));
    assert_ok(rk_folder_make(test_path("%s", arch), &error), error);
    struct rk_store *store = rk_store_open(test_path("%s", arch), &error);
    assert_ok(store, error);
    uint64_t seed = 5;
    open_selector(&selector, store, &seed);

    double loss = 0;
    for (int trial = 0; trial < PROBLEMS; trial++) {
        struct rk_problem problem = random_problem(&seed);
        struct rk_choice choice, frugal;
        assert_true(rk_choose(&selector, &problem, SIZE_MAX, &choice));
        loss += log(time_of(&selector, &problem, &choice.config) / brute_force(&selector, &problem)) / PROBLEMS;
        assert_true(rk_choose(&selector, &problem, choice.workspace_bytes / 3, &frugal));
        assert_true(frugal.workspace_bytes <= choice.workspace_bytes / 3);
        assert_true(isfinite(time_of(&selector, &problem, &frugal.config)));
    }
    if (!(loss < 0.02))
        test_fail("on %s the choice is %.1f%% slower than the best", arch, 100 * loss);
    rk_selector_close(&selector);
    rk_store_close(store);
}

static void the_choice_is_close_to_the_best_that_is_shipped(void **state) {
    (void)state;
    for (const char *const *arch = test_archs; *arch; arch++)
        check_arch(*arch);
    check_arch("sm_90"); /* For its clusters and its shipped model. */
}

/* Tables of a test's own rows have no code objects. */
static struct rk_store *open_rows(struct rk_selector *selector) {
    rocke_error error;
    assert_ok(rk_folder_make(test_path("empty"), &error), error);
    struct rk_store *store = rk_store_open(test_path("empty"), &error);
    assert_ok(store && rk_model_open(NULL, selector->table.family, &selector->table.target, &selector->model, &error) &&
                  rk_selector_open(selector, store, selector->table.target.units, false, &error),
              error);
    return store;
}

static bool launches_nothing(const struct rk_problem *problem, const struct rk_config *config,
                             const struct rk_target *target, const struct rk_operands *operands,
                             struct rk_schedule *schedule, rocke_error *error) {
    (void)problem, (void)config, (void)target, (void)operands, (void)schedule, (void)error;
    return true;
}

/* There are more configurations than dispatch ranks, so it has to find the row by its shape. Each size is 64 or
 * 1024, and a problem is one of the rows with every size a little off. */
static void every_one_of_twelve_shape_fields_counts(void **state) {
    (void)state;
    enum { SIZES = 12, SHAPES = 400 };
    static const struct rk_field parameter = {"row", RK_INTEGER, 0, 0, SHAPES, NULL};
    static const struct rk_kernel kernel = {
        .name = "wide", .parameters = &parameter, .parameter_count = 1, .describe = launches_nothing};
    struct rk_field fields[SIZES];
    for (int index = 0; index < SIZES; index++)
        fields[index] = (struct rk_field){"size", RK_INTEGER, RK_IN_SHAPE, 1, INT32_MAX, NULL};
    const struct rk_family family = {
        .name = "wide", .fields = fields, .field_count = SIZES, .kernels = (const struct rk_kernel *[]){&kernel, NULL}};
    struct rk_selector selector = {.table = {.family = &family, .target = {rk_arch_find(test_archs[0]), 64}}};
    for (int shape = 0; shape < SHAPES; shape++) {
        struct rk_row row = {{.family = &family}, .config = {&kernel, {shape}}};
        for (int index = 0; index < SIZES; index++) /* A bit of the row's number each, the lowest last. */
            row.problem.value[index] = 64 << 4 * (shape * 5 >> (SIZES - 1 - index) & 1);
        assert_true(rk_array_append(&selector.table.rows, NULL, row));
    }
    struct rk_store *store = open_rows(&selector);
    uint64_t seed = 7;
    for (int shape = 0; shape < SHAPES; shape++) {
        struct rk_problem problem = selector.table.rows.items[shape].problem;
        struct rk_choice choice;
        for (int index = 0; index < SIZES; index++)
            problem.value[index] += test_random_in(&seed, 1, 9);
        assert_true(rk_choose(&selector, &problem, SIZE_MAX, &choice));
        assert_int_equal(choice.config.value[0], shape);
    }
    rk_selector_close(&selector);
    rk_store_close(store);
}

/* Gives a table two rows with their defaults, and says which of them serves a third problem. */
static int row_chosen(const char *arch, const struct rk_problem problems[3]) {
    const struct rk_target target = {rk_arch_find(arch), rk_arch_find(arch)->default_units};
    struct rk_selector selector = {.table = {.family = problems->family, .target = target}};
    struct rk_space *space = rk_space_open(problems->family, NULL);
    for (int index = 0; index < 2; index++) {
        struct rk_row row = {.problem = problems[index]};
        assert_true(rk_space_default(space, &row.problem, &target, &row.config, NULL) &&
                    rk_array_append(&selector.table.rows, NULL, row));
    }
    rk_space_close(space);
    struct rk_store *store = open_rows(&selector);
    struct rk_choice choice;
    assert_true(rk_choose(&selector, &problems[2], SIZE_MAX, &choice) && choice.time_us > 0);
    int chosen = (int)(choice.entry - selector.entries);
    rk_selector_close(&selector);
    rk_store_close(store);
    return chosen;
}

/* The first row is the nearer, but has a tile for few slots an expert, or a team for short rows. */
static void check_ranking(const char *arch) {
#define MOE "{'tokens': %d, 'experts': %d, 'top_k': %d, 'hidden': %d, 'intermediate': 2048, 'dtype': 'bf16'}"
#define NORM "{'rows': %d, 'cols': %d, 'dtype': 'bf16'}"
    assert_int_equal(row_chosen(arch, (struct rk_problem[]){test_problem("moe", MOE, 128, 128, 2, 4096),
                                                            test_problem("moe", MOE, 65536, 128, 8, 1024),
                                                            test_problem("moe", MOE, 1024, 32, 8, 4096)}),
                     1);
    assert_int_equal(row_chosen(arch, (struct rk_problem[]){test_problem("norm", NORM, 16, 1024),
                                                            test_problem("norm", NORM, 1, 4096),
                                                            test_problem("norm", NORM, 16, 4096)}),
                     1);
}

static void moe_and_norm_pass_over_a_near_row_that_fits_badly(void **state) {
    (void)state;
    for (const char *const *arch = test_archs; *arch; arch++)
        check_ranking(*arch);
    check_ranking("sm_90");
}

int main(void) {
    const struct CMUnitTest tests[] = {cmocka_unit_test(the_choice_is_close_to_the_best_that_is_shipped),
                                       cmocka_unit_test(every_one_of_twelve_shape_fields_counts),
                                       cmocka_unit_test(moe_and_norm_pass_over_a_near_row_that_fits_badly)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
