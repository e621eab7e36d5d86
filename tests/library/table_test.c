/* Tables, bundles and what dispatch makes of them. No code runs here, so the code objects are a few bytes of text. */
#include "core/base/hash.h"
#include "kernels/gemm/gemm.h"
#include "kernels/gemm/general/arguments.h"
#include "kernels/gemm/hopper/arguments.h"
#include "kernels/gemm/tiled/arguments.h"
#include "kernels/moe/arguments.h"
#include "kernels/tile/cpu/arguments.h"
#include "library/dispatch/library.h"
#include "tests/support/plans.h"
#include "tests/support/testing.h"
#include "tuner/space/space.h"

#include <stdlib.h>
#include <string.h>

/* Never change these files: they stand for what users have stored. They are for one arch since the format is the same
 * for all. */
#define FROZEN TEST_SOURCE_DIR "/tests/library/format-1"
#define FROZEN_TABLE "x86-64-v3-2/gemm.json"
#define FROZEN_ROW "{'m': 16, 'n': 64, 'k': 4096, 'dtype': 'fp32'}"

static struct rk_target frozen_target(void) {
    return (struct rk_target){rk_arch_find("x86-64-v3"), 2};
}

static struct rk_text read_file(const char *path) {
    struct rk_text text = {0};
    rocke_error error;
    assert_ok(rk_file_read(path, 1 << 20, &text, &error), error);
    return text;
}

static void test_format_1_dispatches_from_a_folder_and_a_bundle(void **state) {
    (void)state;
    const char *const paths[] = {FROZEN, FROZEN "/bundle.rocke"};
    for (int index = 0; index < RK_COUNT(paths); index++) {
        rocke_library *library = test_open_target(paths[index], frozen_target(), NULL);
        struct rk_plan plan = test_plan(library, test_problem("gemm", FROZEN_ROW));
        assert_true(plan.source == ROCKE_TUNED && plan.split_k == 2 && plan.workspace_bytes == 8192);
        assert_true(plan.row->evidence.time_us == 12.345 && plan.vendor_us == 15.5F && !plan.vendor_is_faster);
        assert_string_equal(rk_plan_object(&plan).data, "tuned code\n");
        plan = test_plan(library, test_problem("gemm", "{'m': 33, 'n': 7, 'k': 9, 'dtype': 'bf16', 'layout': 'crr', "
                                                       "'batch': 3, 'out_dtype': 'fp32', 'beta': 1, 'bias': 1, "
                                                       "'activation': 'gelu', 'lda': 40, 'stride_b': -1, 'align': 2}"));
        assert_int_equal(plan.source, ROCKE_TUNED);
        plan = test_plan(library, test_problem("gemm", "{'m': 32, 'n': 64, 'k': 64, 'dtype': 'fp32'}"));
        assert_int_equal(plan.source, ROCKE_MODEL);
        assert_contains(plan.why, "stale");
        plan = test_plan(library, test_problem("gemm", "{'m': 64, 'n': 64, 'k': 64, 'dtype': 'fp64'}"));
        assert_int_equal(plan.source, ROCKE_MODEL); /* An extra kernel. */
        plan = test_plan(library, test_problem("gemm", "{'m': 64, 'n': 64, 'k': 64, 'dtype': 'fp16'}"));
        assert_string_equal(rk_plan_object(&plan).data, "general code\n");
        rocke_counters counters = {.size = sizeof counters};
        rocke_read_counters(library, &counters, NULL);
        assert_true(counters.rows == 3 && counters.stale_rows == 1);
        rocke_close(library);
    }
}

