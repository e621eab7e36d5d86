/* Expanding spaces, defaults, and the `space` command. */
#include "tuner/space/space.h"

#include "kernels/custom/custom.h"
#include "kernels/registry.h"
#include "tests/support/testing.h"

#include <string.h>

/* A family around the keys of a space, given as JSON in which ' stands for " and ` for '. */
static const struct rk_family *family_of(const char *keys) {
    struct rk_text text = {0};
    rk_text_printf(&text,
                   "{'format': 1, 'family': 'toy', 'kernel': 'f', 'source': 'f', 'files': {'f': ''}, 'shape': ['n'],"
                   "'arguments': [{'name': 'x', 'role': 'out', 'type': 'fp32', 'size': 'n'}],"
                   "'reference': {'kernel': 'f'}, %s}",
                   keys);
    for (char *at = text.data; *at; at++)
        *at = *at == '\'' ? '"' : *at == '`' ? '\'' : *at;
    json_t *json = json_loads(text.data, 0, NULL);
    rocke_error error;
    const struct rk_family *family = rk_family_define(json, &error);
    assert_ok(family, error);
    json_decref(json);
    rk_text_free(&text);
    return family;
}

static struct rk_space *open_space(const struct rk_family *family) {
    rocke_error error;
    struct rk_space *space = rk_space_open(family, &error);
    assert_ok(space, error);
    return space;
}

static uint64_t rejected_by(const struct rk_expansion *expansion, const char *rule) {
    for (size_t index = 0; index < expansion->rejected.count; index++)
        if (strcmp(expansion->rejected.items[index].rule, rule) == 0)
            return expansion->rejected.items[index].count;
    return 0;
}

static const char toy[] = "'parameters': {'a': [1, 2, 3, 4], 'way': ['up', 'down'], 'b': [0, 1, 2, 3, 4]},"
                          "'derived': {'ratio': '12 / b'}, 'applies': {'big': 'n > 1'}, 'marks': ['skip-gfx90a'],"
                          "'constraints': {'sum': 'way == `up` || a + b <= 5', 'odd': 'a != 2', 'whole': 'ratio > 0'},"
                          "'policy': {'divides': 'n % a == 0'}, 'block': 'b == 4 && a == 3 ? 0 : 1',"
                          "'default': {'a': 'n', 'way': 'a > 2 ? `down` : `up`', 'b': 'a'}";

static void each_rejection_has_its_rule(void **state) {
    (void)state;
    struct rk_problem problem = {family_of(toy), {6}};
    struct rk_space *space = open_space(problem.family);
    for (const char *const *arch = test_archs; *arch; arch++) {
        struct rk_space_query query = {.problem = &problem, .target = {rk_arch_find(*arch), 8}};
        struct rk_expansion found;
        assert_true(rk_space_expand(space, &query, &found, NULL));
        const uint64_t counts[] = {found.raw,
                                   rejected_by(&found, "odd"),
                                   rejected_by(&found, "divides"),
                                   rejected_by(&found, "sum"),
                                   rejected_by(&found, "whole"),
                                   rejected_by(&found, "launchable"),
                                   found.valid,
                                   found.configs.count};
        assert_memory_equal(counts, ((uint64_t[]){40, 10, 10, 2, 4, 1, 13, 13}), sizeof counts);
        rk_expansion_free(&found);
        query.shapeless = true;
        assert_true(rk_space_expand(space, &query, &found, NULL));
        assert_int_equal(found.valid, 19);
        rk_expansion_free(&found);
        query.settings = (const char *[]){"a=7", "a=1", "a=7", "way=UP"};
        query.setting_count = 4;
        assert_true(rk_space_expand(space, &query, &found, NULL));
        assert_true(found.raw == 10 && found.valid == 8 && found.configs.items[0].value[0] == 7);
        rk_expansion_free(&found);
        query.shapeless = false; /* 7 does not divide n, but that rule is about nothing except what is set. */
        assert_true(rk_space_expand(space, &query, &found, NULL));
        assert_true(found.valid == 8 && rejected_by(&found, "divides") == 0);
        rk_expansion_free(&found);
        query.settings += 3;
        query.setting_count = 1;
        assert_true(rk_space_expand(space, &query, &found, NULL));
        assert_int_equal(rejected_by(&found, "divides"), 5);
        rk_expansion_free(&found);
    }
    rocke_error error;
    assert_false(rk_space_applies(space, &problem, rk_arch_find("gfx90a"), &error));
    assert_contains(error.message, "skip-gfx90a");
    problem.value[0] = 1;
    assert_false(rk_space_applies(space, &problem, rk_arch_find("gfx942"), &error));
    assert_contains(error.message, "big");
    rk_space_close(space);
}

