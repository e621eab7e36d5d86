/* Base kernels: what they cover, and how tunes, bundles and librocke use them. */
#include "core/record.h"
#include "kernels/gemm/types.h"
#include "kernels/registry.h"
#include "library/dispatch/choose.h"
#include "tests/support/shipping.h"
#include "tuner/compile/compile.h"
#include "tuner/plan/base.h"
#include "tuner/selftest/problems.h"
#include "tuner/space/space.h"
#include "tuner/tables/edit.h"

#include <stdlib.h>
#include <string.h>

#define TUNE "ROCKE_NO_BASE=0 rocke-tune --device cpu --no-peer --family gemm --shape 8x32x64 --evals 1 "

static rk_rows base_of(const struct rk_family *family, const struct rk_target *target) {
    rk_rows rows = {0};
    rocke_error error;
    assert_ok(rk_base_list(family, target, NULL, &rows, &error), error);
    return rows;
}

static bool is_e5m2(int64_t dtype) {
    return dtype == ROCKE_BF8 || dtype == ROCKE_BF8_FNUZ;
}

/* Any valid problem that some tunable kernel runs, with sizes as a program has them. */
static bool draw_problem(const struct rk_space *space, const struct rk_family *family, const struct rk_arch *arch,
                         struct rk_rng *rng, struct rk_problem *problem) {
    struct rk_problem plain;
    if (!rk_problem_plain(family, 1 + rk_rng_below(rng, RK_DTYPE_COUNT - 1), NULL, &plain, NULL))
        return false;
    if (rk_rng_below(rng, 2))
        rk_problem_widen_a(&plain);
    /* The CPU, which has no arithmetic for narrow types, covers those only as linear layers have them. */
    const struct rk_problem variant = rk_problem_variant(&plain, rng);
    const int64_t *value = variant.value;
    if (arch->vendor == RK_CPU && family == &rk_gemm && IS_NARROW(value[GEMM_DTYPE_B]) &&
        (value[GEMM_LAYOUT] != GEMM_RCR ||
         (value[GEMM_DTYPE] != value[GEMM_DTYPE_B] && value[GEMM_DTYPE] != ROCKE_BF16)))
        return false;
    const bool has_e5m2 = is_e5m2(value[GEMM_DTYPE]) || is_e5m2(value[GEMM_DTYPE_B]);
    if (family == &rk_gemm && value[GEMM_LAYOUT] == GEMM_PRESHUFFLED && has_e5m2)
        return false;
    return rk_problem_vary(&variant, false, 1e12, rng, problem) && rk_space_applies(space, problem, arch, NULL);
}

static void check_coverage(const struct rk_family *family, const struct rk_arch *arch, struct rk_store *store) {
    rocke_error error;
    struct rk_selector selector = {.table = {family, {arch, arch->default_units}}};
    struct rk_space *space = rk_space_open(family, &error);
    selector.table.base = base_of(family, &selector.table.target);
    assert_ok(space && rk_model_open(NULL, family, &selector.table.target, &selector.model, &error) &&
                  rk_selector_open(&selector, store, arch->default_units, false, &error),
              error);
    struct rk_rng rng = {1, 0};
    for (int drawn = 0; drawn < (test_is_full() ? 20000 : 1000);) {
        struct rk_problem problem;
        struct rk_choice choice;
        struct rk_text text = {0};
        if (!draw_problem(space, family, arch, &rng, &problem))
            continue;
        drawn++;
        if (rk_choose(&selector, &problem, SIZE_MAX, &choice))
            continue;
        rk_problem_format(&problem, &text);
        test_fail("no base kernel on %s runs %s", arch->name, text.data);
    }
    rk_space_close(space);
    rk_selector_close(&selector);
}

static void every_problem_has_a_base_kernel_on_every_arch(void **state) {
    (void)state;
    rocke_error error;
    assert_ok(rk_folder_make(test_path("empty"), &error), error);
    struct rk_store *store = rk_store_open(test_path("empty"), &error);
    for (int index = 0; index < rk_arch_count(); index++)
        for (const struct rk_family *const *family = rk_families; *family; family++)
            check_coverage(*family, rk_arch_at(index), store);
    rk_store_close(store);
}

