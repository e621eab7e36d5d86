/* The helpers of testing.h. */
#include "tests/support/testing.h"

#include "core/base/array.h"
#include "core/record.h"
#include "kernels/registry.h"

#include <ftw.h>
#include <spawn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

const char *const test_archs[] = {"gfx942", "gfx950", NULL};

static char scratch[] = "/tmp/rocke-test-XXXXXX";
static pid_t scratch_owner;
static RK_ARRAY(char *) kept;

bool test_is_full(void) {
    return getenv("ROCKE_TEST_FULL") != NULL;
}

/* Formats text that lasts until exit. */
__attribute__((format(printf, 1, 0))) static char *keep(const char *format, va_list arguments) {
    char **text = rk_array_add(&kept);
    if (!text || vasprintf(text, format, arguments) < 0)
        abort();
    return *text;
}

RK_PRINTF(1) static char *keep_formatted(const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    char *text = keep(format, arguments);
    va_end(arguments);
    return text;
}

void test_fail_at(const char *file, int line, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    print_error("%s:%d: %s\n", file, line, keep(format, arguments));
    va_end(arguments);
    fail();
    abort();
}

void test_contains_at(const char *file, int line, const char *text, const char *part) {
    if (!text || !strstr(text, part))
        test_fail_at(file, line, "\"%s\" is not in: %s", part, text ? text : "NULL");
}

void test_skip(const char *reason) {
    print_message("skipped: %s\n", reason);
    skip();
    abort();
}

void test_need(bool present, const char *what) {
    if (!present && getenv("CI"))
        test_fail("CI needs %s", what);
    if (!present)
        test_skip(keep_formatted("it needs %s, which tools/check installs", what));
}

static int remove_entry(const char *path, const struct stat *status, int kind, struct FTW *walk) {
    (void)status, (void)kind, (void)walk;
    return remove(path);
}

static void remove_scratch(void) {
    if (getpid() == scratch_owner)
        nftw(scratch, remove_entry, 16, FTW_DEPTH | FTW_PHYS);
}

const char *test_path(const char *format, ...) {
    if (!scratch_owner) {
        assert_non_null(mkdtemp(scratch));
        scratch_owner = getpid();
        atexit(remove_scratch);
    }
    va_list arguments;
    va_start(arguments, format);
    const char *name = keep(format, arguments);
    va_end(arguments);
    return keep_formatted("%s/%s", scratch, name);
}

const char *test_write(const char *name, const char *text) {
    const char *path = test_path("%s", name);
    rocke_error error;
    assert_ok(rk_file_replace(path, text, strlen(text), false, &error), error);
    return path;
}

uint64_t test_random(uint64_t *state) {
    uint64_t mixed = *state += UINT64_C(0x9e3779b97f4a7c15); /* SplitMix64. */
    mixed = (mixed ^ mixed >> 30) * UINT64_C(0xbf58476d1ce4e5b9);
    mixed = (mixed ^ mixed >> 27) * UINT64_C(0x94d049bb133111eb);
    return mixed ^ mixed >> 31;
}

int64_t test_random_in(uint64_t *state, int64_t low, int64_t high) {
    return low + (int64_t)(test_random(state) % (uint64_t)(high - low + 1));
}

struct rk_problem test_problem(const char *family, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    char *text = keep(format, arguments);
    va_end(arguments);
    for (char *quote = strchr(text, '\''); quote; quote = strchr(quote, '\''))
        *quote = '"';
    rocke_error error;
    const struct rk_family *found = rk_family_find(family, &error);
    assert_ok(found, error);
    json_t *json = json_loads(text, 0, NULL);
    if (!json)
        test_fail("not JSON: %s", text);
    struct rk_problem problem;
    assert_ok(rk_problem_from_json(found, json, &problem, &error), error);
    json_decref(json);
    return problem;
}

struct test_run test_run(const char *format, ...) {
    const char *out = test_path("run.out"), *err = test_path("run.err");
    va_list arguments;
    va_start(arguments, format);
    char *line = keep_formatted("PATH='%s/bin':$PATH; exec >%s 2>%s </dev/null; %s", TEST_BUILD_DIR, out, err,
                                keep(format, arguments));
    va_end(arguments);
    char shell[] = "/bin/sh", option[] = "-c";
    pid_t child;
    int status;
    assert_int_equal(posix_spawn(&child, shell, NULL, NULL, (char *[]){shell, option, line, NULL}, environ), 0);
    assert_int_equal(waitpid(child, &status, 0), child);
    struct test_run run = {.code = WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status)};
    rocke_error error;
    assert_ok(rk_file_read(out, SIZE_MAX, &run.out, &error) && rk_file_read(err, SIZE_MAX, &run.err, &error), error);
    run.json = json_loads(run.out.data, 0, NULL);
    return run;
}

void test_run_free(struct test_run *run) {
    rk_text_free(&run->out);
    rk_text_free(&run->err);
    json_decref(run->json);
}

void test_expect_at(const char *file, int line, struct test_run run, int code, const char *part) {
    if (run.code != code)
        test_fail_at(file, line, "exit code %d, not %d: %s", run.code, code, run.out.data);
    test_contains_at(file, line, run.out.data, part);
    test_run_free(&run);
}

void test_need_gpu(void) {
    struct test_run run = test_run("rocke-tune devices --check --json");
    bool has_gpu = run.code == 0 && !strstr(run.out.data, "\"cpu\"");
    test_run_free(&run);
    if (!has_gpu)
        test_skip("there is no GPU to tune on");
}