static void an_invalid_default_gives_way_to_the_nearest(void **state) {
    (void)state;
    static const int32_t cases[][4] = {{5, 1, 1, 4}, {3, 3, 1, 2}, {2, 1, 0, 2}};
    struct rk_problem problem = {family_of(toy), {0}};
    struct rk_space *space = open_space(problem.family);
    struct rk_target target = {rk_arch_find(test_archs[0]), 8}; /* The toy is the same on every arch. */
    for (int index = 0; index < RK_COUNT(cases); index++) {
        struct rk_config config;
        problem.value[0] = cases[index][0];
        assert_true(rk_space_default(space, &problem, &target, &config, NULL));
        assert_memory_equal(config.value, &cases[index][1], 3 * sizeof(int32_t));
        config.value[0] = 2;
        rocke_error error;
        assert_false(rk_space_admits(space, &problem, &target, &config, &error));
        assert_int_equal(error.status, ROCKE_REJECTED);
    }
    rk_space_close(space);
}

static bool expand_digits(int digits, const char *rule, struct rk_expansion *found, rocke_error *error) {
    struct rk_text keys = {0};
    rk_text_printf(&keys, "'constraints': {'rule': '%s'}, 'parameters': {", rule);
    for (int digit = 0; digit < digits; digit++)
        rk_text_printf(&keys, "'p%d': [0, 1, 2, 3, 4, 5, 6, 7, 8, 9]%s", digit, digit + 1 < digits ? "," : "}");
    struct rk_problem problem = {family_of(keys.data), {1}};
    struct rk_space *space = open_space(problem.family);
    struct rk_space_query query = {&problem, {rk_arch_find(test_archs[0]), 8}, true, NULL, 0, 1000};
    bool expanded = rk_space_expand(space, &query, found, error);
    rk_space_close(space);
    rk_text_free(&keys);
    return expanded;
}

static void large_spaces_are_sampled_or_refused(void **state) {
    (void)state;
    struct rk_expansion found;
    rocke_error error;
    assert_ok(expand_digits(7, "(p0 + p6) % 2", &found, &error), error);
    assert_true(found.valid == 5000000 && found.sampled && found.configs.count == 1000);
    int low = 0;
    for (size_t index = 0; index < found.configs.count; index++)
        low += found.configs.items[index].value[0] < 5;
    assert_in_range(low, 430, 570);
    rk_expansion_free(&found);
    assert_false(expand_digits(12, "p11 < 0", &found, &error));
    assert_contains(error.message, "more than 20000000 combinations");
    rk_expansion_free(&found);
    assert_false(expand_digits(20, "1", &found, &error));
    assert_contains(error.message, "2^53");
    rk_expansion_free(&found);
}

static void every_arch_has_a_default_for_every_gemm(void **state) {
    (void)state;
    static const char *const dtypes[] = {"bf16", "fp16"}, *const layouts[] = {"rcr", "rrr", "ccr", "crr"};
    struct rk_space *space = open_space(rk_family_find("gemm", NULL));
    uint64_t seed = 1;
    for (int trial = 0; trial < (test_is_full() ? 200 : 20) * rk_arch_count(); trial++) {
        int sizes[3];
        for (int index = 0; index < 3; index++)
            sizes[index] = (int)test_random_in(&seed, 1, INT64_C(1) << test_random_in(&seed, 0, 15));
        struct rk_problem problem =
            test_problem("gemm", "{'m': %d, 'n': %d, 'k': %d, 'dtype': '%s', 'layout': '%s'}", sizes[0], sizes[1],
                         sizes[2], dtypes[test_random(&seed) % 2], layouts[trial % 4]);
        const struct rk_arch *arch = rk_arch_at(trial % rk_arch_count());
        struct rk_target target = {arch, arch->default_units};
        struct rk_config config;
        rocke_error error;
        if (!rk_space_default(space, &problem, &target, &config, &error))
            test_fail("%dx%dx%d: %s", sizes[0], sizes[1], sizes[2], error.message);
    }
    rk_space_close(space);
}

static void millions_of_batches_are_tuned_or_the_limit_is_named(void **state) {
    (void)state;
    struct rk_problem problem = test_problem("gemm", "{'m': 4, 'n': 4, 'k': 8, 'batch': 5000000, 'dtype': 'bf16'}");
    struct rk_space *space = open_space(problem.family);
    for (int index = 0; index < rk_arch_count(); index++) {
        const struct rk_arch *arch = rk_arch_at(index);
        struct rk_config config;
        rocke_error error;
        bool found = rk_space_default(space, &problem, &(struct rk_target){arch, arch->default_units}, &config, &error);
        assert_int_equal(found, arch->vendor != RK_AMD);
        if (!found)
            assert_contains(error.message, "too many tiles");
    }
    rk_space_close(space);
}

static void the_catalog_decides_atoms(void **state) {
    (void)state;
    for (const char *const *arch = test_archs; *arch; arch++) {
        struct test_run run =
            test_run("rocke-tune space --family gemm --gpu-targets %s --dtype bf16 --set atom=16x16x32 --json", *arch);
        bool has_it = strcmp(*arch, "gfx950") == 0;
        assert_exit(run, !has_it);
        assert_int_equal(json_integer_value(json_object_get(run.json, "valid")) > 0, has_it);
        assert_int_equal(json_object_get(json_object_get(run.json, "rejected"), "atom_exists") != NULL, !has_it);
        test_run_free(&run);
    }
}

