/* On every arch, with whatever model it ships or none, a deep K with few tiles fills the device. */
#include "kernels/gemm/gemm.h"
#include "library/dispatch/choose.h"
#include "models/cost.h"
#include "tests/support/testing.h"
#include "tuner/plan/base.h"
#include "tuner/space/space.h"

/* K need not be a whole number of tiles, nor those have a useful divisor. */
static const struct {
    int m, n, k, batch;
    bool is_deep;
} shapes[] = {
    {256, 256, 49980, 1, true}, {64, 64, 64 * 1009, 1, true}, {16, 512, 100008, 1, true},
    {24, 40, 78400, 3, true},   {4096, 8192, 4096, 1, false}, {512, 512, 64, 1, false},
};

static void check_split(const struct rk_problem *problem, const struct rk_config *config,
                        const struct rk_target *target, bool is_deep, const char *whose) {
    rocke_error error;
    struct rk_schedule schedule;
    assert_ok(rk_describe(problem, config, target, NULL, &schedule, &error), error);
    const struct rk_tiling *tiling = &schedule.tiling;
    int64_t workgroups = rk_tiles(tiling) * tiling->batch * tiling->split_k;
    /* Where memory is slow, a quarter of the units is enough to saturate it. */
    if (is_deep ? 4 * workgroups < target->units : tiling->split_k > 1)
        test_fail("on %s, %s splits %dx%dx%d by %d, into %d workgroups", target->arch->name, whose, (int)tiling->m,
                  (int)tiling->n, (int)tiling->k, tiling->split_k, (int)workgroups);
}

/* The table has one tuned row, or base kernels alone. */
static void check_arch(const struct rk_space *space, struct rk_store *store, const struct rk_arch *arch, bool is_base) {
    rocke_error error;
    const struct rk_target target = {arch, arch->default_units};
    const char *dtype = arch->vendor == RK_CPU ? "fp32" : "fp16";
    struct rk_selector selector = {.table = {&rk_gemm, target}};
    struct rk_row *row = rk_array_add(&selector.table.rows);
    row->problem = test_problem("gemm", "{'m': 2048, 'n': 2048, 'k': 2048, 'dtype': '%s'}", dtype);
    assert_ok(rk_space_default(space, &row->problem, &target, &row->config, &error) &&
                  rk_model_open(NULL, &rk_gemm, &target, &selector.model, &error),
              error);
    row->code.abi = row->config.kernel->abi;
    if (is_base) {
        rk_rows_clear(&selector.table.rows);
        assert_ok(rk_base_list(&rk_gemm, &target, NULL, &selector.table.base, &error), error);
    }
    assert_ok(rk_selector_open(&selector, store, selector.table.target.units, false, &error), error);
    for (int index = 0; index < RK_COUNT(shapes); index++) {
        struct rk_problem problem =
            test_problem("gemm", "{'m': %d, 'n': %d, 'k': %d, 'batch': %d, 'dtype': '%s'}", shapes[index].m,
                         shapes[index].n, shapes[index].k, shapes[index].batch, dtype);
        struct rk_config config;
        struct rk_choice choice;
        assert_ok(rk_space_default(space, &problem, &target, &config, &error), error);
        check_split(&problem, &config, &target, shapes[index].is_deep, "the default");
        assert_true(rk_choose(&selector, &problem, SIZE_MAX, &choice));
        check_split(&problem, &choice.config, &target, shapes[index].is_deep, is_base ? "a base kernel" : "dispatch");
    }
    rk_selector_close(&selector);
}

static void only_a_deep_k_is_split_and_it_fills_the_device(void **state) {
    (void)state;
    rocke_error error;
    struct rk_space *space = rk_space_open(&rk_gemm, &error);
    struct rk_store *store = rk_store_open(test_path("."), &error);
    assert_ok(space && store, error);
    for (int index = 0; index < rk_arch_count(); index++)
        for (int is_base = 0; is_base < 2; is_base++)
            check_arch(space, store, rk_arch_at(index), is_base);
    rk_store_close(store);
    rk_space_close(space);
}

int main(void) {
    const struct CMUnitTest tests[] = {cmocka_unit_test(only_a_deep_k_is_split_and_it_fills_the_device)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