static void test_format_1_is_written_back_whole_and_sorted(void **state) {
    (void)state;
    struct rk_text stored = read_file(FROZEN "/" FROZEN_TABLE), written = {0};
    struct rk_table table;
    rocke_error error;
    assert_ok(rk_table_parse("frozen", stored.data, stored.length, &table, &error), error);
    struct rk_row first = table.rows.items[0];
    table.rows.items[0] = table.rows.items[2];
    table.rows.items[2] = first;
    assert_ok(rk_table_format(&table, &written, &error), error);
    assert_memory_equal(written.data, "{\"format\": 2,", 13);
    assert_string_equal(written.data + 13, stored.data + 13);
    rk_table_free(&table);
    rk_text_free(&written);

    /* As a JSON tool would leave it. */
    json_t *json = json_loads(stored.data, 0, NULL);
    char *indented = json_dumps(json, JSON_INDENT(2) | JSON_SORT_KEYS);
    assert_ok(rk_table_parse("indented", indented, strlen(indented), &table, &error), error);
    assert_true(table.rows.count == 3 && table.extras.count == 1 && table.target.units == 2);
    rk_table_free(&table);
    free(indented);
    json_decref(json);
    rk_text_free(&stored);
}

/* The frozen table, with a vendor's part in its first row. */
static bool parse_with_vendor(const char *vendor, struct rk_table *table, rocke_error *error) {
    struct rk_text stored = read_file(FROZEN "/" FROZEN_TABLE), text = {0};
    const char *end = strstr(strstr(stored.data, "\"rows\""), "},\n");
    rk_text_printf(&text, "%.*s, \"vendor\": %s%s", (int)(end - stored.data), stored.data, vendor, end);
    bool parsed = rk_table_parse("edited", text.data, text.length, table, error);
    rk_text_free(&stored);
    rk_text_free(&text);
    return parsed;
}

static void test_the_vendors_part_is_read_and_written(void **state) {
    (void)state;
    const char *vendor =
        "{\"library\": \"hipBLASLt\", \"build\": \"1.2.1-abc\", \"wins\": true, \"index\": 7, \"split_k\": 4, "
        "\"wgm\": -8, \"name\": \"Cijk\", \"time_us\": 2.5, \"workspace_bytes\": 4096, \"plain_index\": 9, "
        "\"plain_us\": 3.5, \"first_us\": 4.5}";
    struct rk_table table;
    struct rk_text written = {0};
    rocke_error error;
    assert_ok(parse_with_vendor(vendor, &table, &error), error);
    const struct rk_vendor_row *row = &table.rows.items[0].vendor;
    assert_true(row->wins && row->solution.index == 7 && row->solution.wgm == -8 && row->plain_us == 3.5);
    assert_ok(rk_table_format(&table, &written, &error), error);
    assert_contains(written.data, vendor);
    rk_table_free(&table);
    rk_text_free(&written);

    const char *const bad[][2] = {{"3", "vendor must be an object"},
                                  {"{\"library\": 1}", "vendor: library must be text"},
                                  {"{\"index\": 4294967296}", "vendor: index"},
                                  {"{\"time_us\": -1}", "vendor: time_us must be"},
                                  {"{\"library\": \"a\", \"build\": \"b\", \"wins\": true}", "wins needs a time_us"}};
    for (int index = 0; index < RK_COUNT(bad); index++) {
        assert_false(parse_with_vendor(bad[index][0], &table, &error));
        assert_contains(error.message, bad[index][1]);
    }
}

#define PIN(type, member, offset) assert_int_equal(offsetof(struct type, member), offset)