/* Counting walks the independent last parameters once; a full walk must agree, rule by rule. */
static void counts_equal_those_of_a_full_walk(void **state) {
    (void)state;
    rocke_error error;
    struct rk_problem problem = test_problem("gemm", "{'m': 1, 'n': 1, 'k': 1, 'dtype': 'bf16'}");
    struct rk_space *space = open_space(problem.family);
    const char *const settings[] = {"tile_m=64", "tile_n=32", "tile_n=128"};
    for (const char *const *arch = test_archs; *arch; arch++) {
        struct rk_space_query query = {&problem, {rk_arch_find(*arch), 256}, true,
                                       settings, RK_COUNT(settings),         .limit = 1};
        struct rk_expansion full, counted;
        assert_ok(rk_space_expand(space, &query, &full, &error), error);
        query.limit = RK_COUNTS_ONLY;
        assert_ok(rk_space_expand(space, &query, &counted, &error), error);
        assert_true(full.valid > 0);
        assert_int_equal(counted.valid, full.valid);
        assert_int_equal(counted.rejected.count, full.rejected.count);
        for (size_t index = 0; index < full.rejected.count; index++)
            assert_int_equal(counted.rejected.items[index].count, full.rejected.items[index].count);
        rk_expansion_free(&full);
        rk_expansion_free(&counted);
        struct test_run run = test_run("rocke-tune space --family gemm --gpu-targets %s", *arch);
        assert_exit(run, 0);
        test_run_free(&run);
    }
    rk_space_close(space);
}

static void assert_expands(const char *family) {
    struct rk_text archs = {0};
    for (int index = 0; index < rk_arch_count(); index++)
        rk_text_printf(&archs, "%s%s", index ? "," : "", rk_arch_at(index)->name);
    struct test_run run = test_run("rocke-tune space --family %s --gpu-targets %s --json", family, archs.data);
    assert_exit(run, 0);
    const json_t *targets = json_object_get(run.json, "targets");
    for (int index = 0; index < rk_arch_count(); index++)
        assert_true(json_integer_value(json_object_get(json_array_get(targets, (size_t)index), "valid")) > 0);
    test_run_free(&run);
    rk_text_free(&archs);
}

static void no_family_needs_a_shape(void **state) {
    (void)state;
    for (const struct rk_family *const *family = rk_families; *family; family++)
        assert_expands((*family)->name);
    test_write("f.hip", "");
    static const char *const sizes[] = {"\"n / 4\"}]", "\"n - 100\"}]", "\"n - 5000\"}], \"shapes\": [\"6000\"]"};
    for (int index = 0; index < RK_COUNT(sizes); index++) {
        char file[512];
        snprintf(file, sizeof file,
                 "{\"format\": 1, \"family\": \"toy\", \"kernel\": \"f\", \"source\": \"f.hip\", \"shape\": [\"n\"], "
                 "\"parameters\": {\"p\": [1]}, \"reference\": {\"kernel\": \"f\"}, \"arguments\": [{\"name\": \"x\", "
                 "\"role\": \"out\", \"type\": \"fp32\", \"size\": %s}",
                 sizes[index]);
        assert_expands(test_write("toy.json", file));
    }
}

static void bad_usage_is_one_line(void **state) {
    (void)state;
    static const char *const cases[][2] = {{"--set atm=1", "did you mean 'atom'?"},
                                           {"--set atom=3", "16x16x32"},
                                           {"--set atom", "NAME=VALUE"},
                                           {"--set kernel=tild", "'tiled'"},
                                           {"--set kernel=cpu --set atom=16x16x16", "no one gemm kernel"},
                                           {"--dtype int7", "int7"},
                                           {"--scale-a col", "--scale-a is 'col'"},
                                           {"--kind layernorm", "--kind: family gemm has no such field"},
                                           {"--shape 1x2", "1x2"},
                                           {"--gpu-targets gfx9", "gfx9"},
                                           {"--gpu-targets ';'", "empty"}};
    for (int index = 0; index < RK_COUNT(cases); index++) {
        struct test_run run = test_run("rocke-tune space --family gemm --gpu-targets gfx942 %s", cases[index][0]);
        assert_exit(run, 2);
        assert_contains(run.err.data, cases[index][1]);
        assert_ptr_equal(strchr(run.err.data, '\n'), run.err.data + run.err.length - 1);
        test_run_free(&run);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(each_rejection_has_its_rule),
        cmocka_unit_test(an_invalid_default_gives_way_to_the_nearest),
        cmocka_unit_test(large_spaces_are_sampled_or_refused),
        cmocka_unit_test(every_arch_has_a_default_for_every_gemm),
        cmocka_unit_test(millions_of_batches_are_tuned_or_the_limit_is_named),
        cmocka_unit_test(the_catalog_decides_atoms),
        cmocka_unit_test(counts_equal_those_of_a_full_walk),
        cmocka_unit_test(no_family_needs_a_shape),
        cmocka_unit_test(bad_usage_is_one_line),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