static void assert_has_tile(const struct rk_family *family, struct rk_target target, rocke_dtype dtype, int tile_m) {
    rk_rows rows = base_of(family, &target);
    bool is_found = false;
    for (const struct rk_row *row = rows.items; row < rows.items + rows.count; row++) {
        struct rk_schedule schedule;
        assert_true(rk_describe(&row->problem, &row->config, &target, NULL, &schedule, NULL));
        is_found |= schedule.tiling.dtype == dtype && schedule.tiling.tile_m == tile_m;
    }
    free(rows.items);
    if (!is_found)
        test_fail("%s on %d units of %s has no tile of %d rows for %s", family->name, target.units, target.arch->name,
                  tile_m, rk_dtype_names[dtype]);
}

/* They are the defaults for certain sizes, so a change of a default, or a smaller device, could make two the same. */
static void cdna_has_base_tiles_of_each_size_on_any_number_of_units(void **state) {
    (void)state;
    for (const char *const *name = test_archs; *name; name++) {
        const struct rk_arch *arch = rk_arch_find(*name);
        const int units[] = {32, 80, arch->default_units};
        for (int index = 0; index < 2 * RK_COUNT(units); index++) {
            const struct rk_target target = {arch, units[index / 2]};
            const rocke_dtype fp8 = strcmp(*name, "gfx942") == 0 ? ROCKE_FP8_FNUZ : ROCKE_FP8;
            for (int tile_m = 64; tile_m <= 256; tile_m *= 2)
                assert_has_tile(&rk_gemm, target, index % 2 ? fp8 : ROCKE_BF16, tile_m);
            for (int tile_m = 64; tile_m <= 128; tile_m *= 2)
                assert_has_tile(rk_family_find("moe", NULL), target, index % 2 ? fp8 : ROCKE_BF16, tile_m);
        }
    }
}

/* Samples take every 24th, and judge the size by those. */
static void check_builds(const char *name) {
    const struct rk_arch *arch = rk_arch_find(name);
    const size_t step = test_is_full() ? 1 : 24;
    struct rk_map counted = {0};
    size_t bytes = 0;
    for (const struct rk_family *const *family = rk_families; *family; family++) {
        rk_rows rows = base_of(*family, &(struct rk_target){arch, arch->default_units});
        for (size_t index = 0; index < rows.count; index += step) {
            struct rk_object object;
            struct rk_text image = {0};
            rocke_error error;
            assert_ok(rk_compile(&rows.items[index].problem, &rows.items[index].config, arch, &object, &error) &&
                          rk_object_read(&object, &image, &error),
                      error);
            if (object.resources.spills)
                test_fail("%s's base kernel %zu spills on %s", (*family)->name, index, name);
            bytes += rk_map_get(&counted, object.hash) < 0 ? image.length * (rk_min(step, rows.count - index)) : 0;
            assert_true(rk_map_set(&counted, object.hash, 0));
            rk_text_free(&image);
        }
        free(rows.items);
    }
    rk_map_free(&counted);
    assert_in_range(bytes, 1, 10 * 1000 * 1000);
}

static void base_kernels_compile_without_spills_and_are_small(void **state) {
    (void)state;
    for (const char *const *arch = test_archs; *arch; arch++)
        check_builds(*arch);
    check_builds("sm_90");
}

/* These filled every register with four waves, or with a longer step of K. */
static void the_largest_portable_base_kernels_do_not_spill_on_nvidia(void **state) {
    (void)state;
    const struct rk_arch *arch = rk_arch_find("sm_89");
    rk_rows rows = base_of(&rk_gemm, &(struct rk_target){arch, arch->default_units});
    int compiled = 0;
    for (const struct rk_row *row = rows.items; row < rows.items + rows.count; row++) {
        struct rk_schedule schedule;
        struct rk_object object;
        rocke_error error;
        assert_true(rk_describe(&row->problem, &row->config, &(struct rk_target){arch, 1}, NULL, &schedule, NULL));
        bool is_sampled =
            row->problem.value[GEMM_LAYOUT] == GEMM_RCR &&
            (schedule.tiling.streams ? row->problem.value[GEMM_DTYPE] == ROCKE_BF16
                                     : row->problem.value[GEMM_DTYPE] == ROCKE_FP8 && schedule.tiling.tile_m == 128);
        if (!is_sampled)
            continue;
        assert_ok(rk_compile(&row->problem, &row->config, arch, &object, &error), error);
        assert_int_equal(object.resources.spills, 0);
        compiled++;
    }
    assert_int_equal(compiled, 2);
    free(rows.items);
}