/* Stored code objects read these offsets. To change one, raise the ABI too, so that every stored row is rebuilt. */
static void test_argument_layouts_belong_to_the_abi(void **state) {
    (void)state;
    assert_int_equal(GEMM_ABI, 1);
#define AT(member) offsetof(struct product_arguments, member)
    const size_t offsets[] = {AT(a.data),
                              AT(a.row_stride),
                              AT(a.batch_stride),
                              AT(b),
                              AT(out.c),
                              AT(out.ldc),
                              AT(out.stride_c),
                              AT(out.bias),
                              AT(out.partials),
                              AT(out.alpha),
                              AT(out.beta),
                              AT(out.m),
                              AT(out.n),
                              AT(out.k),
                              AT(out.partial_pitch),
                              AT(grid.works),
                              AT(grid.tiles_m),
                              AT(grid.tiles.value),
                              AT(grid.tiles.multiplier),
                              AT(grid.tiles.shift),
                              AT(grid.slices),
                              AT(grid.group_height),
                              AT(grid.last_group_height),
                              AT(grid.group_tiles),
                              AT(grid.steps),
                              AT(grid.longer),
                              AT(scale_a.data),
                              AT(scale_a.batch_stride),
                              AT(scale_a.rows),
                              AT(scale_a.layout),
                              AT(scale_a.k_shift),
                              AT(scale_b),
                              sizeof(struct product_arguments)};
    const size_t pinned[] = {0,   8,   16,  24,  48,  56,  64,  72,  80,  88,  96,  104, 108, 112, 116, 120, 124,
                             128, 132, 136, 140, 152, 164, 176, 188, 192, 200, 208, 216, 224, 230, 232, 264};
    for (int index = 0; index < RK_COUNT(pinned); index++)
        assert_int_equal(offsets[index], pinned[index]);
    PIN(split_k_arguments, vectors, 264);
    PIN(split_k_arguments, team_shift, 272);
    PIN(repack, to, 24);
    PIN(repack, rows, 48);
    PIN(repack, transposes, 84);
    PIN(repack_arguments, groups_a, 176);
    PIN(gemm_general_arguments, tiles_m, 264);
    PIN(gemm_general_arguments, dtype, 288);
    PIN(gemm_general_arguments, activation, 312);
    PIN(cpu_arguments, tile_m, 264);
    PIN(cpu_arguments, sums_offset, 280);
    PIN(hopper_arguments, product, 384);
    PIN(hopper_arguments, clusters, 648);
    PIN(hopper_arguments, prefetch_blocks, 672);
    PIN(hopper_arguments, receive_offset, 684);
    PIN(tiled_arguments, order.works, 276);
    PIN(tiled_arguments, prefetched_tiles, 284);
    PIN(moe_hopper_arguments, stages, 652);
    PIN(moe_hopper_arguments, projection, 704);
    PIN(moe_tiled_arguments, projection, 0);
    PIN(moe_combine_arguments, top_k, 40);
    PIN(moe_cpu_arguments, projection, 288);
}

/* A copy of the frozen folder, in which `command` has been run. */
static const char *edited(const char *command) {
    const char *folder = test_path("edited");
    struct test_run run =
        test_run("rm -rf '%s' && cp -r '" FROZEN "' '%s' && cd '%s' && %s", folder, folder, folder, command);
    assert_exit(run, 0);
    test_run_free(&run);
    return folder;
}

#define SED(script) "sed -i '" script "' " FROZEN_TABLE

static void test_refusals_give_the_reason(void **state) {
    (void)state;
    static const struct {
        const char *command;
        rocke_status status;
        const char *reason;
    } cases[] = {
        {SED("s/\"format\": 1/\"format\": 3/"), ROCKE_UNAVAILABLE, "gemm.json: the table has format 3"},
        {SED("s/\"format\": 1/\"format\": 3/; s/\"m\": 16/\"m\": {}/"), ROCKE_UNAVAILABLE, "format 3"},
        {SED("s/\"units\": 2/\"units\": 3/"), ROCKE_BAD_INPUT, "belongs at x86-64-v3-3/gemm.json"},
        {"mv x86-64-v3-2 x86-64-v3-4", ROCKE_UNAVAILABLE, "the tables are for x86-64-v3 with 4 units"},
        {"rm -r x86-64-v3-2", ROCKE_BAD_INPUT, "no ARCH-UNITS/FAMILY.json"},
        {SED("s/\"m\": 33/\"m\": -33/"), ROCKE_BAD_INPUT, "line 10: m is '-33'"},
        {SED("s/\"tile_m\": 24/\"tile_m\": 2.5/"), ROCKE_BAD_INPUT, "line 8: tile_m must be"},
        {SED("s/8192, /8192, \"check\": \"soon\", /"), ROCKE_BAD_INPUT, "line 8: check is 'soon'"},
        {SED("s/12.345/-1/"), ROCKE_BAD_INPUT, "time_us must be"},
        {SED("s/\"m\": 32, \"n\": 64, \"k\": 64/\"m\": 16, \"n\": 64, \"k\": 4096/"), ROCKE_BAD_INPUT, "two rows"},
        {SED("s/\"m\": 32,/\"m\": 32/"), ROCKE_BAD_INPUT, "line 9"},
        {SED("$d"), ROCKE_BAD_INPUT, "line 1"},
        {"echo more >> " FROZEN_TABLE, ROCKE_BAD_INPUT, "line 12"},
        {"sed -i s/tuned/tunes/ */objects/*", ROCKE_BAD_INPUT, "does not match its hash"},
        {"echo { > x86-64-v3-2/model.json", ROCKE_BAD_INPUT, "model.json"},
    };
    const struct rk_target target = frozen_target();
    for (int index = 0; index < RK_COUNT(cases); index++) {
        rocke_error error;
        assert_null(rk_dispatch_open_target(edited(cases[index].command), &target, NULL, &error));
        assert_contains(error.message, cases[index].reason);
        assert_int_equal(error.status, cases[index].status);
    }
}

