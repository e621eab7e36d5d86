/* The measured tables and benchmarks in results/ stay usable. The tables are JSON alone, so their rows must still be
 * valid and compile. The files are found by listing the folder, and a damaged copy of each table must fail. */
#include "kernels/source.h"
#include "library/dispatch/dispatch.h"
#include "tests/support/testing.h"
#include "tuner/bench/file.h"
#include "tuner/compile/compile.h"
#include "tuner/space/space.h"

#include <string.h>

/* What `find` takes to select each kind of file. A folder's cost model is opened with its tables. */
#define TABLES "! -path 'results/benchmarks/*' ! -name model.json"
#define BENCH_FILES "-path 'results/benchmarks/*' ! -name '*-peers.json'"
#define PEER_FILES "-path 'results/benchmarks/*-peers.json'"

typedef bool file_check(const char *path, rocke_error *error);

static void check_each(const char *kind, file_check *check) {
    struct test_run run = test_run("cd '" TEST_SOURCE_DIR "' && find results -name '*.json' %s | sort", kind);
    assert_true(run.out.length > 0);
    char *rest = NULL;
    for (char *name = strtok_r(run.out.data, "\n", &rest); name; name = strtok_r(NULL, "\n", &rest)) {
        char path[PATH_MAX];
        rocke_error error;
        if (!rk_path(path, &error, TEST_SOURCE_DIR "/%s", name) || !check(path, &error))
            test_fail("%s: %s", name, error.message);
    }
    test_run_free(&run);
}

/* The last two parts of a table's path, ARCH-UNITS/FAMILY.json. What comes before them is its results folder. */
static const char *name_in_folder(const char *path) {
    const char *before = memrchr(path, '/', (size_t)(strrchr(path, '/') - path));
    return before + 1;
}

/* Opens the table as `explain --no-vendor` does, so that a vendor's solution cannot stand in for a broken row. Close
 * `*library` either way. */
static const struct rk_table *open_table(const char *path, rocke_library **library, rocke_error *error) {
    const char *name = name_in_folder(path);
    char folder[PATH_MAX], other[RK_NAME_BYTES];
    const rocke_options options = {.size = sizeof options, .no_vendor = 1};
    struct rk_target target;
    if (rk_is_table_name(name, &target) && rk_path(folder, error, "%.*s", (int)(name - path), path) &&
        !(*library = rk_dispatch_open_target(folder, &target, &options, error)))
        return NULL;
    const struct rk_table *table;
    for (size_t index = 0; *library && (table = rk_library_table_at(*library, index)); index++)
        if (strcmp(rk_table_name(table->family, &target, other), name) == 0)
            return table;
    rk_fail(error, ROCKE_BAD_INPUT, "it is no table");
    return NULL;
}

static bool is_served(rocke_library *library, const struct rk_row *row, rocke_error *error) {
    struct rk_plan plan;
    return rk_plan_make(library, &row->problem, ROCKE_ANY_WORKSPACE, &plan, error) &&
           (plan.source == ROCKE_TUNED || rk_fail(error, ROCKE_REJECTED, "it is not served as tuned: %s", plan.why));
}

/* Otherwise a rebuild would replace its parameters and drop its times. */
static bool is_valid(const struct rk_space *space, const struct rk_table *table, const struct rk_row *row,
                     rocke_error *error) {
    if (!row->config.kernel)
        return rk_fail(error, ROCKE_REJECTED, "its kernel or its parameters are unknown");
    return rk_space_admits(space, &row->problem, &table->target, &row->config, error);
}

/* CI has no NVRTC. Clang's CUDA front end then compiles the source, as it does for tools/lint-kernels. */
static bool compiles(const struct rk_row *row, const struct rk_arch *arch, rocke_error *error) {
    char compiler[RK_COMPILER_TEXT];
    struct rk_object object;
    if (arch->vendor != RK_NVIDIA || rk_compiler_identity(arch, compiler, NULL))
        return rk_compile(&row->problem, &row->config, arch, &object, error);
    struct rk_text source = {0};
    assert_ok(rk_source_write(&row->problem, &row->config, arch, &source, error), *error);
    struct test_run run = test_run("clang -xcuda --offload-arch=%s --cuda-device-only -nocudainc -nocudalib -w "
                                   "-include '" TEST_SOURCE_DIR "/tests/support/cuda_names.h' -fsyntax-only '%s'",
                                   arch->compiler_target, test_write("kernel.cu", source.data));
    bool compiled = run.code == 0 || rk_fail(error, ROCKE_REJECTED, "%s", run.err.data);
    test_run_free(&run);
    rk_text_free(&source);
    return compiled;
}