static rocke_library *open_on_cpu(const char *path, struct rk_device **device) {
    rocke_error error;
    assert_ok(*device = rk_device_open("cpu", NULL, &error), error);
    rocke_library *library = rk_dispatch_open(path, *device, NULL, &error);
    assert_ok(library, error);
    return library;
}

static struct rk_plan launch(rocke_library *library, const struct rk_problem *problem, struct rk_operands operands) {
    struct rk_plan plan;
    rocke_error error;
    assert_ok(rk_plan_make(library, problem, ROCKE_ANY_WORKSPACE, &plan, &error), error);
    assert_int_equal(plan.source, ROCKE_MODEL);
    operands.workspace = aligned_alloc(256, rk_round_up((int64_t)plan.workspace_bytes + 1, 256));
    assert_ok(rk_plan_launch(&plan, &operands, plan.workspace_bytes, NULL, &error), error);
    free(operands.workspace);
    return plan;
}

static struct rk_plan assert_right(rocke_library *library, const struct rk_problem *problem, uint64_t seed) {
    struct test_gemm gemm = test_gemm_make(problem, seed);
    const struct rk_plan plan = launch(library, problem, gemm.operands);
    test_gemm_check(&gemm);
    test_gemm_free(&gemm);
    return plan;
}

static void a_base_bundle_needs_no_tables_and_serves_any_number_of_units(void **state) {
    (void)state;
    const struct rk_target target = test_cpu_target();
    expect(0, "base kernels", "rocke-tune bundle --base --gpu-targets %s --out base.rocke", target.arch->name);
    expect(2, "--tables is needed", "rocke-tune bundle --base --out none.rocke");
    expect(0, "as a base kernel", "rocke-tune explain --tables base.rocke --arch %s --shape 9x70x33 --dtype fp16",
           target.arch->name);
    struct rk_device *device;
    rocke_library *library = open_on_cpu(test_path("base.rocke"), &device);
    uint64_t seed = 3;
    for (int round = 0; round < (test_is_full() ? 2000 : 200); round++) {
        const struct rk_problem problem = test_gemm_random(&seed, 90);
        assert_right(library, &problem, seed);
    }
    rocke_close(library);
    rk_device_close(device);
}

static int count_base(const char *out, const char *family, enum rk_check check) {
    const struct rk_target target = test_cpu_target();
    struct rk_table table;
    rocke_error error;
    assert_ok(rk_folder_read_table(test_path("%s", out), rk_family_find(family, NULL), &target, &table, &error), error);
    int count = 0;
    for (size_t index = 0; index < table.base.count; index++)
        count += table.base.items[index].check == check;
    rk_table_free(&table);
    return count;
}

static void a_tune_adds_checked_base_kernels_for_every_family_once(void **state) {
    (void)state;
    const struct rk_target target = test_cpu_target();
    expect(0, "", TUNE "--out plain --no-base");
    assert_int_equal(count_base("plain", "gemm", RK_CHECK_PASSED), 0);
    expect(0, "", TUNE "--out tuned && cp -r tuned copy && " TUNE "--out tuned && diff -r -x journals tuned copy");
    expect(0, "", "rocke-tune merge plain tuned --out merged");
    for (const struct rk_family *const *family = rk_families; *family; family++) {
        rk_rows rows = base_of(*family, &target);
        assert_true(rows.count > 0);
        assert_int_equal(count_base("tuned", (*family)->name, RK_CHECK_PASSED), rows.count);
        assert_int_equal(count_base("merged", (*family)->name, RK_CHECK_PASSED), rows.count);
        free(rows.items);
    }
    /* The tables that only have base kernels are in no command's way. */
    expect(0, "8x32x64", "rocke-tune bench --tables tuned --device cpu --rounds 1 --out bench.json");
    expect(0, "", "rocke-tune report --tables tuned --out report.html");
    expect(0, "tuned", "rocke-tune explain --tables tuned --shape 8x32x64");
    /* A bundle has them too, whether the tables lack them or only their code. */
    expect(0, "model",
           "ROCKE_NO_BASE=0 rocke-tune bundle --tables plain --out plain.rocke && "
           "rocke-tune explain --tables plain.rocke --shape 9x70x33 --dtype fp16");
    expect(0, "model",
           "rm -r copy/*/objects && rocke-tune bundle --tables copy --out copy.rocke && "
           "rocke-tune explain --tables copy.rocke --shape 9x70x33 --dtype fp16");
}