static void test_a_table_as_an_editor_saves_it(void **state) {
    (void)state;
    rocke_library *library = test_open_target(edited(SED("1s/^/\\xef\\xbb\\xbf/; s/$/\\r/")), frozen_target(), NULL);
    assert_int_equal(test_plan(library, test_problem("gemm", FROZEN_ROW)).source, ROCKE_TUNED);
    rocke_close(library);
}

static void test_rows_without_fitting_code_are_misses(void **state) {
    (void)state;
    static const char *const cases[][2] = {
        {"grep -l tuned */objects/* | xargs rm", "the code object is missing"},
        {SED("s/\"tile_m\": 24/\"tile_m\": 0/"), "lacks that kernel or those parameters"},
        {SED("s/8192, /8192, \"check\": \"failed\", /"), "failed the check"},
        {SED("s/8192, \"abi\": 1/8192, \"abi\": 99/"), "arguments or the family's definition have changed"},
        {SED("/\"m\": 16/s/\"rows\": 6/\"rows\": 3/"), "the code object is missing"}, /* Not what was compiled. */
        {SED("s/\"split_k\": 2/\"split_k\": 1000/"), "cannot run it"},
    };
    for (int index = 0; index < RK_COUNT(cases); index++) {
        rocke_library *library = test_open_target(edited(cases[index][0]), frozen_target(), NULL);
        struct rk_plan plan = test_plan(library, test_problem("gemm", FROZEN_ROW));
        assert_int_equal(plan.source, ROCKE_FALLBACK);
        assert_contains(plan.why, cases[index][1]);
        rocke_close(library);
    }
}

static void add_row(const char *folder, struct rk_table *table, struct rk_problem problem, const char *code) {
    rocke_error error;
    struct rk_space *space = rk_space_open(&rk_gemm, &error);
    struct rk_row *row = rk_array_add(&table->rows);
    row->problem = problem;
    assert_ok(space && rk_space_default(space, &problem, &table->target, &row->config, &error), error);
    assert_ok(rk_folder_add_object(folder, &table->target, row, test_write("code", code), "by hand", &error), error);
    rk_space_close(space);
}

