/* What every test includes: cmocka, the archs to cover, scratch folders, seeded numbers and running the command. */
#pragma once

#include "core/base/files.h"
#include "core/base/numbers.h"
#include "core/family.h"

#include <jansson.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

/* The AMD archs that every arch-dependent test covers; ended by NULL. */
extern const char *const test_archs[];

/* True under `tools/check --full`, when emulation and fuzzing run in full and not as samples. */
bool test_is_full(void);

/* cmocka leaves a failed test by longjmp, which compilers and the analyser must be told. */
RK_PRINTF(3) _Noreturn void test_fail_at(const char *file, int line, const char *format, ...);
#define test_fail(...) test_fail_at(__FILE__, __LINE__, __VA_ARGS__)

/* Fails with the error's message unless `call` gives true or a pointer. */
#define assert_ok(call, error) ((call) ? (void)0 : test_fail("%s: %s", #call, (error).message))

#define assert_contains(text, part) test_contains_at(__FILE__, __LINE__, text, part)
void test_contains_at(const char *file, int line, const char *text, const char *part);

/* Says why, and skips. In CI only a missing GPU is a reason: use test_need for anything else. */
_Noreturn void test_skip(const char *reason);

/* Skips without `present`, or fails if that happens in CI. */
void test_need(bool present, const char *what);

/* Skips the test unless the default device is a GPU that can be tuned on. */
void test_need_gpu(void);

/* A path in this program's scratch folder, which is removed at exit. The text lasts until then. */
RK_PRINTF(1) const char *test_path(const char *format, ...);

/* Writes a scratch file and returns its path. */
const char *test_write(const char *name, const char *text);

/* The next number of a seeded sequence; the second is from `low` to `high`, both included. */
uint64_t test_random(uint64_t *state);
int64_t test_random_in(uint64_t *state, int64_t low, int64_t high);

/* A completed problem from JSON in which ' stands for ", as in "{'m': 1, 'n': 2, 'k': 3, 'dtype': 'bf16'}". */
RK_PRINTF(2) struct rk_problem test_problem(const char *family, const char *format, ...);

struct test_run {
    int code;
    struct rk_text out, err; /* Their data is never NULL. */
    json_t *json;            /* Standard output, if it is JSON. */
};

/* Runs a shell command line with the built rocke-tune first on the PATH. Release the result with test_run_free. */
RK_PRINTF(1) struct test_run test_run(const char *format, ...);
void test_run_free(struct test_run *run);

#define assert_exit(run, expected) \
    ((run).code == (expected) ? (void)0 : test_fail("exit code %d, not %d: %s", (run).code, expected, (run).err.data))

/* Runs a command line in the scratch folder, and checks its exit code and a part of all that it prints. */
#define expect(code, part, format, ...)                                                                            \
    test_expect_at(__FILE__, __LINE__, test_run("cd '%s' && { " format "; } 2>&1", test_path("."), ##__VA_ARGS__), \
                   code, part)
void test_expect_at(const char *file, int line, struct test_run run, int code, const char *part);