/* Changes the base kernels of a folder's table, as time or a fault would have. */
static void edit_base(const char *out, const char *family, size_t count, bool first_is_wrong_elsewhere) {
    const struct rk_target target = test_cpu_target();
    struct rk_table_edit edit;
    rocke_error error;
    assert_ok(rk_edit_begin(&edit, test_path("%s", out), rk_family_find(family, NULL), &target, &error), error);
    edit.table.base.count = count;
    edit.table.base.items[0].wrong_elsewhere = first_is_wrong_elsewhere;
    assert_ok(rk_edit_end(&edit, true, &error), error);
}

static void what_a_budget_left_out_is_added_later_and_known_faults_stay(void **state) {
    (void)state;
    expect(0, "", TUNE "--out cut");
    edit_base("cut", "gemm", 1, true);
    expect(0, "fallback", "rocke-tune explain --tables cut --shape 9x70x33 --dtype fp64");
    expect(3, "no compiler",
           "ROCKE_CLANG=none ROCKE_CACHE=empty rocke-tune bundle --base --tables cut --out cut.rocke");
    expect(0, "model",
           "ROCKE_NO_BASE=0 rocke-tune bundle --tables cut --out cut.rocke && "
           "rocke-tune explain --tables cut.rocke --shape 9x70x33 --dtype fp64");
    expect(0, "model", TUNE "--out cut >/dev/null && rocke-tune explain --tables cut --shape 9x70x33 --dtype fp64");
    expect(0, "", "test $(grep -c wrong_elsewhere cut/*/gemm.json) = 1");
}

static void a_kernel_for_less_aligned_operands_serves_aligned_ones(void **state) {
    (void)state;
    const char *folder = test_path("aligned");
    struct rk_table table = test_table_begin(folder, test_cpu_target());
    test_table_add(folder, &table, test_problem("gemm", "{'m': 8, 'n': 64, 'k': 96, 'dtype': 'fp32', 'align': 8}"), 1);
    test_table_end(folder, &table);
    struct rk_device *device;
    rocke_library *library = open_on_cpu(folder, &device);
    const struct rk_problem problem = test_problem("gemm", "{'m': 8, 'n': 64, 'k': 96, 'dtype': 'fp32'}");
    const struct rk_plan plan = assert_right(library, &problem, 1);
    assert_int_equal(plan.row->problem.value[GEMM_ALIGN], 8);
    assert_int_equal(plan.problem.value[GEMM_ALIGNED_C], 0); /* Or its launch would be that of other code. */
    rocke_close(library);
    rk_device_close(device);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_problem_has_a_base_kernel_on_every_arch),
        cmocka_unit_test(cdna_has_base_tiles_of_each_size_on_any_number_of_units),
        cmocka_unit_test(base_kernels_compile_without_spills_and_are_small),
        cmocka_unit_test(the_largest_portable_base_kernels_do_not_spill_on_nvidia),
        cmocka_unit_test(a_base_bundle_needs_no_tables_and_serves_any_number_of_units),
        cmocka_unit_test(a_tune_adds_checked_base_kernels_for_every_family_once),
        cmocka_unit_test(what_a_budget_left_out_is_added_later_and_known_faults_stay),
        cmocka_unit_test(a_kernel_for_less_aligned_operands_serves_aligned_ones),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