static void test_every_row_of_a_large_table_is_found(void **state) {
    (void)state;
    enum { ROWS = 2000 };
    const char *folder = test_path("large");
    struct rk_table table = {&rk_gemm, frozen_target(), .provenance = json_pack("[{ss}]", "text", "}]\\\"{\\")};
    add_row(folder, &table, test_problem("gemm", FROZEN_ROW), "code");
    struct rk_config *config = &table.rows.items[0].config;
    config->value[rk_split_parameter(config->kernel)] = 1; /* The other rows' K is too short to split. */
    struct rk_problem problems[ROWS] = {table.rows.items[0].problem};
    for (int index = 1; index < ROWS; index++) {
        struct rk_row *row = rk_array_add(&table.rows);
        *row = table.rows.items[0];
        row->problem = problems[index] =
            test_problem("gemm", "{'m': %d, 'n': %d, 'k': %d, 'dtype': 'fp32', 'batch': %d}", index / 40 + 1,
                         index % 5 * 8 + 8, index % 4 + 1, index / 20 % 2 + 1);
        row->evidence.time_us = index;
    }
    rocke_error error;
    assert_ok(rk_folder_write_table(folder, &table, &error), error);
    rk_table_free(&table);
    rocke_library *library = test_open_target(folder, frozen_target(), NULL);
    for (int index = 0; index < ROWS; index++) {
        struct rk_plan plan = test_plan(library, problems[index]);
        assert_true(plan.source == ROCKE_TUNED && plan.time_us == (float)index);
    }
    rocke_close(library);
    struct test_run run = test_run("cd '%s' && sed -i '1900s/fp32/fp33/' " FROZEN_TABLE, folder);
    test_run_free(&run);
    const struct rk_target target = frozen_target();
    assert_false(rk_folder_read_table(folder, &rk_gemm, &target, &table, &error));
    assert_contains(error.message, "line 1900: dtype is 'fp33'");
    assert_int_equal(table.rows.count, 0);
}

static void test_the_key_is_arch_and_units(void **state) {
    (void)state;
    static const int units[] = {304, 228, 80, 38, 20};
    const char *folder = test_path("keys");
    const struct rk_problem problem = test_problem("gemm", "{'m': 16, 'n': 4096, 'k': 4096, 'dtype': 'bf16'}");
    rocke_error error;
    for (int pass = 0; pass < 2; pass++) {
        for (int at = 0; test_archs[at / RK_COUNT(units)]; at++) {
            struct rk_target target = {rk_arch_find(test_archs[at / RK_COUNT(units)]), units[at % RK_COUNT(units)]};
            char code[64];
            snprintf(code, sizeof code, "for %s with %d", target.arch->name, target.units);
            if (pass == 0) {
                struct rk_table table = {&rk_gemm, target, .provenance = json_pack("{ss}", "device", "Any Name VF")};
                add_row(folder, &table, problem, code);
                assert_ok(rk_folder_write_table(folder, &table, &error), error);
                rk_table_free(&table);
                continue;
            }
            rocke_library *library = test_open_target(folder, target, NULL);
            struct rk_plan plan = test_plan(library, problem);
            assert_string_equal(rk_plan_object(&plan).data, code);
            rocke_close(library);
            target.units++;
            assert_null(rk_dispatch_open_target(folder, &target, NULL, &error));
            assert_int_equal(error.status, ROCKE_UNAVAILABLE);
        }
    }
}

static void test_a_write_removes_only_its_own_old_objects(void **state) {
    (void)state;
    const char *folder = edited("cd x86-64-v3-2/objects && touch notes norm-0000000000000000-0000000000000000.bin");
    const struct rk_target target = frozen_target();
    struct rk_table table;
    rocke_error error;
    assert_ok(rk_folder_read_table(folder, &rk_gemm, &target, &table, &error), error);
    json_decref(table.rows.items[1].unknown);
    table.rows.count = table.extras.count = 0;
    add_row(folder, &table, test_problem("gemm", FROZEN_ROW), "newer code\n");
    assert_ok(rk_folder_write_table(folder, &table, &error), error);
    rk_table_free(&table);
    struct test_run run = test_run("cd '%s'/*-2/objects && cat * | sort && ls no* | wc -l", folder);
    assert_string_equal(run.out.data, "general code\nnewer code\n2\n");
    test_run_free(&run);
}