/* Only the first and the last winner are compiled, except under `tools/check --full`. */
static bool rows_are_usable(rocke_library *library, const struct rk_table *table, rocke_error *error) {
    struct rk_space *space = rk_space_open(table->family, error);
    bool usable = space && (table->rows.count > 0 || rk_fail(error, ROCKE_BAD_INPUT, "it has no rows"));
    for (size_t index = 0; usable && index < rk_table_size(table); index++) {
        const struct rk_row *row = rk_table_at(table, index);
        bool is_winner = index < table->rows.count;
        bool is_sampled = test_is_full() || index == 0 || index == table->rows.count - 1;
        usable = (is_valid(space, table, row, error) && (!is_winner || is_served(library, row, error)) &&
                  (!is_sampled || compiles(row, table->target.arch, error))) ||
                 rk_fail_in(error, "row %zu", index + 1);
    }
    rk_space_close(space);
    const struct rk_row general = rk_general_row(table);
    return usable && (!test_is_full() || !general.config.kernel || compiles(&general, table->target.arch, error));
}

static bool table_is_usable(const char *path, rocke_error *error) {
    rocke_library *library = NULL;
    const struct rk_table *table = open_table(path, &library, error);
    bool usable = table && rows_are_usable(library, table, error);
    rocke_close(library);
    return usable;
}

static bool damaged_copies_fail(const char *path, rocke_error *error) {
    /* A sed script, and what the failure must say. A table has a row a line. */
    static const char *const cases[][2] = {
        {"$d", ".json"},
        {"/time_us/d", "it has no rows"},
        {"0,/time_us/{/time_us/s/\"kernel\": \"/&no_/}", "its kernel or its parameters are unknown"},
        {"0,/\"time_us\"/s//\"check\": \"failed\", &/", "not served as tuned"},
    };
    const char *copy = test_path("copy/%s", name_in_folder(path));
    for (int index = 0; index < RK_COUNT(cases); index++) {
        expect(0, "", "rm -rf copy && sed '%s' '%s' | install -D /dev/stdin '%s'", cases[index][0], path, copy);
        if (table_is_usable(copy, error))
            return rk_fail(error, ROCKE_REJECTED, "it passes after sed '%s'", cases[index][0]);
        assert_contains(error->message, cases[index][1]);
    }
    return true;
}

static bool bench_file_opens(const char *path, rocke_error *error) {
    struct rk_bench bench = {0};
    bool opens = rk_bench_read(&bench, path, error) &&
                 (bench.rows.count > 0 || rk_fail(error, ROCKE_BAD_INPUT, "it has no rows"));
    rk_bench_free(&bench);
    return opens;
}

/* tools/peers/ writes these, and only people read them. */
static bool peer_file_opens(const char *path, rocke_error *error) {
    json_t *file = json_load_file(path, 0, NULL);
    bool has_rows = json_array_size(json_object_get(file, "rows")) > 0;
    json_decref(file);
    return has_rows || rk_fail(error, ROCKE_BAD_INPUT, "it is not JSON with rows");
}

static void every_table_serves_and_builds_its_rows(void **state) {
    (void)state;
    check_each(TABLES, table_is_usable);
}

static void a_damaged_copy_of_each_table_fails(void **state) {
    (void)state;
    check_each(TABLES, damaged_copies_fail);
}

static void every_benchmark_opens(void **state) {
    (void)state;
    check_each(BENCH_FILES, bench_file_opens);
    check_each(PEER_FILES, peer_file_opens);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_table_serves_and_builds_its_rows),
        cmocka_unit_test(a_damaged_copy_of_each_table_fails),
        cmocka_unit_test(every_benchmark_opens),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