/* Changes a few bytes, mostly digits to digits so that the JSON often stays well formed, or cuts the text short. */
static size_t mutate(char *text, size_t length, uint64_t *seed) {
    static const char syntax[] = "{}[]\",:-.e \n\\9";
    for (int64_t changes = test_random_in(seed, 1, 3); changes > 0; changes--) {
        int64_t at = test_random_in(seed, 0, (int64_t)length - 1), kind = test_random_in(seed, 0, 19);
        while (kind >= 5 && at > 0 && (text[at] < '0' || text[at] > '9' || text[at - 1] != ' '))
            at--;
        if (kind == 0)
            return (size_t)at;
        text[at] = (char)(kind >= 5   ? test_random_in(seed, '0', '9')
                          : kind >= 2 ? syntax[test_random_in(seed, 0, sizeof syntax - 2)]
                                      : test_random_in(seed, 0, 255));
    }
    return length;
}

/* True if the bundle opened. Whatever it then plans must be a valid launch within the workspace that it states. */
static bool survives(const char *bundle, size_t length) {
    const struct rk_target target = frozen_target();
    rocke_error error = {0};
    rocke_library *library =
        rk_library_create(rk_store_open_bytes(bundle, length, &error), NULL, &target, NULL, &error);
    if (!library) {
        assert_contains(error.message, "the bundle in memory: ");
        return false;
    }
    const struct rk_table *table = rk_library_table(library, &rk_gemm);
    for (size_t index = 0; index < 2 * rk_table_size(table); index++) {
        struct rk_problem problem = rk_table_at(table, index / 2)->problem;
        problem.value[GEMM_M] -= index % 2 && problem.value[GEMM_M] > 1;
        struct rk_plan plan = test_plan(library, problem);
        struct rk_schedule schedule;
        assert_ok(rk_describe(&plan.problem, &plan.config, &target, NULL, &schedule, &error), error);
        assert_int_equal(schedule.workspace_bytes, plan.workspace_bytes);
    }
    rocke_close(library);
    return true;
}

static void test_damaged_bundles_and_tables(void **state) {
    (void)state;
    enum { HASH_AT = 16, HEADER = 24 };
    struct rk_text frozen = read_file(FROZEN "/bundle.rocke");
    char *mutant = malloc(frozen.length);
    uint64_t seed = 5;
    int rounds = test_is_full() ? 200000 : 3000, opened = 0;
    for (int round = 0; round < rounds; round++) {
        size_t length = mutate(memcpy(mutant, frozen.data, frozen.length), frozen.length, &seed);
        char *bundle = memmove(mutant + frozen.length - length, mutant, length); /* So that reading on is an overrun. */
        if (round % 10 == 0 || length < HEADER) {
            assert_int_equal(survives(bundle, length), length == frozen.length && !memcmp(bundle, frozen.data, length));
            continue;
        }
        /* With the right hash, the damage reaches the parsers. */
        uint64_t hash = rk_hash(bundle + HEADER, length - HEADER, 0);
        memcpy(bundle + HASH_AT, &hash, sizeof hash);
        opened += survives(bundle, length);
    }
    assert_in_range(opened, rounds / 10, rounds - rounds / 4);
    frozen.data[8] = 2;
    rocke_error error;
    assert_null(rk_store_open_bytes(frozen.data, frozen.length, &error));
    assert_true(error.status == ROCKE_UNAVAILABLE && strstr(error.message, "format 2"));
    free(mutant);
    rk_text_free(&frozen);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_format_1_dispatches_from_a_folder_and_a_bundle),
        cmocka_unit_test(test_format_1_is_written_back_whole_and_sorted),
        cmocka_unit_test(test_the_vendors_part_is_read_and_written),
        cmocka_unit_test(test_argument_layouts_belong_to_the_abi),
        cmocka_unit_test(test_refusals_give_the_reason),
        cmocka_unit_test(test_a_table_as_an_editor_saves_it),
        cmocka_unit_test(test_rows_without_fitting_code_are_misses),
        cmocka_unit_test(test_every_row_of_a_large_table_is_found),
        cmocka_unit_test(test_the_key_is_arch_and_units),
        cmocka_unit_test(test_a_write_removes_only_its_own_old_objects),
        cmocka_unit_test(test_damaged_bundles_and_tables),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
